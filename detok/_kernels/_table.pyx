"""The table kernel: a step copies a token's bytes and never calls the tokenizer.

The ring is its only memory of earlier ids. An empty ring means that the next token takes its
first form, and the bytes of an unfinished character are read back from the ring's unread ids.
"""

from sys import getsizeof

from detok._kernels._spec import TableSpec

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_KIND
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from detok._kernels._cleanup cimport cleanup_end_prompt, cleanup_filter, cleanup_flush
from detok._parts._ids cimport IdBatch
from detok._kernels._kernel cimport PROMPT_SEARCH_IDS
from detok._parts._ring cimport (
    PROMPT_IDS,
    PROMPT_IDS_AT_MOST,
    Ring,
    ring_append,
    ring_clear,
    ring_drain,
    ring_get,
    ring_is_settled,
    ring_replace,
    ring_unread,
)
from detok._kernels._slots cimport (
    ENDS_CHARACTER,
    HOLE,
    KEEPS_START,
    LENGTH,
    LONG,
    NEEDS_CARE,
    ROUGH,
    SLOT_BYTES,
    SPECIAL,
    TAIL_SHIFT,
    piece_of,
)
from detok._parts._text cimport text_clear, text_reserve
from detok._parts._utf8 cimport (
    REPLACEMENT_BYTES,
    is_continuation,
    signature,
    str_from_whole,
    write_cut,
    write_repaired,
)

cdef extern from "_cpython.h":
    const bint HAS_GIL "DETOK_HAS_GIL"

cdef enum:
    LONGEST_CACHED_BYTES = 20  # which keeps a full cache under 1 MiB
    TYPICAL_TOKEN_BYTES = 4


cdef bint only_spaces_and_quotes(Piece piece) noexcept:
    cdef Py_ssize_t index
    for index in range(piece.length):
        if piece.data[index] not in b" '":
            return False
    return True


cdef void widen_prefix(Ring* ring, const int32_t* newest_first, int count) noexcept:
    """Makes the ring the last `count` ids, keeping its own unread ones."""
    cdef int32_t unread_ids[3]
    cdef int index, unread = ring_unread(ring)
    for index in range(unread):
        unread_ids[index] = ring_get(ring, ring.read_offset + index)
    ring_clear(ring)
    for index in range(count - 1, unread - 1, -1):
        ring_append(ring, newest_first[index])
    ring.read_offset = ring.size
    for index in range(unread):
        ring_append(ring, unread_ids[index])


