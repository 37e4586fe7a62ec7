"""The recipes of docs/sections.md, on more outputs than the page shows."""

import base64
import json

import doc_examples
import pytest
from real_tokenizers import mistral_file

import detok

ARGUMENTS = {"port": 'Brest [ARGS] "[TOOL_CALLS]" 潮', "days": 2}
TIDE = ("tide", ARGUMENTS)


@pytest.fixture(scope="module")
def page():
    return doc_examples.run(doc_examples.codes_of("sections.md"))


def mistral_message(count, content=None):
    from mistral_common.protocol.instruct.messages import AssistantMessage

    call = {"id": "abcdefghi", "function": {"name": "tide", "arguments": json.dumps(ARGUMENTS)}}
    return AssistantMessage(content=content, tool_calls=[call] * count)


def small_tekken(folder, version):
    """mistral-common ships no tokenizer this recent, so it gets one of single bytes."""
    from mistral_common.tokens.tokenizers.base import SpecialTokens

    special = [
        {"rank": rank, "token_str": token.value, "is_control": True}
        for rank, token in enumerate(SpecialTokens)
    ]
    vocab = [
        {"rank": byte, "token_bytes": base64.b64encode(bytes([byte])).decode(), "token_str": None}
        for byte in range(256)
    ]
    config = {"pattern": r"[\s\S]", "version": version, "num_vocab_tokens": 256}
    config |= {"default_vocab_size": 356, "default_num_special_tokens": 100}
    path = folder / "tekken.json"
    path.write_text(json.dumps({"config": config, "vocab": vocab, "special_tokens": special}))
    return path


def mistral_output(path, message):
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    tokenizer = MistralTokenizer.from_file(str(path))
    return detok.load(tokenizer), tokenizer.instruct_tokenizer.encode_assistant_message(
        message, False
    )


@pytest.mark.needs("mistral_common")
@pytest.mark.parametrize(("version", "thought"), [("v11", ""), ("v13", "Twice.")])
def test_mistral_as_its_library_encodes_it(page, tmp_path, version, thought):
    thinking = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": "Wait."}]
    message = mistral_message(2, thinking if thought else "Wait.")
    vocab, ids = mistral_output(small_tekken(tmp_path, version), message)
    request = detok.Detokenizer(vocab, sections=page["MISTRAL"], keep_special=page["MISTRAL_KEPT"])
    assert page["answer"](request, ids, page["parse_mistral"]) == (thought, "Wait.", [TIDE] * 2)


@pytest.mark.needs("mistral_common", "sentencepiece")
def test_earlier_mistral_on_a_real_tokenizer(page):
    path = mistral_file("mistral_instruct_tokenizer_241114.model.v7")
    vocab, ids = mistral_output(path, mistral_message(1))
    request = detok.Detokenizer(vocab, sections=page["MISTRAL"])
    assert page["answer"](request, ids, page["parse_mistral_list"]) == ("", "", [TIDE])


def test_qwen_tags_follow_the_schema(page):
    kinds = {"code": "string", "days": "integer", "all": "boolean", "ports": "array"}
    properties = {key: {"type": kind} for key, kind in kinds.items()}
    tools = [{"function": {"name": "f", "parameters": {"properties": properties}}}]
    written = {"code": "2", "days": "2", "all": "True", "ports": '["Brest"]'}
    tags = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in written.items())
    _, arguments = page["qwen_tags_parser"](tools)(f"<function=f>\n{tags}</function>\n")
    assert json.loads(arguments) == {"code": "2", "days": 2, "all": True, "ports": ["Brest"]}


def test_deepseek_with_text_and_two_calls(page):
    vocab, encode = page["stand_in"]("<think>", "</think>", "｜DSML｜", "<end>")
    output = encode(
        'Hm.</think>a < b\n\n<｜DSML｜ calls>\n<｜DSML｜ invoke name="tide">\n'
        '<｜DSML｜ parameter name="days" string="false">2</｜DSML｜ parameter>\n'
        "</｜DSML｜ invoke>\n"
        '<｜DSML｜ invoke name="now">\n\n</｜DSML｜ invoke>\n</｜DSML｜ calls><end>'
    )
    options = {"sections": page["DEEPSEEK"], "keep_special": ["｜DSML｜"]}
    request = detok.Detokenizer(vocab, encode("<think>"), **options)
    calls = [("tide", {"days": 2}), ("now", {})]
    assert page["answer"](request, output, page["parse_deepseek"]) == ("Hm.", "a < b\n\n", calls)


def test_a_deepseek_call_that_is_cut_anywhere_is_not_sent_in_part(page):
    text = 'f">\n' + '<｜DSML｜ parameter name="a" string="true">\n</b></｜DSML｜ parameter>\n</'
    assert page["parse_deepseek"](text) == ("f", '{"a": "\\n</b>"}')
    assert {page["parse_deepseek"](text[:end]) for end in range(3, len(text))} == {None}


@pytest.mark.parametrize(
    ("output", "content", "calls"),
    [
        ("<|channel|>final <|constrain|>json<|message|>{}<|return|>", "{}", []),
        ("<|channel|>analysis to=python code<|message|>1+1<|call|>", "", []),
        (
            "<|channel|>commentary<|message|>First to it.<|end|><|start|>assistant"
            "<|channel|>commentary to=functions.f<|constrain|>json<|message|>{}<|call|>",
            "First to it.",
            [("f", {})],
        ),
        ("<|channel|>commentary to=functions.f<|message|>{}<|call|>", "", [("f", {})]),
    ],
)
def test_other_harmony_headers(page, output, content, calls):
    vocab, encode = page["stand_in"](*[f"<|{name}|>" for name in page["names"]])
    request = detok.Detokenizer(vocab, sections=page["HARMONY"], keep_special=page["HARMONY_KEPT"])
    assert page["answer"](request, encode(output), page["parse_harmony"]) == ("", content, calls)
