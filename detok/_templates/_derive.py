"""The formats that a template's samples suggest. What stands between two sentinels is markup.

Nothing here has to be right: the caller keeps a guess only if it reads every probe back.
"""

import re
from collections.abc import Collection, Iterator

from detok._templates import _probes as probes
from detok._templates._probes import CONTENT, REASONING, Probe, Samples
from detok._templates._tags import cleanness, common, tags

Fields = dict[str, list[str]]
Pair = tuple[str, str]

# While text is cut up, each placeholder is one private character, so that no cut falls inside it.
_WORDS = "name id key value string json keywords arguments calls text skip"
_MARKS = {chr(0x10FF00 + number): word for number, word in enumerate(_WORDS.split())}
NAME, ID, KEY, VALUE, STRING, JSON, KEYWORDS, ARGUMENTS, CALLS, TEXT, SKIP = _MARKS
_SENTINELS = {NAME: "zname_.", ID: "Zidentif.", KEY: "zkey_.", VALUE: "Zvalue_.|471[12]"}
_IN_A_CALL = NAME + ID + KEY + VALUE + JSON + KEYWORDS + ARGUMENTS
_OBJECT = r"""\{\s*["']K["']\s*:\s*["']V["']\s*,\s*["']K["']\s*:\s*["']V["']\s*\}"""
_OBJECT_IN_A_STRING = r'"\{\\"K\\": \\"V\\", \\"K\\": \\"V\\"\}"'
_KEYWORDS = r"K\s*[=:]\s*(\S+?)V\1\s*,\s*K\s*[=:]\s*\1V\1"


def guesses(samples: Samples, pair: Pair | None, eos: Collection[str]) -> Iterator[Fields]:
    """Arguments for `Format`, the likeliest first. `pair` counts if no sample shows reasoning."""
    header = min((sample.prompt for sample in samples.values()), key=len)
    texts = {label: (it.prompt + it.output)[len(header) :] for label, it in samples.items()}

    def text_of(probe: Probe) -> str:
        text = texts.get(probe.label, "")
        for mark, sentinel in _SENTINELS.items():
            text = re.sub(sentinel, mark, text)
        return text

    answer, call = text_of(probes.ANSWER), text_of(probes.CALL)
    pair = (
        _reasoning(header, text_of(probes.THOUGHT), answer)
        or _reasoning(header, text_of(probes.THOUGHT_AND_CALL), call)
        or pair
    )
    opener, _, tail = _without(pair or (), answer).partition(CONTENT)
    closer, end = _closer_and_end(opener, tail, samples)
    wrappers = [(opener, closer)] if opener else []
    beside, is_shown, rest = text_of(probes.ANSWER_AND_CALL).partition(CONTENT)
    beside = _without(pair or (), beside)
    if is_shown and beside not in ("", opener) and NAME not in beside and tags(rest):
        wrappers.append((beside, tags(rest)[0]))
    fields = {
        "reasoning": [TEXT.join(pair).strip()] if pair else [],
        "content": [TEXT.join(wrapper).strip() for wrapper in wrappers],
        "end": list(dict.fromkeys([*end, *eos])),
    }
    if NAME not in call:
        yield _spelled(fields)
        return
    empty = [*(pair or ()), *(tag for wrapper in wrappers for tag in wrapper)]
    written = [text_of(probes.TWO_CALLS) or call, text_of(probes.COUNTS)]
    for stop in end:
        written = [text.partition(stop)[0] for text in written]
    for has_counters in (False, True):
        calls, numbers = (
            re.sub(r"(?<![\d.])[012](?![\d.])", SKIP, text) if has_counters else text
            for text in (_without(empty, text) for text in written)
        )
        for text, more in _arguments(calls, numbers):
            for shape in _calls(text):
                yield _spelled(fields | more | shape)


def _reasoning(header: str, text: str, plain: str) -> Pair | None:
    """Its opener and closer, from the same message with reasoning and without."""
    opener, is_shown, rest = text.partition(REASONING)
    if not is_shown:
        return None
    gap, before = (re.split(f"{CONTENT}|[{_IN_A_CALL}]", each)[0] for each in (rest, plain))
    opener = opener if opener.strip() else "".join(tags(header)[-1:])
    closer = gap.rstrip().removesuffix(before.strip())
    if before.strip() and (closer == gap.rstrip() or not closer.strip()):
        # The plain message has empty reasoning, so take the closer to be as long as the opener.
        pattern = "".join(r"\s*" + re.escape(tag) for tag in tags(gap)[: len(tags(opener))])
        closer = "".join(re.findall("^" + pattern, gap))
    return opener, closer


