"""With fastokens, whose patch lasts for the process, so it gets one of its own."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import fastokens
fastokens.patch_transformers()

import real_tokenizers as real
from vllm_driver import OUTCOME, both, encode, one_by_one, served_tokenizer

assert OUTCOME.off == {}, OUTCOME.off
tokenizer = served_tokenizer(real.SMOLLM)
assert "fastokens" in type(tokenizer._tokenizer).__module__
updates = one_by_one(encode(tokenizer, "One 龘 two three"))
for update in updates:
    update.rivals = [[300]]
stock, ours = both(tokenizer, [5], updates, stop=[" three"], logprobs=1)
assert (ours.adapter, ours.text) == ("RequestDetokenizer", "One 龘 two"), ours
assert [each.logprobs for each in ours.outputs] == [each.logprobs for each in stock.outputs]
"""


def test_every_hook_is_on_and_the_text_is_detoks():
    here = Path(__file__).parent
    script = f"import sys; sys.path += {[str(here), str(here.parents[1])]}\n{SCRIPT}"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
