"""Compiles a `Format`, for one vocabulary, to the edges that the machine follows.

Every repair is made here, for every format alike: as a step that may be left out or doubled, or as
one more edge.
"""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from detok._formats._edges import (
    MARK,
    OPTIONAL,
    REST,
    SIGN,
    SPACE,
    TAG,
    WORD,
    EdgePlan,
    Speller,
    Step,
    Steps,
    edge,
    encoded,
    first_bytes,
    in_order,
    is_tag_led,
    misspellings,
    steps_of,
)
from detok._formats._format import Format, spellings
from detok._formats._headers import header_reader
from detok._formats._schema import Kind
from detok._formats._spelling import ID, KEY, NAME, Spelling
from detok._stored.reply import PLACES

Added: TypeAlias = Mapping[str, Sequence[int]]
# What cannot pass unread in a JSON string: its end, a control character, and the rare escapes.
IN_JSON_STRING = (
    *(bytes([byte]) for byte in [*b'"', *range(0x20)]),
    *(b"\\%c" % byte for byte in range(0x20, 0xFF) if byte not in b"\\/bfnrt"),
)
_READERS = {
    "envelope": "at member",
    "json": "at json",
    "keywords": "in keywords",
    "arguments": "at argument",
}
_KINDS = {"value": 0, "string": Kind.STRING, "json": Kind.ANY_JSON}
_SPACE = " \t\r\n"
# What models write in any envelope, whatever their own keys are.
_MEMBERS = {"arguments": "arguments", "parameters": "arguments", "function": "envelope"}
# A turn ends at a token that names a role, or at a special one that is not about tools.
_IN_A_TURN = re.compile(r"</?\w*(tool|function|think)\w*>")
_A_ROLE = re.compile("assistant|user|system|INST", re.IGNORECASE)
_A_ROLE_TAG = r"[<\[][^\s<>\[\]]{0,12}(?:[aA]ssistant|INST)[^\s<>\[\]]{0,12}[>\]]"


