"""The orders in which a streamer and its criterion get called, and calls that end early."""

from concurrent.futures import CancelledError

import pytest
import torch
import transformers.generation.utils
from generation import (
    END,
    WAYS,
    before_step,
    by_row,
    dictate,
    endings,
    generate_with,
    out_of_memory,
    pretrained,
    run,
    thin_model,
)

from detok.integrations.transformers import TextStreamer


@pytest.mark.parametrize("stop", [None, " five"])
@pytest.mark.parametrize("helper", ["lookup", "assistant"])
def test_assisted_decoding(stream, tokenizer, helper, stop):
    model = pretrained()[0]
    inputs = tokenizer("one two three four five six. " * 2 + "one two", return_tensors="pt")
    assistance = (
        {"prompt_lookup_num_tokens": 4} if helper == "lookup" else {"assistant_model": model}
    )
    pieces, [ids] = stream({**inputs, **assistance, "max_new_tokens": 10}, model, stop=stop)
    if stop:
        assert "".join(pieces) == " three four"
        assert len(ids) < 10
    else:
        assert "".join(pieces) == tokenizer.decode(ids)
        assert helper == "assistant" or len(pieces) < len(ids)


def test_candidate_ids_that_are_rejected_leave_no_trace(tokenizer):
    """The order of calls in the transformers releases that try the criteria on candidates."""
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append, stop=" no")
    ids = tokenizer.encode("Hi", return_tensors="pt")
    streamer.put(ids)
    for candidate, accepted in [(" no", " yes"), (" no", " and so"), (" a no", " on")]:
        streamer.stopping_criteria(
            torch.cat([ids, tokenizer.encode(candidate, return_tensors="pt")], 1), None
        )
        step = tokenizer.encode(accepted, return_tensors="pt")
        ids = torch.cat([ids, step], 1)
        streamer.put(step)
        assert not streamer.stopping_criteria(ids, None).item()
    streamer.end()
    assert "".join(pieces) == " yes and so on"


def test_a_draft_that_another_criterion_would_end_does_not_end_the_row(tokenizer):
    inputs = tokenizer(
        "The capital of Japan is Tokyo. The capital of France is", return_tensors="pt"
    )
    ending = {"stop_strings": ["Tokyo"], "tokenizer": tokenizer}
    arguments = {**inputs, **ending, "prompt_lookup_num_tokens": 1, "max_new_tokens": 3}
    pieces, [ids] = run("streamer.generate", arguments, pretrained()[0])
    assert "".join(pieces) == tokenizer.decode(ids) and "Paris" in "".join(pieces)
    assert endings(pieces) == [(0, "length", None)]


def test_a_criterion_that_sees_a_block_before_put_stops_on_that_block(tokenizer):
    """The order of calls in block diffusion."""
    pieces, verdicts = [], []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append, stop=" c d")
    ids = torch.tensor([tokenizer.encode("Hi")] * 2)
    streamer.put(ids)
    for texts in [("a b c", "x y z"), (" d e f", " b c c"), (END * 3, " d e f")]:
        block = torch.tensor(list(map(tokenizer.encode, texts)))
        ids = torch.cat([ids, block], 1)
        verdicts.append(streamer.stopping_criteria(ids, None, new_token_length=3).tolist())
        streamer.put(block)
    streamer.end()
    assert verdicts == [[False, False], [True, False], [True, True]]
    assert by_row(pieces) == ["a b", "x y z b c"]


