"""Messages with sentinel values, and how a template writes them."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from itertools import product
from typing import Any, NamedTuple

from detok._templates._tags import tags, without

QUESTION, REASONING, CONTENT, UNREAD = "Zquestion", "Zreasoning", "Zcontent", "Zunread"
NAMES, IDS = ("zname_a", "zname_b", "zname_c"), ("Zidentifa", "Zidentifb", "Zidentifc")
# Keys are in alphabetical order, since some templates sort them.
STRINGS = {"zkey_a": "Zvalue_a", "zkey_b": "Zvalue_b"}
NUMBERS = {"zkey_c": 4711, "zkey_d": 4712}
OTHERS = {"zkey_e": True, "zkey_f": ["Zitem", "Zone two", "Zitems"], "zkey_g": {"zkey_h": 2.5}}
AWKWARD, PADDED = 'Z "a" b\'s\n\\ <c> & é', "\n\nZpadded\n\n"

_TYPES = dict.fromkeys(STRINGS, "string") | dict.fromkeys(NUMBERS, "integer")
_TYPES |= {"zkey_e": "boolean", "zkey_f": "array", "zkey_g": "object"}
_PROPERTIES: dict[str, Any] = {key: {"type": it, "description": "It"} for key, it in _TYPES.items()}
_PROPERTIES["zkey_f"]["items"] = {"type": "string"}
_PROPERTIES["zkey_g"]["properties"] = {"zkey_h": {"type": "number", "description": "It"}}
_PROPERTIES["zkey_g"]["additionalProperties"] = {"type": "number"}
# Listing the tools is most of a template's work, so only the first has every type.
_SCHEMAS = [
    {"type": "object", "properties": {key: _PROPERTIES[key] for key in keys}, "required": []}
    for keys in (_TYPES, STRINGS, STRINGS)
]
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A tool", "parameters": schema}}
    for name, schema in zip(NAMES, _SCHEMAS, strict=True)
]
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought", "tool_plan")
# How a template wants a message: its texts as "parts", as "blocks", or with these keys for
# reasoning; whether arguments are JSON text; and what stands for no content.
_Style = tuple[Sequence[str], bool, str | None]
# No format can tell these apart, so a model is not taught to write them.
_UNMARKED = rf"{REASONING}\s*{CONTENT}|{CONTENT}\s*(\[\s*)?({{|zname)"
# Far more than any template writes around a probe. It bounds the work on a rendering.
_LONGEST = 8192


class Probe(NamedTuple):
    """An assistant's message. Each of `calls` is the arguments for the next of NAMES."""

    reasoning: str = ""
    content: str = ""
    calls: tuple[dict[str, Any], ...] = ()


PROBES = {
    "content": Probe(content=CONTENT),
    "reasoning and content": Probe(REASONING, CONTENT),
    "a call": Probe(calls=(STRINGS,)),
    "two calls": Probe(calls=(STRINGS, STRINGS)),
    "numbers": Probe(calls=(NUMBERS,)),
    "awkward strings": Probe(calls=(dict.fromkeys(STRINGS, AWKWARD),)),
    "a list": Probe(calls=({"zkey_f": [*STRINGS.values()]},)),
    "reasoning and a call": Probe(REASONING, calls=(STRINGS,)),
    "content and a call": Probe(content=CONTENT, calls=(STRINGS,)),
    # A format is derived from those above, and has not seen these.
    "no arguments": Probe(calls=({},)),
    "three calls": Probe(REASONING, "", ({"zkey_b": "Zone two"}, {}, STRINGS)),
    "other types": Probe(calls=(STRINGS | NUMBERS | OTHERS,)),
    "every part": Probe(AWKWARD.join([REASONING] * 2), AWKWARD.join([CONTENT] * 2), (STRINGS,)),
    "white space around a string": Probe(calls=({"zkey_a": PADDED},)),
}


class Sample(NamedTuple):
    """What the template wrote, from the user's text on. `probe` has only what it shows."""

    probe: Probe
    prompt: str
    output: str
    end: str
    """The model's end token that followed, or ""."""


