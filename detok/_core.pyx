"""The compiled core: one extension, made of the files of `_core/` in the order of their layers.

The included files share one namespace, with the imports here.

No list is built with a comprehension or a `[*a, b]` display. When such a list cannot grow,
Cython 3.3 frees its last item twice.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from itertools import chain, count as counter, groupby, islice
from json.encoder import encode_basestring, encode_basestring_ascii
from threading import Lock

from detok._describe import describe
from detok._formats import Format, chosen, family_of, resolved
from detok._formats._compile import IN_JSON_STRING, GrammarPlan
from detok._formats._edges import EdgePlan
from detok._formats._names import WRAPPING_KEYS, declared_as, name_in_id, object_in, string_in
from detok._formats._schema import UNDECLARED, Kind
from detok._formats._tools import Tools
from detok._limits import MAX_STOP_BYTES, MAX_TOKEN_BYTES, MAX_TOKEN_ID, MAX_WAITING_BYTES
from detok._parts import CONTENT, REASONING, TOOL_ARGUMENTS, TOOL_CALL, TOOL_ID, TOOL_NAME
from detok._parts import CallEnd, Part, joined
from detok._record import pack
from detok._sections import checked_places, checked_sections, section_states
from detok._spec import Clues, Finding, TableSpec, WindowSpec, sample_contents
from detok._stored.reply import ATTRIBUTES, PLACES, packed, unpacked
from detok._stored.request import opened, sealed
from detok._stored.vocab import stored_form

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM, PyList_SetItem
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_RawFree, PyMem_RawMalloc
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from cpython.number cimport PyIndex_Check, PyNumber_Check, PyNumber_Index
from cpython.object cimport Py_SIZE, Py_TYPE, PyObject, PyTypeObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF, Py_XINCREF
from cpython.sequence cimport PySequence_Check, PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_SET_ITEM
from cpython.unicode cimport (
    PyUnicode_AsUTF8AndSize,
    PyUnicode_DATA,
    PyUnicode_FromKindAndData,
    PyUnicode_FromObject,
    PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
    PyUnicode_New,
    PyUnicode_READ,
    PyUnicode_READ_CHAR,
)
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy, memmove, memset, strchr, strcmp, strlen

cdef extern from "cpython.h":
    const bint PY_LITTLE_ENDIAN
    const bint HAS_GIL "DETOK_HAS_GIL"
    const uint64_t TOP_BITS "0x8080808080808080ULL"

    ctypedef struct NumpyArray "detok_numpy_array":
        char* data
        int dimensions
        Py_ssize_t* shape
        Py_ssize_t* strides
        PyObject* dtype

    object allocate "detok_allocate"(PyObject* type, Py_ssize_t items)
    void prefetch "DETOK_PREFETCH"(const void* address) noexcept nogil
    Py_ssize_t slot_offset "DETOK_SLOT_OFFSET"(PyObject* descriptor)
    Py_ssize_t small_ints "detok_small_ints"(PyObject*, int32_t* values, Py_ssize_t most) noexcept
    Py_ssize_t clipped "PyNumber_AsSsize_t"(object value, PyObject* error) except? -1
    void PyObject_GC_UnTrack(object container)
    bint PyUnicode_IS_ASCII(object string) noexcept

__all__ = ["TEXT_VOCAB", "DecodeStream", "Deltas", "Request", "Vocab", "read_whole", "update_batch"]

# Bytes and ids in C.
include "_core/buffers/characters.pyx"
include "_core/buffers/utf8.pyx"
include "_core/buffers/text.pyx"
include "_core/buffers/ring.pyx"
include "_core/buffers/arrays.pyx"
include "_core/buffers/ids.pyx"
include "_core/buffers/rows.pyx"
include "_core/buffers/filters.pyx"

# Ids to text, by a table of bytes or by calling `decode` on a window.
include "_core/kernels/kernel.pyx"
include "_core/kernels/slots.pyx"
include "_core/kernels/str_cache.pyx"
include "_core/kernels/cleanup.pyx"
include "_core/kernels/table.pyx"
include "_core/kernels/window_note.pyx"
include "_core/kernels/window.pyx"
include "_core/kernels/one_shot.pyx"
include "_core/kernels/spans.pyx"

# Vocab and DecodeStream.
include "_core/vocab.pyx"
include "_core/stream.pyx"

# Stop strings and markers.
include "_core/matching/automaton.pyx"
include "_core/matching/stops.pyx"
include "_core/matching/output.pyx"
include "_core/matching/markers.pyx"
include "_core/matching/prompt_end.pyx"
include "_core/matching/sections.pyx"

# A model's format: its reasoning, and its calls as streamed JSON.
include "_core/machine/json.pyx"
include "_core/machine/edges.pyx"
include "_core/machine/grammar.pyx"
include "_core/machine/reply.pyx"
include "_core/machine/sending.pyx"
include "_core/machine/prose.pyx"
include "_core/machine/heads.pyx"
include "_core/machine/envelope.pyx"
include "_core/machine/json_arguments.pyx"
include "_core/machine/literals.pyx"
include "_core/machine/quoted.pyx"
include "_core/machine/values.pyx"
include "_core/machine/tagged.pyx"
include "_core/machine/words.pyx"
include "_core/machine/raw_value.pyx"
include "_core/machine/prompt.pyx"
include "_core/machine/runs.pyx"
include "_core/machine/stored_reply.pyx"

# One request, and the callers that drive many updates.
include "_core/request/shortcut.pyx"
include "_core/request/transaction.pyx"
include "_core/request/request.pyx"
include "_core/request/stored_request.pyx"
include "_core/request/whole.pyx"
include "_core/request/batch.pyx"
include "_core/request/deltas.pyx"
