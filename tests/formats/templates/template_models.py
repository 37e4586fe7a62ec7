"""A model's folder around a chat template, and a template around any `Format`."""

import json
import re

import detok

# A byte-level vocabulary writes a printable byte as itself, and the others from U+0100 on.
PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0x100)} - {0xAD}
STAND_INS = iter(range(0x100, 0x200))
LETTERS = {chr(byte if byte in PRINTABLE else next(STAND_INS)): byte for byte in range(256)}
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
DECODER = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}


def model(folder, template, ends=(), tags=(), special=True, **named):
    """A `Vocab` of bytes and these tokens, and a function that encodes text for it."""
    ids = {token: id for id, token in enumerate(dict.fromkeys([*ends, *tags]), 256)}
    added = [
        {"id": id, "content": token, "special": special or token in ends, **FLAGS}
        for token, id in ids.items()
    ]
    bpe = {"type": "BPE", "vocab": LETTERS, "merges": []}
    files = {
        "tokenizer": {"version": "1.0", "added_tokens": added, "decoder": DECODER, "model": bpe},
        "tokenizer_config": {"eos_token": next(iter(ends), None), **named},
        "generation_config": {"eos_token_id": [ids[end] for end in ends]},
    }
    for name, document in files.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    (folder / "chat_template.jinja").write_text(template, "utf-8")
    piece = re.compile("|".join([*map(re.escape, sorted(ids, key=len)[::-1]), "."]), re.DOTALL)

    def encode(text):
        return [
            id for it in piece.findall(text) for id in ([ids[it]] if it in ids else it.encode())
        ]

    return detok.load(folder), encode


def template_for(format, thinks="when given", key="reasoning_content", as_string=False):
    """A template that writes the first spelling of each field, as `any_format.write` does.

    It `thinks` "when given", "always" (an empty pair if need be) or "from the prompt". With
    `as_string`, it wants a call's arguments as JSON text.
    """
    turn, prompt = "", ""
    if format.reasoning:
        turn = _written(format.reasoning[0], text=f"m.{key} or ''")
        if thinks == "when given":
            turn = _if(f"m.{key}", turn)
        if thinks == "from the prompt":
            prompt = _written(format.reasoning[0].partition("$text")[0])
    turn += _if("m.content", _written((*format.content, "$text")[0], text="m.content"))
    if format.call:
        wrapper = (*format.calls, "$calls")[0]
        between = ", " if re.search(r"\[\s*\$calls", wrapper) else "\n"
        call = _if("not loop.first", _written(between)) + _call(format, as_string)
        calls = "{% for c in m.tool_calls %}" + call + "{% endfor %}"
        turn += _if("m.tool_calls", calls.join(map(_written, wrapper.split("$calls"))))
    return (
        "{% for m in messages %}{{ '<<' + m.role + '>>\\n' }}"
        f"{{% if m.role == 'assistant' %}}{turn}{{% else %}}{{{{ m.content }}}}{{% endif %}}"
        f"{_written(format.end[0] + chr(10))}{{% endfor %}}"
        + _if("add_generation_prompt", _written("<<assistant>>\n") + prompt)
    )


def _call(format, as_string):
    given = "c.function.arguments"
    values = {"name": "c.function.name", "id": "c.id", "skip": "loop.index0"}
    values["json"] = f"'' + {given}" if as_string else f"{given}|tojson"
    before, *body = re.split(r"\$(keywords|arguments)", format.call[0])
    if not body:
        return _written(before, **values)
    values = {"key": "k", "skip": "loop.index", "string": "v", "json": "v|tojson"} | {
        "value": "v if v is string else v|tojson"
    }
    if body[0] == "arguments":
        first, last = (_written(format.argument[at], **values) for at in (0, -1))
        one = f"{{% if v is string %}}{first}{{% else %}}{last}{{% endif %}}"
    elif format.quote:
        macro = (
            "{% macro w(v) %}{% if v is string %}{{ Q + v + Q }}{% elif v is mapping %}{{ '{' }}"
            "{% for k in v %}{{ k }}:{{ w(v[k]) }}{{ ',' * (not loop.last) }}{% endfor %}{{ '}' }}"
            "{% elif v is iterable %}[{% for x in v %}{{ w(x) }}{{ ',' * (not loop.last) }}"
            "{% endfor %}]{% else %}{{ v|tojson }}{% endif %}{% endmacro %}"
        )
        one = macro.replace("Q", repr(format.quote[0])) + "{{ k }}:{{ w(v) }}"
    else:
        one = "{{ k }}={{ ([v]|string)[1:-1] }}"
    if body[0] == "keywords":
        one = _if("not loop.first", ", ") + one
    head = _written(before, name="c.function.name", id="c.id", skip="loop.index0")
    return f"{head}{{% for k, v in {given}.items() %}}{one}{{% endfor %}}{_written(body[1])}"


def _written(spelling, **values):
    pieces = enumerate(re.split(r"\$([a-z]+)", spelling))
    return "".join("{{ %s }}" % (values[it] if at % 2 else repr(it)) for at, it in pieces)


def _if(condition, body):
    return f"{{% if {condition} %}}{body}{{% endif %}}"
