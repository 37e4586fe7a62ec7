# The table of bytes: one 16-byte slot for each id, built once and never changed.
#
# Every flag that memory safety rests on is computed here from the bytes, never taken from the
# caller, so no spec and no pickle can make a kernel misread.

cdef enum:
    SLOT_BYTES = 16
    INLINE_BYTES = 14
    SLOTS_AHEAD = 24  # a large table is not in the processor's cache
    CODE_POINTS = 0x110000

    # The fields and flags in Slot.meta:
    LENGTH_MASK = 0xF  # the token's length, unless it is LONG
    HOLE = 1 << 4  # stored states depend on the order of these four flags: see `contents`
    ENDS_CHARACTER = 1 << 5  # in `TableSpec.ends_character`
    KEEPS_START = 1 << 6  # in `TableSpec.keeps_start`
    FIRST_DROPS_SPACE = 1 << 7  # as a text's first token, it loses its leading space
    SPECIAL = 1 << 8
    LONG = 1 << 9  # the bytes are in `overflow`, and the slot says where
    ROUGH = 1 << 10  # empty, or not whole UTF-8 on its own
    FIRST_IS_STORED = 1 << 11  # as a text's first token, it is what `first_forms` has
    NOT_ASCII = 1 << 12
    # A token with none of these flags is, in mid-text, simply copied.
    NEEDS_CARE = HOLE | SPECIAL | ROUGH | ENDS_CHARACTER

cdef struct Slot:
    uint8_t bytes[INLINE_BYTES]
    uint16_t meta

cdef struct Piece:
    const uint8_t* data
    Py_ssize_t length

cdef struct Run:
    # Whole tokens that were joined.
    Py_ssize_t count
    Py_ssize_t length
    bint is_ascii

# The spec of `detok.TEXT`. Its slots are made from the code points, with no pieces.
cdef object EVERY_CHARACTER = TableSpec(())


cdef inline Piece piece_of(const Slot* slot) noexcept nogil:
    cdef Piece piece
    cdef uint32_t length
    if slot.meta & LONG:
        memcpy(&piece.data, slot.bytes, sizeof(piece.data))
        memcpy(&length, slot.bytes + 8, sizeof(length))
        piece.length = length
    else:
        piece.data = &slot.bytes[0]
        piece.length = slot.meta & LENGTH_MASK
    return piece


cdef inline bint is_skipped(const State* state, int32_t id, int meta) except -1 nogil:
    if not (meta & SPECIAL and state.skip_special):
        return False
    if state.kept == NULL:
        return True
    with gil:
        return id not in <frozenset>state.kept


cdef inline void prefetch_slot(PyObject* table, int32_t id) noexcept nogil:
    if <uint32_t>id < (<Slots>table).size:
        prefetch(&(<Slots>table).slots[id])


cdef inline Run copy_slots(
    PyObject* table, const int32_t* ids, Py_ssize_t count, uint8_t* start, Py_ssize_t room,
    const Watch* watch, Py_ssize_t* ends,
) noexcept nogil:
    """Joins whole tokens at `start`, until one is watched, needs care or would pass `room` bytes.

    A short token's slot is copied as it is, so there must be space for one more past those.
    `ends` gets the length after each token. It and `watch` may be NULL.
    """
    cdef const Slot* slots = (<Slots>table).slots
    cdef const uint8_t* limit = start + room
    cdef uint8_t* out = start
    cdef Py_ssize_t index = 0, size = (<Slots>table).size
    cdef int meta, flags = 0
    cdef Piece piece
    while index < count and <uint32_t>ids[index] < size and out <= limit:
        if index + SLOTS_AHEAD < count:
            prefetch_slot(table, ids[index + SLOTS_AHEAD])
        if watch != NULL and ids[index] >= watch.lowest and watches(watch, ids[index]):
            break
        meta = slots[ids[index]].meta
        if not meta & (NEEDS_CARE | LONG):
            memcpy(out, &slots[ids[index]], SLOT_BYTES)
            out += meta & LENGTH_MASK
        else:
            piece = piece_of(&slots[ids[index]])
            if meta & NEEDS_CARE or piece.length > limit - out:
                break
            memcpy(out, piece.data, piece.length)
            out += piece.length
        if ends != NULL:
            ends[index] = out - start
        flags |= meta
        index += 1
    return Run(index, out - start, not flags & NOT_ASCII)


