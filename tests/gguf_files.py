"""GGUF files with only a vocabulary, written by the gguf package."""

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


def write_gguf(path, model, tokens, types=None, *, big_endian=False, other=(), **settings):
    """`settings` go under "tokenizer.ggml.", and `other` has values with their whole keys."""
    import gguf

    order = gguf.GGUFEndian.BIG if big_endian else gguf.GGUFEndian.LITTLE
    writer = gguf.GGUFWriter(path, "llama", endianess=order)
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
