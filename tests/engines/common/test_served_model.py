"""What both engines ask of the served model."""

from dataclasses import replace

import detok
from detok.integrations._common._models import Model


def test_a_family_keeps_its_grammars_if_its_template_pads_the_content(tmp_path):
    path = tmp_path / "format.json"
    path.write_text(replace(detok.FORMATS["mistral"], content=" $text").to_json())
    assert Model(detok.TEXT, None, None, str(path)).name == "mistral"


def test_a_template_that_is_too_costly_still_lets_a_request_start():
    template = "<think>{% for _ in range(99999) %}{{ 'a' * 99999 }}{% endfor %}"
    assert not Model(detok.TEXT, None, template, "hermes").reasoning_has_ended("Hi", {})
