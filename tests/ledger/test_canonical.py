import json

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from oag_forensics import LimitError
from oag_forensics.ledger.canonical import MalformedError, canonical, encode, is_cut_short, parse
from tests.conftest import outside

# Weighted towards the characters whose UTF-8 and UTF-16 orders differ.
TEXT = st.text() | st.text(
    'a\x00\x1f\x7f"\\/\u2028\ud7ff\ue000\uffff\U00010000\U0001f602', max_size=3
)
NUMBERS = st.integers(-(2**53) + 1, 2**53 - 1) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=5),
    max_leaves=12,
)


@settings(max_examples=1000)
@given(VALUES)
def test_the_fast_form_equals_the_rfc8785_package(value):
    expected = rfc8785.dumps(value)
    assert canonical(value) == expected
    assert encode(parse(json.dumps(value, ensure_ascii=False, indent=1).encode())) == expected
    assert encode(parse(expected)) == expected


def test_the_public_jcs_test_data():
    folder = outside("jcs")
    inputs = sorted((folder / "input").iterdir())
    assert inputs
    for path in inputs:
        assert encode(parse(path.read_bytes())) == (folder / "output" / path.name).read_bytes()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("17.0", "17"),
        ("1.7e1", "17"),
        ("-0", "0"),
        ("-0.0", "0"),
        ("9007199254740992", "9007199254740992"),
        ("100000000000000000000", "100000000000000000000"),
        ("1000000000000000000000", "1e+21"),
        ("0.000001", "0.000001"),
        ("0.0000001", "1e-7"),
    ],
)
def test_number_spellings(written, expected):
    assert encode(parse(written.encode())) == expected.encode()


@pytest.mark.parametrize(
    "text",
    [
        b"9007199254740993",
        b"[-9007199254740993]",
        b"9223372036854775808",
        b"1" + b"0" * 400,
        b"1e400",
        b"NaN",
        b"-Infinity",
        b'"\\ud800"',
        b'"\xed\xa0\x80"',
        b'"\xe9"',
        b'{"a":{"b":1,"\\u0062":1}}',
    ],
)
def test_ambiguous_or_invalid_json_is_malformed(text):
    with pytest.raises(MalformedError):
        encode(parse(text))


def test_two_objects_on_one_line_get_a_hint():
    with pytest.raises(MalformedError, match="two objects share the line"):
        parse(b'{"a":1}{"a":2}')
    with pytest.raises(MalformedError, match="not valid JSON"):
        parse(b'{"a":"}{ x"} junk')


def test_the_nesting_limit():
    deepest = b"[" * 200 + b"1.5,1e300" + b"]" * 200
    assert encode(parse(deepest)).startswith(b"[" * 200)
    with pytest.raises(LimitError, match="200"):
        parse(b"[" + deepest + b"]")


def test_every_prefix_of_a_line_is_recognised_as_cut_short():
    line = '{"a":[true,false,null,-1.5e+3],"é😂":"\\ud83d\\ude02\\n", "b": {}}'.encode()
    assert all(is_cut_short(line[:end]) for end in range(1, len(line)))
    assert is_cut_short(line[:9] + b"\0\0\0")
    assert not any(map(is_cut_short, (line, line + b"x", b"garbage", b'{"a":,', b'"abc')))


def test_a_damaged_line_is_never_taken_for_a_cut_one():
    line = b'{"a":[true,null,-1.5e+3],"b":"text"}'
    for place in range(1, len(line)):
        damaged = line[:place] + b"\x01" + line[place + 1 :]
        assert not any(is_cut_short(damaged[:end]) for end in range(place + 1, len(line) + 1))
    assert not any(map(is_cut_short, (b'{"a":01', b'{"a":trux', b'{"a":1,}', b'{"a":"\\x')))
