from urllib.parse import quote

import pytest

from oryxnb._core import redaction

SECRET = "Zq7-Lm2x9Rt4"


@pytest.mark.parametrize(
    "text",
    [
        *(f"404 for url 'https://h.test/v1?a=1&{name}={SECRET}'" for name in ("apikey", "access_token", "sig", "x")),
        f"Max retries exceeded with url: /v1?subscription-key={SECRET} (Caused by",
        f"https://h.test/#token={SECRET}",
        f"next=https%3A%2F%2Fh.test%3Ftoken%3D{SECRET}",
        f"https://{SECRET}@h.test/repo",
        f"postgres://app:p@ss/{SECRET}@h.test:5432/db",
        f"redis://:{SECRET}@h.test",
        str({"x-api-key": SECRET}),
        repr(str({"Ocp-Apim-Subscription-Key": SECRET, "quote": '"'})),
        str([(b"x-goog-api-key", SECRET.encode())]),
        f"X-Api-Key: {SECRET}",
        f"Authorization: Basic {SECRET}==",
        f"Illegal header value b'{SECRET}\\n'",
        f"host=h.test password={SECRET} user=app",
        f"Bearer%20sk-abc{SECRET}",
        f"first line\\nsk-abc{SECRET}",
        f"https://h.test/hooks/{'0a1b' * 8}Lm2x9Rt4",
    ],
)
def test_an_error_loses_whatever_stands_where_a_credential_could(text):
    blanked = redaction.redact_error(text)
    assert "Lm2x9Rt4" not in blanked
    assert redaction.redact_error(blanked) == blanked


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'answer'",
        "Missing key: 'category'; unexpected token: '}'",
        "status_code: 400, model_name: claude-3-5-sonnet-20241022, body: {'max_tokens': 100000}",
        "Cannot reach http://h.test:8080/v1/users/a@b (request req_0123456789abcdef0123456789abcdef)",
        "Basic authentication failed. What? x = 3",
        'client = OpenAI(api_key=os.environ["OPENAI_API_KEY"])',
    ],
)
def test_an_error_keeps_what_explains_it(text):
    assert redaction.redact_error(text) == text


def test_a_key_from_the_environment_is_known_however_it_is_padded_or_encoded(monkeypatch):
    key = "ab+cd/EF12=gh34"
    monkeypatch.setenv("VENDOR_API_KEY", f"{key} \n")
    said = redaction.redact_errors([f"bad {key!r}", f"bad {quote(key, safe='')}", None])
    assert said == ["bad '[hidden]'", "bad [hidden]", None]


def test_a_password_is_blanked_in_errors_alone(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "password123")
    assert redaction.redact_error("password123 was refused") == "[hidden] was refused"
    assert redaction.redact("password123 is weak") == "password123 is weak"
