/* Quick reads of Python objects, for each kind of CPython build. */
#ifndef DETOK_CPYTHON_H
#define DETOK_CPYTHON_H

#include <Python.h>

#ifdef Py_GIL_DISABLED
#define DETOK_HAS_GIL 0
#else
#define DETOK_HAS_GIL 1
#endif

/* The value of an exact int of one digit that is not negative; -1 for any other object. */
static inline Py_ssize_t detok_small_int(PyObject *object) {
    if (!PyLong_CheckExact(object)) return -1;
#if PY_VERSION_HEX >= 0x030C0000
    if (!PyUnstable_Long_IsCompact((PyLongObject *)object)) return -1;
    Py_ssize_t value = PyUnstable_Long_CompactValue((PyLongObject *)object);
    return value < 0 ? -1 : value;
#else
    if (Py_SIZE(object) == 1) return ((PyLongObject *)object)->ob_digit[0];
    return Py_SIZE(object) == 0 ? 0 : -1;
#endif
}

/* detok_small_int of the only item of an exact list; -1 if there is not exactly one. */
static inline Py_ssize_t detok_only_small_int(PyObject *list) {
    Py_ssize_t value = -1;
#ifdef Py_GIL_DISABLED
    Py_BEGIN_CRITICAL_SECTION(list);
#endif
    if (PyList_GET_SIZE(list) == 1) value = detok_small_int(PyList_GET_ITEM(list, 0));
#ifdef Py_GIL_DISABLED
    Py_END_CRITICAL_SECTION();
#endif
    return value;
}

#endif
