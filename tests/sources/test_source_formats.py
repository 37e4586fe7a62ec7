"""`vocab.format` comes from the chat template, wherever a model keeps it."""

import pickle
from types import SimpleNamespace

import model_folders as folders
import pytest
import real_tokenizers as real
from gguf_files import CONTROL, NORMAL, write_gguf

import detok

GLM = "{% for call in calls %}<tool_call>{{ call.name }}<arg_key>{% endfor %}"
HERMES = 'Write <tool_call>{"name": ..., "arguments": ...}</tool_call>'
PLAIN = "{% for message in messages %}{{ message.content }}{% endfor %}"
NAMED = [{"name": "default", "template": HERMES}, {"name": "tool_use", "template": GLM}]
JINJA, TOOL_JINJA = "chat_template.jinja", "additional_chat_templates/tool_use.jinja"
QWEN = {"config": {"model_type": "qwen3_5"}}


def in_config(templates):
    return {"tokenizer_config": {"chat_template": templates}}


# The files beside tokenizer.json, and the format that they give.
LAYOUTS = {
    "nothing": ({}, None),
    "a file": ({JINJA: GLM.encode()}, "glm"),
    "a file in UTF-16": ({JINJA: GLM.encode("utf-16")}, "glm"),
    "a string": (in_config(GLM), "glm"),
    "named ones": (in_config(NAMED), "glm"),
    "named ones, none for tools": (
        in_config([{"name": "rag", "template": GLM}, NAMED[0]]),
        "hermes",
    ),
    "a processor's": ({"chat_template": {"chat_template": GLM}}, "glm"),
    "the tokenizer's before the processor's": (
        {"chat_template": {"chat_template": PLAIN}, **in_config(GLM)},
        "glm",
    ),
    "a file before the config": ({JINJA: GLM.encode(), **in_config(HERMES)}, "glm"),
    "an empty file": ({JINJA: b"\n", **in_config(GLM)}, "glm"),
    "a file for tools": ({JINJA: HERMES.encode(), TOOL_JINJA: GLM.encode()}, "glm"),
    "a model type": (QWEN, "qwen3_xml"),
    "a type inside": ({"config": {"model_type": "vl", "text_config": QWEN["config"]}}, "qwen3_xml"),
    "a family around another": (
        {"config": {"model_type": "kimi_k3", "text_config": QWEN["config"]}},
        "kimi_k3",
    ),
    "a template before the type": (QWEN | in_config(HERMES), "hermes"),
    "a template that matches nothing": (QWEN | in_config(PLAIN), None),
    "an added token": ({"added_tokens": {"<arg_key>": 9}}, "glm"),
    "no template in a form of one": (in_config([7, {"template": 7}]), None),
}


def model(folder, files):
    (folder / TOOL_JINJA).parent.mkdir()
    return folders.write(folder, {"tokenizer": folders.tokenizer_json(), **files})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder(tmp_path, layout):
    files, format = LAYOUTS[layout]
    vocab = detok.load(model(tmp_path, files))
    assert vocab.format == pickle.loads(pickle.dumps(vocab)).format == format
    assert detok.load(tmp_path / "tokenizer.json").format is None


def test_a_template_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(detok.LoadError, match=r"chat_template\.jinja: this is a Git LFS pointer"):
        detok.load(model(tmp_path, {JINJA: b"version https://git-lfs.github.com/spec/v1"}))


@pytest.mark.needs("transformers")
@pytest.mark.parametrize(
    ("templates", "format"), [(GLM, "glm"), (NAMED, "glm"), (PLAIN, None), (None, None)]
)
def test_a_live_tokenizer_and_the_folder_that_it_saves(tmp_path, templates, format):
    import transformers

    path = str(model(tmp_path, {}) / "tokenizer.json")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=path, chat_template=templates)
    tokenizer.save_pretrained(tmp_path / "saved")

    class Proxy:
        def __getattr__(self, name):
            return getattr(tokenizer, name)

    for source in (tokenizer, Proxy(), tmp_path / "saved"):
        assert detok.load(source).format == format


@pytest.mark.needs("transformers", "PIL")
@pytest.mark.parametrize(("inner", "format"), [(None, "hermes"), (GLM, "glm")])
def test_a_processors_template_counts_if_its_tokenizer_has_none(tmp_path, inner, format):
    import transformers

    path = str(model(tmp_path, {}) / "tokenizer.json")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=path, chat_template=inner)
    images = transformers.CLIPImageProcessor()
    processor = transformers.LlavaProcessor(images, tokenizer, chat_template=HERMES)
    assert detok.load(processor).format == format


def test_any_object_with_a_template():
    source = SimpleNamespace(decode=lambda ids, skip_special_tokens: "", chat_template=GLM)
    assert detok.load(source).format == "glm"


@pytest.mark.needs("mistral_common", "sentencepiece")
@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("tekken_240911.json", "mistral"),
        ("mistral_instruct_tokenizer_241114.model.v7", "mistral"),
        ("tokenizer.model.v1", None),
    ],
)
def test_mistrals_files_and_objects(name, format):
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    path = real.mistral_file(name)
    assert detok.load(path).format == format
    assert detok.load(MistralTokenizer.from_file(str(path))).format == format


@pytest.mark.needs("gguf")
@pytest.mark.parametrize(
    ("architecture", "templates", "token", "format"),
    [
        ("llama", None, "<s>", None),
        ("llama", GLM, "<s>", "glm"),
        ("llama", NAMED, "<s>", "glm"),
        ("llama", None, "<|tool_call_argument_begin|>", "kimi_k2"),
        ("qwen35", PLAIN, "<s>", None),
        ("qwen35", None, "<s>", "qwen3_xml"),
        ("qwen35moe", None, "<s>", "qwen3_xml"),
        ("gpt-oss", None, "<s>", "harmony"),
        ("minimax-m2", None, "<s>", "minimax_m2"),
        ("glm4moe", None, "<s>", "glm"),
        ("glm-dsa", None, "<s>", "glm"),
        ("deepseek32", None, "<s>", "deepseek_dsml"),
        ("deepseek2", None, "<s>", None),  # V2, V3 and Kimi share it
    ],
)
def test_a_gguf_file(tmp_path, architecture, templates, token, format):
    options = {"architecture": architecture, "templates": templates}
    path = write_gguf(tmp_path / "a.gguf", "gpt2", ["a", token], [NORMAL, CONTROL], **options)
    assert detok.load(path).format == format
