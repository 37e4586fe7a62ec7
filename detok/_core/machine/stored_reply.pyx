# The machine as the fields of a stored state, and back. `_stored/reply.py` has their form.
#
# A scout is not stored: the machine sends a new one over the same bytes.


cdef list write_reply(Reply reply):
    cdef dict fields = reply.json
    for name in ATTRIBUTES:
        fields[name] = getattr(reply, name)
    fields |= {"path": [], "stamps": [], "problem": reply.problem or "", "given": hex(reply.given)}
    for key, opener, is_list in reply.path:
        fields["path"] += (key, (<Edge>opener).spelled, is_list)
    for position, num_tokens in reply.stamps:
        if position >= reply.dropped:
            fields["stamps"] += (position - reply.dropped, num_tokens)
    fields["opener"] = "" if reply.opener is None else reply.opener.spelled
    fields["thought"] = "" if reply.thought is None else reply.thought.spelled
    fields["tape"] = b"" if reply.tape is None else tape_bytes(reply)[:reply.end]
    return packed(fields | {"blank": reply.blank, "withheld": reply.withheld})


cdef int read_reply(Reply reply, object record, Py_ssize_t num_tokens) except -1:
    cdef Grammar grammar = reply.grammar
    fields = unpacked(record, grammar.format, num_tokens)
    new_call(reply, fields["call_name"], fields["call_id"])
    for name in ATTRIBUTES:
        setattr(reply, name, fields[name])
    reply.json, reply.stamps = fields, tuple(fields["stamps"])
    reply.last_stamp = reply.stamps[-1][0] if reply.stamps else -1
    reply.append(<char*>fields["tape"], len(fields["tape"]))
    reply.withheld, reply.blank = fields["withheld"].encode(), fields["blank"].encode()
    reply.thought = edge_spelled(grammar.leads[IN_THOUGHT], fields["thought"])
    reply.problem, reply.given = fields["problem"] or None, int(fields["given"], 16)
    openers, plain = grammar.arguments + grammar.items, grammar.plain_argument
    reply.opener = edge_spelled(openers, fields["opener"]) or plain
    for key, spelled, is_list in fields["path"]:
        reply.path += ((key, edge_spelled(openers, spelled) or plain, is_list),)
    is_tagged = AT_ARGUMENT <= reply.place <= IN_VALUE or reply.path
    record.expect(not is_tagged or grammar.arguments, "its call is of another format")
    reply.part_name = (CONTENT_NAME, REASONING, ARGUMENTS_NAME)[reply.part_section]
    return reply.read_tallies(record, num_tokens)


cdef Edge edge_spelled(tuple edges, str spelled):
    for edge in edges:
        if spelled and (<Edge>edge).spelled == spelled:
            return edge
    return None
