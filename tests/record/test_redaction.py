import re
from pathlib import Path

import anthropic
import click
import msgspec
import pytest
import rich
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.record.events import CallEnded, StepStarted
from blueclaw.record.messages import Thinking
from blueclaw.record.redaction import PLACEHOLDER, Redactor, secret_values

BODY = "Zq7" * 12
KNOWN = "correct-horse-battery"
redact = Redactor([KNOWN])
SECRETS = [
    *(
        f"{prefix}{BODY}"
        for prefix in ("sk-ant-api03-", "sk-proj-", "sk-", "ghp_", "github_pat_", "xoxb-", "hf_", "AIza")
    ),
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"postgres://app:{BODY}@db/main",
    f'curl -H "Authorization: Bearer {BODY}"',
    f"DB_PASSWORD={BODY}",
    f"aws_secret_access_key = {BODY}",
    f'{{"api_key": "{BODY}"}}',
    f"https://example.com/?access_token={BODY}&a=1",
    "-----BEGIN " + f"RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN " + f"PRIVATE KEY-----\n{BODY}\n{BODY}",
]
CODE = [
    "token, value = get_atom(value[1:])",
    "async function sign(secret: Uint8Array): Promise<string> {",
    "private_key: Ed25519PrivateKey,",
    "password = base64.b64decode(encoded2)",
    "connect(user=user, password=password2)",
    'PASSWORD_FIELD = "user_password"',
    '"password": "Enter your password",',
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "--- PASS: TestParseName/socket12 (0.00s)",
    "cache_key = 'a1b2c3d4e5f6a7b8c9d0'",
    "docker run -p 8080:8080 -u 1000:1000 app",
    "OPENAI_API_KEY=your-key-here",
    "token = get_token()",
    "password: str = field(default=None)",
    "API_KEY=$API_KEY_2",
    'api_key = os.environ["KEY1"]',
    "secret = settings.v2.secret",
    "max_tokens=32000000",
    "risk-assessment-of-the-quarterly-report",
    "https://example.com:8080/a@b",
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
]


@given(st.sampled_from([*SECRETS, KNOWN]), st.text(max_size=60), st.text(max_size=60))
def test_secrets_go_wherever_they_stand(secret, before, after):
    event = redact(StepStarted(at=1, tool_name="t", input={"nested": [{"text": f"{before} {secret} {after}"}]}))
    assert BODY not in str(event) and KNOWN not in str(event)
    assert redact(event) == event


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_that_is_a_whole_string(secret):
    assert BODY not in str(redact({"value": secret}))


@pytest.mark.parametrize("line", CODE)
def test_code_is_left_alone(line):
    assert redact.text(line) == line


PEM = "-----BEGIN " + "PRIVATE KEY-----"
PLACES = [
    "api_key      = @",
    "'password' => '@',",
    'password := "@"',
    'const apiSecret: string = "@";',
    'static TOKEN: &str = "@";',
    "DB_PASS=@",
    "export SMTP_PASSWORD='@'",
    "  12\tspring.datasource.password=@",
    'os.environ.get("SECRET_KEY", "@")',
    "define('DB_PASSWORD', '@');",
    "<password>@</password>",
    '<add key="ApiKey" value="@" />',
    "Server=db;User Id=sa;Password=@;Encrypt=true",
    "machine example.com login me password @",
    "db.internal:5432:shop:app:@",
    "//registry.example.com/:_authToken=@",
    '{"auths": {"example.com": {"auth": "@"}}}',
    'variable "db_password" {\n  default = "@"\n}',
    "| API key | @ |",
    "ENV API_TOKEN @",
    "- name: DB_PASSWORD\n  value: @",
    "kind: Secret\nmetadata:\n  name: db\ndata:\n  url: @\n",
    "Cookie: theme=dark; session=@",
    "psql --password @ --host db",
    "mysql -uroot -p@ shop",
    "curl -s -u admin:@ https://example.com",
    "echo '@' | docker login -u me --password-stdin",
    "ALTER USER app WITH PASSWORD '@';",
    "\x1b[35m.env\x1b[m:\x1b[01;31m\x1b[KAPI_KEY\x1b[m\x1b[K=@",
    '{\\"client_secret\\": \\"@\\"}',
    "The password is @",
]


