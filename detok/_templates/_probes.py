"""Messages with sentinel values, and how a template writes them."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from itertools import product
from typing import Any, NamedTuple

from detok._templates._tags import tags, without

QUESTION, REASONING, CONTENT, UNREAD = "Zquestion", "Zreasoning", "Zcontent", "Zunread"
NAMES, IDS = ("zname_a", "zname_b", "zname_c"), ("Zidentifa", "Zidentifb", "Zidentifc")
# Keys are in alphabetical order, since some templates sort them.
STRINGS = {"zkey_a": "Zvalue_a", "zkey_b": "Zvalue_b"}
NUMBERS = {"zkey_c": 4711, "zkey_d": 4712}
OTHERS = {"zkey_e": True, "zkey_f": ["Zitem", "Zitems"], "zkey_g": {"zkey_h": 2.5}}
AWKWARD, PADDED = {"zkey_a": 'Z "a" b\'s\n\\ <c> & é'}, {"zkey_a": "\n\nZpadded\n\n"}

_TYPES = dict.fromkeys(STRINGS, "string") | dict.fromkeys(NUMBERS, "integer")
_TYPES |= {"zkey_e": "boolean", "zkey_f": "array", "zkey_g": "object"}
_PROPERTIES: dict[str, dict[str, object]] = {
    key: {"type": kind, "description": "A value"} for key, kind in _TYPES.items()
}
_PROPERTIES["zkey_f"]["items"] = {"type": "string"}
_PROPERTIES["zkey_g"]["properties"] = {"zkey_h": {"type": "number", "description": "A value"}}
_PROPERTIES["zkey_g"]["additionalProperties"] = {"type": "number"}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": []}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A tool", "parameters": _SCHEMA}}
    for name in NAMES
]
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought", "tool_plan")
_as_json = json.JSONEncoder(ensure_ascii=False).encode
# No format can tell these apart, so a model is not taught to write them.
_UNMARKED = rf"{REASONING}\s*{CONTENT}|{CONTENT}\s*(\[\s*)?({{|zname)"
# Far more than any template writes around a probe. It bounds the work on a rendering.
_LONGEST = 8192


class Probe(NamedTuple):
    """An assistant's message. Each of `calls` is the arguments for the next of NAMES."""

    label: str
    reasoning: str = ""
    content: str = ""
    calls: tuple[dict[str, Any], ...] = ()


# A format is derived from these.
ANSWER = Probe("content", content=CONTENT)
THOUGHT = Probe("reasoning and content", REASONING, CONTENT)
CALL = Probe("a call", calls=(STRINGS,))
TWO_CALLS = Probe("two calls", calls=(STRINGS, STRINGS))
COUNTS = Probe("numbers", calls=(NUMBERS,))
THOUGHT_AND_CALL = Probe("reasoning and a call", REASONING, calls=(STRINGS,))
ANSWER_AND_CALL = Probe("content and a call", content=CONTENT, calls=(STRINGS,))
# It has not seen these.
_FRESH = (
    Probe("no arguments", calls=({},)),
    Probe("three calls", REASONING, "", ({"zkey_b": "Zone two"}, {}, STRINGS)),
    Probe("other types", calls=(STRINGS | NUMBERS | OTHERS,)),
    Probe("an awkward string", calls=(AWKWARD,)),
)
_PADDING = Probe("white space around a string", calls=(PADDED,))


class Sample(NamedTuple):
    """What the template wrote, from the user's text on. `probe` has only what it shows."""

    probe: Probe
    prompt: str
    output: str
    end: str
    """The model's end token that followed, or ""."""


class _Style(NamedTuple):
    """Templates differ in how they want a message."""

    texts: str = "keys"
    arguments_as_json: bool = False
    no_content: str | None = ""


