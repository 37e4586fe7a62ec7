"""Llama 3.1 to 3.3: a JSON envelope, mostly with no opener."""

from detok._formats._family import ENVELOPE, Calls, Family, Signs

FAMILY = Family(
    Signs(rank=130, templates=[["<|start_header_id|>", '"parameters": ']]),
    end_tokens=["<|eot_id|>", "<|eom_id|>"],
    calls=Calls(openers=["<|python_tag|>"], heads=[[ENVELOPE], [";", ENVELOPE]]),
)