class Samples(dict[str, Sample]):
    """The samples of one template, by their probe's label. A probe that it refuses has none."""

    def __init__(
        self, render: Callable[..., str], tokens: dict[str, str], ends: list[str], keys: list[str]
    ) -> None:
        """`keys` may hold a message's reasoning, if the usual ones do not."""
        self._render, self._ends = render, ends
        self._variables = {**tokens, "enable_thinking": True, "thinking": True}
        self.errors: list[Exception] = []
        prompt = self._chat(add_generation_prompt=True)
        self.shows_tools, self.prompt = NAMES[0] in prompt, _last_turn(prompt)
        self._header = tags(self.prompt, 1)
        texts = (_REASONING_KEYS, "parts", "blocks", keys)
        style = self._add("reasoning and content", [*product(texts, [False], [""])])
        self._add("content", [style])
        if self.errors and not (self.prompt and "content" in self):
            raise self.errors[0]
        _, before, output, _ = self.get("content", (None, self.prompt, "", ""))
        # What the prompt ends with and a past answer lacks, such as an opener of reasoning.
        self.opened = without(tags(before, 1), self.prompt).strip()
        indent = before.partition(self.prompt or " ")[2] * output.startswith(CONTENT)
        self.padding = indent, "".join(re.findall(rf"{CONTENT}(\s*)", output))
        # Some templates end a turn only when another follows.
        past = self._chat(_message(PROBES["content"], style), {"role": "user", "content": UNREAD})
        self.between_turns = _last_turn(past).partition(CONTENT)[2].partition(UNREAD)[0]
        style = self._add("a call", [*product(style[:1], (False, True), ("", None))])
        self.has_calls = any(sample.probe.calls for sample in self.values())
        for label, probe in PROBES.items():
            if self.has_calls and probe.calls and label not in self:
                self._add(label, [style])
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
        is_trimmed = {"zkey_a": PADDED} in probe.calls and PADDED not in output
        if not whole or is_trimmed or UNREAD in output or re.search(_UNMARKED, output):
            return None
        shown = probe.reasoning * (REASONING in output), probe.content * (CONTENT in output)
        calls = probe.calls[: sum(name in output for name in NAMES)]
        return Sample(Probe(*shown, calls), prompt, output, end)

    def _add(self, label: str, styles: list[_Style]) -> _Style:
        """Samples the probe in the first style in which the template shows the most of it."""
        best, most = styles[0], -1
        for style in styles:
            if most < 2 and (sample := self._sample(PROBES[label], style)):
                has_values = "Zvalue_a" in sample.output and repr(STRINGS) not in sample.output
                if (shown := sum(map(bool, sample.probe)) + has_values) > most:
                    best, most, self[label] = style, shown, sample
        return best


def _last_turn(chat: str) -> str:
    return chat[max(chat.rfind(QUESTION), 0) :][:_LONGEST].encode(errors="replace").decode()


def cut(output: str, ends: Collection[str]) -> tuple[str, str]:
    """The output before the first of `ends`, and that end."""
    end = min((end for end in ends if end in output), key=output.index, default="")
    return output[: output.index(end)] if end else output, end


def _message(probe: Probe, style: _Style) -> dict[str, object]:
    (reasoning, content, calls), (texts, as_json, no_content) = probe, style
    message: dict[str, Any] = {"role": "assistant", "content": content or no_content}
    if not isinstance(texts, str):
        message |= dict.fromkeys(texts if reasoning else (), reasoning)
    elif reasoning or content:
        is_parts = texts == "parts"
        kinds = ("thinking", "text") if is_parts else ("thoughts", "response")
        # A template that shows UNREAD has printed the list itself.
        parts = [
            {"type": kind, kind if is_parts else "text": text, "other": UNREAD}
            for kind, text in zip(kinds, (reasoning, content), strict=True)
            if text
        ]
        message["content"] = parts if is_parts else {"blocks": parts}
    for id, name, given in zip(IDS, NAMES, calls, strict=False):
        arguments = json.dumps(given, ensure_ascii=False) if as_json else given
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(call)
    return message
