import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.record.events import CallEnded, StepStarted
from blueclaw.record.messages import Thinking
from blueclaw.record.redaction import Redactor, secret_values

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
