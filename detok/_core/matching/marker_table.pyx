# The table that the marker stage runs: for a state and a marker, the next state.
#
# Requests with the same options and vocabulary share a table. A format's is its `Grammar`.
#
# Relies on vocab.pyx and automaton.pyx.

cdef Cache TABLE_CACHE = Cache()


@cython.final
@cython.no_gc
cdef class MarkerState:
    def __cinit__(self, Vocab vocab not None, dict symbols not None, tags, targets):
        self.symbols, self.tags, self.targets = symbols, tuple(tags), tuple(targets)
        if targets:
            self.markers, self.is_led_by_tokens = Automaton(self.tags), min(tags)[0] == TOKEN
        for id in symbols:
            watch_id(&self.watch, id)
        if not vocab.knows_added_tokens():
            watch_all(&self.watch)


@cython.no_gc
cdef class MarkerTable:
    def __init__(self, tuple sections, tuple states, dict options):
        self.sections, self.states, self.options = sections, states, options
        self.has_stops = bytes(map(options["stop_in"].__contains__, sections))
        self.no_tallies = ((0, 0),) * len(sections)
