# Follows one JSON value piece by piece, to tell where it ends and whether it is well formed.
#
# Malformed JSON is still followed, by its strings and brackets alone.

cdef enum:
    DEEPEST = 512  # nesting past this counts as malformed, since clients cannot parse it
    LOOKAHEAD = 1024  # the longest word, tag or header that is waited for

cdef enum:
    A_VALUE, A_VALUE_OR_END, A_KEY, A_KEY_OR_END, A_COLON, A_COMMA_OR_END, NO_MORE

cdef enum:
    A_LIST, AN_OBJECT, A_TUPLE
    PARENTHESES  # a tuple once it has had a comma, unlike `(5)`

cdef struct Json:
    Py_ssize_t depth
    uint8_t expects
    uint8_t in_string
    uint8_t is_malformed
    uint32_t brackets[DEEPEST >> 4]  # two bits for each that is open


cdef inline void json_start(Json* json) noexcept:
    memset(json, 0, sizeof(Json))


cdef inline bint json_has_ended(const Json* json) noexcept:
    return json.expects == NO_MORE and not json.in_string


cdef inline bint json_expects_key(const Json* json) noexcept:
    return json.expects == A_KEY or json.expects == A_KEY_OR_END


cdef inline int open_bracket(const Json* json) noexcept:
    """The kind of the innermost bracket."""
    cdef size_t top = json.depth - 1
    return json.brackets[top // 16] >> (top % 16 * 2) & 3 if top < DEEPEST else A_LIST


cdef inline void set_open_bracket(Json* json, uint32_t kind) noexcept:
    cdef size_t top = json.depth - 1
    if top < DEEPEST:
        json.brackets[top // 16] &= ~(<uint32_t>3 << (top % 16 * 2))
        json.brackets[top // 16] |= kind << (top % 16 * 2)


cdef inline bint json_lacks_comma(const Json* json) noexcept:
    return json.expects == A_COMMA_OR_END and open_bracket(json) == AN_OBJECT


cdef inline bint is_space(uint8_t byte) noexcept:
    return byte in b" \n\t\r"


cdef inline Py_ssize_t skip_space(const uint8_t* data, Py_ssize_t at, Py_ssize_t end) noexcept:
    while at < end and is_space(data[at]):
        at += 1
    return at


cdef inline bint is_digit(uint8_t byte) noexcept:
    return c"0" <= byte <= c"9"


cdef inline bint starts_number(uint8_t byte) noexcept:
    return is_digit(byte) or byte == b"-"


cdef inline bint is_letter(uint8_t byte) noexcept:
    return c"a" <= byte | 0x20 <= c"z"


cdef inline bint is_hex(uint8_t byte) noexcept:
    return is_digit(byte) or c"a" <= byte | 0x20 <= c"f"


cdef inline Py_ssize_t skip_digits(const uint8_t* data, Py_ssize_t at, Py_ssize_t end) noexcept:
    while at < end and is_digit(data[at]):
        at += 1
    return at


cdef Py_ssize_t skip_word(const uint8_t* data, Py_ssize_t at, Py_ssize_t end) noexcept:
    """Passes over the bytes that a number, `true`, `false` or `null` could be made of."""
    while at < end and (is_digit(data[at]) or is_letter(data[at]) or data[at] in b"+-."):
        at += 1
    return at


cdef inline bint is_word(const uint8_t* data, Py_ssize_t length, bytes word) noexcept:
    return length == len(word) and memcmp(data, <char*>word, length) == 0


cdef bint is_scalar(const uint8_t* data, Py_ssize_t end) except -1:
    """Whether it is `true`, `false`, `null`, or a number that any client can read."""
    cdef Py_ssize_t at, digits, start = data[0] == b"-"
    if is_word(data, end, b"true") or is_word(data, end, b"false") or is_word(data, end, b"null"):
        return True
    at = digits = skip_digits(data, start, end)
    if at == start or end >= LOOKAHEAD or (data[start] == b"0" and at > start + 1):
        return False
    if at < end and data[at] == b".":
        start = at + 1
        at = skip_digits(data, start, end)
    if start < at < end and data[at] in b"eE":
        start = at + 1 + (at + 1 < end and data[at + 1] in b"+-")
        at = skip_digits(data, start, end)
    if not start < at == end:
        return False
    return digits == end or isfinite(float(data[:end]))


cdef void json_value(Json* json) noexcept:
    """Notes that a value starts here."""
    json.is_malformed |= json.expects != A_VALUE and json.expects != A_VALUE_OR_END
    json.expects = A_COMMA_OR_END if json.depth else NO_MORE


cdef void json_string(Json* json) noexcept:
    """Notes that a string starts here, which is a key or a value."""
    if json_expects_key(json):
        json.expects = A_COLON
    else:
        json_value(json)


cdef void json_punctuation(Json* json, uint8_t byte) noexcept:
    cdef bint in_object = open_bracket(json) == AN_OBJECT
    if byte in b"{[":
        json_value(json)
        json.depth += 1
        json.is_malformed |= json.depth > DEEPEST
        set_open_bracket(json, AN_OBJECT if byte == b"{" else A_LIST)
        json.expects = A_KEY_OR_END if byte == b"{" else A_VALUE_OR_END
    elif byte in b"}]":
        json.is_malformed |= json.depth == 0 or in_object != (byte == b"}")
        json.is_malformed |= json.expects not in (A_COMMA_OR_END, A_KEY_OR_END, A_VALUE_OR_END)
        json.depth = max(json.depth - 1, 0)
        json.expects = A_COMMA_OR_END if json.depth else NO_MORE
    elif byte == b",":
        json.is_malformed |= json.expects != A_COMMA_OR_END
        json.expects = A_KEY if in_object else A_VALUE
    elif byte == b":":
        json.is_malformed |= json.expects != A_COLON
        json.expects = A_VALUE
    else:
        json.is_malformed = True


cdef uint8_t json_bracket(Json* json, uint8_t byte) noexcept:
    """`json_punctuation` for a literal, in which a tuple is a list. Returns the byte for JSON."""
    cdef uint8_t in_json = c"[" if byte == b"(" else c"]" if byte == b")" else byte
    if byte in b")]}":
        json.is_malformed |= (open_bracket(json) >= A_TUPLE) != (byte == b")")
        json.is_malformed |= open_bracket(json) == PARENTHESES and json.expects == A_COMMA_OR_END
    json_punctuation(json, in_json)
    if byte == b"(":
        set_open_bracket(json, PARENTHESES)
    return in_json


cdef inline Py_ssize_t skip_plain(const uint8_t* data, Py_ssize_t at, Py_ssize_t end) noexcept:
    """Passes over words of eight bytes that are all ASCII and need no escape."""
    cdef uint64_t word, ones = TOP_BITS >> 7
    while at + 8 <= end:
        word = word_at(data + at)
        # Each difference borrows its top bit where a byte is a control, a quote or a backslash.
        word |= word - 0x20 * ones | (word ^ 0x22 * ones) - ones | (word ^ 0x5C * ones) - ones
        if word & TOP_BITS:
            break
        at += 8
    return at


cdef Py_ssize_t json_rest_of_string(
    Json* json, const uint8_t* data, Py_ssize_t at, Py_ssize_t end, bint is_last
) noexcept:
    cdef Py_ssize_t after
    while at < end and data[at] != b'"':
        after = at + 1
        if data[at] == b"\\":
            if after < end and data[after] in b'"\\/bfnrt':
                after += 1
            else:
                after += after < end and data[after] == b"u"
                while at + 1 < after < min(at + 6, end) and is_hex(data[after]):
                    after += 1
                if after == end < at + 6 and not is_last:
                    return at  # an escape is never sent in halves
                json.is_malformed |= after < at + 6
            after = skip_plain(data, after, end)
        at = after
    json.in_string = at == end
    return min(at + 1, end)


cdef Py_ssize_t json_next(
    Json* json, const uint8_t* data, Py_ssize_t at, Py_ssize_t end, bint is_last
) except -1:
    """Reads one piece, at `at`, and returns its end. Returns `at` if it needs more to tell."""
    cdef Py_ssize_t after
    if json.in_string:
        return json_rest_of_string(json, data, at, end, is_last)
    if is_space(data[at]):
        return skip_space(data, at, end)
    after = skip_word(data, at, end)
    if after == end and after - at < LOOKAHEAD and not is_last:
        return at
    if after > at:
        json.is_malformed |= not is_scalar(data + at, after - at)
        json_value(json)
        return after
    if data[at] == b'"':
        json_string(json)
        json.in_string = True
    else:
        json_punctuation(json, data[at])
    return at + 1
