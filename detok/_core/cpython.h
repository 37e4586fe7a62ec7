/* Quick reads of Python objects, for each kind of CPython build and each compiler. */
#ifndef DETOK_CPYTHON_H
#define DETOK_CPYTHON_H

#include <Python.h>
#include <structmember.h>

#ifdef Py_GIL_DISABLED
#define DETOK_HAS_GIL 0
#else
#define DETOK_HAS_GIL 1
#endif

/* Without the empty asm, GCC drops each call of a function that does nothing but prefetch. */
#if defined(__GNUC__)
#define DETOK_PREFETCH(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
#else
#define DETOK_PREFETCH(address) ((void)0)
#endif

/* glibc's strfromd is its snprintf for one double, in about half the time. */
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 225
#define DETOK_PRINT_DOUBLE strfromd
#else
#define DETOK_PRINT_DOUBLE snprintf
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

/* Writes the last `most` items of an exact list or tuple, and returns the number of all its items.
   Returns -1 if one of those written is no small int. */
static inline Py_ssize_t detok_small_ints(PyObject *items, int32_t *values, Py_ssize_t most) {
    Py_ssize_t total;
    int32_t signs = 0;
#ifdef Py_GIL_DISABLED
    Py_BEGIN_CRITICAL_SECTION(items);
#endif
    PyObject **each = PySequence_Fast_ITEMS(items);
    total = Py_SIZE(items);
    for (Py_ssize_t index = total > most ? total - most : 0; index < total; index++)
        signs |= *values++ = (int32_t)detok_small_int(each[index]);
#ifdef Py_GIL_DISABLED
    Py_END_CRITICAL_SECTION();
#endif
    return signs < 0 ? -1 : total;
}

/* The start of a numpy array. `buffers/arrays.pyx` checks this layout before it relies on it. */
typedef struct {
    PyObject_HEAD
    char *data;
    int dimensions;
    Py_ssize_t *shape, *strides;
    PyObject *base, *dtype;
} detok_numpy_array;

/* Where an object keeps the value of one of its class's __slots__. */
#define DETOK_SLOT_OFFSET(descriptor) (((PyMemberDescrObject *)(descriptor))->d_member->offset)

/* A new, empty object of a class with __slots__, or of a subclass of tuple with these items. */
static inline PyObject *detok_allocate(PyObject *type, Py_ssize_t items) {
    PyObject *object = ((PyTypeObject *)type)->tp_alloc((PyTypeObject *)type, items);
#if PY_VERSION_HEX >= 0x030E0000
    if (object != NULL && items) ((PyTupleObject *)object)->ob_hash = -1; /* not yet known */
#endif
    return object;
}

#endif
