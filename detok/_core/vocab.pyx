# `Vocab`: a compiled vocabulary, which any number of streams and threads share.

cdef object SERIALS = counter()


cdef object spec_of_pieces(object pieces, object special_ids):
    if isinstance(pieces, Mapping) or isinstance(pieces, (set, frozenset, str, bytes)):
        raise TypeError(f"pieces must list the bytes of each id in order, not {describe(pieces)}")
    # The iterable may be endless. One item past the limit is enough for the table to refuse it.
    pieces = tuple(islice(pieces, MAX_TOKEN_ID + 2))
    special_texts = {}
    for id in special_ids:
        id = checked_id(id)
        piece = pieces[id] if 0 <= id < len(pieces) else None
        special_texts[id] = piece.decode("utf-8", "replace") if isinstance(piece, bytes) else ""
    return TableSpec(pieces, special_texts)


cdef bytes digest_of(Kernel kernel):
    specials = pack(sorted((kernel.special_texts or {}).items()))
    return blake2b(specials + kernel.contents(), digest_size=8).digest()


@cython.final
@cython.no_gc_clear
cdef class Vocab:
    """A vocabulary compiled for streaming. Build it once, with `detok.load`, and share it.

    `Vocab(pieces, special_ids=())` makes one from your own table: the bytes of each id, or None
    where an id has no token.
    """

    def __cinit__(self, pieces, special_ids=()):
        spec = pieces
        if not isinstance(spec, (TableSpec, WindowSpec)):
            spec = spec_of_pieces(pieces, special_ids)
        self.impl = Window(spec) if isinstance(spec, WindowSpec) else Table(spec)
        self.added_texts = {checked_id(id): str(text) for id, text in spec.added_texts.items()}
        for id in chain(self.added_texts, self.impl.special_texts or ()):
            watch_id(&self.added, id)
        self.eos_ids = frozenset({checked_id(id) for id in spec.eos_ids})
        if isinstance(spec.format, Clues):
            self._clues, self.finding_lock = spec.format, Lock()
        elif isinstance(spec.format, (str, Format, type(None))):
            self.finding = Finding(spec.format, "it was made with it")
        else:
            raise TypeError(f"a format must be a name or a Format, not {describe(spec.format)}")
        self.serial = next(SERIALS)

    @property
    def kernel(self):
        """Either "table", or "window" if every step calls the tokenizer's own decode."""
        return "table" if type(self.impl) is Table else "window"

    @property
    def format(self):
        """A name in `detok.FORMATS`, a `Format` or None. It is found when first asked for."""
        return self._finding().format

    def _finding(self):
        if self.finding is None:
            from detok._templates import find  # it tries formats out, and so needs this module

            with self.finding_lock:
                if self.finding is None:
                    self.finding = find(self._clues, self)
        return self.finding

    def decode(self, ids, skip_special_tokens=True):
        """The text of `ids`: the same that a stream gives."""
        cdef bint skip = checked_flag(skip_special_tokens, "skip_special_tokens")
        cdef IdBatch batch = batch_of(ids_for(self, ids))
        return decode_one(with_table(self).impl, batch.values, batch.count, skip)

    def decode_batch(self, rows, skip_special_tokens=True):
        """The text of each row of ids. Negative ids at the end of a row are padding."""
        cdef bint skip = checked_flag(skip_special_tokens, "skip_special_tokens")
        cdef Rows batch = Rows(rows, None)
        for text in (batch.texts or {}).values():
            ids_for(self, text)
        return decode_rows(with_table(self).impl, batch, skip)

    def decode_with_spans(self, ids, skip_special_tokens=True):
        """The text, and for each id the (start, end) of the characters that it gave bytes to."""
        cdef bint skip = checked_flag(skip_special_tokens, "skip_special_tokens")
        return text_with_spans(with_table(self).impl, batch_of(ids_for(self, ids)), skip)

    def token_bytes(self, id):
        """A token's raw bytes, as in the middle of a text. Empty for an unknown id."""
        return with_table(self).impl.token_bytes(one_id_for(self, id))

    def token_texts(self, ids):
        """The text of each id alone, with its leading space. Empty for an unknown id."""
        cdef IdBatch batch = batch_of(ids_for(self, ids))
        cdef int32_t id
        texts = []
        for id in batch.values[:batch.count]:
            texts.append(with_table(self).impl.token_text(id))
        return texts

    def _text_of(self, id):
        """The text of a token, or None if there is no such token."""
        is_known = 0 <= id <= MAX_TOKEN_ID and self.impl.knows(id)
        return self.impl.token_text(id) if is_known else None

    @cython.critical_section
    cpdef dict _added_tokens(self):
        """The ids of the added tokens, special or not, by their text. Callers share the dict."""
        if self.ids_by_text is None:
            ids, texts = {}, self.added_texts | (self.impl.special_texts or {})
            for id in sorted(texts):
                ids.setdefault(texts[id], []).append(id)
            self.ids_by_text = ids
        return self.ids_by_text

    cdef frozenset kept_tokens(self, object keep_special):
        """The ids that `keep_special` names, and its texts where only `decode` knows the ids."""
        is_text = isinstance(keep_special, (str, bytes, bytearray))
        if is_text or not isinstance(keep_special, Iterable):
            keep_special = [keep_special]
        kept = set()
        for token in keep_special:
            if not isinstance(token, str):
                token = checked_id(token)
                found = None if self._text_of(token) is None else [token]
            else:
                found = self._added_tokens().get(token)
                if found is None and self.impl.special_texts is None:
                    found = [str.__str__(token)]
            if found is None:
                raise ValueError(f"keep_special names {describe(token)}, which is no special token")
            kept.update(found)
        return frozenset(kept) or None

    @cython.critical_section
    cdef bytes fingerprint(self):
        """The same in any process and release for the same tokens. Stored states carry it."""
        if self.digest is None:
            self.digest = digest_of(self.impl)
        return self.digest

    def __len__(self):
        return with_table(self).impl.size

    def __bool__(self):
        return True  # a source that does not tell its size is still a vocabulary

    def __repr__(self):
        if self.is_text:
            return "detok.TEXT"
        return f"<detok.Vocab of {len(self)} ids, {self.kernel} kernel>"

    def __copy__(self):
        return self

    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        from detok._vocab import _unpickle  # it needs this module

        if self.is_text:
            from pkgutil import resolve_name

            return resolve_name, ("detok:TEXT",)
        spec = (<Table>self.impl).spec() if self.kernel == "table" else (<Window>self.impl).spec
        format = self._clues if self.finding is None else self.finding.format
        names = dict(added_texts=self.added_texts, eos_ids=self.eos_ids, format=format)
        return _unpickle, stored_form(replace(spec, **names))


