"""Compiles a family, for one vocabulary, to the marker stage's table and the readers' tags."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from detok._formats import family_of
from detok._formats._family import ID, BareKeys, Calls, Family, Field, Messages, Tag, Tagged
from detok._formats._headers import HeaderReader
from detok._formats._prefill import prefill_pattern
from detok._formats._schema import Kind
from detok._marker_plan import READER, TOKEN, StatePlan, TablePlan, pattern_of
from detok._parts import CONTENT, REASONING, TOOL_CALL

SECTIONS = [CONTENT, REASONING, TOOL_CALL]
# What cannot pass unread in a JSON string: its end, a control character, and the rare escapes.
IN_JSON_STRING = (
    *(bytes([byte]) for byte in [*b'"', *range(0x20)]),
    *(b"\\%c" % byte for byte in range(0x20, 0xFF) if byte not in b"\\/bfnrt"),
)
Tags: TypeAlias = tuple[tuple[bytes | Field, ...], ...]
# For each state's name: its section, the states after text and after a call, and its markers.
States: TypeAlias = dict[str, tuple[str, str | None, str | None, dict[str, str | None]]]


@dataclass
class GrammarPlan:
    """What the readers need beside the table. `_core/calls/grammar.pyx` matches the tags."""

    name: str
    end_tokens: frozenset[int | str]
    reasoning_state: int
    message_state: int
    state_of_part: dict[str, int]
    prefill: re.Pattern[bytes]
    tokens_in_turn: frozenset[int] = frozenset()
    """The tokens that the markers name, but for those that stand between turns."""
    reasoning_closer: bytes = b""
    openers: Tags = ()
    heads: Tags = ()
    has_ids: bool = False
    name_in_id: re.Pattern[str] | None = None
    read_header: HeaderReader | None = None
    closers: Tags = ()
    last_closers: Tags = ()
    next_markers: Tags = ()
    """Whatever ends the arguments from outside: a closer, or the start of another call."""
    parameters: Tags = ()
    kinds: tuple[int, ...] = ()
    """For each of `parameters` the kinds that it gives its value, or 0 for the schema's."""
    value_closers: Tags = ()
    pads_values: bool = False
    quotes: Tags = ()
    may_be_marker: bytes = b""
    """For each byte, whether it is white space or starts a tag that may come in a call."""
    in_raw_string: tuple[bytes, ...] = ()
    """The bytes that cannot pass unread in a string that has no escapes."""


class _Speller:
    """Turns texts into patterns, and notes the tokens that they name."""

    def __init__(self, added: Mapping[str, Sequence[int]]) -> None:
        # An added token such as "\n" or "name" is text like any other.
        self._added = {text: ids for text, ids in added.items() if re.match(r"[<\[｜]..", text)}
        self.symbols: dict[int, bytes | None] = {}
        self.patterns: set[bytes] = set()

    def __call__(self, text: str) -> bytes:
        pattern = pattern_of(text, self._added, self._symbol)
        self.patterns.add(pattern)
        return pattern

    def tags(self, tags: Iterable[str | Tag]) -> Tags:
        whole = [[tag] if isinstance(tag, str) else tag for tag in tags]
        return tuple(tuple(self(p) if isinstance(p, str) else p for p in tag) for tag in whole)

    def _symbol(self, token: str) -> bytes:
        self.symbols.update(dict.fromkeys(self._added[token], TOKEN + token.encode()))
        return TOKEN + token.encode()


def plan_format(
    name: str,
    has_tools: bool,
    start_in: str | None,
    stop_in: tuple[str, ...],
    added: Mapping[str, Sequence[int]],
) -> tuple[TablePlan, GrammarPlan]:
    family, spell = family_of(name), _Speller(added)
    if isinstance(family.calls, Messages):
        states = _states_of_messages(family.calls)
    else:
        states = _states_of_calls(family, family.calls, has_tools)
    index = {state: number for number, state in enumerate(states)} | {None: READER}
    plans = []
    for section, after_text, after_call, markers in states.values():
        plan = StatePlan(
            SECTIONS.index(section), spell.symbols, index[after_text], index[after_call]
        )
        plan.tags, plan.holds_newlines = spell.patterns, bool(markers)
        for marker, target in markers.items():
            plan.add(spell(marker), index[target])
        plans.append(plan)

    end_ids = [id for token in family.end_tokens for id in added.get(token, ())]
    spell.symbols.update(dict.fromkeys(end_ids))
    end_tokens: frozenset[int | str] = frozenset([*family.end_tokens, *end_ids])
    grammar = GrammarPlan(
        name,
        end_tokens,
        reasoning_state=index["reasoning"],
        message_state=index.get("message", 0),
        state_of_part={part: index[part] for part in (CONTENT, REASONING)},
        prefill=prefill_pattern(family, spell),
    )
    if isinstance(family.calls, Messages):
        end_ids += added.get(family.calls.start, ())
        grammar.read_header = HeaderReader(family.calls, spell)
        grammar.next_markers = grammar.closers = spell.tags([family.calls.end])
    else:
        _add_calls(grammar, family.calls, spell)
        grammar.heads = grammar.heads if has_tools else ()
    grammar.reasoning_closer = spell(family.reasoning[1]) if family.reasoning else b""
    grammar.tokens_in_turn = frozenset(spell.symbols).difference(end_ids)
    _add_filters(grammar)

    first = {None: None, CONTENT: 0, REASONING: index["reasoning"], TOOL_CALL: index["calls"]}
    options = {"format": name, "start_in": start_in, "stop_in": stop_in}
    return TablePlan(plans, SECTIONS, stop_in, first[start_in], options, index["prompt"]), grammar