def _without(markup: Collection[str], text: str) -> str:
    """The text, less the empty wrappers at its start."""
    for tag in markup:
        text = text.lstrip().removeprefix(tag.strip())
    return text.lstrip()


def _closer_and_end(opener: str, tail: str, samples: Samples) -> tuple[str, list[str]]:
    """Splits what follows content into its closer and the end of the turn."""
    is_cut = probes.ANSWER.label in samples and samples[probes.ANSWER.label].end
    after = tags(tail if is_cut else samples.between_turns or tail)
    if opener:
        # What ends the answer may be known, or also end the user's turn or a call.
        others = tags(samples.prompt + " " + samples.get(probes.CALL.label, [""] * 3)[2])
        after = [] if is_cut else [tag for tag in after if tag in others] or after[1:]
    # A word such as "User:" could come in an answer too.
    end = [tag for tag in after[:1] if re.search(r"[^\w:.,#*-]", tag)]
    return tail.partition(end[0])[0] if end else tail, end


def _arguments(calls: str, numbers: str) -> Iterator[tuple[str, Fields]]:
    """The calls with one mark for their arguments, and the fields that say how those are read."""
    marks = {ord("K"): KEY, ord("V"): VALUE}
    for pattern in (_OBJECT_IN_A_STRING, _OBJECT):
        if re.search(pattern.translate(marks), calls):
            yield re.sub(pattern.translate(marks), JSON, calls), {}
            return
    if found := re.search(_KEYWORDS.translate(marks), calls):
        quote = [] if found[1] in "'\"" else [found[1]]
        yield calls.replace(found[0], KEYWORDS), {"quote": quote}
    text, of_strings = _folded(calls, KEY + VALUE, calls.count(VALUE), ARGUMENTS)
    of_numbers = _folded(numbers, KEY + VALUE, 2, ARGUMENTS)[1]
    if of_numbers in ([], of_strings):
        yield text, {"argument": of_strings}
        return
    as_json = [each.replace(VALUE, JSON) for each in of_numbers]
    as_string = [each.replace(VALUE, STRING) for each in of_strings]
    yield text, {"argument": as_json}
    yield text, {"argument": as_string + as_json}
    # The tag names each value's type, and so has more spellings than these two.
    words = set(re.findall(r"\w+", "".join(of_strings)))
    any_type = [re.sub(r"\w+", lambda w: w[0] if w[0] in words else SKIP, it) for it in as_json]
    yield text, {"argument": as_string + any_type}


def _calls(text: str) -> Iterator[Fields]:
    """The spellings of a call and of what is around them all."""
    count = len(re.findall(f"[{JSON}{KEYWORDS}{ARGUMENTS}]", text))
    wrapper, call = _folded(text, _IN_A_CALL, count, CALLS) if count == 2 else (CALLS, [text])
    calls = [] if wrapper.strip() == CALLS else [wrapper.strip()]
    # Of a name that is written twice, the last counts, or else the first.
    for step in (1, -1)[: call[0].count(NAME)] if call else ():
        once = [it[::step].replace(NAME, SKIP, it.count(NAME) - 1)[::step] for it in call]
        yield {"calls": calls, "call": [each.strip() for each in once]}


def _folded(text: str, fields: str, count: int, mark: str) -> tuple[str, list[str]]:
    """Of `count` items that have `fields`, puts `mark` for each pair. Also gives their spelling."""
    places = [at for at, character in enumerate(text) if character in fields]
    if not 2 <= count <= len(places):
        return text, []
    each = len(places) // count
    first, middle, last = places[0], places[each - 1] + 1, places[2 * each - 1] + 1
    between = text[middle : places[each]]
    # It starts as the text after the pair does, and ends as the text before the pair does.
    closed = common(between, text[last:])
    opened = len(between) - common(between[::-1], text[:first][::-1])
    if opened < closed:
        closed = opened = max(range(closed, opened - 1, -1), key=lambda at: cleanness(between, at))
    closer, separator, opener = between[:closed], between[closed:opened], between[opened:]
    item = opener + text[first:middle] + closer
    items = [item, separator + item] if separator.strip(", \n\t") else [item]
    return text.replace(opener + text[first:last] + closer, mark), items


def _spelled(fields: Fields) -> Fields:
    """The fields that are not empty, with placeholders for marks."""
    words = {ord(mark): "$" + word for mark, word in (_MARKS | {"$": "$"}).items()}
    return {field: [it.translate(words) for it in each] for field, each in fields.items() if each}
