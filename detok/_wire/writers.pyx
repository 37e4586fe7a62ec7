"""What is written for every token. Each file relies only on those above it."""

import os
import weakref
from collections.abc import Sequence
from contextlib import suppress
from json.decoder import scanstring

from detok import _parts
from detok._describe import describe
from detok._sections import check_fit_in_message
from detok._wire.blocks import Block
from detok._wire.body import field, impose

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.number cimport PyNumber_AsSsize_t
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND, PyUnicode_READ
from libc.math cimport isfinite
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memchr, memcpy, strlen

from detok._core cimport Request, Text, check_on_cpu, checked_count, checked_id, count_ids
from detok._core cimport small_int, text_clear, text_grow, text_init

include "../_core/buffers/characters.pyx"
include "json.pyx"
include "logprobs.pyx"
include "custom_input.pyx"
include "events.pyx"
include "choice.pyx"
include "driver.pyx"
