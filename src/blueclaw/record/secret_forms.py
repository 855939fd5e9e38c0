"""Where secrets stand in text, as RE2 patterns. `secret_guess` decides about the values that they find.

Vendors' prefixes come from their documentation and from the rules of the gitleaks scanner.
"""

from typing import Literal, NamedTuple


class Form(NamedTuple):
    """One way in which a secret shows. The pattern's last group is the secret, or its first character."""

    kind: str  # what the placeholder calls it
    # `certain` needs no more judging, and `password` is judged as one. `setting`, `assignment` and `prose` have the
    # value's name as their first group: a setting is data, an assignment may be code, and prose is mostly just words.
    reading: Literal["certain", "password", "setting", "assignment", "prose", "cookies", "secret_data"]
    # A short part of every match. All cues are searched for at once in every event, which is quick only while
    # they hold no long repeats. They have no anchors, since they also run on packed data.
    cue: str
    pattern: str


START = r"(?:\b|\\[nrt]|%3[Dd]|%20)"
MARGIN = r"(?:[ \t]*\d+(?:\t|→|[:|-])|[+-]|[\w./-]+:\d+:)?[ \t]*"  # a line's number, or its sign in a diff
LINE_START = rf"(?:(?m:^)|\\n){MARGIN}"
LINE_BREAK = r"(?:\r?\n|(?:\\r)?\\n)"
QUOTE = r"(?:\\*[\"'`])"
VALUE = r"([^\s])"

# Each prefix, and what follows it.
API_KEYS = {
    r"sk-(?:ant|proj|svcacct|admin|or|lf|None)-": r"[\w-]{16,}",
    r"[sr]k_(?:live|test|prod)_|whsec_|sb_secret_": r"[\w+/=-]{16,}",
    r"sk-|LTAI": "[A-Za-z0-9]{20,}",
    r"xai-|gsk_|pplx-|csk-|r8_|sk_|AKCp|cmVmd|EZ[AT]K|waka_": "[A-Za-z0-9]{32,}",
    r"AIza|GOCSPX-|nvapi-|tvly-|pcsk_|lsv2_|xkeysib-|PMAK-|HRKU-|NR(?:AK|II)-|FLWSECK[_-]": r"[\w-]{26,}",
    r"key-|SK|fc-": r"[a-f0-9]{32}\b",
    r"ABSK|bedrock-api-key-": "[A-Za-z0-9+/=]{60,}",
    r"AKIA|ASIA|ABIA|ACCA": r"[A-Z0-9]{16}\b",
    r"SG\.": r"[\w-]{16,}\.[\w-]{16,}",
}
TOKENS = {
    r"gh[pousr]_|hf_|api_org_|npm_|bct_|pnu_|ntn_|secret_|rdme_|vc[pkiar]_|nfp_|phx_": "[A-Za-z0-9]{30,}",
    r"dapi|pul-|rubygems_|CLOJARS_|shp(?:at|ca|pa|ss)_|do[opr]_v1_|sbp_|sntryu_|bkua_": "[a-f0-9]{32,}",
    r"github_pat_|lin_(?:api|oauth)_|sgp_|glsa_|CCIPAT_": r"\w{30,}",
    r"gl(?:pat|dt|rt|ptt|cbt|ft|imt|agent|oas|soat|ffct)-|GR1348941|dckr_[op]at_": r"[\w-]{20,}(?:\.\w+)*",
    r"xox[abeoprs][.-]|xapp-\d-": r"[\w-]{10,}",
    r"hv[sbr]\.|ya29\.|1//0|sha256~|sq0(?:atp|csp)-|figd_|fo1_|tskey-|dp\.(?:pt|st|sa|ct)\.": r"[\w.-]{24,}",
    r"pscale_(?:tkn|pw|oauth)_|dt0c01\.|AGE-SECRET-KEY-1|sl\.(?:u\.|B)": r"[\w.-]{40,}",
    r"pypi-Ag|ATATT|ATCTT|ops_eyJ|sntrys_|glc_|fm[12][ar]?_|eyJrIjoi": r"[\w+/=-]{50,}",
    r"oy2": r"[a-z0-9]{43}\b",
    r"eyJ": r"[\w-]{8,}\.(?:eyJ[\w-]{8,}|[\w-]*\.[\w-]{8,}\.[\w-]{8,})\.[\w-]{8,}",
}
# Tokens whose mark is not at their start: a cue for each, and the whole.
MARKED_TOKENS = {
    r"\dQ~": r"[\w~.-]{3}\dQ~[\w~.-]{30,}",
    r"[a-f0-9]-us\d": r"[a-f0-9]{32}-us\d\d?\b",
    r"\.atlasv1\.": r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,}",
    r"\.[a-f0-9]{12}": r"pat[A-Za-z0-9]{14}\.[a-f0-9]{64}",
    r"\d:AA": r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
    r"\.[GXYZ][\w-]{5}\.": r"[MNO][\w-]{23,27}\.[GXYZ][\w-]{5}\.[\w-]{27,}",
    r"_(?:live|sk|pat)_": r"[a-z]{2,12}_(?:live|sk|pat)_[A-Za-z0-9]{24,}",
}
WEBHOOKS = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/(?:v\d+/)?webhooks/"
    r"|\.office\.com/webhook(?:b2)?/|hooks\.zapier\.com/hooks/catch/|api\.netlify\.com/build_hooks/"
    r"|api\.vercel\.com/v1/integrations/deploy/|hc-ping\.com/"
)
PASSWORD_HASH = r"\$(?:2[abxy]|[156y]|apr1|argon2(?:id?|d))\$"

