# The window kernel, for a tokenizer that is known only through its `decode`.
#
# The plain step decodes the ring with the new id, sends what goes beyond the text already sent,
# drains the old prefix, and decodes the new one, unless that is cached. The complications:
#
# - A trailing U+FFFD (a "mark") may be an unfinished character, so it is held. No character spans
#   more than four ids, so with four unread the first is final, and the window moves on.
# - Byte-fallback decoders turn a whole run of bytes into marks if one of them is bad. A shorter
#   window that decodes cleanly shows the valid character.
# - An id with no text may still matter, as a separator or as a space that is shown later. One
#   that does not stays out of the ring. window_note.pyx remembers a few, in case they matter.
# - If `decode` rewrites what was sent, the unread ids are decoded on their own.

cdef enum:
    CHARACTER_IDS = 4  # the most ids that one character can span
    LONGEST_PREFIX = 12
    MOST_DEFERRED = 48  # unread ids; with CHARACTER_IDS and LONGEST_PREFIX, they fill the ring
    BLANK_REPEATS = 8  # a decoder that strips spaces still shows some of this many

cdef str MARK = "\ufffd"
cdef int32_t ID_LIMIT = MAX_TOKEN_ID + 1


cdef inline Py_ssize_t trailing_marks(str text) except -1:
    return len(text) - len(text.rstrip(MARK))


cdef inline list ring_with(const Ring* ring, object newest):
    if ring.size == 1:
        return [ring_get(ring, 0), newest]
    return ring_list(ring) + [newest]


