"""The served model's format, and what an engine needs to know of it to start a grammar."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from detok import FORMATS, Detokenizer, Format, Vocab
from detok._formats import family_of, format_from, resolved
from detok._formats._format import spellings
from detok._loaders._config import template_for_tools
from detok._parts import CONTENT, REASONING
from detok._templates import format_of

_LAST_IDS = 256  # of a prompt, in which its last turn's closer is looked for


class Model:
    """`given` is the server's own chat template. Raises a `ValueError` for an unknown format."""

    def __init__(self, vocab: Vocab, tokenizer: Any, given: str | None, name: str = "") -> None:
        template = template_for_tools(given or getattr(tokenizer, "chat_template", None))
        found: Any = format_from(name or os.environ.get("DETOK_FORMAT", "").strip() or "auto")
        if found == "auto" and (found := format_of(template, vocab)) is None:
            raise ValueError(
                "the parser 'detok' cannot tell this model's format from its chat template. Set "
                f"DETOK_FORMAT to a format's JSON file, or to one of {', '.join(FORMATS)}"
            )
        self.vocab, self.template = vocab, template or ""
        self.format = resolved(found, vocab)
        self.name = family_of(self.format)
        self.reasoning_markers = _reasoning_markers(self.format, self.template)

    @functools.cached_property
    def may_reason(self) -> bool:
        """Whether the model opens reasoning by itself, after a prompt that leaves that open."""
        template = self.template
        if "<|im_start|>" in template:
            # ChatML templates also show past reasoning for models that never write any.
            template = template[template.rfind("add_generation_prompt") + 1 :]
        return self.reasoning_markers is not None and self.reasoning_markers[0] in template

    def reasoning_has_ended(self, prompt_ids: Sequence[int], options: Mapping[str, Any]) -> bool:
        """Whether a grammar applies from the first token. `options` are the template's."""
        if self.reasoning_markers is None:
            return True
        section = Detokenizer(self.vocab, prompt_ids, format=self.format).section
        if section != CONTENT:
            return section != REASONING
        turn = self.vocab.decode(prompt_ids[-_LAST_IDS:], False)
        for end in self.format.end:
            turn = turn.rpartition(end)[2]
        if not self.may_reason or self.reasoning_markers[1] in turn:
            return True
        return not options.get("enable_thinking", options.get("thinking", self._thinks_by_default))

    @functools.cached_property
    def _thinks_by_default(self) -> bool:
        """It does unless asking for reasoning changes the prompt."""
        from detok._templates._sandbox import Sandbox, TooCostly

        chat = {"messages": [{"role": "user", "content": "Hi"}], "add_generation_prompt": True}
        try:
            render = Sandbox().renderer(self.template)
            return render(chat) == render(chat, enable_thinking=True, thinking=True)
        except (Exception, TooCostly):  # a template can raise anything
            return True

    @functools.cached_property
    def plain_json(self) -> Format:
        """How an engine with no grammar for the format forces calls: a JSON list of them."""
        return Format(
            reasoning=self.format.reasoning if self.reasoning_markers else (),
            calls="[$calls]",
            call='{"name": "$name", "parameters": $json}',
            id=[id for id in self.format.id if "$" not in id],
            end=self.format.end,
        )


def _reasoning_markers(format: Format, template: str) -> tuple[str, str] | None:
    """The opener and the closer. None if there is no closer, or it also ends other messages."""
    others = {each.after.strip() for each in spellings(format, "content")} | {""}
    pairs = [(each.before.strip(), each.after.strip()) for each in spellings(format, "reasoning")]
    pairs = [pair for pair in pairs if pair[1] not in others]
    return min(pairs, key=lambda pair: pair[1] not in template, default=None)
