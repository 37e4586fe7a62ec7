cdef extern from "cpython.h":
    Py_ssize_t small_int "detok_small_int"(PyObject* value) noexcept

cdef Py_ssize_t count_ids(object ids) except -1
cdef object checked_id(object id)
cpdef object checked_count(object value, str name)
cdef int check_on_cpu(object source, str name) except -1
