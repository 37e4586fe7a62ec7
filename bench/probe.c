/* Two instruments that Python cannot provide: an allocation counter and an empty method.
 * The counter is for one thread at a time. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define DOMAINS 3
static const PyMemAllocatorDomain domains[DOMAINS] = {
    PYMEM_DOMAIN_RAW, PYMEM_DOMAIN_MEM, PYMEM_DOMAIN_OBJ};
static PyMemAllocatorEx wrapped[DOMAINS];
static size_t allocations;
/* The object allocator hands big blocks on to the raw one; they must count once. */
static int depth;

static void *counted_malloc(void *context, size_t size) {
    PyMemAllocatorEx *inner = context;
    allocations += depth++ == 0;
    void *block = inner->malloc(inner->ctx, size);
    depth--;
    return block;
}

static void *counted_calloc(void *context, size_t count, size_t size) {
    PyMemAllocatorEx *inner = context;
    allocations += depth++ == 0;
    void *block = inner->calloc(inner->ctx, count, size);
    depth--;
    return block;
}

static void *counted_realloc(void *context, void *old, size_t size) {
    PyMemAllocatorEx *inner = context;
    allocations += depth++ == 0;
    void *block = inner->realloc(inner->ctx, old, size);
    depth--;
    return block;
}

static void plain_free(void *context, void *block) {
    PyMemAllocatorEx *inner = context;
    inner->free(inner->ctx, block);
}

static PyObject *count_allocations(PyObject *module, PyObject *function) {
    for (int i = 0; i < DOMAINS; i++) {
        PyMemAllocatorEx hook = {
            &wrapped[i], counted_malloc, counted_calloc, counted_realloc, plain_free};
        PyMem_GetAllocator(domains[i], &wrapped[i]);
        PyMem_SetAllocator(domains[i], &hook);
    }
    allocations = 0;
    PyObject *result = PyObject_CallNoArgs(function);
    for (int i = 0; i < DOMAINS; i++)
        PyMem_SetAllocator(domains[i], &wrapped[i]);
    if (result == NULL)
        return NULL;
    Py_DECREF(result);
    return PyLong_FromSize_t(allocations);
}

static PyObject *empty_call(PyObject *self, PyObject *argument) { Py_RETURN_NONE; }

static PyMethodDef empty_methods[] = {{"call", empty_call, METH_O, "Does nothing."}, {NULL}};

static PyTypeObject Empty = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "_probe.Empty",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = empty_methods,
};

static PyMethodDef functions[] = {
    {"count_allocations", count_allocations, METH_O,
     "Calls a function, and returns how often it called malloc, calloc or realloc of Python."},
    {NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_probe", NULL, -1, functions};

PyMODINIT_FUNC PyInit__probe(void) {
    Empty.tp_new = PyType_GenericNew;
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL && PyModule_AddType(module, &Empty) < 0)
        Py_CLEAR(module);
    return module;
}