KEY_TITLE = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
KEY_HEADERS = r"(?:[^\n]{0,80}(?:Proc-Type|DEK-Info|Version|Comment): [^\n]*\n)*"
# Between a key's lines may stand a diff's sign, a line's number, a file's name, or the quotes of a string in code.
KEY_GAP = r"(?:\\[nr]|[\s\"'+,\\|#>→-]|\d{1,6}[\t:→]|[\w./-]+[:-]\d{1,6}[:-])+"
KEY_LINES = rf"(?:{KEY_GAP}?[A-Za-z0-9+/]{{16,}}=*)+"
KEY_END = rf"(?:{KEY_GAP}[A-Za-z0-9+/=]{{1,15}}){{0,2}}{KEY_GAP}?-----END {KEY_TITLE}"
KEY_IN_BASE64 = r"LS0tLS1CRUdJTiB(?:SU0EgUFJJ|QUklWQVRF|FQyBQUklW|PUEVOU1NI)"

# Each program, and the option after which its password stands.
PASSWORD_OPTIONS = {
    r"curl|wget|xh": r"(?:-[A-Za-z]*[uU] ?|-a |--(?:proxy-)?user[ =]|--auth[ =])[\"']?[^\s:\"']*:",
    r"mysql(?:dump|admin)?|mariadb(?:-dump)?|7za?": "-p",
    r"sshpass|login|mongo(?:sh|dump|restore)?|cqlsh": "-p ?",
    r"sqlcmd|bcp|mosquitto_[ps]ub|zip|unzip": "-P ?",
    r"redis-cli|valkey-cli": "-a ",
    r"ldap(?:search|add|modify)|security": "-w ",
    r"ssh-keygen": "-[NP] ",
    r"openssl": r"(?:-k |-pass\w* pass:)",
    r"smbclient": r"-U ?[^\s%]+%",
    r"htpasswd": r"-\w*b\w*(?: -\w+)* \S+ \S+ ",
    r"ConvertTo-SecureString": r"(?:-String )?",
    r"secrets? (?:set|create)": r"(?:-b|--body|--value)[ =]",
    r"rabbitmqctl": r"(?:add_user|change_password) \S+ ",
}
PROGRAMS = "|".join(PASSWORD_OPTIONS)
SAME_COMMAND = r" (?:(?:[^\n|;&]|\\\n)*? )??"
COMMANDS = "|".join(f"(?:{program}){SAME_COMMAND}{option}" for program, option in PASSWORD_OPTIONS.items())
SQL_PASSWORD = r"(?i:identified (?:with \w+ )?by|(?:with|login|encrypted|superuser|createdb) password) "
SERVER_PASSWORD = r"(?:requirepass|masterauth|enable secret(?: \d)?) "
LOGIN_CALL = r"(?:auth ?= ?|BasicAuth|basic_auth|\.login|Credentials?|\.authenticate)\("
READS_A_PASSWORD = r"(?:d-stdin|sudo -S|chpasswd|with-token)"

