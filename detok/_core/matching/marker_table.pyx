# The table that the marker stage runs: for a state and a marker, the next state.
#
# `sections=` and each format are compiled to a plan in Python (`_marker_plan.py`), and the plan to
# automata here. Requests with the same options and vocabulary share a table.
#
# Relies on vocab.pyx and automaton.pyx.

from detok._marker_plan import endings_of

cdef Cache TABLE_CACHE = Cache()


@cython.final
@cython.no_gc
cdef class MarkerState:
    def __cinit__(self, plan, Py_ssize_t index, bint knows_tokens):
        self.index, self.section = index, plan.section
        self.markers = Automaton(tuple(plan.patterns))
        self.targets = tuple(plan.targets)
        self.tags, self.symbols = tuple(plan.tags or plan.patterns), plan.symbols
        needs_care = plan.needs_care()
        if needs_care:
            self.needs_care = Automaton(needs_care)
        for id in self.symbols:
            watch_id(&self.watch, id)
        if not knows_tokens:
            watch_all(&self.watch)


@cython.final
@cython.no_gc
cdef class MarkerTable:
    def __cinit__(self, Vocab vocab not None, plan):
        cdef MarkerState state
        self.states = ()
        for index, each in enumerate(plan.states):
            state = MarkerState(each, index, vocab.knows_added_tokens())
            self.states += (state,)
            self.bytes_used += 1024 + 2 * state.markers.bytes_used
        self.sections = tuple(plan.sections)
        self.has_stops = bytes(map(plan.stop_in.__contains__, self.sections))
        self.endings = endings_of(plan.states[0].patterns)
        self.start = None if plan.start is None else self.states[plan.start]
        self.options, self.no_tallies = plan.options, ((0, 0),) * len(self.sections)
        self.bytes_used += 4 * sum(map(len, self.sections))
