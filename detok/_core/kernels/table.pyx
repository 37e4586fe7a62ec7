# The table kernel: a step copies a token's bytes and never calls the tokenizer.
#
# An empty ring means that the next token takes its first form. The ring's unread ids are those
# that gave bytes to the unfinished character.

cdef enum:
    AMPLE_TOKEN_BYTES = 8  # more than the average of any usual text

cdef dict ESCAPES_TO_MARKS = dict.fromkeys(range(0xDC80, 0xDD00), REPLACEMENT)


cdef inline str plain_text(PyObject* table, int32_t id):
    """The text of an id (not negative), or None if its slot has a flag of NEEDS_CARE."""
    text = cache_get(&(<Table>table).cache, id)
    return make_plain_text(table, id) if text is None else text


@cython.final
cdef class Table(Slots):
    cdef StrCache cache

    def __dealloc__(self):
        cache_release(&self.cache)

    cdef int start(self, State* state, object prompt) except -1:
        cdef IdBatch batch = IdBatch.__new__(IdBatch)
        cdef Ring shown
        cdef Py_ssize_t depth = self._find_tail(state, batch, prompt, &shown)
        self.push_all(state, batch.values + batch.count - depth, depth)
        text_clear(state.text)
        # What is held now is the prompt's: it takes part in what follows, and never comes out.
        state.cleanup.from_prompt = state.cleanup.matched
        state.character.from_prompt, state.unknown_ids = state.character.length, 0
        if shown.size and state.ring.size:
            ring_drain(&shown, 0, ring_unread(&state.ring))
            ring_copy(&state.ring, &shown)
        return 0

    cdef Py_ssize_t _find_tail(self, State* state, IdBatch batch, prompt, Ring* shown) except -1:
        """How many of the prompt's last ids give the same state as all of it.

        `batch` is left with at least those ids, and `shown` with the last few that have text.
        """
        cdef Py_ssize_t depth = 0
        cdef int meta, wanted = PROMPT_IDS
        cdef bint begun = False  # whether the tail has an id that starts the text
        cdef bint in_step = False  # whether the tail starts where a character does
        ring_clear(shown)
        while reach_back(batch, prompt, depth + 1):
            depth += 1
            id = batch.values[batch.count - depth]
            meta = self.slots[id].meta if <uint32_t>id < self.size else HOLE
            if not meta & HOLE and not is_skipped(state, id, meta):
                piece = piece_of(&self.slots[id])
                begun = begun or not meta & KEEPS_START
                if piece.length:
                    in_step = not is_continuation(piece.data[0])
                    if shown.size < wanted:
                        ring_prepend(shown, id)
                        wanted += shown.size == wanted < PROMPT_IDS_AT_MOST and not in_step
                    in_step = in_step or shown.size == wanted
                    # The clean-up matches " ' " from the left, so find where such a run starts.
                    if self.clean_up_spaces and not bytes_of(piece).strip(b" '"):
                        in_step = False
            if begun and in_step and (shown.size == wanted or depth >= PROMPT_SEARCH_IDS):
                break
        return min(depth, batch.count)  # the caller's code may have shortened the prompt

    cdef bint push(self, State* state, int32_t id) except -1:
        return self._push(state, id)

    cdef int flush(self, State* state) except -1:
        return self._flush(state)

    cdef inline bint _push(self, State* state, int32_t id) except -1 nogil:
        if <uint32_t>id >= self.size or self.slots[id].meta & HOLE:
            state.unknown_ids += 1
            return False
        cdef int meta = self.slots[id].meta
        cdef Piece piece = piece_of(&self.slots[id])
        if meta & ENDS_CHARACTER:
            self._end_character(state)
        if is_skipped(state, id, meta):
            return True
        if state.ring.size == 0:
            if meta & KEEPS_START:
                return False
            self.to_first_form(&piece, id)
        elif piece.length == 0:
            return False
        if meta & ROUGH or state.character.length:
            self._push_rough(state, id, piece)
        else:
            out = text_reserve(state.text, max(piece.length, <Py_ssize_t>SLOT_BYTES))
            if piece.data == self.slots[id].bytes:
                memcpy(out, piece.data, SLOT_BYTES)  # the whole slot: a fixed size is quickest
            else:
                memcpy(out, piece.data, piece.length)
            self._commit(state, out + piece.length)
            ring_replace(&state.ring, id)
        return False

    cdef int push_all(self, State* state, const int32_t* ids, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t index = 0
        text_reserve(state.text, count * AMPLE_TOKEN_BYTES if count > FEW_IDS else 0)
        while index < count:
            if ring_is_settled(&state.ring):
                out = text_reserve(state.text, SLOT_BYTES)
                room = state.text.capacity - state.text.end - SLOT_BYTES
                run = copy_slots(<PyObject*>self, ids + index, count - index, out, room, NULL, NULL)
                if run.count:
                    index += run.count
                    self._commit(state, out + run.length)
                    ring_replace(&state.ring, ids[index - 1])
            if index < count:
                self._push(state, ids[index])
                index += 1
        return 0

    cdef int _flush(self, State* state) except -1 nogil:
        self._end_character(state)
        return cleanup_flush(&state.cleanup, state.text) if state.cleanup.held else 0

    cdef int _push_rough(self, State* state, int32_t id, Piece piece) except -1 nogil:
        cdef Unfinished* character = &state.character
        cdef Py_ssize_t length = character.length + piece.length
        cdef uint8_t* out = text_reserve(state.text, REPLACEMENT_BYTES * (piece.length + 3))
        out = write_repaired(out, piece.data, piece.length, character, self.replace_each_byte)
        self._commit(state, out)
        ring_append(&state.ring, id)
        if not 0 < character.length == length:  # some of the bytes have become text
            ring_drain(&state.ring, state.ring.read_offset, character.length != 0)
        return 0

    cdef int _end_character(self, State* state) except -1 nogil:
        if state.character.length:
            out = text_reserve(state.text, REPLACEMENT_BYTES * 3)
            self._commit(state, write_cut(out, &state.character, self.replace_each_byte))
            ring_drain(&state.ring, state.ring.read_offset, 0)
        return 0

    cdef inline int _commit(self, State* state, const uint8_t* end) except -1 nogil:
        """Takes the bytes written past the text's end into the text."""
        cdef Py_ssize_t length = end - (state.text.data + state.text.end)
        state.text.end += length
        if self.clean_up_spaces and not state.leaves_spaces:
            cleanup_filter(&state.cleanup, state.text, length)
        return 0

    cdef list write(self, State* state):
        unread = ring_list(&state.ring)[state.ring.read_offset:]
        fields = [state.ring.read_offset != 0, unread, state.character.from_prompt]
        for stage in range(CLEANUP_STAGES if self.clean_up_spaces else 0):
            fields += [state.cleanup.matched[stage], state.cleanup.from_prompt[stage]]
        return fields

    cdef int read(self, State* state, object record) except -1:
        """The unread ids are decoded again, so no record can make a state that decoding cannot."""
        if record.number(1):
            ring_replace(&state.ring, 0)  # any read id marks the text as begun
        unread = record.numbers(3, self.size - 1)
        for id in unread:
            self._push(state, id)
        record.expect(
            ring_list(&state.ring)[state.ring.read_offset:] == unread,
            "its ids leave no character unfinished",
        )
        text_clear(state.text)
        state.character.from_prompt = record.number(state.character.length)
        state.cleanup.held = 0
        for stage in range(CLEANUP_STAGES if self.clean_up_spaces else 0):
            state.cleanup.matched[stage] = record.number(strlen(cleanup_pattern(stage)) - 1)
            state.cleanup.from_prompt[stage] = record.number(state.cleanup.matched[stage])
            state.cleanup.held += state.cleanup.matched[stage]
        return 0

    cdef bint knows(self, int32_t id) except -1:
        return <uint32_t>id < self.size and not self.slots[id].meta & HOLE

    cdef bytes token_bytes(self, int32_t id):
        return bytes_of(piece_of(&self.slots[id])) if self.knows(id) else b""

    cdef str token_text(self, int32_t id):
        text = plain_text(<PyObject*>self, id) if self.knows(id) else ""
        if text is not None:
            return text
        errors = "surrogateescape" if self.replace_each_byte else "replace"
        return self.token_bytes(id).decode("utf-8", errors).translate(ESCAPES_TO_MARKS)


cdef str make_plain_text(PyObject* table, int32_t id):
    if id >= (<Table>table).size or (<Table>table).slots[id].meta & NEEDS_CARE:
        return None
    cdef Piece piece = piece_of(&(<Table>table).slots[id])
    text = str_of(piece.data, piece.length, not (<Table>table).slots[id].meta & NOT_ASCII)
    cache_offer(&(<Table>table).cache, id, text, piece)
    return text
