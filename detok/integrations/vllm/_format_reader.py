"""From one choice's ids to its events, with detok's parser."""

import json
from collections.abc import Sequence
from typing import Any

from vllm.parser.metrics import record_tool_parser_invocation

from detok import Detokenizer
from detok._parts import CONTENT, REASONING, TOOL_ARGUMENTS, TOOL_NAME
from detok._wire.writers import Events
from detok.integrations._common._stops import IdsBeforeStop
from detok.integrations.vllm._options import tools_of
from detok.integrations.vllm._readers import Reader, is_object


class FormatReader(Reader):
    """It reads the ids, and passes over the text. `parser` is the request's `DetokParser`."""

    _stops: IdsBeforeStop | None = None
    _named: str | None = None
    """With no grammar for the format, vLLM forces this tool's arguments in content's place."""

    def __init__(self, parser: Any, request: Any) -> None:
        super().__init__()
        self.format, self._parser, self._request = parser.model.format, parser, request
        self._arguments: list[str] = []  # those of the named tool

    def open(self, events: Events, prompt_ids: Sequence[int] | None) -> None:
        super().open(events, prompt_ids)
        parser, request = self._parser, self._request
        del self._parser  # it may hold this reader
        choice, tool_parser = request.tool_choice, parser.tool_parser_cls
        grammar, end_ids = request.extract_structured_outputs(), parser.end_ids_of(request)
        is_named = getattr(choice, "type", None) in ("function", "custom")
        is_forced = tool_parser is not None and (is_named or choice == "required")
        is_plain = is_forced and grammar is not None and grammar.json is not None
        if is_plain and is_named and tool_parser.supports_required_and_named:
            self._named = getattr(choice, "function", choice).name
        self._tools = tools_of(request) if tool_parser and not self._named else []

        events.hides_reasoning = not request.include_reasoning
        if choice in ("none", None) and self._tools:
            # As in vLLM: an engine-based parser drops the call, and any other shows it as text.
            events.most_calls = 0
            self._tools = self._tools if tool_parser.engine_based_streaming else []
        elif request.parallel_tool_calls is False:
            events.most_calls = 1

        # A grammar that leaves no room for free text also leaves none for reasoning.
        is_strict = not request._grammar_from_parser and (is_forced or _is_strict(grammar))
        options = {
            "skip_special_tokens": request.skip_special_tokens is not False,
            "include_stop_str_in_output": request.include_stop_str_in_output,
            "min_tokens": getattr(request, "min_tokens", None) or 0,
        }
        self._reading = Detokenizer(
            parser.text_vocab,
            prompt_ids,
            format=parser.model.plain_json if is_plain else self.format,
            tools=self._tools or None,
            stop_token_ids=end_ids,
            start_in=CONTENT if is_strict and parser.skips_reasoning(prompt_ids) else None,
            **options,
        )
        self._reading._ignore_end_tokens()  # only the engine ends a request
        # A stop string that is an end token cuts nothing: the model has ended its turn.
        given = [request.stop] if isinstance(request.stop, str) else request.stop or ()
        ends = given and parser.text_vocab.token_texts(parser.turn_ends(request))
        if stop := [text for text in given if text and text not in ends]:
            self._stops = IdsBeforeStop(parser.text_vocab, prompt_ids, stop=stop, **options)

    def _write(self, text: str, ids: list[int], finish_reason: str | None) -> None:
        if self._stops is not None:
            ids = self._stops.release(ids, finish_reason is not None)
        if finish_reason is None:
            return self._feed(ids, None)
        is_ended = finish_reason == "stop"
        if self._stops is not None and self._stops.has_stopped:
            # The model did not end its turn, so a call that it was writing must stay open.
            self._feed(ids, None)
            ids, is_ended = [], self._reading.section == CONTENT
        self._feed(ids, "stop" if is_ended else "length")
        if self._tools or self._named:
            record_tool_parser_invocation(
                is_tool_called=bool(self._reading._calls or self._arguments),
                is_streaming=bool(self._request.stream),
                request=self._request,
            )

    def _feed(self, ids: list[int], finish_reason: str | None) -> None:
        if self._named is None:
            return self.events.feed(self._reading, ids, finish_reason)
        for section, _, text in self._reading.update_parts(ids, finish_reason):
            if section != CONTENT:
                self.events.part(section, 0, text)
            elif self._arguments or text.strip():
                if not self._arguments:
                    self.events.part(TOOL_NAME, 0, self._named)
                self._arguments.append(text)
                self.events.part(TOOL_ARGUMENTS, 0, text)
        if finish_reason is not None:
            if self.events.call is not None:
                self.events.close(self.has_calls_to_run(False))
            self.events.end(finish_reason)

    def has_calls_to_run(self, met_stop_string: bool) -> bool:
        if self._named is not None:
            return is_object("".join(self._arguments))
        return self.events.most_calls > 0 and self._reading._has_calls_to_run

    def reasoning_tokens(self) -> int:
        return self._reading.section_tokens.get(REASONING, 0) if self.all_ids else 0


def _is_strict(grammar: Any) -> bool:
    """Of the structural tags, only vLLM's "a call or this format" has no free text."""
    if grammar is None or grammar.structural_tag is None:
        return grammar is not None
    return bool(json.loads(grammar.structural_tag).get("format", {}).get("type") == "or")
