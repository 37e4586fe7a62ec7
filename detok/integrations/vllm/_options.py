"""What a request asks for, and whether detok may write its events."""

from typing import Any

# The fields of a request, and of its stream_options, whose effect on an event in mid-stream is
# known. Most have none. A request that sets any other is left to stock.
_KNOWN = frozenset(
    """
    add_generation_prompt add_special_tokens allowed_token_ids bad_words cache_salt chat_template
    chat_template_kwargs continue_final_message continuous_usage_stats documents ec_transfer_params
    echo frequency_penalty ignore_eos include_reasoning include_stop_str_in_output include_usage
    kv_transfer_params length_penalty logit_bias logprobs max_completion_tokens max_tokens
    media_io_kwargs messages min_p min_tokens mm_processor_kwargs model n parallel_tool_calls
    presence_penalty priority prompt prompt_logprobs reasoning_effort repetition_detection
    repetition_penalty request_id response_format return_prompt_text return_token_ids
    return_tokens_as_token_ids return_weight_versions seed session_id skip_special_tokens
    spaces_between_special_tokens stop stop_token_ids stream stream_interval stream_options
    structured_outputs suffix temperature thinking_token_budget tool_choice tools top_k
    top_logprobs top_p truncate_prompt_tokens truncation_side user vllm_xargs watermarking

    include input instructions max_output_tokens max_tool_calls metadata previous_response_id
    prompt_cache_key prompt_cache_options prompt_cache_retention reasoning safety_identifier
    service_tier store text truncation
    """.split()  # noqa: SIM905
)


def top_logprobs(request: Any) -> int | None:
    """How many alternatives a chat or completion request wants, or None for no logprobs."""
    if "messages" not in type(request).model_fields:
        return request.logprobs  # type: ignore[no-any-return]
    return (request.top_logprobs or 0) if request.logprobs else None


def is_known(serving: Any, request: Any) -> bool:
    if serving.enable_log_outputs or serving.enable_per_request_metrics:
        return False
    for options in filter(None, [request, getattr(request, "stream_options", None)]):
        fields = type(options).model_fields
        for name in (options.model_fields_set - _KNOWN) & fields.keys():
            if getattr(options, name) != fields[name].default:
                return False
    return True


def logprobs_are_known(serving: Any, request: Any) -> bool:
    as_ids = request.return_tokens_as_token_ids
    as_ids = serving.return_tokens_as_token_ids if as_ids is None else as_ids
    return (top := top_logprobs(request)) is None or (top >= 0 and not as_ids)


def tools_of(request: Any) -> list[dict[str, Any]]:
    """A chat or Responses request's tools as dicts, which share its schemas."""

    def plain(tool: Any) -> dict[str, Any]:
        fields = vars(getattr(tool, "function", None) or tool)
        return {**fields, "tools": [*map(plain, tool.tools)]} if "tools" in fields else fields

    return [*map(plain, request.tools or ())]
