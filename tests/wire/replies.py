"""Strict readers of each protocol: they check a stream's grammar, and add it up to a whole body."""

import json
from dataclasses import dataclass, field

from chunks import chunks_of

from detok.integrations.anthropic import MessagesStream
from detok.integrations.openai import ChatStream, ResponsesStream

WRITERS = {"chat": ChatStream, "responses": ResponsesStream, "messages": MessagesStream}
# How each protocol says that the model ended its turn, that it called tools, and that it was cut.
ENDED = {"chat": "stop", "responses": "completed", "messages": "end_turn"}
CALLED = {"chat": "tool_calls", "responses": "completed", "messages": "tool_use"}
CUT = {"chat": "length", "responses": "incomplete", "messages": "max_tokens"}


def _function(name, **types):
    properties = {key: {"type": type} for key, type in types.items()}
    return {"type": "function", "name": name, "parameters": {"properties": properties}}


AGENT_TOOLS = [
    _function("say", text="string"),
    {"type": "custom", "name": "run_sql"},
    {
        "type": "namespace",
        "name": "fs",
        "tools": [_function("read", line="integer"), {"type": "custom", "name": "patch"}],
    },
    {
        "type": "tool_search",
        "execution": "client",
        "parameters": _function("", query="string", limit="integer")["parameters"],
    },
]


@dataclass
class Reply:
    """What all three protocols can say."""

    reasoning: str = ""
    content: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict, or their broken text)
    ending: str = ""
    ids: list = field(default_factory=list, compare=False)


def named_events(data):
    """Each event must be two lines, even for a reader that knows all of Unicode's line ends."""
    events = [json.loads(line.removeprefix("data: ")) for line in data.decode().splitlines()[1::3]]
    lines = data.decode().splitlines()
    assert data == "".join(f"{line}\n" for line in lines).encode()
    assert lines[::3] == [f"event: {event['type']}" for event in events]
    assert lines[2::3] == [""] * len(events)
    return events


def chat_body(data):
    chunks, choices = chunks_of(data), {}
    for chunk in chunks:
        for step in chunk["choices"]:
            if step["index"] not in choices:
                assert step["delta"] == {"role": "assistant", "content": ""}
                choices[step["index"]] = {**step, "message": step["delta"], "logprobs": None}
                choices[step["index"]].pop("delta")["refusal"] = None
                continue
            choice = choices[step["index"]]
            assert choice["finish_reason"] is None and "role" not in step["delta"]
            choice["finish_reason"] = step["finish_reason"]
            _add_delta(choice["message"], step["delta"])
            if "logprobs" in step:
                choice["logprobs"] = choice["logprobs"] or {"content": [], "refusal": None}
                choice["logprobs"]["content"] += step["logprobs"]["content"]
    for choice in choices.values():
        if "tool_calls" in choice["message"]:
            choice["message"]["content"] = choice["message"]["content"] or None
    return {**chunks[-1], "object": "chat.completion", "choices": list(choices.values())}


def _add_delta(message, delta):
    for name, value in delta.items():
        if name != "tool_calls":
            message[name] = message.get(name, "") + value
            continue
        calls, (call,) = message.setdefault(name, []), value
        if "id" in call:
            assert call.pop("index") == len(calls)
            calls.append(call)
        else:
            assert call["index"] == len(calls) - 1 and list(call["function"]) == ["arguments"]
            calls[-1]["function"]["arguments"] += call["function"]["arguments"]


def messages_body(data):
    start, *events, ending, stop = named_events(data)
    assert [each["type"] for each in (start, ending, stop)] == [
        "message_start",
        "message_delta",
        "message_stop",
    ]
    blocks, block = [], None
    for event in events:
        assert event["index"] == len(blocks)
        assert (block is None) == (event["type"] == "content_block_start")
        if block is None:
            block = event["content_block"]
        elif event["type"] == "content_block_delta":
            kind, name = event["delta"]["type"], list(event["delta"])[1]
            assert (block["type"], kind, name) in {
                ("text", "text_delta", "text"),
                ("thinking", "thinking_delta", "thinking"),
                ("thinking", "signature_delta", "signature"),
                ("tool_use", "input_json_delta", "partial_json"),
            }
            block[name] = block.get(name, "") + event["delta"][name]
        else:
            if isinstance(arguments := _parsed(block.pop("partial_json", "")), dict):
                block["input"] = arguments
            blocks.append(block)
            block = None
    assert block is None
    return {**start["message"], "content": blocks, **ending["delta"], "usage": ending["usage"]}


