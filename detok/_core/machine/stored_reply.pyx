# The machine as the fields of a stored state, and back. `_stored/reply.py` has their form.
#
# A scout is not stored: the machine sends a new one over the same bytes.
#
# Relies on reply.pyx.

from detok._stored.reply import packed, unpacked


cdef list write_reply(Reply reply):
    cdef OpenCall call = reply.call
    cdef dict fields = reply.now, json = reply.json
    fields |= json | {"path": [], "stamps": []}
    for key, opener, is_list in call.path:
        fields["path"] += (key, (<Edge>opener).spelled, is_list)
    for position, num_tokens in reply.stamps:
        if position >= reply.dropped:
            fields["stamps"] += (position - reply.dropped, num_tokens)
    fields |= {"name": call.name, "id": call.id, "problem": call.problem or "", "key": call.key}
    fields |= {"given": hex(call.given), "words": call.words, "blank": reply.blank.decode()}
    fields["opener"] = "" if call.opener is None else call.opener.spelled
    fields["thought"] = "" if reply.thought is None else reply.thought.spelled
    fields["tape"] = b"" if reply.tape is None else tape_bytes(reply)[:reply.end]
    fields |= {"read": reply.read, "withheld": reply.withheld.decode(), "section": reply.section}
    fields |= {"part_section": reply.part_section, "part_number": reply.part_number}
    fields |= {"drops_newlines": reply.drops_newlines, "others": call.others}
    return packed(fields) + list(sum(reply.tallies, ()))


cdef int read_reply(Reply reply, object record, Py_ssize_t num_tokens) except -1:
    cdef Grammar grammar = reply.grammar
    fields = unpacked(record, grammar.format, num_tokens)
    reply.now, reply.json = fields, fields
    reply.read, reply.section = fields["read"], fields["section"]
    reply.append(<char*>fields["tape"], len(fields["tape"]))
    reply.withheld, reply.blank = fields["withheld"].encode(), fields["blank"].encode()
    reply.stamps, reply.drops_newlines = tuple(fields["stamps"]), fields["drops_newlines"]
    reply.last_stamp = reply.stamps[-1][0] if reply.stamps else -1
    reply.thought = edge_spelled(grammar.leads[IN_THOUGHT], fields["thought"])
    cdef OpenCall call = new_call(reply.tools, fields["name"], fields["id"])
    call.problem, call.key, call.words = fields["problem"] or None, fields["key"], fields["words"]
    openers, plain = grammar.arguments + grammar.items, plain_argument(grammar)
    call.given, call.others = int(fields["given"], 16), fields["others"]
    call.opener = edge_spelled(openers, fields["opener"]) or plain
    for key, spelled, is_list in fields["path"]:
        call.path += ((key, edge_spelled(openers, spelled) or plain, is_list),)
    is_tagged = AT_ARGUMENT <= reply.now.place <= IN_VALUE or call.path
    record.expect(not is_tagged or grammar.arguments, "its call is of another format")
    reply.call, section = call, fields["part_section"]
    reply.part_section, reply.part_number = section, fields["part_number"]
    reply.part_name = ARGUMENTS_NAME if section == IN_CALL else reply.table.sections[section]
    return reply.read_tallies(record, num_tokens)