SECRET_WORD = (
    r"(?i:pass(?:word|wd|phrase|code)?|pwd?|secrets?|token|key|credentials?|creds|auth|authorization|bearer|salt|pepper"
    r"|pat|jwt|psk|hmac|session|sess?id|sid|sig|-signature|_pk|secret_id|cookie|mnemonic|seed|licen[sc]e)"
)
QUALIFIER = (
    r"(?:[_.-]?(?i:v?\d{1,2}|prod|production|dev|live|test|staging|base|b64|base64|hex|value|str|string|old|new|data"
    r"|hash|digest|plain|text|confirm|confirmation|phrase|bytes|header)|_[A-Z][A-Z0-9_]*)?"
)
NAME_END = SECRET_WORD + QUALIFIER
NAME = rf"([\w.-]*{NAME_END})"
CLOSING = rf"{QUOTE}?\]?(?:\[\d*\])?\**"
ASSIGNS = r"[ \t]*(?:=>|[:?+|!=]{0,2}=|:-|:|<-)\**[ \t]*"
TYPE = r"(?:[ \t]*:[ \t]*[\w&'.<>\[\]| ]+| +(?:string|String|\[\]byte) ?)=[ \t]*"
OPENING = rf"(?:[bruf@]|(?:new )?[\w:.]+\()?{QUOTE}"  # of a string, as in b"…" or SecretStr("…")
ARGUMENT = rf"(?:\(|(?:{QUOTE}[)\]])? (?:\|\||\?\?|or|\?:))[ \t]*"  # or the default of a look-up
SETS = r"(?:ENV|SetEnv|setenv|setx|set(?: -\w+)*|#define|put|config(?: --\w+)*) "
NEXT_FIELD = rf"(?:{QUOTE}[, {{]*(?:{LINE_BREAK}{MARGIN})?|{LINE_BREAK}{MARGIN})"
ITS_VALUE = rf"{NEXT_FIELD}{QUOTE}?(?:[Vv]alue|default){QUOTE}? *[:=] ?"
SAYS = rf"(?:[ \t]+(?:is|was|to|is now|\|):?|:[ \t]*[|>]?-?{LINE_BREAK})?[ \t]+"


def _prefixed(kind: str, table: dict[str, str]) -> Form:
    """The form of all the tokens in a table of prefixes."""
    tokens = "|".join(f"(?:{prefix}){rest}" for prefix, rest in table.items())
    cues = "|".join(f"(?:{prefix}){rest.partition('{')[0]}{{8}}" for prefix, rest in table.items())
    return Form(kind, "certain", cues, f"{START}({tokens})")


def _named(reading: Literal["setting", "assignment"], before: str, after: str, value: str = VALUE) -> Form:
    """The form of a value that has a secret's name, with `before` ahead of the name and `after` behind it."""
    return Form("secret", reading, NAME_END + after + value, before + NAME + after + value)


