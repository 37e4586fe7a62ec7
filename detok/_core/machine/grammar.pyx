# A format, compiled for one vocabulary: the edges that count in each place, and the bytes that
# could begin one.
#
# Relies on edges.pyx and matching/.

from detok._formats import resolved
from detok._formats._compile import GrammarPlan
from detok._formats._edges import EdgePlan, TriggersPlan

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
    cdef Automaton automaton  # finds them, and the plan's `others`, for the shortcut

    def __cinit__(self, plan):
        patterns = set()
        for byte in plan.triggers:
            self.table[<uint8_t>byte] = True
        for byte in (plan.triggers + plan.others).replace(b"\xff", b""):
            patterns.add(bytes([byte]))
        self.automaton = Automaton(tuple(patterns))


@cython.final
@cython.no_gc
cdef class Grammar:
    """Each public field is compiled from the field of that name in a `GrammarPlan`."""

    cdef public object format
    cdef dict edges  # the Edge of each plan
    cdef Automaton spelled_ends  # the end tokens, on `detok.TEXT`; else None

    # Prose. The first four have an entry for each of its places.
    cdef public tuple marks  # the edges that count anywhere
    cdef public tuple leads  # those that count while the place has had only white space
    cdef public tuple firsts  # the same, with `early`
    cdef public tuple in_prose  # the Triggers
    cdef public Triggers in_line  # what a call with no opener may begin with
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
    cdef public tuple pairs  # other tags that a value's closer pairs with
    cdef public tuple echoes  # the last tag of an opener, which may come twice
    cdef public list quotes
    cdef public Triggers in_call, in_raw_string

    # The prompt's turns.
    cdef public frozenset end_ids, turn_ends, role_ids
    cdef public Triggers in_header
    cdef public object earlier_turns  # matches them, if no tokens of the vocabulary tell them apart

    def __cinit__(self, plan, bint is_text):
        self.edges = {}
        for name, value in vars(plan).items():
            if not name.startswith("_"):
                setattr(self, name, self.compiled(value))
        if is_text and plan.format.end:
            self.spelled_ends = Automaton(plan.format.end)

    cdef object compiled(self, plan):
        if type(plan) is EdgePlan:
            if plan not in self.edges:
                self.edges[plan] = Edge(plan, self.compiled(plan.closers))
            return self.edges[plan]
        if type(plan) is tuple:
            items = []
            for item in plan:
                items.append(self.compiled(item))
            return tuple(items)
        return Triggers(plan) if type(plan) is TriggersPlan else plan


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
