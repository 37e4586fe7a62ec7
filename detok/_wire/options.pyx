# Checks of what the public writers are given. They are compiled because every reply pays for them.

import os

from detok._sections import check_fit_in_message


cdef object checked_text(value, str name):
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {describe(value)}")
    return value


def id_or_random(id, prefix):
    return prefix + os.urandom(12).hex() if id is None else checked_text(id, "id")


def checked_count(value, name):
    if not PyIndex_Check(value):
        raise TypeError(f"{name} must be an integer, not {describe(value)}")
    count = PyNumber_Index(value)
    if count < 0:
        raise ValueError(f"{name} must not be negative, and is {describe(value)}")
    return count


def checked_prompt(prompt_tokens, cached_tokens):
    prompt = checked_count(prompt_tokens, "prompt_tokens")
    cached = checked_count(cached_tokens, "cached_tokens")
    if 0 < prompt < cached:
        raise ValueError(f"cached_tokens are among the {prompt} prompt_tokens, but are {cached}")
    return prompt, cached


def own_sections(request):
    """Checks the request, and gives the names in its `sections`."""
    if not isinstance(request, Request) or (<Request>request)._vocab is None:
        raise TypeError(f"request must be a detok.Detokenizer, not {describe(request)}")
    if (<Request>request)._markers is None or request._format is not None:
        return set()
    return set(request.section_tokens)


def check_is_new(request, writer):
    """Checks the request of a protocol whose events count from the start, and have fixed kinds."""
    sections = own_sections(request)
    if sections:
        check_fit_in_message(sections, writer)
    if request.num_tokens:
        raise ValueError(f"{writer} cannot go on from a request that has consumed ids")
