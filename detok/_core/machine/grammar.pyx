# A format, compiled for one vocabulary: the edges that count in each place, and the bytes that
# could begin one.

cdef enum:
    # Where the machine is: the field that it reads. `_stored/reply.py` names them in this order.
    OUTSIDE, IN_WRAPPED_CONTENT, IN_THOUGHT, AMONG_CALLS, BESIDE_CALLS  # prose.pyx
    AT_MEMBER, IN_MEMBER  # envelope.pyx
    AT_JSON, IN_JSON, IN_HELD_JSON  # json_arguments.pyx
    IN_KEYWORDS  # literals.pyx
    AT_ARGUMENT, AT_VALUE  # tagged.pyx
    IN_VALUE  # raw_value.pyx
    DONE  # nothing more is read
    IN_HEADER  # only an edge's target: the header reader tells where it leads
    AT_LINE  # only has triggers: what a call with no opener may begin with
    STAY = -1  # the target of markup that is only dropped


@cython.final
@cython.no_gc
cdef class Grammar(MarkerTable):
    """Each public field is compiled from the field of that name in a `GrammarPlan`."""

    cdef public object format
    cdef dict edges  # the Edge of each plan
    cdef Automaton spelled_ends  # the end tokens, on `detok.TEXT`; else None
    # In each place, the bytes at which a reader must look closer. It sends any other text on.
    cdef uint8_t triggers[AT_LINE + 1][256]
    cdef tuple filters  # for the shortcut: each finds a place's triggers, and what needs an escape

    # Prose. The first three have an entry for each of its places.
    cdef public tuple marks  # the edges that count anywhere
    cdef public tuple leads  # those that count while the place has had only white space
    cdef public tuple firsts  # the same, with `early`
    cdef public tuple early  # reasoning's markers, which count only before any content
    cdef public tuple thought_closers
    cdef public object read_header  # a HeaderReader, or None
    cdef public bint starts_in_reasoning
    cdef public bytes before_content, after_content  # white space that is markup around the whole

    # Calls. There are none of these without tools.
    cdef public tuple openers  # of a wrapper
    cdef public tuple heads  # a call up to its arguments
    cdef public tuple tag_heads  # those that begin with a tag, and so count in mid-line
    cdef public tuple sure_heads  # those that show a call as surely as an opener does
    cdef public tuple closers, tag_closers  # of a call or a wrapper
    cdef public tuple breaks  # whatever ends the arguments from outside
    cdef public tuple strays, misspelled  # single tags, which are dropped where they mean nothing
    cdef public dict members  # the role of each key of an envelope
    cdef public bint needs_no_opener, has_envelopes, has_ids
    cdef public Py_ssize_t id_length

    # Arguments.
    cdef public tuple arguments, items, value_closers  # the first two open a value
    cdef public Edge plain_argument  # for a value with no opener; it leaves the type to the schema
    cdef public tuple pairs  # other tags that a value's closer pairs with
    cdef public tuple echoes  # the last tag of an opener, which may come twice
    cdef public list quotes

    # The prompt's turns.
    cdef public frozenset end_ids, turn_ends, role_ids
    cdef public object earlier_turns  # matches them, if no tokens of the vocabulary tell them apart

    def __init__(self, Vocab vocab not None, format, bint has_tools, start_in, stop_in):
        special = frozenset(vocab.impl.special_texts or ())
        plan = GrammarPlan(format, has_tools, vocab._added_tokens(), special)
        self.edges, self.filters = {}, ()
        for name, value in vars(plan).items():
            if hasattr(Grammar, name):
                setattr(self, name, self.compiled(value))
        for place, name in enumerate(PLACES):
            triggers = plan.triggers.get(name, b"")
            for byte in triggers:
                self.triggers[place][byte] = True
            unsafe = set(triggers + plan.escaped if place >= AT_MEMBER else triggers) - {TOKEN}
            self.filters += (Automaton(tuple(map(b"%c".__mod__, unsafe))),)
        symbols = plan.spell.symbols | dict.fromkeys(plan.end_ids)
        if vocab.is_text and format.end:
            self.spelled_ends = Automaton(format.end)
            for token in format.end:  # an id is a character, which may begin an end token
                symbols[ord(token[0])] = None
        state = MarkerState(vocab, symbols, plan.spell.patterns, ())
        # A stored state knows a built-in format by its name, since that may gain a spelling.
        options = {"format": family_of(format) or format.to_json()}
        options["start_in"], options["stop_in"] = start_in, stop_in
        MarkerTable.__init__(self, (CONTENT_NAME, REASONING, TOOL_CALL), (state,), options)

    def compiled(self, plan):
        if type(plan) is EdgePlan and plan not in self.edges:
            self.edges[plan] = Edge(plan, self.compiled(plan.closers))
        if type(plan) is tuple:
            return tuple(map(self.compiled, plan))
        return self.edges[plan] if type(plan) is EdgePlan else plan
