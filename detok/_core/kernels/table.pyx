# The table kernel: a step copies a token's bytes and never calls the tokenizer.
#
# The ring is its only memory of earlier ids. An empty ring means that the next token takes its
# first form, and the bytes of an unfinished character are read back from the ring's unread ids.
#
# Relies on buffers/, slots.pyx, str_cache.pyx, cleanup.pyx and table_prompt.pyx.

cdef extern from "cpython.h":
    void prefetch "DETOK_PREFETCH"(const void* address) noexcept nogil

cdef enum:
    TYPICAL_TOKEN_BYTES = 4


cdef inline void prefetch_slot(PyObject* table, int32_t id) noexcept:
    if <uint32_t>id < (<Table>table).size:
        prefetch(&(<Table>table).slots[id])


cdef inline str plain_text(PyObject* table, int32_t id):
    """The text of an id (not negative), or None if its slot has a flag of NEEDS_CARE."""
    if cache_place((<Table>table).cache, id).id != id:
        return make_plain_text(table, id)
    return cache_get((<Table>table).cache, id)


@cython.final
cdef class Table(Slots):
    cdef StrCache* cache

    def __cinit__(self):
        self.cache = cache_new()

    def __dealloc__(self):
        cache_free(self.cache)

    cdef int start(self, State* state, object prompt) except -1:
        cdef IdBatch batch = IdBatch.__new__(IdBatch)
        cdef Unfinished character
        cdef Tail tail
        find_tail(&tail, self, state, batch, prompt, self.clean_up_spaces)
        self._push_all(state, batch.values + batch.count - tail.depth, tail.depth)
        text_clear(state.text)
        cleanup_end_prompt(&state.cleanup)
        state.unknown_ids = 0
        state.prompt_bytes = self._unfinished(state, &character)
        if tail.count and state.ring.size:
            widen_prefix(&state.ring, &tail)
        return 0

    cdef bint push(self, State* state, int32_t id) except -1:
        return self._push(state, id)

    cdef int push_all(self, State* state, const int32_t* ids, Py_ssize_t count) except -1:
        return self._push_all(state, ids, count)

    cdef int flush(self, State* state) except -1:
        return self._flush(state)

    cdef int decode(self, State* state, const int32_t* ids, Py_ssize_t count) except -1 nogil:
        self._push_all(state, ids, count)
        return self._flush(state)

    cdef inline bint _push(self, State* state, int32_t id) except -1 nogil:
        if <uint32_t>id >= self.size or self.slots[id].meta & HOLE:
            state.unknown_ids += 1
            return False
        cdef int meta = self.slots[id].meta
        cdef Piece piece = piece_of(&self.slots[id])
        cdef uint8_t* out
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
        if meta & ROUGH or ring_unread(&state.ring):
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

    cdef int _push_all(self, State* state, const int32_t* ids, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t taken, index = 0
        cdef const uint8_t* limit
        cdef Copied copied
        text_reserve(state.text, count * TYPICAL_TOKEN_BYTES)
        while index < count:
            if ring_is_settled(&state.ring):
                copied.end = text_reserve(state.text, SLOT_BYTES)
                limit = state.text.data + state.text.capacity - SLOT_BYTES
                taken = copy_slots(
                    self.slots, self.size, ids + index, count - index, &copied, limit
                )
                if taken:
                    index += taken
                    self._commit(state, copied.end)
                    ring_replace(&state.ring, ids[index - 1])
            if index < count:
                self._push(state, ids[index])
                index += 1
        return 0

    cdef int _flush(self, State* state) except -1 nogil:
        self._end_character(state)
        return cleanup_flush(&state.cleanup, state.text) if state.cleanup.held else 0

    cdef int _push_rough(self, State* state, int32_t id, Piece piece) except -1 nogil:
        cdef Ring* ring = &state.ring
        cdef Unfinished character
        self._unfinished(state, &character)
        cdef uint8_t* out = text_reserve(state.text, REPLACEMENT_BYTES * (piece.length + 3))
        self._commit(
            state, write_repaired(out, piece.data, piece.length, &character, self.replace_each_byte)
        )
        state.prompt_bytes = character.from_prompt
        # No text came out if all the piece's bytes are in the character that is still unfinished.
        cdef bint nothing_out = character.length > piece.length or (
            0 < character.length == piece.length and not ring_unread(ring)
        )
        ring_append(ring, id)
        if not nothing_out:
            ring_drain(ring, ring.read_offset, character.length != 0)
        return 0

    cdef int _end_character(self, State* state) except -1 nogil:
        if not ring_unread(&state.ring):
            return 0
        cdef Unfinished character
        self._unfinished(state, &character)
        cdef uint8_t* out = text_reserve(state.text, REPLACEMENT_BYTES * 3)
        self._commit(state, write_cut(out, &character, self.replace_each_byte))
        state.prompt_bytes = 0
        ring_drain(&state.ring, state.ring.read_offset, 0)
        return 0

    cdef inline int _unfinished(self, const State* state, Unfinished* character) noexcept nogil:
        """Collects the unfinished character's bytes from the unread ids. Returns how many."""
        cdef const Slot* slot
        cdef Piece piece
        cdef Py_ssize_t index, first
        cdef int offset
        character.length = 0
        character.from_prompt = state.prompt_bytes
        for offset in range(state.ring.read_offset, state.ring.size):
            slot = &self.slots[ring_get(&state.ring, offset)]
            piece = piece_of(slot)
            first = 0 if character.length else piece.length - (slot.meta >> TAIL_SHIFT & 3)
            for index in range(first, piece.length):
                character.bytes[character.length] = piece.data[index]
                character.length += 1
        return character.length

    cdef inline int _commit(self, State* state, const uint8_t* end) except -1 nogil:
        """Takes the bytes written past the text's end into the text."""
        cdef Py_ssize_t length = end - (state.text.data + state.text.end)
        state.text.end += length
        if self.clean_up_spaces and not state.leaves_spaces:
            cleanup_filter(&state.cleanup, state.text, length)
        return 0

    cdef list write(self, State* state):
        unread = ring_list(&state.ring)[state.ring.read_offset:]
        fields = [state.ring.read_offset != 0, unread, state.prompt_bytes]
        for stage in range(CLEANUP_STAGES if self.clean_up_spaces else 0):
            fields += [state.cleanup.matched[stage], state.cleanup.from_prompt[stage]]
        return fields

    cdef int read(self, State* state, object record) except -1:
        """The unread ids are decoded again, so no record can make a state that decoding cannot."""
        cdef Unfinished character
        cdef int stage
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
        state.prompt_bytes = record.number(self._unfinished(state, &character))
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
        if not self.knows(id):
            return ""
        text = plain_text(<PyObject*>self, id)
        if text is not None:
            return text
        cdef Piece piece = piece_of(&self.slots[id])
        cdef Unfinished character
        character.length = character.from_prompt = 0
        room = bytearray(REPLACEMENT_BYTES * (piece.length + 3))
        cdef uint8_t* start = room
        cdef uint8_t* end = write_repaired(
            start, piece.data, piece.length, &character, self.replace_each_byte
        )
        return str_from_whole(start, write_cut(end, &character, self.replace_each_byte) - start)


cdef str make_plain_text(PyObject* table, int32_t id):
    if id >= (<Table>table).size or (<Table>table).slots[id].meta & NEEDS_CARE:
        return None
    cdef Piece piece = piece_of(&(<Table>table).slots[id])
    if (<Table>table).slots[id].meta & NOT_ASCII:
        text = str_from_whole(piece.data, piece.length)
    else:
        text = str_from_ascii(piece.data, piece.length)
    cache_offer((<Table>table).cache, id, text, piece)
    return text
