# What the other extensions can cimport from the core: `Request`, and all that it is made of.

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint32_t, uint64_t, uint8_t

include "_core/buffers/text.pxd"
include "_core/buffers/ring.pxd"
include "_core/buffers/ids.pxd"
include "_core/buffers/filters.pxd"
include "_core/kernels/kernel.pxd"
include "_core/vocab.pxd"
include "_core/stream.pxd"
include "_core/matching/automaton.pxd"
include "_core/matching/stops.pxd"
include "_core/matching/output.pxd"
include "_core/matching/markers.pxd"
include "_core/request/request.pxd"
