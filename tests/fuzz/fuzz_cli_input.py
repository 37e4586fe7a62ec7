"""Fuzzes the input parser of `detok decode`. Takes libFuzzer's flags: -max_total_time=60."""

import re
import sys

import atheris

with atheris.instrument_imports(include=["detok"]):
    from detok._cli._decode._lines import InputError, split_lines
    from detok._cli._decode._updates import parse_updates

# Mutation cannot see into a regular expression, so one byte may stand for a whole word.
WORDS = [
    *'[](){},;:"7',
    *["15496", "-1", "...", "tensor(", "array(", "np.int64(", "null", "true", '"stop"'],
    *["dtype=int32", "shape=(1, 2)", '{"token_ids": [', '"finish_reason":', "]}\n", " ", "\n"],
    *["token_ids=", "prompt_token_ids:", "{'input_ids':", '{"output_ids": [', "'"],
    *["data: ", "[DONE]", '{"choices": [{', "}]", '"prompt_token_ids": [7], ', '"delta": {}, '],
]
NOT_IDS = re.compile(r"int\d+\(|[a-z_]+=(?:'[^']*'|\"[^\"]*\"|\([^)]*\)|[\w.:]+)")


def parse(chunks):
    updates = []
    try:
        for update in parse_updates(split_lines(chunks)):
            updates.append((list(update.token_ids), update.finish_reason))
    except InputError as error:
        assert len(str(error).splitlines()) == 1 and len(str(error)) < 600, error
        return updates, str(error)
    return updates, None


def check(data):
    updates, error = parse([data])
    assert parse(data[i : i + 1] for i in range(len(data))) == (updates, error)
    text = "".join(line for _, line in split_lines([data]))
    if error is None and not re.search("[{:]|ids", text):  # a record has other numbers too
        numbers = [int(number) for number in re.findall(r"-?\d+", NOT_IDS.sub(" ", text))]
        assert [id for ids, _ in updates for id in ids] == numbers


def fuzz_one(data):
    check(data)
    check("".join(WORDS[byte % len(WORDS)] for byte in data).encode())


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz_one)
    atheris.Fuzz()
