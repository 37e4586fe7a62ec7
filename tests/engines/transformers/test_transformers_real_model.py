"""A real model calls a tool and reads its answer, through the streamer."""

import json

import real_tokenizers as real
from generation import pretrained

from detok.integrations.transformers import TextStreamer


def high_tide(port: str, days: int) -> str:
    """Gives the time of high tide.

    Args:
        port: The name of the port
        days: How many days from today
    """
    return {("Brest", 2): "14:37"}[port, days]


def test_a_tool_loop_of_two_turns():
    model, tokenizer = pretrained.__wrapped__(real.GRANITE)  # too big to keep
    chat = [{"role": "user", "content": "When is high tide in Brest, 2 days from today?"}]

    def turn():
        inputs = tokenizer.apply_chat_template(
            chat, [high_tide], add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        pieces = []
        streamer = TextStreamer(
            tokenizer, skip_prompt=True, format="auto", tools=[high_tide], on_text=pieces.append
        )
        streamer.generate(model, **inputs, do_sample=False, max_new_tokens=64)
        assert pieces[-1].finish_reason == "stop"
        sections = "content", "tool_name", "tool_arguments"
        return ["".join(it for it in pieces if it.section == section) for section in sections]

    content, name, arguments = turn()
    assert (content, name, json.loads(arguments)) == ("", "high_tide", {"port": "Brest", "days": 2})

    call = {"name": name, "arguments": json.loads(arguments)}
    chat.append({"role": "assistant", "content": "", "tool_calls": [{"function": call}]})
    chat.append({"role": "tool", "content": high_tide(**call["arguments"])})
    content, name, arguments = turn()
    assert "14:37" in content and "<" not in content
    assert name == arguments == ""