@pytest.mark.parametrize("value", ["hV8kq2Lm9XwP4tRz", "9f3c1a7be04d52c86a19e3b7", "Kq7/x$9(Lm&2vP+w"])
def test_a_value_goes_from_each_place_and_the_rest_stays(value):
    for place in PLACES:
        redacted = redact([place.replace("@", value)])[0]
        expected = re.sub(r"\x1b\[[\d;]*[mK]", "", place)
        assert PLACEHOLDER.sub("@", redacted) == expected


@pytest.mark.parametrize("margin", ["+", "-", "    7\t", "   12→", "keys/id.pem:3:", '    "'])
def test_a_private_key_goes_whatever_stands_before_its_lines(margin):
    lines = [PEM, BODY * 2, BODY * 2, "Zq7=", PEM.replace("BEGIN", "END")]
    for shown in (lines, lines[:2], lines[1:]):
        assert "Zq7" not in redact.text("".join(f"{margin}{line}\n" for line in shown))


@pytest.mark.parametrize(
    "data",
    [
        {"http.request.header.authorization": [f"Bearer {BODY}"]},
        {"authorization": f"Basic {BODY}=="},
        {"Cookie": f"a=1; sid={BODY}"},
        {"env": [{"name": "DB_PASS", "value": BODY}]},
        {"argv": ["deploy", "--token", BODY]},
        {"url": "https://hooks.slack" + f".com/services/T0/B0/{BODY}"},
    ],
)
def test_structured_data(data):
    assert BODY not in str(redact(data))


def test_the_source_of_our_dependencies_is_left_alone():
    files = [
        path for module in (anthropic, click, msgspec, rich) for path in Path(module.__file__).parent.rglob("*.py")
    ]
    source = "\n".join(path.read_text("utf-8") for path in files)
    assert source.count("\n") > 100_000
    assert PLACEHOLDER.findall(redact.text(source)) == []


def test_a_password_of_plain_words():
    assert redact.text("MYSQL_ROOT_PASSWORD: threeplainwords\n") == "MYSQL_ROOT_PASSWORD: [REDACTED:secret]\n"


def test_a_long_value_goes_whole():
    assert redact.text(f'session_token = "{BODY * 40}", then') == 'session_token = "[REDACTED:secret]", then'


def test_a_field_named_like_a_secret():
    assert redact({"password": "hunter2hunter", "token": "next"}) == {"password": "[REDACTED:secret]", "token": "next"}


def test_altered_thinking_loses_its_signature():
    blocks = redact(CallEnded(at=1, reply=(Thinking(KNOWN, "sig"), Thinking("clean", f"/AIza{BODY}")))).reply
    assert [block.signature for block in blocks] == ["", f"/AIza{BODY}"]


def test_half_a_character_does_not_lose_the_event():
    assert redact(StepStarted(at=1, tool_name="t", input={"a": "x\ud83dy"})).input == {"a": "x?y"}


def test_which_variables_are_secrets():
    variables = {
        "A_API_KEY": "plainwords",
        "GH_TOKEN": "abc123def456",
        "SSH_KEY": "/home/a/id_25519",
        "KEYBOARD": "us104intl",
        "B_API_KEY": "x",
    }
    assert secret_values(variables) == {"plainwords", "abc123def456"}


@pytest.mark.parametrize(
    "value", ["correcthorsebattery", "1234567890123456", "$up3rS3cretPw", "p4ss(word)99", "/abc123DEFghi456"]
)
def test_a_password_has_any_shape(value):
    assert secret_values({"DB_PASSWORD": value, "OTHER_PASSWORD": "postgres", "SORT_KEY": "created_at"}) == {value}
