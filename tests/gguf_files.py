"""GGUF files with only a vocabulary, written by the gguf package."""

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
EOS = {"eos_token_id": 0}
TURN_ENDS = (
    "<end_of_turn> <|eot_id|> <|eom_id|> <|im_end|> <|end|> <|endoftext|> <|end_of_text|> </s> "
    "<EOT> _<EOT> [EOT] [EOS] <end_of_utterance> <eos> <turn|> <｜end▁of▁sentence｜>"
)
# A vocabulary's tokens, its settings, and the tokens that llama.cpp ends on.
END_CASES = {
    "by text": (f"<e> <s> <|im_start|> {TURN_ENDS}", EOS, f"<e> {TURN_ENDS}"),
    "by key": ("<e> <t> <m> <s>", EOS | {"eot_token_id": 1, "eom_token_id": 2}, "<e> <t> <m>"),
    "gpt-oss": ("<|return|> <|call|> <|end|>", EOS, "<|return|> <|call|>"),
    "Solar": ("<|flush|> <|calls|> <|end|>", EOS | {"eot_token_id": 2}, "<|flush|> <|calls|>"),
    "half of gpt-oss": ("<|return|> <|end|>", EOS, "<|return|> <|end|>"),
    "Gemma 4": ("<eos> <|tool_response> </s>", EOS, "<eos> <|tool_response>"),
    "code, by text": (
        "<e> <|fim_prefix|> <|fim_pad|> <|repo_name|> <|file_sep|>",
        EOS,
        "<e> <|fim_pad|> <|repo_name|> <|file_sep|>",
    ),
    "code, by key": ("<e> <p> <|fim_pad|>", EOS | {"fim_pad_token_id": 1}, "<e> <p>"),
}


def write_gguf(
    path,
    model,
    tokens,
    types=None,
    *,
    architecture="llama",
    templates=None,
    big_endian=False,
    other=(),
    **settings,
):
    """`settings` go under "tokenizer.ggml.", and `other` has values with their whole keys."""
    import gguf

    order = gguf.GGUFEndian.BIG if big_endian else gguf.GGUFEndian.LITTLE
    writer = gguf.GGUFWriter(path, architecture, endianess=order)
    if templates:
        writer.add_chat_template(templates)
    settings = {"model": model, "tokens": tokens, "token_type": types, **settings}
    values = {**dict(other), **{f"tokenizer.ggml.{key}": each for key, each in settings.items()}}
    adders = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in values.items():
        if value is not None:
            adders[type(value)](key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