cdef inline object ids_for(Vocab vocab, object ids):
    """Passes ids or a prompt through, unless they are a str and `vocab` is not `detok.TEXT`."""
    if isinstance(ids, str) and not vocab.is_text:
        raise wrong_form(ids)
    return ids


cdef inline int32_t one_id_for(Vocab vocab, object id) except -2:
    """-1 for an id that no vocabulary has."""
    if small_int(<PyObject*>id) < 0:
        id = ord(id) if vocab.is_text and isinstance(id, str) else checked_id(id)
    return <int32_t>small_int(<PyObject*>id)


cdef Vocab checked_vocab(object vocab):
    if type(vocab) is not Vocab:
        raise TypeError(
            f"vocab must be a detok.Vocab, not {type(vocab).__name__}: "
            "make one with detok.load(tokenizer), once, and share it"
        )
    return with_table(<Vocab>vocab)


cdef inline Vocab with_table(Vocab vocab):
    """`TEXT` has an empty table until it is first used, because its real one takes 17 MiB."""
    if vocab.is_text:
        with cython.critical_section(vocab):
            if vocab.impl is NO_CHARACTERS:
                table = Table(EVERY_CHARACTER)
                if vocab.impl is NO_CHARACTERS:  # making the table may have let another thread in
                    vocab.impl = table
    return vocab


TEXT_VOCAB = Vocab(())
(<Vocab>TEXT_VOCAB).is_text = True
(<Vocab>TEXT_VOCAB).digest = b"any text"
cdef Kernel NO_CHARACTERS = (<Vocab>TEXT_VOCAB).impl