class Samples(dict[str, Sample]):
    """The samples of one template, by their probe's label. A probe that it refuses has none."""

    def __init__(
        self, render: Callable[..., str], tokens: Mapping[str, str], ends: Collection[str]
    ) -> None:
        self._render, self._ends = render, ends
        self._variables = {**tokens, "enable_thinking": True, "thinking": True}
        self.errors: list[Exception] = []
        prompt = self._chat(add_generation_prompt=True)
        self.shows_tools, self.prompt = NAMES[0] in prompt, _last_turn(prompt)
        self._header = tags(self.prompt, 1)
        style = self._best(THOUGHT, [_Style(texts) for texts in ("keys", "parts", "blocks")])
        self._add(ANSWER, style)
        if self.errors and not (self.prompt and ANSWER.label in self):
            raise self.errors[0]
        answer = self.get(ANSWER.label)
        # What the prompt ends with and a past answer lacks, such as an opener of reasoning.
        self.opened = without(tags(answer.prompt, 1), self.prompt).strip() if answer else ""
        # Some templates end a turn only when another follows.
        past = _last_turn(self._chat(_message(ANSWER, style), {"role": "user", "content": UNREAD}))
        self.between_turns = past.partition(CONTENT)[2].partition(UNREAD)[0]
        forms = product((False, True), ("", None))
        style = self._best(CALL, [_Style(style.texts, *form) for form in forms])
        self.has_calls = any(sample.probe.calls for sample in self.values())
        if self.has_calls:
            for probe in (TWO_CALLS, COUNTS, THOUGHT_AND_CALL, ANSWER_AND_CALL, *_FRESH):
                self._add(probe, style)
            padded = self._sample(_PADDING, style)
            if padded and PADDED["zkey_a"] in padded.output:  # some templates trim a value
                self[_PADDING.label] = padded
        self.has_reasoning = any(sample.probe.reasoning for sample in self.values())

    def _chat(self, *messages: object, add_generation_prompt: bool = False) -> str:
        chat = {"messages": [{"role": "user", "content": QUESTION}, *messages], "tools": TOOLS}
        try:
            # Through JSON, because the template may change what it is given.
            variables = self._variables | json.loads(json.dumps(chat))
            return self._render(variables, add_generation_prompt=add_generation_prompt)
        except Exception as error:
            self.errors.append(error)
            return ""

    def _sample(self, probe: Probe, style: _Style) -> Sample | None:
        message = _message(probe, style)
        # Some templates insist on a field for reasoning, though it may be empty.
        whole = _last_turn(self._chat(message) or self._chat({"reasoning_content": ""} | message))
        # A past turn may lack some of the prompt, or have other white space.
        rest = without(self._header, whole)
        prompt, (output, end) = whole.removesuffix(rest), cut(rest, self._ends)
        if output.startswith(REASONING) and "".join(tags(self.prompt)[-1:]) not in output:
            prompt = self.prompt  # its last tag opens the reasoning, and does not close it
        if not whole or UNREAD in output or re.search(_UNMARKED, output):
            return None
        reasoning, content = (text * (text in output) for text in probe[1:3])
        calls = probe.calls[: sum(name in output for name in NAMES)]
        return Sample(Probe(probe.label, reasoning, content, calls), prompt, output, end)

    def _add(self, probe: Probe, style: _Style) -> None:
        if sample := self._sample(probe, style):
            self[probe.label] = sample

    def _best(self, probe: Probe, styles: list[_Style]) -> _Style:
        """Samples the probe in the first style in which the template shows the most of it."""
        best, most = styles[0], -1
        for style in styles:
            if (sample := self._sample(probe, style)) is None:
                continue
            has_values = "Zvalue_a" in sample.output and repr(STRINGS) not in sample.output
            shown = sum(map(bool, sample.probe[1:])) + has_values
            if shown > most:
                best, most, self[probe.label] = style, shown, sample
            if shown == 2:
                break
        return best


def _last_turn(chat: str) -> str:
    return chat[max(chat.rfind(QUESTION), 0) :][:_LONGEST].encode(errors="replace").decode()


def cut(output: str, ends: Collection[str]) -> tuple[str, str]:
    """The output before the first of `ends`, and that end."""
    end = min((end for end in ends if end in output), key=output.index, default="")
    return output[: output.index(end)] if end else output, end


def _message(probe: Probe, style: _Style) -> dict[str, object]:
    _, reasoning, content, calls = probe
    message: dict[str, object] = {"role": "assistant", "content": content or style.no_content}
    if style.texts == "keys":
        message |= dict.fromkeys(_REASONING_KEYS if reasoning else (), reasoning)
    elif reasoning or content:
        is_parts = style.texts == "parts"
        kinds = ("thinking", "text") if is_parts else ("thoughts", "response")
        # A template that shows UNREAD has printed the list itself.
        parts = [
            {"type": kind, kind if is_parts else "text": text, "other": UNREAD}
            for kind, text in zip(kinds, (reasoning, content), strict=True)
            if text
        ]
        message["content"] = parts if is_parts else {"blocks": parts}
    if calls:
        functions = [
            {"name": name, "arguments": _as_json(given) if style.arguments_as_json else given}
            for name, given in zip(NAMES, calls, strict=False)
        ]
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": function}
            for id, function in zip(IDS, functions, strict=False)
        ]
    return message
