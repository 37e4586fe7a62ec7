"""Calls in Python's syntax: a string means what it means to Python."""

import ast
import warnings

import pytest
from formats.outcomes import check, refused
from hypothesis import given
from hypothesis import strategies as st

ESCAPES = [
    *(rf"\{letter}" for letter in "abfnrtv\\'\"\n/d"),
    *(r"\0", r"\12", r"\101", r"\777", r"\x41", r"\u00e9", r"\U0001F989"),
]


def call(arguments):
    return f"<|tool_call_start|>[tide({arguments})]<|tool_call_end|>"


@given(st.lists(st.sampled_from([*ESCAPES, *"078a é"])), st.sampled_from(["'", '"', "'''"]))
def test_escapes_are_read_as_python_reads_them(pieces, quote):
    literal = quote + "".join(pieces) + quote
    with warnings.catch_warnings(action="ignore"):  # Python warns of an escape that it lacks
        value = ast.literal_eval(literal)
    check("lfm2", call(f"port={literal}"), ("tide", {"port": value}))


@pytest.mark.parametrize("escape", [r"\x4", r"\u00e", r"\U00110000", r"\N{EN DASH}"])
def test_a_call_with_an_escape_that_cannot_be_read_is_not_whole(escape):
    refused("lfm2", call(f"port='{escape}'"))


def test_a_backslash_that_begins_no_escape_stays():
    check("lfm2", call(r"port='C:\New\N'"), ("tide", {"port": r"C:\New\N"}))


def test_a_key_that_holds_the_arguments_must_be_alone():
    check("lfm2", call("arguments={'port': 'Oban'}"), ("tide", {"port": "Oban"}))
    refused("lfm2", call("arguments={'port': 'Oban'}, days=2"))
