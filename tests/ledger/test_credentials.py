"""Inputs are put together at run time, so that nothing like a credential is committed."""

import json
import re

import pytest

from oag_forensics._util.text import shortened
from oag_forensics.ledger.credentials import (
    HINT_PATTERN,
    find_credentials,
    redact,
    redact_certain,
    shorten_redacted,
)

BODY = "a1B2c3D4" * 5
SECRETS = [
    ("{}", "AK" + "IA" + "A1B2" * 4),
    ("key {}.", "sk" + "-ant-api03-" + BODY),
    ("key\n{}", "sk" + "-" + BODY),
    ("{}", "sk" + "_live_" + BODY),
    ("{}", "gh" + "p_" + BODY),
    ("{}", "xo" + "xb-1234-" + BODY),
    ("{}", "AI" + "za" + BODY[:35]),
    ("{}", f"ey{'J' + BODY}.ey{'J' + BODY}.{BODY}"),
    ("Authorization: Bearer {}", BODY),
    ("authorization: basic {}", "dXNlcjpw" * 2),
    ("postgres://app:{}@db/x", "s3cr@t"),
    ("{}", "-----BEGIN PRIVATE " + f"KEY-----\n{BODY}\n-----END PRIVATE KEY-----"),
    ("DB_PASSWORD={} failed", "swordfish"),
    ("?token={}&page=2", BODY),
    ('{{"api_key": "{}"}}', "open sesame"),
    ("password: {}", "tr0ub4dor"),
    ("password:{}", "hunter2hunter2"),
    ("Server=x;Pwd={};", "swordfish"),
    ("VAULT_TOKEN={}", BODY),
    ("ACME_TOKEN={}", BODY),
    ("Endpoint=x;AccountKey={};", BODY),
]
HARMLESS = [
    "sha256:" + "ab12" * 16,
    "574kFA6LDBoF1wI2FTkWDXpAf3BZtfzKZZlqz1+yJhSm8ETv0Es7Gz9Xo+pKa4/J1GfPXoymhNkwi96YGjlIAg==",
    "task-0123456789abcdef0123456789",
    "sk-learn-compatible-estimators",
    "password: incorrect",
    "the bearer certificates expired",
    "password=${DB_PASSWORD}",
    "api_key=load_key()",
    "https://example.com:8443/a@b",
    "input_tokens=123456",
    "Client(api_key=settings.STRIPE_KEY)",
    "connect(password=password, retries=3)",
    "?page_token=" + BODY,
]


@pytest.mark.parametrize(("around", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_credential_is_found_and_redacted(around, secret):
    value = {"error": [around.format(secret)]}
    assert secret in {found for _, _, found in find_credentials(value)}
    assert re.search(HINT_PATTERN, json.dumps(value, separators=(",", ":")))
    assert redact(value) == redact_certain(value) == {"error": [around.format("[REDACTED]")]}
    assert not list(find_credentials(redact(value)))


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_text_is_left_alone(text):
    assert redact({"idempotency_key": text}) == {"idempotency_key": text}


@pytest.mark.parametrize(
    "value",
    [
        {"clientSecret": "x1"},
        {"password": 12345678},
        {"password": {"new": "abc"}},
        {"passwords": ["abc"]},
        {"Cookie": "session=abc"},
        {"gitlab_token": BODY},
        {"Authorization": "Basic dXNl"},
        [["Authorization", "Basic dXNl"]],
        {"name": "DB_PASSWORD", "value": "abc"},
        {"api_key": "abc"},
        {"X-Api-Key": "abc"},
        {"aws_secret_access_key": "abc"},
        {"access_token": BODY},
        {"warehouse_password": "Tr0ub4dor"},
        {"acme_secret": BODY},
        {"http.request.header.authorization": "Bearer abc"},
    ],
    ids=range(16),
)
def test_a_credential_is_found_by_its_field_name(value):
    [(_, _, secret)] = find_credentials(value)
    assert secret not in json.dumps([redact(value), redact_certain(value)])
    assert re.search(HINT_PATTERN, json.dumps(value))


@pytest.mark.parametrize(
    "value",
    [
        {"favourite_cookie": "oatmeal"},
        {"cookie": "oatmeal"},
        {"trade_secret": "more butter"},
        {"is_secret": 1},
        {"forgot_password": "yes"},
        {"has_api_key": "no"},
        {"account_key": "ACC-2026-000000000000017"},
        {"pwd": "/home/gus"},
        {"payment_token": BODY},
        {"authorization": "AUTH-2026-0000012345"},
        {"name": "favourite_cookie", "value": "oatmeal"},
        {"note": "trade_secret=butter, forgot_password='true again'"},
        {"note": "https://example.com/?share_token=" + BODY},
    ],
    ids=str,
)
def test_a_possible_credential_is_masked_but_neither_redacted_nor_reported(value):
    assert (redact_certain(value), list(find_credentials(value))) == (value, [])
    assert redact(value) != value


def test_a_credential_within_a_doubtful_value_is_still_found():
    text = "trade_secret=x:password=" + "swordfish"
    assert redact_certain(text) == "trade_secret=x:password=[REDACTED]"


@pytest.mark.parametrize(
    "text",
    [
        *(redact(around.format(secret)) for around, secret in SECRETS),
        *HARMLESS,
        "api_key=load_the_key() and password=abcde then",
        '{"password": "<your password>"}',
    ],
)
def test_shortening_never_makes_text_look_like_a_credential(text):
    for width in range(1, len(text) + 2):
        cut = shorten_redacted(text, width)
        assert (len(cut) <= width, list(find_credentials(cut))) == (True, [])
        assert text.startswith(cut.removesuffix("…"))
        assert cut.count("[R") == cut.count("[REDACTED]")


@pytest.mark.parametrize(("around", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_shortened_redaction_marker_is_not_a_credential(around, secret):
    text = redact(around.format(secret)) + " and more"
    for width in range(1, len(text)):
        assert not list(find_credentials(shortened(text, width)))


def test_a_shortened_credential_is_still_found():
    assert list(find_credentials("password=" + "swordf…"))


def test_harmless_token_and_password_fields_are_not_masked():
    value = {
        "token": "USDC",
        "next_page_token": BODY,
        "max_tokens": 5,
        "password": {"type": "string"},
    }
    assert redact(value | {"required": ["password", "user"]}) == value | {
        "required": ["password", "user"]
    }


@pytest.mark.parametrize(
    ("text", "known", "left"),
    [
        ("password=" + "Tr0ub4dor;horse", ["Tr0ub4dor;horse"], "password=[REDACTED]"),
        ("gh" + "p_" + "a1B2" * 4 + "mine" + "a1B2" * 4, ["mine"], "[REDACTED]"),
        ("<one-two-three>", ["one-two", "two-three"], "<[REDACTED]>"),
    ],
)
def test_secrets_that_overlap_are_each_hidden_whole(text, known, left):
    assert redact(text, known) == left