class GrammarPlan:
    """What `_core/machine/grammar.pyx` holds, which says what each field is."""

    def __init__(
        self, format: Format, has_tools: bool, added: Added, special: frozenset[int]
    ) -> None:
        self.format, self.spell = format, Speller(added, special)
        reasoning, content, header, wrappers, calls, arguments = map(
            self._read, ("reasoning", "content", "header", "calls", "call", "argument")
        )
        self.quotes = [encoded(self.spell(quote.strip())) for quote in format.quote]
        self.id_length = next((len(id) for id in format.id if "$" not in id), 0)
        self._add_arguments(arguments, self._read("item"))
        self._add_turns(header, added, special)
        if not has_tools:
            wrappers = calls = []
        self.read_header = header_reader(header, content, reasoning, calls)
        rest = [text for it in reasoning + content + arguments for text in (it.before, it.after)]
        self._add_calls(wrappers, calls, list(map(steps_of, rest)))
        self._add_prose(reasoning, content, header)
        openers = [each.before for each in content + wrappers + calls[:1]]
        self._add_triggers(openers + [each.after for each in reasoning + content])

    def _read(self, field: str) -> list[Spelling]:
        return [
            each._replace(before=self.spell(each.before), after=self.spell(each.after))
            for each in spellings(self.format, field)
        ]

    def _add_turns(self, header: list[Spelling], added: Added, special: frozenset[int]) -> None:
        symbols = self.spell.symbols
        start = encoded(header[0].before.strip()) if header else b""
        starts = {id for id, symbol in symbols.items() if start.startswith(symbol or b"\0")}
        self.end_ids = frozenset(id for token in self.format.end for id in added.get(token, ()))
        self.role_ids = frozenset(
            id for text in filter(_A_ROLE.search, added) for id in added[text]
        )
        in_turn = [added[text] for text in added if _IN_A_TURN.fullmatch(text)]
        others = special.difference(*in_turn) | self.role_ids
        self.turn_ends = others.difference(symbols) | self.end_ids | starts
        spelled = [] if self.end_ids else [*map(re.escape, self.format.end), _A_ROLE_TAG]
        spelled += [f"(?={re.escape(header[0].before.strip())})"] if header and not starts else []
        self.earlier_turns = spelled and re.compile(encoded(f"(?s).*(?:{'|'.join(spelled)})"))

    def _add_arguments(self, arguments: list[Spelling], items: list[Spelling]) -> None:
        self.arguments = in_order(plan for each in arguments for plan in _value_openers(each))
        untyped_first = sorted(self.arguments, key=lambda each: each.kinds != 0)
        self.plain_argument = untyped_first[0]._replace(kinds=0) if arguments else None
        self.items = in_order(plan for each in items for plan in _value_openers(each))
        self.value_closers = in_order(each.closers[0] for each in self.arguments + self.items)
        elements = [re.search(f"({MARK}?<)/([^<>]+)>\\s*$", each.after) for each in arguments]
        pairs = [[(WORD, it[1] + it[2]), (REST, ""), (WORD, ">")] for it in elements if it]
        self.pairs = in_order(edge(steps) for steps in pairs if KEY not in steps[0][1])
        last_steps = [steps_of(each.before)[-1] for each in arguments]
        self.echoes = in_order(edge([step]) for step in last_steps if step[0] == TAG)

    def _add_calls(
        self, wrappers: list[Spelling], calls: list[Spelling], rest: list[Steps]
    ) -> None:
        """`rest` is all the other markup of the format."""
        pairs = [(steps_of(each.before, True), steps_of(each.after, True)) for each in wrappers]
        may_be_unwrapped = not pairs or not all(opener for opener, _ in pairs)
        heads: list[tuple[Steps, Spelling]] = []
        tails: list[Steps] = []
        for call in calls:
            head, tail = steps_of(call.before), steps_of(call.after, True)
            if may_be_unwrapped and _begins_with_opener(head):  # its outer tags are its wrapper
                closer = tail[-1:] if _has_words(tail[-1:]) and tail[-1][0] != SIGN else []
                pairs.append((head[:1], closer))
                head, tail = head[1:], tail[: len(tail) - len(closer)]
            tails.append(tail)
            if not (self.read_header and self.read_header.reads(call)):
                heads.append(([*head, (WORD, "{")] if call.members else head, call))
        first = re.split(f"[{NAME}{ID}]", "".join(it.before for it in wrappers[:1] + calls[:1]))[0]
        self.needs_no_opener = not _has_words([(WORD, first)])
        self.members = _MEMBERS | {key: role for it in calls for key, role in it.members.items()}
        self.has_envelopes = any(call.members for call in calls)
        self.has_ids = "id" in self.members.values()
        self._add_heads(heads, any(_has_words(opener) for opener, _ in pairs))
        markup = [*(steps for pair in pairs for steps in pair), *tails, *(it for it, _ in heads)]
        self._add_wrappers(pairs, tails, {*map(tuple, markup + rest)})
        tags = [[step] for steps in markup for step in steps if step[0] == TAG]
        tags += [[(TAG, self.read_header.body)]] if self.read_header else []
        self._add_strays(tags)

    def _add_heads(self, heads: list[tuple[Steps, Spelling]], has_openers: bool) -> None:
        exact, misspelled, sure = [], [], []
        for steps, call in heads:
            if steps[-1] == (WORD, ">"):
                steps = [*steps[:-1], (OPTIONAL, "/"), steps[-1]]
            exact.append(edge(steps, _READERS[call.body]))
            misspelled += [edge(each, _READERS[call.body]) for each in misspellings(steps)]
            has_tag = any(operation == TAG for operation, _ in steps)
            if (is_tag_led(exact[-1]) and not has_openers) or (call.members and has_tag):
                sure.append(exact[-1])
        self.heads, self.sure_heads = in_order(exact + misspelled), in_order(sure)
        self.tag_heads = in_order(filter(is_tag_led, exact))

    def _add_wrappers(
        self, pairs: list[tuple[Steps, Steps]], tails: list[Steps], every: set[tuple[Step, ...]]
    ) -> None:
        def edges(steps: Steps, target: str = "") -> list[EdgePlan]:
            """For the steps, and for each of their tags that no other markup has."""
            tags = [[it] for it in steps if it[0] == TAG and sum(it in all for all in every) == 1]
            return [edge(each, target) for each in [steps, *tags] if each]

        openers: list[EdgePlan] = []
        closers = [each for tail in tails for each in edges(tail, "among calls")]
        for opener, closer in pairs:
            ending = in_order(edges(closer, "beside calls"))
            is_token = any(text.startswith(MARK) for _, text in opener)  # or it would match as text
            misspelled = map(edge, [] if is_token else misspellings(opener))
            openers += [each._replace(closers=ending) for each in [*edges(opener), *misspelled]]
            closers += ending
        self.openers, self.closers = in_order(openers), in_order(closers)
        self.echoes += tuple(edge(it[-1:]) for it, _ in pairs if len(it) > 1 and it[-1][0] == TAG)
        self.tag_closers = in_order(filter(is_tag_led, closers))
        worded = [each for each in closers + openers if each.program.startswith(WORD.encode())]
        breaks = [*self.tag_closers, *worded, *filter(is_tag_led, openers), *self.tag_heads]
        self.breaks = in_order(each for each in breaks if not each.is_misspelling)
        self._brackets = "".join(it[1][0] for opener, _ in pairs for it in opener if it[0] == SIGN)

    def _add_strays(self, tags: list[Steps]) -> None:
        in_values = [text for each in self._read("argument") for text in (each.before, each.after)]
        tags += [[step] for text in in_values for step in steps_of(text) if step[0] == TAG]
        self.strays = in_order([*map(edge, tags), *self.value_closers])
        closing = [tag for tag in tags if "</" in tag[0][1]]
        any_closer = [(WORD, "</"), (REST, ""), (WORD, ">")]
        like = [any_closer, *(each for tag in closing for each in misspellings(tag))]
        self.misspelled = in_order(map(edge, like if closing or self.value_closers else []))

    def _add_prose(
        self, reasoning: list[Spelling], content: list[Spelling], header: list[Spelling]
    ) -> None:
        thinks = [
            opener._replace(closers=(*_markers([it.after], "outside"),), spelled=_spelled(it))
            for it in ([] if self.read_header else reasoning)
            for opener in _markers([it.before], "reasoning")
        ]
        answers = [] if self.read_header else _markers([it.before for it in content], "content")
        thought_ends = _markers([each.after for each in reasoning], "outside")
        inside = _markers([each.after for each in content], "outside")
        outside, in_thought = answers + inside, thought_ends or answers
        self.early = in_order([*thinks, *(each._replace(target="") for each in thought_ends)])
        if header:  # any message may begin or end anywhere
            starts = _markers([header[0].before], "header" if self.read_header else "outside")
            inside = in_thought = outside = thinks + outside + thought_ends + starts
            self.early = ()
        echo = [edge([(TAG, self.read_header.body)])] if self.read_header else []
        signs = [edge([(SIGN, sign)]) for sign in (",]" if self.has_envelopes else ",")]
        # These have an entry for each place of prose, in the machine's order.
        marks = [outside, inside, in_thought, [*self.tag_closers, *outside], outside]
        leads = [[], echo, thinks + echo, [*self.closers, *signs], []]
        self.marks = tuple(map(in_order, marks))
        self.leads = tuple(
            in_order(each + more if header else more + each)
            for more, each in zip(leads, marks, strict=True)
        )
        early = [self.early, (), (), self.early, self.early]
        self.firsts = tuple(map(in_order, map(operator.add, self.leads, early)))
        self.thought_closers = in_order(thought_ends)
        sides = (content[0].before, content[0].after) if content else ("", "")
        self.before_content, self.after_content = map(_if_blank, sides)
        self.starts_in_reasoning = bool(reasoning) and not reasoning[0].before.strip()

    def _add_triggers(self, beside_text: list[str]) -> None:
        """`beside_text` is the markup that may come straight after prose."""
        spaces = {byte for text in beside_text if text.strip() for byte in _leading(text).encode()}
        openers = [each for each in self.openers if each.program[:1] != SIGN.encode()]
        calls = first_bytes([*openers, *self.tag_heads]) + (b"`~" if self.heads else b"")
        self.triggers = {"header": first_bytes(self.early)}
        for place, marks in zip(PLACES, self.marks, strict=False):
            triggers = first_bytes(marks) + calls
            if place != "reasoning":
                triggers += self._brackets.encode() + self.after_content
            self.triggers[place] = triggers and triggers + bytes({*b"\n", *spaces})
        is_led_by_name = any(each.program[1] == 0 for each in self.heads)
        leading = first_bytes(self.heads + self.openers) + (b"[" if self.has_envelopes else b"")
        self.triggers["line"] = bytes(range(0x21, 0xFF)) if is_led_by_name else leading
        values = self.arguments + self.items
        tags = [*self.breaks, *self.strays, *self.pairs, *values]
        tags += [closer for each in values for closer in each.closers]
        self.triggers["in value"] = first_bytes(tags)
        self.triggers["in json"] = first_bytes(tags) + b"]}"
        self.triggers["in keywords"] = bytes(it[0] for it in self.quotes) + b",:})'<>"
        self.escaped = bytes(range(0x20)) + b'"\\' + b"".join(each.pads[2] for each in values)


