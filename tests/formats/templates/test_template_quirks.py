"""Templates with one quirk each: what they write comes back exactly, or they get no format."""

import json
import re

import pytest
from jinja2 import Environment
from template_models import model

import detok

# Shorthand for the parts of an assistant's turn.
PARTS = {
    "THOUGHT": "{% if m.reasoning %}<mull>{{ m.reasoning }}</mull>{% endif %}",
    "CALLS": 'FOR<op>{"name": "NAME", "arguments": JSON}</op>DONE',
    "TEXT": "{{ m.content }}",
    "NEXT": "{{ '<|next|><|from|>bot' if not loop.last }}",
    "FOR": "{% for c in m.tool_calls %}",
    "EACH": "{% for k, v in c.function.arguments.items() %}",
    "DONE": "{% endfor %}",
    "NAME": "{{ c.function.name }}",
    "JSON": "{{ c.function.arguments|tojson }}",
    "VALUE": "{{ v if v is string else v|tojson }}",
}
NESTED = (
    "{% macro w(v) %}{% if v is mapping %}{% for k in v %}<p n={{ k }}>{{ w(v[k]) }}</p>DONE"
    "{% elif v is string or v is not iterable %}VALUE"
    "{% else %}{% for each in v %}<li>{{ w(each) }}</li>DONE{% endif %}{% endmacro %}"
)
MESSAGES = (
    "{% if m.reasoning %} to=self<|body|>{{ m.reasoning }}<|next|><|from|>bot{% endif %}"
    "{% if m.content %} to=user<|body|>TEXT{{ '<|next|><|from|>bot' if m.tool_calls }}{% endif %}"
)
# Each has the turn, and perhaps the header before it.
READABLE = {
    "spaces around reasoning": [
        "{% if m.reasoning %}<mull> {{ m.reasoning }} </mull> {% endif %}TEXTCALLS"
    ],
    "a space before calls": ["THOUGHTTEXT{% if m.tool_calls %} <ops>CALLS</ops>{% endif %}"],
    "a space before a known call": [
        'THOUGHTTEXTFOR <tool_call>{"name": "NAME", "arguments": JSON}</tool_call>DONE'
    ],
    "labels in words": [
        "{% if m.reasoning %}Thought: {{ m.reasoning }}\n{% endif %}"
        "{% if m.content %}Answer: TEXT{% endif %}FOR\nAction: NAME\nInput: JSONDONE"
    ],
    "a prompt that begins a marker": [
        "{% if m.content %}all\nTEXT{% endif %}"
        "FOR{{ '>>>' if m.content or not loop.first }}NAME\nJSONDONE",
        "<|from|>bot<|body|>\n>>>",
    ],
    "an opener only with no calls": ["THOUGHT{{ '回答：' if not m.tool_calls }}TEXTCALLS"],
    "a tag with spaces": ["THOUGHT{% if m.content %}[BEGIN REPLY]TEXT[END REPLY]{% endif %}CALLS"],
    "a last tag that ends nothing": ["TEXT<|next|>FOR\ncall<|body|>NAME JSON<|next|>DONE"],
    "reasoning under another key": [
        "{% if m['scratchpad'] %}<pad>{{ m['scratchpad'] }}</pad>{% endif %}TEXTCALLS"
    ],
    "messages with headers": [
        MESSAGES + "FOR to=NAME<|body|><op n=NAME>EACH<p n={{ k }}>VALUE</p>DONE</op>NEXTDONE",
        "<|from|>bot",
    ],
    "nested tags": [NESTED + "THOUGHTTEXTFOR<op n=NAME>{{ w(c.function.arguments) }}</op>DONE"],
    "CDATA where it is needed": [
        "THOUGHTTEXTFOR<op n=NAME>EACH<p n={{ k }}>{% if v is string and '<' in v %}"
        "<![CDATA[{{ v }}]]>{% else %}VALUE{% endif %}</p>DONE</op>DONE"
    ],
    "an argument on each line": [
        "THOUGHTTEXTFOR<op>NAME:\nEACH  {{ k }}: {{ v|tojson }}\nDONE</op>DONE"
    ],
}
UNREADABLE = {
    "escaped content": ["THOUGHT{{ m.content|e }}CALLS"],
    "content as JSON": [
        "THOUGHT{% if m.content %}<say>{{ m.content|tojson }}</say>{% endif %}CALLS"
    ],
    "a rule before calls": ["TEXT{{ '\n---\n' if m.content and m.tool_calls }}CALLS"],
    "a plain word opens reasoning": [
        "{% if m.reasoning %}think\n{{ m.reasoning }}<|next|>{% endif %}TEXTCALLS"
    ],
}
END = "<|done|>"
TYPES = {"port": "string", "days": "integer", "exact": "boolean"}
PROPERTIES = {key: {"type": kind} for key, kind in TYPES.items()}
PROPERTIES["quays"] = {"type": "array", "items": {"type": "string"}}
PROPERTIES["near"] = {"type": "object", "properties": {"lat": {"type": "number"}}}
TOOLS = [{"name": name, "parameters": {"properties": PROPERTIES}} for name in ("tide", "wind")]
CALLS = [
    ("tide", {"port": 'Le "Havre"\n1 < 2', "days": 2, "exact": False}),
    ("wind", {}),
    ("tide", {"quays": ["a b", "c"], "near": {"lat": 48.5}}),
]