cdef inline Piece piece_in(object data) noexcept:
    return Piece(<const uint8_t*>PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline bytes bytes_of(Piece piece):
    return (<const char*>piece.data)[:piece.length]


cdef int check_length(object id, Py_ssize_t length) except -1:
    if length > MAX_TOKEN_BYTES:
        raise ValueError(
            f"token {id} has {length} bytes; the limit for one token is {MAX_TOKEN_BYTES} (64 KiB)"
        )
    return 0


cdef bytes checked_overflow(tuple pieces):
    """Checks the pieces, and joins those that are too long for a slot."""
    if len(pieces) > MAX_TOKEN_ID + 1:
        raise ValueError(
            f"too many tokens: the limit for the highest token id is {MAX_TOKEN_ID} (2^24 - 1)"
        )
    too_long = []
    for id, piece in enumerate(pieces):
        if piece is not None and not isinstance(piece, bytes):
            raise TypeError(f"token {id} must be bytes or None, not {describe(piece)}")
        if piece is not None and PyBytes_GET_SIZE(piece) > INLINE_BYTES:
            check_length(id, PyBytes_GET_SIZE(piece))
            too_long.append(bytes_of(piece_in(piece)))  # a subclass could lend `join` other bytes
    return b"".join(too_long)


cdef void fill_slot(Slot* slot, Piece piece, const uint8_t** overflow) noexcept:
    """`overflow` is where the bytes of the next long token are."""
    cdef uint32_t length = <uint32_t>piece.length
    if length > INLINE_BYTES:
        memcpy(slot.bytes, overflow, sizeof(overflow[0]))
        memcpy(slot.bytes + 8, &length, sizeof(length))
        overflow[0] += length
    else:
        memcpy(slot.bytes, piece.data, length)
    slot.meta = LONG if length > INLINE_BYTES else length
    slot.meta |= NOT_ASCII * (count_characters(piece.data, length) != length)
    slot.meta |= ROUGH * (length == 0 or not is_whole(piece.data, length))


cdef class Slots(Kernel):
    """The part of the table kernel that holds the vocabulary. `Table` adds the decoding."""

    cdef Slot* slots
    cdef bytes block  # the memory of `slots`
    cdef bytes overflow  # the bytes of the tokens that are too long for a slot
    cdef dict first_forms
    cdef bint treats_start_apart  # whether any token is different as the first of a text
    cdef bint replace_each_byte
    cdef bint clean_up_spaces

    def __cinit__(self, spec):
        if spec is EVERY_CHARACTER:
            self._fill_with_characters()
        else:
            self._fill(tuple(spec.pieces))
        self.special_texts = {}
        self.first_forms = {}
        for id, text in spec.special_texts.items():
            self._named(id, "special").meta |= SPECIAL
            self.special_texts[checked_id(id)] = str(text)
        for id, form in spec.first_forms.items():
            self._set_first_form(checked_id(id), form)
        for id in spec.ends_character:
            self._named(id, "character-ending").meta |= ENDS_CHARACTER
        for id in spec.keeps_start:
            self._named(id, "start-keeping").meta |= KEEPS_START
        self.treats_start_apart = bool(spec.first_forms or spec.keeps_start)
        self.replace_each_byte, self.clean_up_spaces = spec.replace_each_byte, spec.clean_up_spaces

    cdef Slot* _allocate(self, Py_ssize_t count) except NULL:
        self.block = new_block(count, sizeof(Slot))
        self.slots, self.size = <Slot*><char*>self.block, count
        return self.slots

    cdef int _fill_with_characters(self) except -1:
        cdef uint32_t code
        slot = self._allocate(CODE_POINTS)
        for code in range(CODE_POINTS):
            slot.meta = write_character(slot.bytes, code) - slot.bytes | NOT_ASCII * (code >= 0x80)
            slot += 1
        return 0

    cdef int _fill(self, tuple pieces) except -1:
        self.overflow = checked_overflow(pieces)
        cdef const uint8_t* overflow = self.overflow
        slot = self._allocate(len(pieces))
        for data in pieces:
            slot.meta = HOLE
            if data is not None:
                fill_slot(slot, piece_in(data), &overflow)
            slot += 1
        return 0

    cdef Slot* _named(self, object id, str role) except NULL:
        id = checked_id(id)
        if not 0 <= id < self.size or self.slots[<Py_ssize_t>id].meta & HOLE:
            raise ValueError(f"the {role} id {describe(id)} has no token")
        return &self.slots[<Py_ssize_t>id]

    cdef int _set_first_form(self, object id, bytes form) except -1:
        cdef Slot* slot = self._named(id, "first form's")
        cdef Piece piece = piece_of(slot)
        data = bytes_of(piece)
        check_length(id, len(form))
        if data == b" " + form:
            slot.meta |= FIRST_DROPS_SPACE
        elif data != form:
            # ROUGH is worked out from the piece, and must hold for this form too.
            if not (is_whole(piece.data, piece.length) and is_whole(form, len(form))):
                raise ValueError(f"token {id} has a first form, so both must be valid UTF-8")
            slot.meta |= FIRST_IS_STORED
            self.first_forms[id] = form
        return 0

    @cython.final
    cdef int to_first_form(self, Piece* piece, int32_t id) except -1 nogil:
        if self.slots[id].meta & FIRST_IS_STORED:
            with gil:
                piece[0] = piece_in(self.first_forms[id])
        elif self.slots[id].meta & FIRST_DROPS_SPACE:
            piece[0] = Piece(piece.data + 1, piece.length - 1)
        return 0

    cdef bytes contents(self):
        """For each id its length in three bytes, four of its flags in one, and then its piece."""
        cdef Scratch tokens = new_scratch(False)
        cdef uint8_t head[4]
        for id in range(self.size):
            piece, flags = piece_of(&self.slots[id]), self.slots[id].meta >> 4 & 0xF
            head = [piece.length & 0xFF, piece.length >> 8 & 0xFF, piece.length >> 16, flags]
            text_append(&tokens.text, head, 4)
            text_append(&tokens.text, piece.data, piece.length)
        data = tokens.text.data[:tokens.text.end] + pack(sorted(self.first_forms.items()))
        return pack(["table", self.replace_each_byte, self.clean_up_spaces, data])

    cdef object spec(self):
        """A TableSpec that builds these slots again."""
        cdef Py_ssize_t id
        pieces, first_forms, ends_character, keeps_start = [], {}, [], []
        for id in range(self.size):
            piece, meta = piece_of(&self.slots[id]), self.slots[id].meta
            pieces.append(None if meta & HOLE else bytes_of(piece))
            if meta & (FIRST_DROPS_SPACE | FIRST_IS_STORED):
                self.to_first_form(&piece, id)
                first_forms[id] = bytes_of(piece)
            if meta & ENDS_CHARACTER:
                ends_character.append(id)
            if meta & KEEPS_START:
                keeps_start.append(id)
        return TableSpec(
            pieces=pieces,
            special_texts=dict(self.special_texts),
            first_forms=first_forms,
            ends_character=ends_character,
            keeps_start=keeps_start,
            replace_each_byte=self.replace_each_byte,
            clean_up_spaces=self.clean_up_spaces,
        )