def _states_of_calls(family: Family, calls: Calls, has_tools: bool) -> States:
    """Stored states count these in order. A name with "+" is the same state after some content."""
    opener, closer = family.reasoning or (None, None)
    thinking: dict[str, str | None] = (
        {opener: "reasoning", closer: "start"} if opener and closer else {}
    )
    # A head that starts like a tag counts anywhere. Any other counts only before all text.
    tags = [head[0] for head in calls.heads if isinstance(head[0], str) and head[0][0] == "<"]
    quoted = ["`" + tag for tag in tags]  # this match wins, and no head starts with it
    opening: dict[str, str | None] = dict.fromkeys([*calls.openers, *quoted, *tags] * has_tools)

    def closing(same: str, last: str) -> dict[str, str | None]:
        return {**dict.fromkeys(calls.closers, same), **dict.fromkeys(calls.last_closers, last)}

    def after_call(same: str, last: str) -> dict[str, str | None]:
        return {**opening, **closing(same, last), **dict.fromkeys(calls.punctuation, same)}

    in_prompt = {**thinking, **dict.fromkeys(calls.openers if has_tools else [], "calls")}
    return {
        "start": (CONTENT, "content", "calls", thinking | opening),
        "start+": (CONTENT, "content", "calls+", opening),
        "content": (CONTENT, None, "calls+", opening),
        "reasoning": (REASONING, None, "calls", thinking | opening),
        "calls": (TOOL_CALL, "among calls", "calls", thinking | after_call("calls", "start")),
        "calls+": (TOOL_CALL, "among calls", "calls+", after_call("calls+", "start+")),
        "among calls": (CONTENT, None, "calls+", opening | closing("among calls", "start+")),
        "prompt": (CONTENT, None, None, in_prompt),
    }


def _states_of_messages(family: Messages) -> States:
    starts = [family.start, family.role, family.channel, family.constrain, family.recipient]
    between: dict[str, str | None] = {**dict.fromkeys([*starts, family.body]), family.end: "start"}
    channels = {family.reasoning_channel: "reasoning"}
    channels |= dict.fromkeys(family.content_channels, "message")
    in_prompt = {family.channel + name + family.body: state for name, state in channels.items()}
    return {
        "start": (CONTENT, "content", "calls", between),
        "message": (CONTENT, "content", None, {family.end: "start"}),
        "content": (CONTENT, None, None, {family.end: "start"}),
        "reasoning": (REASONING, None, None, {family.end: "start"}),
        "calls": (TOOL_CALL, "content", "calls", {family.start: None, family.end: "start"}),
        "prompt": (CONTENT, None, None, dict(in_prompt)),
    }


def _add_calls(grammar: GrammarPlan, calls: Calls, spell: _Speller) -> None:
    grammar.openers, grammar.heads = spell.tags(calls.openers), spell.tags(calls.heads)
    grammar.has_ids = any(ID in head for head in calls.heads)
    grammar.name_in_id = None if calls.name_in_id is None else re.compile(calls.name_in_id, re.S)
    grammar.last_closers = spell.tags(calls.last_closers)
    grammar.closers = spell.tags(calls.closers) + grammar.last_closers
    tags = [head[0] for head in calls.heads if isinstance(head[0], str) and head[0][0] == "<"]
    fences = [text for text in calls.punctuation if len(text) > 1]
    grammar.next_markers = grammar.closers + grammar.openers + spell.tags([*tags, *fences])
    arguments = calls.arguments
    if isinstance(arguments, BareKeys):
        grammar.quotes = spell.tags([arguments.quote])
    elif isinstance(arguments, Tagged):
        for keys, kinds in [
            (arguments.string_keys, Kind.STRING),
            (arguments.json_keys, Kind.ANY_JSON),
            (arguments.keys, 0),
        ]:
            grammar.parameters += spell.tags(keys)
            grammar.kinds += (int(kinds),) * len(keys)
        grammar.value_closers = spell.tags(arguments.closers)
        grammar.pads_values = arguments.pads_values


def _add_filters(grammar: GrammarPlan) -> None:
    def first_bytes(tags: Tags) -> set[int]:
        return {tag[0][0] for tag in tags if isinstance(tag[0], bytes)}

    in_value = grammar.parameters and grammar.parameters + grammar.value_closers + grammar.openers
    tag_starts = first_bytes(in_value + grammar.quotes)
    starts = {*b" \n\t\r", *tag_starts, *first_bytes(grammar.next_markers)}
    grammar.may_be_marker = bytes(byte in starts for byte in range(256))
    in_string = {*range(0x20), *b'"\\', *tag_starts} - {*TOKEN}
    grammar.in_raw_string = tuple(bytes([byte]) for byte in sorted(in_string))
