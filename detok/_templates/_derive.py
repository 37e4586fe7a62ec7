"""The formats that a template's samples suggest. What stands between two sentinels is markup.

Nothing here has to be right: the caller keeps a guess only if it reads every probe back.
"""

import re
from collections.abc import Collection, Iterator
from os.path import commonprefix

from detok._templates._probes import AWKWARD, CONTENT, PROBES, REASONING, Samples, cut
from detok._templates._tags import CLEAN, cleanness, tags, without

Fields = dict[str, list[str]]
Pair = tuple[str, str]

# While text is cut up, each placeholder is one private character, so that no cut falls inside it.
_WORDS = "name id key value string json keywords arguments calls text skip"
_MARKS = {chr(0x10FF00 + number): word for number, word in enumerate(_WORDS.split())}
NAME, ID, KEY, VALUE, STRING, JSON, KEYWORDS, ARGUMENTS, CALLS, TEXT, SKIP = _MARKS
_SENTINELS = {NAME: "zname_.", ID: "Zidentif.", KEY: "zkey_."}
_SENTINELS[VALUE] = f"Zvalue_.|471[12]|{re.escape(AWKWARD)}"
_IN_A_CALL = NAME + ID + KEY + VALUE + JSON + KEYWORDS + ARGUMENTS
# These spell two members, with K for a key and V for a value.
_OBJECT = r"""\{\s*["']K["']\s*:\s*["']V["']\s*,\s*["']K["']\s*:\s*["']V["']\s*\}"""
_OBJECT_IN_A_STRING = r'"\{\\"K\\": ?\\"V\\", ?\\"K\\": ?\\"V\\"\}"'
_KEYWORDS = r"K\s*[=:]\s*(\S+?)V\1[,\s]+K\s*[=:]\s*\1V\1"


def guesses(
    samples: Samples, pairs: list[Pair], eos: list[str], tokens: Collection[str]
) -> Iterator[Fields]:
    """Arguments for `Format`, the likeliest first. `pairs` count if no sample shows reasoning."""
    if "content" not in samples:
        return
    header = min((sample.prompt for sample in samples.values()), key=len)
    for pieces, start in _headers(header, "".join(it.output for it in samples.values())):
        texts = dict.fromkeys(PROBES, "")
        for label, (_, prompt, output, _) in samples.items():
            texts[label] = without(pieces, prompt + output).replace(start, "")
            for mark, sentinel in _SENTINELS.items():
                texts[label] = re.sub(sentinel, mark, texts[label])
        pair = (
            _reasoning(header, texts["reasoning and content"], texts["content"])
            or _reasoning(header, texts["reasoning and a call"], texts["a call"])
            or next(iter(pairs), ())
        )
        if pair and re.fullmatch(r"\w[\w\s]*", pair[0]):  # an answer could begin with those words
            continue
        thought = TEXT.join(pair).lstrip().removesuffix(samples.padding[0]).rstrip("\n")
        opener, _, tail = without(pair, texts["content"]).partition(CONTENT)
        beside, is_shown, rest = without(pair, texts["content and a call"]).partition(CONTENT)
        # Content beside a call may have a wrapper of its own.
        has_wrapper = is_shown and beside not in ("", opener) and NAME not in beside and tags(rest)
        written = [texts["two calls"] or texts["a call"], texts["numbers"]]
        written += [texts["awkward strings"], texts["a list"]]
        last = _end(opener, tail, samples)
        for end in dict.fromkeys([last, ""]):
            wrappers = [(opener, cut(tail, [end])[0].rstrip())] if opener else []
            wrappers += [(beside, tags(rest)[0])] if has_wrapper else []
            # The last tag must not show in bare content, even if it is no token or ends nothing.
            is_end = end and (end in tokens or not tokens)
            bare = TEXT.join(samples.padding) + ("" if is_end else last)
            fields = {
                "reasoning": [thought] if pair else [],
                "content": [*map(TEXT.join, wrappers), *([] if opener or bare == TEXT else [bare])],
                "header": [start] if start else [],
                "end": list(dict.fromkeys(filter(None, [end, *eos]))),
            }
            empty = [*pair, *(tag for wrapper in wrappers for tag in wrapper)]
            calls = [without(empty, cut(text, [end])[0]) for text in written]
            shapes = _shapes(calls, _indent(rest.removeprefix(samples.padding[1])))
            yield from (_spelled(fields | it) for it in (shapes if samples.has_calls else [{}]))


def _headers(prompt: str, outputs: str) -> Iterator[tuple[list[str], str]]:
    """The pieces that may come before a turn, and what begins each message if it has several."""
    pieces = tags(prompt, 1)
    start = without(pieces[:2], prompt).rstrip()  # what follows the user's text and its end
    if re.match(r"\W", start) and start in outputs:
        yield pieces, start
    yield pieces, ""
    if pieces and pieces[-1] in outputs:  # the prompt has begun the turn's first marker
        yield pieces[:-1], ""


def _indent(text: str) -> str:
    """The white space that starts the text, unless it is only newlines, which need no spelling."""
    return "".join(re.findall(r"^\n*[ \t]\s*", text))


def _reasoning(header: str, text: str, plain: str) -> Pair | None:
    """Its opener and closer, from the same message with reasoning and without."""
    opener, is_shown, rest = text.partition(REASONING)
    if not is_shown:
        return None
    gap, before = (re.split(f"{CONTENT}|[{_IN_A_CALL}]", each)[0] for each in (rest, plain))
    # A marker in words, such as a heading, is a line.
    pieces = re.compile(r"\S.*").findall if re.search(r"[\w:]\s*$", header + opener) else tags
    opener = opener if opener.strip() else "".join(pieces(header)[-1:])
    closer = gap.rstrip().removesuffix(before.strip())
    if before.strip() and (closer == gap.rstrip() or not closer.strip()):
        # The plain message has empty reasoning, so take the closer to be as long as the opener.
        pattern = "".join(r"\s*" + re.escape(it) for it in pieces(gap)[: len(pieces(opener))])
        closer = "".join(re.findall("^" + pattern, gap))
    return opener, closer + _indent(gap.removeprefix(closer))