if hasattr(transformers, "DiffusionGemmaForBlockDiffusion"):

    @pytest.mark.parametrize("way", WAYS)
    def test_block_diffusion_ends_on_the_block_with_the_stop(tokenizer, way):
        small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
        experts = {"num_experts": 1, "top_k_experts": 1, "moe_intermediate_size": 8}
        text = {**small, **experts, "vocab_size": len(tokenizer), "layer_types": ["full_attention"]}
        vision = {**small, "model_type": "gemma4_vision"}
        config = transformers.DiffusionGemmaConfig(
            text_config=text, vision_config=vision, canvas_length=4
        )
        model = transformers.DiffusionGemmaForBlockDiffusion(config).eval()
        blocks = torch.tensor(tokenizer.encode("a b c d e f. g h i j k")).view(3, 1, 4)

        def next_block(ids, scores, **_):
            return 1000.0 * torch.nn.functional.one_hot(blocks[ids.shape[1] // 4], len(tokenizer))

        arguments = {
            "input_ids": tokenizer.encode("Hi", return_tensors="pt"),
            "logits_processor": transformers.LogitsProcessorList([next_block]),
            "max_new_tokens": 12,
            "return_dict_in_generate": False,
        }
        pieces, [ids] = run(way, arguments, model, stop=".")
        assert ("".join(pieces), len(ids)) == ("a b c d e f", 8)


if hasattr(transformers.generation.utils, "DeferredStopCheck"):

    def test_streamer_that_generate_feeds_a_step_late(stream, monkeypatch):
        """`generate` does so on Apple GPUs. Its class for that runs here once events do nothing."""

        class NoEvent:
            def __init__(self, **_): ...
            def record(self): ...
            def synchronize(self): ...

        deferred = transformers.generation.utils.DeferredStopCheck
        monkeypatch.setattr(deferred, "is_supported", lambda *_, **__: True)
        monkeypatch.setattr(torch, "Event", NoEvent)
        pieces, _ = stream(dictate(["Hi", "Hi"], ["a b c. d e f", f"x{END}"]), stop=".")
        assert by_row(pieces) == ["a b c", f"x{END}"]


@pytest.mark.parametrize("shapes", [[(1, 1)] * 3, [(1,), (1, 1), (1,)]], ids=str)
def test_your_own_loop_gives_its_text(tokenizer, shapes):
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append)
    steps = zip(tokenizer.encode("a b c"), shapes, strict=True)
    for id, shape in [(*tokenizer.encode("Hi"), (1, 1)), *steps]:
        streamer.put(torch.full(shape, id))
    streamer.end()
    assert pieces == ["a", " b", " c", ""]


@pytest.mark.parametrize("first", WAYS)
@pytest.mark.parametrize("second", WAYS)
def test_a_call_that_raised_spoils_no_later_one(tokenizer, first, second):
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append, stop=" b!")
    with pytest.raises(MemoryError):
        generate_with(first, streamer, before_step(2, out_of_memory))
    if first == second == "model.generate":  # as in stock, nothing else says that the call is over
        streamer.end()
    pieces.clear()
    generate_with(second, streamer, dictate(["Another one"], ["again"]))
    assert "".join(pieces) == "again"


def test_your_own_steps_may_come_from_inside_generate(tokenizer):
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append)

    def forward(ids, _):
        streamer.put(ids[:, -1:])
        return torch.tensor([False])

    arguments = dictate(["Hi"], ["a b c"])
    streamer.put(arguments["input_ids"])
    thin_model().generate(**arguments, stopping_criteria=[forward])
    streamer.end()
    assert "".join(pieces) == "a b c"


def test_your_own_loop_may_mix_steps_and_blocks_of_any_ids(tokenizer):
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append, stop=".")
    ids = tokenizer.encode(" a b a c", return_tensors="pt")
    for value, width in [(ids[:, :1], 1), (ids[:, 1], 2), (ids[:, 2:], 4)]:
        streamer.put(value)
        streamer.stopping_criteria(ids[:, :width], None)
    streamer.end()
    assert "".join(pieces) == " b a c"


@pytest.mark.parametrize("way", WAYS)
def test_cancel_ends_the_call_at_its_next_step_and_no_other_call(tokenizer, way):
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append, stop=" b!")
    ids = generate_with(way, streamer, before_step(1, streamer.cancel))
    assert (tokenizer.decode(ids[0]), "".join(pieces)) == ("Hia b", "a b")
    assert endings(pieces) == [(0, "abort", None)]
    streamer.cancel()
    pieces.clear()
    generate_with(way, streamer, dictate(["Hi"], ["all of it"]))
    assert ("".join(pieces), endings(pieces)) == ("all of it", [(0, "length", None)])


@pytest.mark.parametrize("way", WAYS)
def test_cancel_before_the_first_call_counts_for_it(tokenizer, way):
    streamer = TextStreamer(tokenizer, on_text=lambda _: None)
    streamer.cancel()
    assert tokenizer.decode(generate_with(way, streamer, dictate(["Hi"], ["a b c"]))[0]) == "Hia"


def test_with_no_criterion_cancel_makes_generate_raise(tokenizer):
    pieces = []
    streamer = TextStreamer(tokenizer, True, on_text=pieces.append)
    with pytest.raises(CancelledError):
        thin_model().generate(**before_step(2, streamer.cancel), streamer=streamer)
    assert ("".join(pieces), endings(pieces)) == ("a b", [(0, "abort", None)])
