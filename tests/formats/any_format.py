"""Random `Format`s of every shape, and messages and vocabularies for any `Format`."""

import functools
import re
from dataclasses import replace
from string import Template

from formats.model_output import as_json
from formats.random_messages import messages_with
from formats.stand_ins import small_vocabulary
from hypothesis import strategies as st

import detok

FIELDS = ["reasoning", "content", "calls", "call", "argument", "item", "quote", "header"]
_TOKEN = re.compile(r"<[^<>$\s]+>|\[/?[A-Z_]+\]|⟦[^⟦⟧$\s]+⟧")


def write(format, message, end=True):
    """The model's output, in the first spelling of each field."""
    text = _filled(format.reasoning, text=message.reasoning) if message.reasoning else ""
    if message.content:
        text += _filled(format.content or ["$text"], text=message.content)
    calls = [write_call(format, number, *call) for number, call in enumerate(message.calls)]
    if calls:
        wrapper = format.calls or ["$calls"]
        between = ", " if re.search(r"\[\s*\$calls", wrapper[0]) else "\n"
        text += _filled(wrapper, calls=between.join(calls))
    return text + "".join(format.end[:end])


def write_call(format, number, name, arguments):
    spelling, values = format.call[0], {"json": as_json(arguments)}
    if "$keywords" in spelling:
        sign = ":" if format.quote else "="
        pairs = [key + sign + _literal(format, value) for key, value in arguments.items()]
        values["keywords"] = ", ".join(pairs)
    if "$arguments" in spelling:
        values["arguments"] = "".join(_argument(format, *pair) for pair in arguments.items())
    return _filled([spelling], name=name, id=f"call{number:05}", skip=number, **values)


def _filled(spellings, **values):
    return Template(spellings[0]).substitute(values)


def _literal(format, value):
    if not format.quote:
        return repr(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_literal(format, it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_literal(format, item) for item in value) + "]"
    return format.quote[0] + value + format.quote[0] if isinstance(value, str) else as_json(value)


def _argument(format, key, value):
    own = "$string" if isinstance(value, str) else "$json"
    fitting = [each for each in format.argument if own in each or "$value" in each]
    return _filled(
        fitting or format.argument,
        key=key,
        value=_raw(format, value),
        string=value,
        json=as_json(value),
        skip="x",
    )


def _raw(format, value):
    if format.item and isinstance(value, dict):
        return "".join(_argument(format, *pair) for pair in value.items())
    if format.item and isinstance(value, list):
        return "".join(_filled(format.item, value=_raw(format, item)) for item in value)
    return value if isinstance(value, str) else as_json(value)


def tokens_of(format):
    """The tags that a tokenizer could have as tokens: those with no placeholder inside."""
    spellings = [each for field in FIELDS for each in getattr(format, field)]
    return sorted({tag for each in spellings for tag in _TOKEN.findall(each)} - {*format.end})


@functools.lru_cache(maxsize=64)
def vocabulary(format, tokens="special", kernel="table"):
    """A `Vocab` and a function that encodes text for it. An id below 256 is that byte.

    The format's tags are "special", "added" or "absent". Its end tokens are always special.
    """
    return small_vocabulary(format.end, tokens_of(format), tokens, kernel)


def messages_for(format, odd=True):
    """Messages that `write` can write in the format, each with tools for its calls."""
    tags = tuple(tag for tag in tokens_of(format) if tag not in format.quote)
    messages = messages_with(tags, odd, bool(format.reasoning), False)
    if not format.call:
        return messages.map(lambda message: replace(message, calls=[]))
    if not format.calls and format.call[0].startswith(("{", "$")):  # it has no opener
        return messages.map(lambda message: replace(message, content=""))
    return messages


# An opener and a closer, around a word.
_STYLES = [
    ("<{}>", "</{}>"),
    ("<|{}|>", "<|/{}|>"),
    ("<|{}_start|>", "<|{}_end|>"),
    ("<|{}>", "<{}|>"),
    ("<ns:{}>", "</ns:{}>"),
    ("⟦{}⟧", "⟦/{}⟧"),
    ("[{}]", "[/{}]"),
]
_WORDS = ["plan", "say", "ops", "op", "slot", "k", "val", "act", "run", "done", "sep", "fn", "q"]
_WORDS += ["mull", "out", "step", "arg", "use", "item", "x1"]


@st.composite
def fields(draw):
    """The arguments of a random `Format`."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    style, words = pick(*_STYLES), iter(draw(st.permutations(_WORDS)))

    def pair():
        word = next(words)
        return [tag.format(word.upper() if tag[0] == "[" else word) for tag in style]

    def wrapped(inside, space=""):
        opener, closer = pair()
        return opener + space + inside + space + closer

    def labelled(label, inside):
        """An element that has a name or a key in its opener, or beside it."""
        word = next(words)
        return pick(
            f'<{word} name="{label}">{inside}</{word}>',
            f"<{word}={label}>{inside}</{word}>",
            f'<{word} n="$skip" is="{label}">{inside}</{word}>',
            wrapped(label + pair()[0] + inside),
        )

    space = pick("", "", "\n")
    result = {"end": pair()[1]}
    if pick(True, True, False):
        result["reasoning"] = wrapped("$text", space)
    if pick(False, False, True):
        result["content"] = wrapped("$text", space)
    shape = pick("envelope", "named", "keywords", "tagged", "tagged", "typed", "quoted", "none")
    if shape == "none":
        return {"reasoning": wrapped("$text", space)} | result
    if shape == "envelope":
        members = [
            f'"{pick("name", "tool", "function")}": "$name"',
            f'"{pick("arguments", "input", "args")}": $json',
            *pick([], [], ['"id": "$id"'], ['"n": $skip'], ['"type": "call"']),
        ]
        call = "{" + pick(", ", ",").join(draw(st.permutations(members))) + "}"
    elif shape == "named":
        call = pick(labelled("$name", "$json"), pair()[0] + "$name\n```json\n$json\n```")
    elif shape == "keywords":
        call = "$name($keywords)"
    elif shape == "quoted":
        call, result["quote"] = wrapped("call:$name{$keywords}"), pair()[0]
    else:
        call = labelled("$name", space + "$arguments")
        value = space + "$value" + space
        if shape == "typed":
            word = next(words)
            argument = f'<{word} key="$key" raw="%s">%s</{word}>'
            result["argument"] = [argument % ("yes", "$string"), argument % ("no", "$json")]
        elif pick(True, False):
            result["argument"] = labelled("$key", value) + space
        else:
            result["argument"] = wrapped("$key") + space + wrapped(value) + space
    if shape in ("envelope", "keywords"):
        if pick(True, False):
            return result | {"call": call, "calls": wrapped(pick("[$calls]", "$calls"), space)}
        call = wrapped(call, space)
    if pick(True, False):
        result["calls"] = wrapped("$calls", space)
    return result | {"call": call}


def formats():
    return fields().map(lambda fields: detok.Format(**fields))