def _end(opener: str, tail: str, samples: Samples) -> str:
    """The tag that seems to end a turn, if one comes before any known end token."""
    is_cut = samples["content"].end
    after = tags(tail if is_cut else samples.between_turns or tail, 1 if opener else CLEAN)
    if opener:  # then its closer comes first, and the end is what ends the user's turn too
        after = [] if is_cut else [tag for tag in after if tag in samples.prompt] or after[1:]
    # A word such as "User:" could come in an answer too.
    return after[0] if after and re.search(r"[^\w:.,#*-]", after[0]) else ""


def _shapes(written: list[str], indent: str) -> Iterator[Fields]:
    """The fields for calls, from the texts that `_arguments` takes. A digit may be an index."""
    indices = (r"\b[012]\b", r"(?!)", r"(?<!\d)[012]\b")  # one that stands alone, none, or any
    for texts in dict.fromkeys(tuple(re.sub(it, SKIP, text) for text in written) for it in indices):
        for text, fields in _arguments(*texts):
            yield from (fields | shape for shape in _calls(text, indent))


def _arguments(calls: str, numbers: str, awkward: str, items: str) -> Iterator[tuple[str, Fields]]:
    """The calls with one mark for their arguments, and the fields that say how those are read."""
    marks = {ord("K"): KEY, ord("V"): VALUE}
    if found := re.search(f"{_OBJECT_IN_A_STRING}|{_OBJECT}".translate(marks), calls):
        yield found.re.sub(JSON, calls), {}
        return
    if found := re.search(_KEYWORDS.translate(marks), calls):
        quote = [] if found[1] in "'\"" else [found[1]]
        yield calls.replace(found[0], KEYWORDS), {"quote": quote}
    text, of_strings = _folded(calls, KEY + VALUE, calls.count(VALUE), ARGUMENTS)
    of_numbers, of_odd = (_folded(it, KEY + VALUE, 2, ARGUMENTS)[1] for it in (numbers, awkward))
    # A string with awkward characters may be spelled apart, as in CDATA.
    raw = [it.replace(VALUE, STRING) for it in of_odd if VALUE in it and it not in of_strings]
    if of_numbers in ([], of_strings):
        for item in ([], _folded(items, VALUE, 2, "")[1]):
            yield text, {"argument": of_strings + raw, "item": item}
        return
    as_json = [each.replace(VALUE, JSON) for each in of_numbers]
    as_string = [each.replace(VALUE, STRING) for each in of_strings] + raw
    yield text, {"argument": as_json}
    yield text, {"argument": as_string + as_json}
    # The tag names each value's type, and so has more spellings than these two.
    words = set(re.findall(r"\w+", "".join(of_strings)))
    any_type = [re.sub(r"\w+", lambda w: w[0] if w[0] in words else SKIP, it) for it in as_json]
    yield text, {"argument": as_string + any_type}


def _calls(text: str, indent: str) -> Iterator[Fields]:
    """The spellings of a call and of what is around them all. `indent` follows the content."""
    count = len(re.findall(f"[{JSON}{KEYWORDS}{ARGUMENTS}]", text))
    wrapper, call = _folded(text, _IN_A_CALL, count, CALLS) if count == 2 else (CALLS, [text])
    calls = [] if wrapper.strip() == CALLS else [indent + wrapper.strip()]
    # Of a name that is written twice, the last counts, or else the first.
    for step in (1, -1)[: call[0].count(NAME)] if call else ():
        once = [it[::step].replace(NAME, SKIP, it.count(NAME) - 1)[::step] for it in call]
        yield {"calls": calls, "call": [indent * (not calls) + each.strip() for each in once]}


def _folded(text: str, fields: str, count: int, mark: str) -> tuple[str, list[str]]:
    """Of `count` items that have `fields`, puts `mark` for each pair. Also gives their spelling."""
    places = [at for at, character in enumerate(text) if character in fields]
    if not 2 <= count <= len(places):
        return text, []
    each = len(places) // count
    first, middle, last = places[0], places[each - 1] + 1, places[2 * each - 1] + 1
    between = text[middle : places[each]]
    # It starts as the text after the pair does, and ends as the text before the pair does.
    closed = _common(between, text[last:])
    opened = len(between) - _common(between[::-1], text[:first][::-1])
    if opened < closed:  # cut between two tags, and where the next starts as the first of all does
        closed = opened = max(
            range(closed, opened - 1, -1),
            key=lambda at: (cleanness(text, middle + at), _common(between[at:], text[:16])),
        )
    closer, separator, opener = between[:closed], between[closed:opened], between[opened:]
    item = opener + text[first:middle] + closer
    items = [item, separator + item] if separator.strip(", \n\t") else [item]
    return text.replace(opener + text[first:last] + closer, mark), items


def _common(first: str, second: str) -> int:
    return len(commonprefix([first, second]))  # noqa: RUF071


def _spelled(fields: Fields) -> Fields:
    """The fields that are not empty, with placeholders for marks."""
    words = {ord(mark): "$" + word for mark, word in (_MARKS | {"$": "$"}).items()}
    return {field: [it.translate(words) for it in each] for field, each in fields.items() if each}
