# A format, compiled for one vocabulary: the edges that count in each place, and the bytes that
# could begin one.
#
# Relies on edges.pyx and matching/.

from detok._formats import resolved
from detok._formats._compile import GrammarPlan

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
    STAY = -1  # the target of markup that is only dropped


@cython.final
@cython.no_gc
cdef class Triggers:
    """The bytes at which a reader must look closer. Any other text it sends on as it is."""

    cdef uint8_t table[256]
    cdef Automaton automaton  # the same and more, for the shortcut

    def __cinit__(self, bytes triggers, bytes others):
        patterns = set()
        for byte in triggers:
            self.table[<uint8_t>byte] = True
        for byte in (triggers + others).replace(b"\xff", b""):
            patterns.add(bytes([byte]))
        self.automaton = Automaton(tuple(patterns))


@cython.final
@cython.no_gc
cdef class Grammar:
    cdef object format
    cdef dict compiled  # the Edge of each plan

    # For each place of prose.
    cdef tuple marks  # the edges that count anywhere
    cdef tuple leads  # those that count while it has had only white space
    cdef tuple firsts  # the same, with `early`
    cdef tuple in_prose  # the Triggers
    cdef Triggers in_line  # what a call with no opener may begin with
    cdef tuple early  # reasoning's markers, which count only before any content
    cdef tuple thought_closers
    cdef object read_header  # or None
    cdef bint starts_in_reasoning
    cdef bytes before_content, after_content  # white space that is markup around the whole

    # Calls. There are none of these without tools.
    cdef tuple openers  # of a wrapper
    cdef tuple heads  # a call up to its arguments
    cdef tuple tag_heads  # those that begin with a tag, and so count in the middle of a text
    cdef tuple sure_heads  # those that say as much as an opener does
    cdef tuple closers, tag_closers  # of a call or a wrapper
    cdef tuple breaks  # whatever ends the arguments from outside
    cdef tuple strays, misspelled  # single tags, which are dropped where they mean nothing
    cdef dict members  # the role of each key of an envelope
    cdef bint needs_no_opener, has_envelopes, has_ids
    cdef Py_ssize_t id_length

    # Arguments.
    cdef tuple arguments, items, value_closers  # the first two open a value
    cdef tuple pairs  # other tags that a value's closer pairs with
    cdef tuple echoes  # the last tag of an opener, which may come twice
    cdef list quotes
    cdef Triggers in_call, in_raw_string

    # Turns.
    cdef frozenset end_ids, turn_ends, role_ids
    cdef Triggers in_header
    cdef object earlier_turns  # matches them, if the vocabulary has no tokens to tell them by
    cdef Automaton spelled_ends  # on `detok.TEXT`; else None

    def __cinit__(self, plan, bint is_text):
        self.format, self.compiled, self.read_header = plan.format, {}, plan.read_header
        self.marks = self.leads = self.firsts = self.in_prose = ()
        for marks, leads, firsts, triggers in zip(plan.marks, plan.leads, plan.firsts, plan.in_prose):
            self.marks += (self.edges(marks),)
            self.leads += (self.edges(leads),)
            self.firsts += (self.edges(firsts),)
            self.in_prose += (Triggers(triggers, b""),)
        self.early, self.thought_closers = self.edges(plan.early), self.edges(plan.thought_closers)
        self.starts_in_reasoning = plan.starts_in_reasoning
        self.before_content, self.after_content = plan.content_pads
        self.openers, self.heads = self.edges(plan.openers), self.edges(plan.heads)
        self.tag_heads, self.sure_heads = self.edges(plan.tag_heads), self.edges(plan.sure_heads)
        self.closers, self.tag_closers = self.edges(plan.closers), self.edges(plan.tag_closers)
        self.breaks, self.strays = self.edges(plan.breaks), self.edges(plan.strays)
        self.misspelled, self.members = self.edges(plan.misspelled), plan.members
        self.needs_no_opener, self.has_envelopes = plan.needs_no_opener, plan.has_envelopes
        self.has_ids, self.id_length, self.quotes = plan.has_ids, plan.id_length, plan.quotes
        self.arguments, self.items = self.edges(plan.arguments), self.edges(plan.items)
        self.value_closers = self.edges(plan.value_closers)
        self.pairs, self.echoes = self.edges(plan.pairs), self.edges(plan.echoes)
        self.in_call = Triggers(plan.call_triggers, plan.escaped)
        self.in_raw_string = Triggers(plan.string_triggers, plan.escaped)
        self.end_ids, self.turn_ends, self.role_ids = plan.end_ids, plan.turn_ends, plan.role_ids
        self.in_line = Triggers(plan.line_triggers, b"")
        self.in_header = Triggers(plan.header_triggers, b"")
        self.earlier_turns = plan.earlier_turns
        if is_text and plan.format.end:
            self.spelled_ends = Automaton(plan.format.end)

    cdef tuple edges(self, plans):
        edges = []
        for plan in plans:
            if plan not in self.compiled:
                self.compiled[plan] = Edge(plan, self.edges(plan.closers))
            edges.append(self.compiled[plan])
        return tuple(edges)


cdef MarkerTable table_for(Vocab vocab, format, bint has_tools, start_in, tuple stop_in):
    """`format` is a name or a `Format`. Requests with the same options share the table."""
    key = (vocab.serial, None, format, has_tools, start_in, stop_in)
    cdef MarkerTable table = TABLE_CACHE.entries.get(key)
    if table is None:
        special = frozenset(vocab.impl.special_texts or ())
        plan = GrammarPlan(resolved(format, vocab), has_tools, vocab.added_ids(), special)
        table = MarkerTable(vocab, plan.table(start_in, stop_in, vocab.is_text))
        table.grammar = Grammar(plan, vocab.is_text)
        TABLE_CACHE.add(key, table, table.bytes_used + 32768)
    return table
