"""The released names and signatures that need torch and transformers. These lists only grow."""

from operator import attrgetter

import pytest
from signatures import breaks

from detok.integrations import transformers as streamers

ITERATOR = "tokenizer, skip_prompt=False, timeout=None, **options"
SIGNATURES = {
    "TextStreamer": "tokenizer, skip_prompt=False, *, on_text=None, skip_special_tokens=False, "
    "clean_up_tokenization_spaces=None, stop=None, include_stop_str_in_output=False, "
    "min_tokens=0, stop_after=None",
    "TextStreamer.generate": "self, model, /, *args, **kwargs",
    "TextStreamer.put": "self, value",
    "TextStreamer.end": "self",
    "TextStreamer.on_finalized_text": "self, text, stream_end=False",
    "TextIteratorStreamer": ITERATOR,
    "AsyncTextIteratorStreamer": ITERATOR,
}
MEMBERS = {
    "RowText": "row finish_reason stop_reason",
    "TextStreamer": "stopping_criteria",
    "TextIteratorStreamer": "generate __iter__ __next__",
    "AsyncTextIteratorStreamer": "generate __aiter__ __anext__",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_call_still_fits(name):
    assert breaks(attrgetter(name)(streamers), SIGNATURES[name]) == []


@pytest.mark.parametrize("name", MEMBERS)
def test_the_class_is_exported_with_its_members(name):
    assert name in streamers.__all__
    assert set(MEMBERS[name].split()) <= set(dir(getattr(streamers, name)))
