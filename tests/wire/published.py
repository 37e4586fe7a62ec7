"""Checks events and bodies against the makers' SDK types, and OpenAI's published schema.

The schema is not part of the project. It counts when it lies beside it.
"""

import functools
import json
from pathlib import Path

SCHEMA = Path(__file__).parents[3] / "shared/openai-openapi/openapi.json"


def check(protocol, value):
    """`value` is one event or one whole body, which may be an error."""
    sdk_type, name = _types_of(protocol, value)
    _adapter(sdk_type).validate_python(value["error"] if name == "Error" else value, strict=True)
    if name and SCHEMA.exists():
        _validator(name, value.get("type")).validate(value["error"] if name == "Error" else value)


def _types_of(protocol, value):
    import anthropic.types
    import openai.types.chat
    import openai.types.responses

    if protocol == "messages":
        others = {"message": anthropic.types.Message, "error": anthropic.types.ErrorResponse}
        return others.get(value["type"], anthropic.types.RawMessageStreamEvent), None
    if "sequence_number" in value:
        return openai.types.responses.ResponseStreamEvent, "ResponseStreamEvent"
    return {
        None: (openai.types.ErrorObject, "Error"),
        "response": (openai.types.responses.Response, "Response"),
        "chat.completion": (openai.types.chat.ChatCompletion, "CreateChatCompletionResponse"),
        "chat.completion.chunk": (
            openai.types.chat.ChatCompletionChunk,
            "CreateChatCompletionStreamResponse",
        ),
    }[value.get("object")]


@functools.cache
def _adapter(sdk_type):
    from pydantic import TypeAdapter

    return TypeAdapter(sdk_type)


@functools.cache
def _validator(name, event_type):
    from jsonschema import Draft202012Validator

    schemas = _schemas()
    if event_type is not None:  # the one alternative with that type, which is much quicker
        names = [each["$ref"].rpartition("/")[2] for each in schemas[name]["anyOf"]]
        (name,) = [n for n in names if schemas[n]["properties"]["type"]["enum"] == [event_type]]
    root = {"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas}}
    return Draft202012Validator(root)


@functools.cache
def _schemas():
    return json.loads(SCHEMA.read_bytes(), object_hook=_with_null)["components"]["schemas"]


def _with_null(schema):
    """In places the file has OpenAPI 3.0's `nullable`, which JSON Schema does not know."""
    if schema.get("nullable") is not True:
        return schema
    return {"anyOf": [{**schema, "nullable": False}, {"type": "null"}]}