# In this order, so that a secret gets the placeholder that says most.
FORMS = (
    Form(
        "private_key", "certain", "PRIVATE KEY", rf"(-----BEGIN {KEY_TITLE}\s*{KEY_HEADERS}{KEY_LINES}(?:{KEY_END})?)"
    ),
    Form("private_key", "certain", r"END [A-Z ]*PRIVATE KEY", rf"([A-Za-z0-9+/]{{40,}}=*(?:{KEY_LINES})?{KEY_END})"),
    Form("private_key", "certain", KEY_IN_BASE64, rf"({KEY_IN_BASE64}[A-Za-z0-9+/=]{{16,}})"),
    Form("private_key", "certain", "Private-Lines: ", rf"(Private-Lines: \d+{KEY_LINES})"),
    _prefixed("api_key", API_KEYS),
    _prefixed("token", TOKENS),
    Form("token", "certain", "|".join(MARKED_TOKENS), f"{START}({'|'.join(MARKED_TOKENS.values())})"),
    Form("webhook", "certain", WEBHOOKS, rf"(?:{WEBHOOKS})([\w@/-]{{12,}})"),
    Form("password", "certain", PASSWORD_HASH, rf"({PASSWORD_HASH}[\w./+=,$]{{20,}})"),
    Form(
        "password",
        "password",
        r"://[^\s/]*:\S*@",
        r"://[^\s/:@\[\]\"']*:([^\s/\"'`]+|[^\s/\d\"'`@][^\s\"'`@]+)@[\w$\[{]",
    ),
    Form("password", "password", r"://[\w:-]+@", r"https?://([\w-]{20,})(?::(?:x-oauth-basic)?)?@\w"),
    Form("password", "password", r"@(?:tcp|unix)\(", r"\w:([^\s\"'`]+)@(?:tcp|unix)\("),
    Form("password", "password", f"(?:{PROGRAMS}) ", f"{START}(?:{COMMANDS}){VALUE}"),
    Form("password", "password", SQL_PASSWORD, rf"{SQL_PASSWORD}(\\*['\"])"),
    Form(
        "password",
        "password",
        r"\spassword\s",
        rf"(?:machine\s+\S+\.\S+|\blogin\s+\S+)\s+{MARGIN}password[ \t]+{VALUE}",
    ),
    Form("password", "password", SERVER_PASSWORD, rf"{LINE_START}{SERVER_PASSWORD}{VALUE}"),
    Form(
        "password",
        "password",
        r":(?:\d{4,5}|\*):[a-z*]",
        rf"{LINE_START}[\w.*-]+:(?:\d{{4,5}}|\*):[a-z*][\w-]*:[\w*-]+:{VALUE}",
    ),
    Form("password", "password", LOGIN_CALL, rf"{LOGIN_CALL}[^,()\n]+, ?({QUOTE})"),
    Form("password", "password", READS_A_PASSWORD, rf"(?:echo(?: -n)?|printf) ([^|\n]+?) ?\|[^|\n]*{READS_A_PASSWORD}"),
    Form(
        "credential",
        "cookies",
        r"(?i:cookie)\W|curl ",
        rf"(?:(?i:cookie){CLOSING} ?[:=,] ?|--cookie[ =]| -b ){QUOTE}?([\w.-]+=[^\n\"'`]+)",
    ),
    Form(
        "credential",
        "setting",
        r"(?i:bearer |authorization\W)",
        r"((?i:bearer|authorization\W*[:=,]\W*[\w-]+)) ([\w.~+/=-])\S{7}",
    ),
    Form("secret", "secret_data", r"kind: ?Secret", r"(?s)(kind: ?Secret)\b.*"),
    Form("secret", "setting", rf"[ \t]-[\w.-]*{NAME_END}[ =]", rf"[ \t]--?{NAME}(?:=| +){VALUE}"),
    Form("secret", "setting", rf"{SETS}\S*{NAME_END} ", rf"\b{SETS}\S*?{NAME} +{VALUE}"),
    _named("setting", r"<(?:\w+:)?", r"(?: \w+=[^<>\n]*)?>(?:<!\[CDATA\[)?", r"([^\s<])[^\s<]*</"),
    _named("setting", "", rf"(?:</key>\s*<string>|{QUOTE}>)", r"([^\s<])[^\s<]*</"),
    _named("setting", "", ITS_VALUE),
    _named("assignment", "", CLOSING + TYPE, f"({OPENING})"),
    _named("assignment", rf"(?:\(\s*{QUOTE}|--)", rf"{QUOTE} ?, ?", f"({QUOTE})"),
    _named("assignment", "", ARGUMENT, f"({QUOTE})"),
    _named("assignment", "", CLOSING + ASSIGNS, rf"{VALUE}\S{{3}}"),
    Form("secret", "prose", rf"{NAME_END}{CLOSING}{SAYS}\S\S*\d", rf"{NAME}{CLOSING}{SAYS}{VALUE}\S*\d"),
)