@cython.final
@cython.no_gc_clear
cdef class Window(Kernel):
    cdef object spec
    cdef object decode
    cdef frozenset holes
    cdef StrCache alone[2]  # each id's text when decoded alone; indexed by `skip_special`

    def __cinit__(self, spec):
        if not 0 <= spec.size <= ID_LIMIT:
            raise ValueError(
                f"a vocabulary of {spec.size} ids passes the limit: "
                f"the highest token id is {MAX_TOKEN_ID} (2^24 - 1)"
            )
        self.spec = spec
        self.size = spec.size
        self.decode = spec.decode
        self.holes = frozenset(spec.holes)
        self.special_texts = None if spec.special_texts is None else dict(spec.special_texts)

    def __dealloc__(self):
        cache_release(&self.alone[0])
        cache_release(&self.alone[1])

    cdef bint push(self, State* state, int32_t id) except -1:
        if not self._may_know(id):
            state.unknown_ids += 1
            return False
        if self._known_to_skip(state, id):
            return True
        cdef Note note = own_note(state)
        newest = <object>id
        text = self._text(ring_with(&state.ring, newest), state)
        if not note.textless and self._only_adds(state, note, text):
            text_append_str(state.text, text, len(note.sent))
            ring_append(&state.ring, id)
            note.seen = text
            self._settle(state, note, newest)
            return False
        window = ring_with(&state.ring, newest)
        full = put_back(note.textless, window)
        if full is not window:
            full_text = self._text(full[:], state)
            if full_text != text:
                window, text = full, full_text
        cdef Py_ssize_t growth = len(text) - len(note.seen)
        if growth == 0 and text == note.seen:
            if self._changes_nothing(state, note, id):
                return self._leave_out(state, note, id)
            if not text.endswith(MARK):
                window = full
        note.seen = text
        note.textless = () if window is full else after_ring_id(note.textless)
        state.ring.size = 0
        for kept in window:
            ring_append(&state.ring, kept)
        if text.endswith(MARK):
            self._hold_back(state, note, window, growth)
        elif text and text == note.sent:
            self._defer(state, note, window)
        else:
            self._send(state, note, self._unsent(state, note, window, text))
            self._settle(state, note)
        return False

    cdef int flush(self, State* state) except -1:
        cdef Note note = own_note(state)
        note.textless = ()
        if ring_unread(&state.ring) and note.seen.endswith(MARK):
            window = ring_list(&state.ring)
            self._send(state, note, self._unsent(state, note, window, note.seen))
            self._cut_window(state, note, window, state.ring.read_offset, 0, 0)
            note.all_sent(note.seen)
            note.sent = None  # later bytes must not finish the character after all
        return 0

    cdef int start(self, State* state, object prompt) except -1:
        cdef Note note = own_note(state)
        tail, blanks_after = self._prompt_tail(state, prompt)
        text = self._text(tail[:], state) if tail else ""
        if not text.endswith(MARK):  # otherwise the ids are pushed, to find the cut character
            for id in tail:
                ring_append(&state.ring, id)
            state.ring.read_offset = state.ring.size
            note.all_sent(text)
            tail = []
        for id in tail + blanks_after:
            self.push(state, id)
        if ring_unread(&state.ring):
            note = own_note(state)
            unsent = self._unsent(state, note, ring_list(&state.ring), note.seen)
            note.prompt_marks = trailing_marks(unsent)
        text_clear(state.text)
        state.unknown_ids = 0
        return 0

    cdef tuple _prompt_tail(self, const State* state, object prompt):
        """The last ids with text, from the start of a character, and the blank ids after them."""
        cdef IdBatch batch = IdBatch.__new__(IdBatch)
        cdef Py_ssize_t depth = 0
        cdef int32_t id
        cdef list tail = [], blanks_after = []
        cdef set blanks = set()
        cdef bint in_step = False  # whether the tail starts where a character does
        while (depth < PROMPT_SEARCH_IDS or not in_step) and reach_back(batch, prompt, depth + 1):
            depth += 1
            id = batch.values[batch.count - depth]
            if not self._may_know(id) or self._known_to_skip(state, id):
                continue
            text = "" if id in blanks else self._text([id] * BLANK_REPEATS, state)
            if not text:
                blanks.add(id)
                if not tail and len(blanks_after) < MOST_DEFERRED:
                    blanks_after.insert(0, id)
                continue
            tail.insert(0, id)
            in_step = not text.startswith(MARK)
            if len(tail) == PROMPT_IDS_AT_MOST or (
                len(tail) >= PROMPT_IDS
                and (in_step or not self._text(tail[:], state).startswith(MARK))
            ):
                break
        return tail, blanks_after

    cdef list write(self, State* state):
        cdef Note note = own_note(state)
        textless = []
        for id in note.textless:
            textless.append(0 if id is None else id + 1)
        sent = [False] if note.sent is None else [True, note.sent]
        ring = [ring_list(&state.ring), state.ring.read_offset]
        return ring + [note.seen] + sent + [note.begun, note.prompt_marks, textless]

    cdef int read(self, State* state, object record) except -1:
        """The texts need no check: the kernel is safe whatever a `decode` says."""
        size = self.size or ID_LIMIT
        cdef Note note = own_note(state)
        for id in record.numbers(RING_CAPACITY, size - 1):
            ring_append(&state.ring, id)
        state.ring.read_offset = record.number(state.ring.size)
        note.seen = record.text()
        note.sent = record.text() if record.number(1) else None
        note.begun, note.prompt_marks = record.number(1), record.number()
        for id in record.numbers(RING_CAPACITY, size):
            note.textless += (id - 1 if id else None,)
        ids = ring_list(&state.ring) + list(note.textless)
        record.expect(self.holes.isdisjoint(ids), "it has an id with no token")
        return 0

    cdef bint knows(self, int32_t id) except -1:
        return self._may_know(id) and (self.size != 0 or not self._is_blank(id, NULL))

    cdef str special_text(self, int32_t id):
        if self.special_texts is not None:
            return self.special_texts.get(id)
        if self._may_know(id) and not self._decode([id] * BLANK_REPEATS, True):
            return self._decode([id], False) or None
        return None

    cdef str token_text(self, int32_t id):
        return self._mid_text([id], NULL) if self._may_know(id) else ""

    cdef bytes contents(self):
        return sample_contents(self.spec)

    # These methods call the tokenizer's `decode`. With a NULL state, special tokens are shown.

    cdef inline str _decode(self, list ids, bint skip_special):
        """`decode` may keep or change `ids`, so the caller must not use that list again."""
        text = self.decode(ids, skip_special_tokens=skip_special)
        if not isinstance(text, str):
            raise TypeError(f"the tokenizer's decode must return a str, not {describe(text)}")
        return PyUnicode_FromObject(text)

    cdef str _text(self, list ids, const State* state):
        if state != NULL and state.kept != NULL:
            kept = {id for id in ids if self._is_kept(state, id)}
            if kept:  # `decode` cannot skip only some special tokens, so drop those here
                shown = []
                for id in ids:
                    if id in kept or self.special_text(id) is None:
                        shown.append(id)
                return self._decode(shown, False)
        return self._decode(ids, state != NULL and state.skip_special)

    cdef inline str _alone(self, object id, const State* state):
        text = cache_get(&self.alone[state.skip_special], id) if state.kept == NULL else None
        if text is None:
            text = self._text([id], state)
            if state.kept == NULL:
                cache_offer(&self.alone[state.skip_special], id, text, Piece(NULL, 0))
        return text

    cdef bint _is_kept(self, const State* state, object id) except -1:
        if state.kept == NULL:
            return False
        kept = <frozenset>state.kept
        return id in kept or (self.special_texts is None and self.special_text(id) in kept)

    cdef str _mid_text(self, list ids, const State* state):
        """The text of `ids` with any leading space, which shows when they follow themselves."""
        alone = self._text(ids[:], state)
        twice = self._text(ids * 2, state)
        again = twice[len(alone):]
        return again if twice.startswith(alone) and again.endswith(alone) else alone

    cdef bint _is_blank(self, object id, const State* state) except -1:
        return not self._text([id] * BLANK_REPEATS, state)

    cdef inline bint _may_know(self, int32_t id) except -1:
        return 0 <= id < (self.size or ID_LIMIT) and not (self.holes and id in self.holes)

    cdef inline bint _known_to_skip(self, const State* state, int32_t id) except -1:
        if not state.skip_special or self.special_texts is None:
            return False
        return id in self.special_texts and not self._is_kept(state, id)

    cdef bint _changes_nothing(self, const State* state, Note note, int32_t id) except -1:
        """Whether an id that has left the text as it was leaves later text alone too."""
        if not note.seen or state.ring.read_offset == 0 or note.seen.endswith(MARK):
            return self._is_blank(id, state)
        ids, later = ring_list(&state.ring), ring_get(&state.ring, state.ring.read_offset - 1)
        last_textless = [] if None in note.textless[-1:] else list(note.textless[-1:])
        with_it = self._text(ids + last_textless + [id, later], state)
        return with_it == self._text(ids + [later], state)

    # Sending text, and moving the window.

    cdef bint _leave_out(self, State* state, Note note, int32_t id) except -1:
        """Keeps an id that changes nothing out of the ring. Returns what `push` does."""
        cdef bint special = state.skip_special and not self._is_blank(id, NULL)
        if not special:
            state.unknown_ids += not self.knows(id)
        if not special or note.seen.endswith(MARK):
            note.textless = after_textless_id(note.textless, id)
        return state.skip_special

    cdef inline bint _only_adds(self, const State* state, Note note, str text) except -1:
        """The plain step: all was sent, and `text` goes on from it to the end of a character."""
        return (
            ring_is_settled(&state.ring)
            and note.sent is not None
            and not note.prompt_marks
            and 0 < len(note.sent) < len(text)
            and not text.endswith(MARK)
            and text.startswith(note.sent)
        )

    cdef bint _extends(self, const State* state, Note note, str text) except -1:
        if note.sent is None:
            return False
        if not note.sent and state.ring.read_offset:
            return not text.startswith(MARK)  # a U+FFFD here replaced a space that was stripped
        return text.startswith(note.sent)

    cdef str _unsent(self, const State* state, Note note, list window, str text):
        if self._extends(state, note, text):
            return text[len(note.sent):]
        unread = window[state.ring.read_offset:]
        text = self._mid_text(unread, state)
        if note.begun:
            return text[len(self._mid_text(unread[:1], state).rstrip(MARK)):]
        return text

    cdef int _send(self, State* state, Note note, str text) except -1:
        cdef Py_ssize_t marks
        if note.prompt_marks:
            marks = min(note.prompt_marks, len(text) - len(text.lstrip(MARK)))
            text = text[marks:]
            note.prompt_marks = 0 if text else note.prompt_marks - marks
        return text_append_str(state.text, text, 0)

    cdef int _settle(self, State* state, Note note, object only_id=None) except -1:
        """All the window's text is out: its unread ids become the prefix."""
        cdef Ring* ring = &state.ring
        cdef int new_prefix = max(<int>ring.read_offset, ring.size - PROMPT_IDS_AT_MOST)
        text = note.seen
        if only_id is not None:
            text = self._alone(only_id, state)
        elif new_prefix:
            text = self._text(ring_list(ring)[new_prefix:], state)
        if not text and ring.size <= LONGEST_PREFIX and note.sent is not None:
            # Keep the longer prefix: after one with no text, the next id would lose its space.
            new_prefix, text = 0, note.seen
            is_repeat = ring_get(ring, ring.size - 1) == ring_get(ring, ring.size - 2)
            if text and ring.read_offset == ring.size - 1 > 0 and is_repeat:
                ring.size -= 1  # a repeated id adds no context
                text = note.sent
        ring_drain(ring, new_prefix, 0)
        note.all_sent(text)
        return 0

    cdef int _defer(self, State* state, Note note, list window) except -1:
        """Leaves unread an id whose text shows only when more follows, such as a last space."""
        if ring_unread(&state.ring) > MOST_DEFERRED:
            # The ring is full. Drop the id, and send the text that it would have if more followed.
            later = [window[max(state.ring.read_offset - 1, 0)]]
            with_it = self._text(window + later, state)[len(note.sent):]
            without = self._text(window[:-1] + later, state)[len(note.sent):]
            self._send(state, note, with_it[:max(len(with_it) - len(without), 0)])
            state.ring.size -= 1
        return 0

    cdef int _hold_back(self, State* state, Note note, list window, Py_ssize_t growth) except -1:
        """The text ends in marks, and `growth` is how much longer the last id made it."""
        cdef Ring* ring = &state.ring
        cdef Py_ssize_t marks
        if note.sent is None or self._extends(state, note, note.seen):
            unsent = self._unsent(state, note, window, note.seen)
            marks = trailing_marks(unsent)
            if marks < len(unsent):
                self._send(state, note, unsent[:len(unsent) - marks])
                if marks == 0:
                    return self._settle(state, note)
                note.begun = True
                new_prefix = max(<int>ring.read_offset, ring.size - CHARACTER_IDS)
                return self._cut_window(state, note, window, new_prefix, 1, marks)
        if growth < 0:  # the bytes of a real U+FFFD, each shown as a mark, are complete
            self._send(state, note, self._unsent(state, note, window, note.seen))
            return self._settle(state, note)
        if growth > 0 and self._rescue(state, note, window):
            return 0
        if ring_unread(ring) >= CHARACTER_IDS:
            unsent = self._unsent(state, note, window, note.seen)
            marks = trailing_marks(unsent)
            self._send(state, note, unsent[:len(unsent) - marks])
            note.begun = False
            unread = CHARACTER_IDS - 1
            self._cut_window(state, note, window, ring.size - unread, unread, marks)
        return 0

    cdef bint _rescue(self, State* state, Note note, list window) except -1:
        """Sends a valid character at the end that an earlier bad byte has turned into marks."""
        cdef int count
        for count in range(1, min(ring_unread(&state.ring), CHARACTER_IDS)):
            alone = self._text(window[-count:], state)
            if alone.endswith(MARK):
                continue
            character = self._mid_text(window[-count:], state)
            if alone or character.isspace():  # `decode` may strip a space at the start
                before = window[:-count]
                text = self._text(before[:], state)
                self._send(state, note, self._unsent(state, note, before, text))
                note.prompt_marks = 0
                self._send(state, note, character)
                ring_drain(&state.ring, state.ring.size - count, 0)
                note.all_sent(alone)
                return True
        return False

    cdef int _cut_window(
        self, State* state, Note note, list window, int new_prefix, int unread, Py_ssize_t marks
    ) except -1:
        """Drains, perhaps in mid-character, while the text's last `marks` are still to be sent.

        The cut spoils only the start of the text, so the two texts line up at their ends.
        """
        if new_prefix:
            note.seen = self._text(window[new_prefix:], state)
        cdef Py_ssize_t held = min(marks, trailing_marks(note.seen))
        self._send(state, note, MARK * (marks - held))
        note.sent = note.seen[:len(note.seen) - held]
        ring_drain(&state.ring, new_prefix, unread)
        return 0