@cython.final
cdef class Table(Kernel):
    def __cinit__(self, spec):
        cdef Py_ssize_t index
        self.owner = Slots(spec)
        self.slots = self.owner.slots
        self.size = self.owner.size
        self.replace_each_byte = spec.replace_each_byte
        self.clean_up_spaces = spec.clean_up_spaces
        self.cache = <CachedStr*>PyMem_Malloc(CACHED_STRS * sizeof(CachedStr))
        if self.cache == NULL:
            raise MemoryError()
        for index in range(CACHED_STRS):
            self.cache[index] = CachedStr(-1, 0, NULL)
        self.signatures = <uint64_t*>PyMem_Malloc(CACHED_STRS * sizeof(uint64_t))
        if self.signatures == NULL:
            raise MemoryError()

    def __dealloc__(self):
        cdef Py_ssize_t index
        if self.cache != NULL:
            for index in range(CACHED_STRS):
                Py_XDECREF(self.cache[index].text)
            PyMem_Free(self.cache)
        PyMem_Free(self.signatures)

    cdef str make_plain_text(self, Py_ssize_t id, uint64_t avoid):
        if id >= self.size or self.slots[id].meta & NEEDS_CARE:
            return None
        cdef Piece piece = piece_of(&self.slots[id])
        cdef Py_ssize_t index = id & (CACHED_STRS - 1)
        cdef CachedStr* cached = &self.cache[index]
        text = str_from_whole(piece.data, piece.length)
        if cached.credit:
            cached.credit -= 1
        # Without the GIL, threads would race on the entry and fight over the reference count.
        elif HAS_GIL and len(text) * PyUnicode_KIND(text) <= LONGEST_CACHED_BYTES:
            Py_INCREF(text)
            Py_XDECREF(cached.text)
            cached[0] = CachedStr(<int32_t>id, 0, <PyObject*>text)
            self.signatures[index] = signature(piece.data, piece.length)
        return None if avoid and avoid & signature(piece.data, piece.length) else text

    cdef bint push(self, State* state, int64_t id) except -1:
        if <uint64_t>id >= <uint64_t>self.size or self.slots[id].meta & HOLE:
            state.unknown_ids += 1
            return False
        cdef int meta = self.slots[id].meta
        cdef Piece piece = piece_of(&self.slots[id])
        cdef uint8_t* out
        if meta & ENDS_CHARACTER:
            self._end_character(state)
        if meta & SPECIAL and state.skip_special:
            return True
        if state.ring.size == 0:
            if meta & KEEPS_START:
                return False
            piece = self.owner.first_form(id)
        elif piece.length == 0:
            return False
        if meta & ROUGH or ring_unread(&state.ring):
            self._push_rough(state, id, piece)
        else:
            out = text_reserve(&state.text, piece.length)
            memcpy(out, piece.data, piece.length)
            self._commit(state, out + piece.length)
            ring_replace(&state.ring, <int32_t>id)
        return False

    cdef int push_all(self, State* state, const int64_t* ids, Py_ssize_t count) except -1:
        cdef const Slot* slots = self.slots
        cdef uint64_t size = self.size
        cdef Py_ssize_t run_start, index = 0
        cdef uint8_t* out
        cdef const uint8_t* last_fit
        cdef int meta
        text_reserve(&state.text, count * TYPICAL_TOKEN_BYTES)
        while index < count:
            if ring_is_settled(&state.ring):
                # A run of short, whole tokens: copy each slot as it is, and step by its length.
                out = text_reserve(&state.text, SLOT_BYTES)
                last_fit = state.text.data + state.text.capacity - SLOT_BYTES
                run_start = index
                while index < count and <uint64_t>ids[index] < size and out <= last_fit:
                    meta = slots[ids[index]].meta
                    if meta & (NEEDS_CARE | LONG):
                        break
                    memcpy(out, &slots[ids[index]], SLOT_BYTES)
                    out += meta & LENGTH
                    index += 1
                if index > run_start:
                    self._commit(state, out)
                    ring_replace(&state.ring, <int32_t>ids[index - 1])
            if index < count:
                self.push(state, ids[index])
                index += 1
        return 0

    cdef int flush(self, State* state) except -1:
        self._end_character(state)
        if state.cleanup.held:
            cleanup_flush(&state.cleanup, &state.text)
        return 0

    cdef int _push_rough(self, State* state, int64_t id, Piece piece) except -1:
        cdef Ring* ring = &state.ring
        cdef Unfinished character = self._unfinished(state)
        cdef uint8_t* out = text_reserve(&state.text, REPLACEMENT_BYTES * (piece.length + 3))
        self._commit(
            state, write_repaired(out, piece.data, piece.length, &character, self.replace_each_byte)
        )
        state.prompt_bytes = character.from_prompt
        # Nothing came out if every byte went to begin, or to go on with, one character.
        cdef bint nothing_out = character.length > piece.length or (
            0 < character.length == piece.length and not ring_unread(ring)
        )
        ring_append(ring, <int32_t>id)
        if not nothing_out:
            ring_drain(ring, ring.read_offset, character.length != 0)
        return 0

    cdef int _end_character(self, State* state) except -1:
        if not ring_unread(&state.ring):
            return 0
        cdef Unfinished character = self._unfinished(state)
        cdef uint8_t* out = text_reserve(&state.text, REPLACEMENT_BYTES * 3)
        self._commit(state, write_cut(out, &character, self.replace_each_byte))
        state.prompt_bytes = 0
        ring_drain(&state.ring, state.ring.read_offset, 0)
        return 0

    cdef Unfinished _unfinished(self, const State* state) noexcept:
        """The tail of the first unread id, and all of those after it."""
        cdef Unfinished character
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
        return character

    cdef int _commit(self, State* state, const uint8_t* end) except -1:
        """Takes the bytes written past the text's end into the text."""
        cdef Py_ssize_t length = end - (state.text.data + state.text.end)
        state.text.end += length
        if self.clean_up_spaces:
            cleanup_filter(&state.cleanup, &state.text, length)
        return 0

    cdef int start(self, State* state, object prompt) except -1:
        cdef IdBatch batch = IdBatch.__new__(IdBatch)
        cdef int32_t newest_first[PROMPT_IDS_AT_MOST]
        cdef int kept = 0, wanted = PROMPT_IDS
        cdef bint begun = False, in_step = False
        cdef Py_ssize_t depth = 0
        cdef int64_t id
        cdef Piece piece
        # Go back to a point from which decoding gives the state that the whole prompt would.
        while batch.reach(prompt, depth + 1):
            depth += 1
            id = batch.values[batch.count - depth]
            if self.knows(id) and not (state.skip_special and self.slots[id].meta & SPECIAL):
                piece = piece_of(&self.slots[id])
                begun = begun or not self.slots[id].meta & KEEPS_START
                if piece.length:
                    in_step = not is_continuation(piece.data[0])
                    if kept < wanted:
                        newest_first[kept] = <int32_t>id
                        kept += 1
                        wanted += kept == wanted < PROMPT_IDS_AT_MOST and not in_step
                    in_step = in_step or kept == wanted
                    # Cleanup pairs quotes from the left, so a run of them is read from its start.
                    if self.clean_up_spaces and only_spaces_and_quotes(piece):
                        in_step = False
            if begun and in_step and (kept == wanted or depth >= PROMPT_SEARCH_IDS):
                break
        depth = min(depth, batch.count)
        self.push_all(state, batch.values + batch.count - depth, depth)

        text_clear(&state.text)
        cleanup_end_prompt(&state.cleanup)
        state.unknown_ids = 0
        state.prompt_bytes = self._unfinished(state).length
        if kept and state.ring.size:
            widen_prefix(&state.ring, newest_first, kept)
        return 0

    cdef bint knows(self, int64_t id) except -1:
        return <uint64_t>id < <uint64_t>self.size and not self.slots[id].meta & HOLE

    cdef str special_text(self, int64_t id):
        return self.owner.special_texts.get(id)

    cdef bytes token_bytes(self, int64_t id):
        if not self.knows(id):
            return b""
        cdef Piece piece = piece_of(&self.slots[id])
        return (<const char*>piece.data)[:piece.length]

    cdef str token_text(self, int64_t id):
        if not self.knows(id):
            return ""
        text = plain_text(self, <Py_ssize_t>id, 0)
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

    cdef object spec(self):
        return TableSpec(
            **self.owner.spec_fields(),
            replace_each_byte=self.replace_each_byte,
            clean_up_spaces=self.clean_up_spaces,
        )

    cdef Py_ssize_t bytes_used(self) except -1:
        cdef Py_ssize_t index, used = self.owner.bytes_used()
        used += CACHED_STRS * (sizeof(CachedStr) + sizeof(uint64_t))
        for index in range(CACHED_STRS):
            if self.cache[index].text != NULL:
                used += getsizeof(<object>self.cache[index].text)
        return used
