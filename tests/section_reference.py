"""A naive reference for sections: keep all since the last marker, and search it after each letter.

It shares no code with detok. The output is a row of atoms, each a key for markers to match and
the text that it shows. A letter is its own key; a token that a marker names has its id as the key.
"""

from dataclasses import dataclass, field

from reference import first_match, unfinished_tail


@dataclass
class Tokens:
    """A vocabulary whose text is its tokens' bytes."""

    pieces: list
    special: set
    added: dict = field(default_factory=dict)
    """The id of each added token's text, special or not. Empty if only `decode` is known."""

    def bytes_of(self, id):
        return (self.pieces[id] if 0 <= id < len(self.pieces) else None) or b""

    def keys_of(self, marker):
        if isinstance(marker, int):
            return [marker]
        keys = []
        while marker:
            text = max(
                (text for text in self.added if marker.startswith(text)), key=len, default=""
            )
            keys.append(self.added[text] if text else marker[0])
            marker = marker[len(text) or 1 :]
        return keys


def ends_with(row, end):
    return len(end) <= len(row) and row[len(row) - len(end) :] == end


def joined(parts):
    """Parts as tuples, with no empty one, and with neighbours from one occurrence made one."""
    result = []
    for section, number, text in parts:
        if result and result[-1][:2] == (section, number):
            text = result.pop()[2] + text
        if text:
            result.append((section, number, text))
    return result


