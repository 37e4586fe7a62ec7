# A request's stages as the fields of its stored state, and back. `_state.py` has the format.

from detok._matching._flow cimport Progress
from detok._matching._markers cimport Markers
from detok._matching._stops cimport ABORT, STOP, Stops
from detok._stream cimport DecodeStream, read_stream, write_stream


cdef inline dict options_of(DecodeStream stream, Stops stops, Markers markers):
    options = {"skip_special_tokens": stream.state.skip_special, "keep_special": stream.kept}
    return options | stops.options() | ({} if markers is None else markers.layout.options)


cdef inline list write_request(
    DecodeStream stream, Stops stops, Markers markers, const Progress* at, object stop_reason
):
    fields = [*write_stream(stream), at.num_tokens, at.characters, at.finish]
    if markers is not None:
        fields += markers.write()
    if not at.finish:
        return fields + stops.write(&at.stops)
    if type(stop_reason) is str:
        return [*fields, 1, stops.strings.patterns.index(stop_reason)]
    return [*fields, 0] if stop_reason is None else [*fields, 2, hex(stop_reason)]


cdef inline object read_request(
    DecodeStream stream, Stops stops, Markers markers, Progress* at, object record
):
    """Fills in the stages of a new request. Returns its stop reason."""
    read_stream(stream, record)
    at.num_tokens, at.characters = record.number(stops.max_tokens), record.number()
    record.expect(stream.state.unknown_ids <= at.num_tokens, "its counts do not add up")
    at.finish = record.number(ABORT)
    if markers is not None:
        markers.read(record, at.num_tokens)
    stops.begin(&at.stops, 0, markers is None or markers.section.has_stops)
    if not at.finish:
        stops.read(&at.stops, &stream.text, record)
        return None
    kind = record.number(2 if at.finish == STOP else 0)
    if kind == 1:
        strings = () if stops.strings is None else stops.strings.patterns
        return strings[record.number(len(strings) - 1)]
    return int(record.text(), 16) if kind else None