def template(turn, header="<|from|>bot\n"):
    for part, source in PARTS.items():
        turn = turn.replace(part, source)
    source = (
        f"{{% for m in messages %}}{{% if m.role == 'user' %}}<|from|>user\n{PARTS['TEXT']}"
        f"{{% else %}}{header}{turn}{{% endif %}}{END}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{header}{{% endif %}}"
    )
    return source.replace("%}\n", "%}{{ '\\n' }}")  # which `trim_blocks` would take


def written(source, reasoning, content, calls):
    """The prompt and the output."""
    environment = Environment()
    environment.filters["tojson"] = json.dumps
    render, question = environment.from_string(source).render, {"role": "user", "content": "When?"}
    turn = {"content": content, "reasoning": reasoning, "scratchpad": reasoning}
    turn["tool_calls"] = [{"function": {"name": name, "arguments": it}} for name, it in calls]
    prompt = render(messages=[question], add_generation_prompt=True)
    return prompt, render(messages=[question, turn]).removeprefix(prompt)


@pytest.mark.parametrize("has_tokens", [True, False])
@pytest.mark.parametrize("name", READABLE)
def test_it_comes_back_exactly(tmp_path, name, has_tokens):
    source = template(*READABLE[name])
    vocab, encode = model(tmp_path, source, [END], re.findall(r"<\|\w+\|>", source) * has_tokens)
    assert vocab.format is not None, vocab._finding().why
    thoughts = ["", "Hm,\nso."] if re.search("reasoning|scratchpad", source) else [""]
    for reasoning in thoughts:
        for content, calls in [("Call all:\n>>> 1", []), ("Ok.", CALLS), ("", CALLS[:1])]:
            prompt, output = written(source, reasoning, content, calls)
            message = detok.parse(vocab, encode(output), encode(prompt), tools=TOOLS)
            read = [(call.name, json.loads(call.arguments)) for call in message.tool_calls]
            assert (message.reasoning, message.content, read) == (reasoning, content, calls)
            assert message.finish_reason == "stop"


@pytest.mark.parametrize("name", UNREADABLE)
def test_it_gets_none_and_not_a_format_that_nearly_fits(tmp_path, caplog, name):
    assert model(tmp_path, template(*UNREADABLE[name]), [END])[0].format is None
    assert len(caplog.records) == 1


def test_a_turn_of_several_messages_gets_a_header(tmp_path):
    vocab, _ = model(tmp_path, template(*READABLE["messages with headers"]), [END])
    assert vocab.format.header == ("<|from|>bot",)


@pytest.mark.parametrize(
    ("opener", "closer", "prompt"),
    [("<|begin_thought|>", "<|end_thought|>", ""), ("Steps:", "[REPLY NOW]", "Steps:\n")],
)
def test_reasoning_that_a_template_only_drops(tmp_path, opener, closer, prompt):
    source = template(f"{{# {opener} #}}{{{{ m.content.split('{closer}')[-1] }}}}CALLS")
    source += f"{{{{ {prompt!r} if add_generation_prompt }}}}"
    assert model(tmp_path, source, [END])[0].format.reasoning == (f"{opener}$text{closer}",)