def responses_body(data):
    events = named_events(data)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    created, running, *events, last = events
    assert (created["type"], running["type"]) == ("response.created", "response.in_progress")
    assert (created["response"]["status"], created["response"]["output"]) == ("in_progress", [])
    response = last["response"]
    assert last["type"] == f"response.{response['status']}"
    assert [event["output_index"] for event in events] == sorted(e["output_index"] for e in events)
    assert len({item["id"] for item in response["output"]}) == len(response["output"])
    for index, item in enumerate(response["output"]):
        _check_item(item, [event for event in events if event["output_index"] == index])
    assert not events or events[-1]["output_index"] == len(response["output"]) - 1
    return response


def _check_item(item, events):
    added, *events, done = events
    assert (added["type"], done["type"]) == (
        "response.output_item.added",
        "response.output_item.done",
    )
    assert done["item"] == item and {event["item_id"] for event in events} <= {item["id"]}
    if item["type"] == "tool_search_call":
        assert (added["item"], events) == ({**item, "arguments": {}, "status": "in_progress"}, [])
        return
    if "call_id" in item:
        name = "arguments" if item["type"] == "function_call" else "input"
        assert added["item"] == {**item, name: "", "status": "in_progress"}
        stem, text = f"{item['type']}_{name}", item[name]
    else:
        field = "summary" if item.get("summary") else "content"
        around = (
            "response.content_part" if field == "content" else "response.reasoning_summary_part"
        )
        assert added["item"] == {**item, field: [], "status": "in_progress"}
        (part,), (opened, *events, closed) = item[field], events
        assert (opened["type"], opened["part"]) == (f"{around}.added", {**part, "text": ""})
        assert (closed["type"], closed["part"]) == (f"{around}.done", part)
        stem = part["type"] if field == "content" else "reasoning_summary_text"
        name, text = "text", part["text"]
    *deltas, last = events
    assert {event["type"] for event in deltas} <= {f"response.{stem}.delta"}
    assert last["type"] == f"response.{stem}.done"
    assert "".join(event["delta"] for event in deltas) == last[name] == text


BODY_OF = {"chat": chat_body, "responses": responses_body, "messages": messages_body}


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def reply_of(body):
    """From a whole body of any protocol."""
    if "choices" in body:
        message = body["choices"][0]["message"]
        calls = message.get("tool_calls") or []
        return Reply(
            message.get("reasoning", ""),
            message["content"] or "",
            [(call["function"]["name"], _parsed(call["function"]["arguments"])) for call in calls],
            body["choices"][0]["finish_reason"],
            [call["id"] for call in calls],
        )
    reply = Reply(ending=body.get("status") or body["stop_reason"])
    for item in body["output" if "output" in body else "content"]:
        if "name" in item:
            arguments = item["input"] if "input" in item else _parsed(item["arguments"])
            reply.calls.append((item["name"], arguments))
            reply.ids.append(item.get("call_id", item["id"]))
        elif item["type"] in ("thinking", "reasoning"):
            parts = item.get("content") or item.get("summary")
            reply.reasoning += item.get("thinking") or parts[0]["text"]
        elif item["type"] != "tool_search_call":
            reply.content += item.get("text") or item["content"][0]["text"]
    return reply


def written(protocol, new_request, groups, finish_reason, **options):
    """The reply, once its stream is seen to add up to its whole body; and that body."""
    bodies, options = [], {"created": 1, **options} if protocol == "chat" else options
    for stream in (True, False):
        writer = WRITERS[protocol](
            new_request(), "id", "m", prompt_tokens=3, stream=stream, **options
        )
        sent = [*map(writer.update, groups), writer.update([], finish_reason)]
        assert writer.update([97]) == b""
        if stream:
            usage = writer.usage() if protocol == "chat" else b""
            bodies.append(BODY_OF[protocol](b"".join(sent) + usage))
        else:
            (whole,) = filter(None, sent)
            bodies.append(json.loads(whole))
        bodies[-1].pop("created_at", None)
    assert bodies[0] == bodies[1]
    return reply_of(bodies[0]), bodies[0]