class Request:
    """Takes a Detokenizer's options. `keep_special` has ids, and `stop` and `stop_in` are lists."""

    def __init__(self, tokens, prompt, *, sections, **options):
        self.tokens, self.sections, self.option = tokens, sections, options.get
        self.section_tokens = dict.fromkeys(["content", *sections], 0)
        self.occurrences = dict.fromkeys(self.section_tokens, -1)
        self.finish_reason = self.stop_reason = None
        self.num_tokens, self.ended, self.cut, self.fired = 0, [], b"", False
        self.section, self.is_last_id = "content", False
        opened, is_at_the_end = self._opened_by(prompt)
        self._enter(self.option("start_in") or opened, is_at_the_end)

    def update(self, ids, finish_reason=None):
        most = self.option("max_tokens")
        for count, id in enumerate(ids, 1):
            if not self.finish_reason and self.num_tokens != most:
                self._take(id, finish_reason == "stop" and count == len(ids))
        if not self.finish_reason and (finish_reason or self.num_tokens == most):
            self._end("length" if self.num_tokens == most else finish_reason, None)

    @property
    def parts(self):
        """All that must be out by now."""
        return joined([*self.ended, self._part(self.clear[: len(self.clear) - self._stop_hold()])])

    @property
    def holds_text(self):
        return not self.finish_reason and bool(self._stop_hold() or self.waiting or self.cut)

    def _markers(self):
        """The keys of each marker that counts now, and the section that it leads to."""
        if self.section == "content":
            pairs = [(opener, name) for name, (opener, _) in self.sections.items()]
        else:
            opener, closer = self.sections[self.section]
            pairs = [(opener, self.section) if closer is None else (closer, "content")]
        return [(self.tokens.keys_of(marker), name) for marker, name in pairs]

    def _named_keys(self, id):
        """The keys of a token that those markers name, or None."""
        markers = [keys for keys, _ in self._markers()]
        if any(id in keys for keys in markers):
            return [id]
        if not self.tokens.added and id in self.tokens.special:
            text = self.tokens.bytes_of(id).decode()
            if any(text in "".join(map(str, keys)) for keys in markers):
                return list(text)
        return None

    def _opened_by(self, prompt):
        keys, data = [], b""
        for id in prompt:
            if named := self._named_keys(id):
                keys, data = [*keys, *data.decode(errors="replace"), *named], b""
            else:
                data += self.tokens.bytes_of(id)
        keys += data.decode(errors="replace")
        found = [
            (end, name)
            for end in range(len(keys) + 1)
            if all(str(key).isspace() for key in keys[end:])
            for marker, name in self._markers()
            if ends_with(keys[:end], marker)
        ]
        return (found[0][1], found[-1][0] == len(keys)) if found else ("content", False)

    def _enter(self, section, drops_newlines):
        self.section, self.drops_newlines = section, drops_newlines
        self.occurrences[section] += 1
        self.atoms, self.clear, self.waiting, self.partial = [], "", "", 0
        self.dropped = ""  # the newlines after the marker, in which a stop may begin

    def _part(self, text):
        number = 0 if self.section == "content" else self.occurrences[self.section]
        return self.section, number, text

    def _stops(self):
        return (
            self.option("stop", []) if self.section in self.option("stop_in", ["content"]) else []
        )

    def _stop_hold(self):
        if self.finish_reason or self.option("include_stop_str_in_output"):
            return 0
        return max(
            (
                min(length, len(self.clear))
                for stop in self._stops()
                for length in range(1, len(stop))
                if (self.dropped + self.clear).endswith(stop[:length])
                and stop[length:].startswith(self.waiting[: len(stop) - length])
            ),
            default=0,
        )

    def _may_fire(self):
        return self.num_tokens > self.option("min_tokens", 0)

    def _take(self, id, is_engine_stop):
        self.num_tokens += 1
        self.section_tokens[self.section] += 1
        is_listed = id in self.option("stop_token_ids", [])
        stops = is_engine_stop and (is_listed or id in self.tokens.special)
        stops = stops or (is_listed and self._may_fire())
        self.is_last_id = stops and self.option("include_stop_str_in_output")
        skipped = id in self.tokens.special and self.option("skip_special_tokens", True)
        skipped = skipped and id not in self.option("keep_special", [])
        data = b"" if skipped or (stops and not self.is_last_id) else self.tokens.bytes_of(id)
        named = self._named_keys(id)
        if named:
            self._release_cut()
            section_ends = len(self.ended)
            for at, key in enumerate(named):
                text = data.decode(errors="replace")
                self._add(key, text if len(named) == 1 else text[at : at + 1])
            skipped = skipped and not self.partial and len(self.ended) == section_ends
        else:
            data, self.cut = self.cut + data, unfinished_tail(self.cut + data)
            for letter in data[: len(data) - len(self.cut)].decode(errors="replace"):
                self._add(letter, letter)
        if stops:
            self._end("stop", id)
        elif skipped and self._may_fire() and self.tokens.bytes_of(id).decode() in self._stops():
            self._end("stop", self.tokens.bytes_of(id).decode())
        elif is_engine_stop:
            self._end("stop", None)

    def _release_cut(self):
        for letter in self.cut.decode(errors="replace"):
            self._add(letter, letter)
        self.cut = b""

    def _add(self, key, text):
        if self.fired:
            return
        self.atoms.append((key, text))
        keys, markers = [key for key, _ in self.atoms], self._markers()
        for marker, section in markers:
            if ends_with(keys, marker):
                self._clear_but_for(len(marker))
                if not self.fired:
                    self.ended.append(self._part(self.clear))
                    self._enter(section, True)
                return
        self._clear_but_for(
            max(
                n
                for marker, _ in markers
                for n in range(len(marker))
                if ends_with(keys, marker[:n])
            )
        )

    def _clear_but_for(self, partial):
        """The stops get the text of all atoms but the last few."""
        texts, count = [text for _, text in self.atoms], len(self.atoms) - partial
        seen, self.partial = len(self.clear), partial
        self.clear, self.waiting = "".join(texts[:count]), "".join(texts[count:])
        whole = self.clear
        self.clear = whole.lstrip("\n") if self.drops_newlines else whole
        self.dropped = whole[: len(whole) - len(self.clear)]
        match = first_match(whole, self._stops(), len(self.dropped) + seen, 0)
        if match and self._may_fire() and not self.is_last_id:
            self.fired, self.finish_reason, (self.stop_reason, end) = True, "stop", match
            shown = self.option("include_stop_str_in_output")
            self.clear = whole[len(self.dropped) : end if shown else end - len(self.stop_reason)]

    def _end(self, finish_reason, stop_reason):
        self._release_cut()
        if not self.fired:
            self._clear_but_for(0)
        if not self.fired:
            self.finish_reason, self.stop_reason = finish_reason, stop_reason
