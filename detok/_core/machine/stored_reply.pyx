# The machine as the fields of a stored state, and back. `_stored/reply.py` has their form.
#
# A scout is not stored: the machine sends a new one over the same bytes.
#
# Relies on reply.pyx.

from detok._stored.reply import packed, unpacked


cdef list write_reply(Reply reply):
    cdef OpenCall call = reply.call
    cdef Json* json = &reply.json
    cdef Py_ssize_t size = (min(json.depth, DEEPEST) + 7) // 8
    cdef dict fields = reply.now
    path, stamps = [], []
    for key, opener, is_list in call.path:
        path.append((key, (<Edge>opener).spelled, is_list))
    for position, num_tokens in reply.stamps:
        if position >= reply.dropped:
            stamps.append((position - reply.dropped, num_tokens))
    fields |= {"depth": json.depth, "expects": json.expects, "in_string": json.in_string}
    fields |= {"is_malformed": json.is_malformed, "has_lone_item": json.has_lone_item}
    fields |= {"objects": json.is_object[:size], "tuples": json.is_tuple[:size]}
    fields |= {"name": call.name, "id": call.id, "problem": call.problem or "", "key": call.key}
    fields |= {"given": hex(call.given), "words": call.words, "path": path, "stamps": stamps}
    fields["opener"] = "" if call.opener is None else call.opener.spelled
    fields["tape"] = b"" if reply.tape is None else tape_bytes(reply)[:reply.end]
    fields |= {"read": reply.read, "withheld": reply.withheld.decode(), "section": reply.section}
    fields |= {"part_section": reply.part_section, "part_number": reply.part_number}
    fields["drops_newlines"] = reply.drops_newlines
    return packed(fields) + list(sum(reply.tallies, ()))


cdef int read_reply(Reply reply, object record, Py_ssize_t num_tokens) except -1:
    cdef Grammar grammar = reply.grammar
    cdef Json* json = &reply.json
    fields = unpacked(record, grammar.format, reply.tools, num_tokens)
    reply.now, reply.read, reply.section = fields, fields["read"], fields["section"]
    reply.append(<char*>fields["tape"], len(fields["tape"]))
    reply.withheld, reply.stamps = fields["withheld"].encode(), tuple(fields["stamps"])
    json.depth, json.expects = fields["depth"], fields["expects"]
    json.in_string = fields["in_string"]
    json.is_malformed, json.has_lone_item = fields["is_malformed"], fields["has_lone_item"]
    memcpy(json.is_object, <char*>fields["objects"], min(len(fields["objects"]), DEEPEST // 8))
    memcpy(json.is_tuple, <char*>fields["tuples"], min(len(fields["tuples"]), DEEPEST // 8))
    cdef OpenCall call = new_call(reply.tools, fields["name"], fields["id"])
    call.problem, call.key, call.words = fields["problem"] or None, fields["key"], fields["words"]
    call.given, call.opener = int(fields["given"], 16), opener_of(grammar, fields["opener"])
    for key, spelled, is_list in fields["path"]:
        call.path += ((key, opener_of(grammar, spelled), is_list),)
    is_tagged = AT_ARGUMENT <= reply.now.place <= IN_VALUE or call.path
    record.expect(not is_tagged or grammar.arguments, "its call is of another format")
    reply.call, reply.drops_newlines = call, fields["drops_newlines"]
    reply.part_section, reply.part_number = fields["part_section"], fields["part_number"]
    section = reply.part_section
    reply.part_name = ARGUMENTS_NAME if section == IN_CALL else reply.table.sections[section]
    return reply.read_tallies(record, num_tokens)
