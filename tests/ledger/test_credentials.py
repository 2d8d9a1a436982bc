"""Inputs are put together at run time, so that nothing like a credential is committed."""

import json
import re

import pytest

from oag_forensics.ledger.credentials import HINT_PATTERN, find_credentials, redact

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
    assert redact(value) == {"error": [around.format("[REDACTED]")]}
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
    ],
    ids=range(9),
)
def test_a_fields_name_gives_a_secret_away(value):
    [(_, _, secret)] = find_credentials(value)
    assert secret not in json.dumps(redact(value))
    assert re.search(HINT_PATTERN, json.dumps(value))


def test_but_not_every_token_is_one():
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