def _value_openers(argument: Spelling) -> list[EdgePlan]:
    opener, closer = steps_of(argument.before), steps_of(argument.after)
    pads = [_trailing(argument.before), _leading(argument.after)]
    return [
        edge(steps, "at argument")._replace(
            closers=tuple(map(edge, [closer, *(misspellings(closer) if len(closer) == 1 else [])])),
            kinds=_KINDS[argument.body],
            pads=tuple(map(str.encode, [*pads, pads[1] + _trailing(argument.after)])),
            spelled=_spelled(argument),
        )
        for steps in [opener, *misspellings(opener)]
    ]


def _spelled(spelling: Spelling) -> str:
    return f"{spelling.before}${spelling.after}".replace(MARK, "")


def _markers(texts: list[str], target: str) -> list[EdgePlan]:
    """Newlines beside a marker are always markup. Other white space is if the spelling has some."""
    return [
        edge(steps_of(text) + ([(SPACE, "")] if _trailing(text).strip("\n") else []), target)
        for text in texts
        if text.strip()
    ]


def _begins_with_opener(head: Steps) -> bool:
    """Whether a call's first step is markup that stands by itself, unlike `<function=$name>`."""
    return _has_words(head[:1]) and (head[0][0] == TAG or head[0][1].strip(MARK)[0] != "<")


def _has_words(steps: Steps) -> bool:
    return any(text.strip("[](){}\"'" + _SPACE) for _, text in steps)


def _if_blank(text: str) -> bytes:
    return b"" if text.strip() else text.encode()


def _leading(text: str) -> str:
    return text[: len(text) - len(text.lstrip(_SPACE))]


def _trailing(text: str) -> str:
    return text[len(text.rstrip(_SPACE)) :]
