"""Tells a secret from the code, names and placeholders that stand in the same places."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

# How much a name promises: a `password` can be anything, a `token` is generated, and a `key` is often no secret.
NameKind = Literal["password", "token", "key"]

PASSWORD_WORDS = ("password", "passwd", "passphrase", "passcode", "pass", "pwd", "pw", "psk", "mnemonic")
TOKEN_WORDS = ("secret", "secrets", "token", "credential", "credentials", "creds", "auth", "authorization", "bearer")
KEY_WORDS = "key salt pepper pat jwt hmac session sid sig signature pk cookie seed license licence".split()
SECRET_KEYS = frozenset(
    "api access secret private priv signing sign encryption encrypt master app application account auth client license "
    "licence shared subscription service admin write deploy session hmac aes jwt storage consumer role".split()
)
ACCOUNTS = frozenset("db sql mysql pg redis smtp mail ftp ldap user admin root proxy auth".split())
# A name with one of these words holds something about a secret, or a key or token of another kind.
HARMLESS_WORDS = frozenset(
    "public pub publishable cache idempotency sort primary partition foreign object row dedupe routing site host page "
    "next continuation cursor sync id ids name url uri path file dir type length len size count header field env var "
    "pattern regex prefix format error message label eos bos pad unk ttl expiry expires algorithm endpoint".split()
)
COMMON_WORDS = frozenset(
    "required optional undefined default example changeme postgres unknown boolean integer callable disabled enabled "
    "testing include omitted invalid missing correct provided generated encrypted standard "
    "options argument instead".split()
)
LONGEST_JUDGED = 200  # characters

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
TECHNICAL_NUMBER = re.compile(
    r"(?i:(?:sha|md|utf|[ui]|int|float|f|b|base|aes|rsa|[hre]s|ed|p|crc|curve|x|ucs|uint)[_-]?"
    r"(?:1|5|8|16|32|64|128|192|224|256|384|512|25519)|oauth[12]|x509|pkcs\d\d?|s3|ec2|k8s|e2e|i18n|2fa|auth0|argon2"
    r"|pbkdf2|(?<![A-Za-z])v\d)(?!\d)|V\d(?!\d)"
)
REFERENCE = re.compile(
    r"^\$[{(]|\$\{[\w.]+[}:]|\$\(\w+[ )]|\{\{[\w. ]|^#\{|^\W?\{[\w.\[\]'\"()!: ]*\}|\{[a-z_.]+\}"
    r"|^<[\w .:/|-]+>|^%(?:\(\w+\))?[sdrvq]\b|^%\w+%$|^\$env:"
    r"|\.\.\.|…|\*\*\*|•••|(?i:xxxx|redacted)|^\[[\w -]+\]$|^(?:[a-z][\w+.-]*://|arn:|ENC[\[(])"
    r"|\[\S*(?:a-z|A-Z|0-9)|\\[dsw][+*{]|\(\?[:P<i=!]|\\x[0-9a-f]{2}|^\*\*|\w\(['\"]"
)
PLACEHOLDER_WORD = re.compile(r"(?i)your|example|placeholder|dummy|change.?(?:me|this)|replace.?(?:me|with)|[_-]here$")
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
PATH = re.compile(r"(?:~|\.\.?|[A-Z]:)?[/\\](?:[.a-z_-]+|Users|Library)[/\\]|[\w./-]+\.(?:[a-z]{2,4})$|\./")
EXPRESSION = re.compile(
    r"[!&*@$:(\[{<.#-]*(?:[A-Za-z_][\w$]*)?(?:(?:\??\.|::|->|!\.)[A-Za-z_$][\w$]*)*"
    r"(?:!?[(\[<{|].*|[?!]?[,;:)\]}>]*|[,;=)][\w(].*)",
    re.S,
)
PROSE_WORD = re.compile(r"(?i)\b(?:a|an|the|is|are|to|of|for|in|not|no|be|or|and|with|must|de|should|was|if|as)\b")


@lru_cache(4096)
def kind_of_name(name: str) -> NameKind | None:
    """What a variable, key, option or header of this name may hold. None for a name that promises no secret."""
    words = [word.lower() for word in WORD.findall(name[-100:])]
    place = next((n for n in reversed(range(len(words))) if _kind_of_word(words[n])), None)
    if place is None:
        return None
    kind, before, after = _kind_of_word(words[place]), words[max(0, place - 1) : place], words[place + 1 :]
    if words[place:] == ["secret", "id"] and name.isupper():  # Vault's, which is a password
        return "token"
    if "public" in words or not HARMLESS_WORDS.isdisjoint(after if kind == "password" else before + after):
        return None
    if words[place] == "key" and not SECRET_KEYS.isdisjoint(before):
        return "token"
    if words[place] in ("pass", "pwd") and not (before and (name.isupper() or before[0] in ACCOUNTS)):
        return "token"  # more often a test's result or a folder, so a plain word is not enough
    if words[place] == "seed" and after == ["phrase"]:
        return "password"
    return kind


def _kind_of_word(word: str) -> NameKind | None:
    if word in PASSWORD_WORDS or word.endswith(("password", "passwd", "dbpass", "sshpass", "storepass", "keypass")):
        return "password"
    if word in TOKEN_WORDS or word.endswith(("secret", "token")):
        return "token"
    if word.endswith("key") and word[:-3] in SECRET_KEYS:
        return "token"
    return "key" if word in KEY_WORDS or word.endswith(("sessid", "sessionid", "sharedkey")) else None


def looks_generated(value: str) -> bool:
    """Whether letters, capitals and digits alternate more often than they do in words and names."""
    switches = characters = 0
    for part in re.findall(r"[A-Za-z0-9]+", TECHNICAL_NUMBER.sub(" ", value[:LONGEST_JUDGED])):
        words = WORD.findall(part)
        if len(words) == 2 and len(words[0]) > 2 and len(words[1]) == 1 and _is_word(words[0]):  # such as `item2`
            words.pop()
        switches += sum(_is_odd(one, other) for one, other in pairwise(words))
        characters += len(part)
    return switches >= max(3, characters / 7)


def _is_odd(one: str, other: str) -> bool:
    return one.isdigit() or other.isdigit() or not (_is_word(one) and _is_word(other))


def _is_word(text: str) -> bool:
    if len(text) < 3:
        return text.lower() in ("id", "to", "is", "of", "by", "on", "in", "as", "or", "db", "my", "no", "at", "if")
    return text.isupper() or re.search("[aeiouy]", text, re.I) is not None


@lru_cache(4096)
def is_secret(kind: NameKind, value: str, may_be_code: bool = False) -> bool:
    """Whether this value of a name of that kind is a secret. `may_be_code` is for one that stands without quotes."""
    value = value[:LONGEST_JUDGED]
    if len(value) < {"password": 6, "token": 8, "key": 16}[kind] or REFERENCE.search(value):
        return False
    if " " in value.strip():
        return kind == "password" and _is_passphrase(value)
    if kind == "key" and UUID.fullmatch(value):  # a session's or a row's id
        return False
    if looks_generated(value):
        return not (PATH.match(value) or (may_be_code and _is_call_or_member(value)))
    if kind == "key" or PLACEHOLDER_WORD.search(value) or PATH.match(value) or re.fullmatch(r"\$\w+\W*", value):
        return False
    has_number = re.search(r"\d", TECHNICAL_NUMBER.sub("", value)) is not None
    if value.isdigit():
        return kind == "password" or len(value) >= 16
    if may_be_code and EXPRESSION.fullmatch(value):
        return has_number and _is_word_and_number(kind, value)
    if not re.search("[A-Za-z]{2}", value):
        return False
    return has_number or _is_chosen_without_digits(kind, value)


def _is_call_or_member(value: str) -> bool:
    """Such as `getKeyAt(i0, j1)` or minified code, whose short names look generated."""
    head = re.match(r"[!&*$(\[{]*([A-Za-z_]\w+)(?:[(\[]|(?:\.|::|->)[a-z_]{3})", value)
    if head and all(map(_is_word, WORD.findall(TECHNICAL_NUMBER.sub("", head[1])))):
        return True
    return len(re.findall(r"(?<!\w)[a-z]\.[A-Za-z]", value)) > 1 or re.search(r"(?:Key|Token),?$", value) is not None


def _is_word_and_number(kind: NameKind, value: str) -> bool:
    """`hunter2` and `Summer2024` are passwords. `token2` and `new_password1` are variables."""
    if not re.fullmatch(r"[A-Za-z][\w.]*!?", value) or re.search(r"\.[a-z_]+\d?$", value):
        return False
    if len(re.findall(r"\d", value)) > 1:
        return True
    return kind == "password" and not re.search(r"(?i)pass|pw|secret|_", value)


def _is_chosen_without_digits(kind: NameKind, value: str) -> bool:
    words = [word.lower() for word in WORD.findall(value)]
    if re.search(r"\w[!@#%^&*+]|\?\w", value) and not re.search(r"[(){}<>\[\]|]|\*\*|&[lg]t;", value):
        return True
    if kind == "token":
        return len(value) >= 16 and value.isalpha() and value.islower()
    names_a_secret = any(word in (*PASSWORD_WORDS, *TOKEN_WORDS, "key") for word in words)
    if names_a_secret and (len(words) < 3 or "_" in value or "." in value):
        return False
    return len(value) >= 7 and value.lower() not in COMMON_WORDS and not re.fullmatch(r"[A-Z_]+|.*[:;,)?].*", value)


def _is_passphrase(value: str) -> bool:
    """`correct horse battery staple`, and not a label or message about a password."""
    if PROSE_WORD.search(value) or re.search(r"(?i)pass|[,:;(){}<>=]|^\s|\s$", value):
        return False
    return re.fullmatch(r"[a-z]{3,}(?: [a-z]{3,}){2,}", value) is not None or re.search(r"\d", value) is not None
