/* The firmware's engine as a Python module. native.py checks the arguments. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "nca.h"
#include "neon.h"
#include "x86.h"

static const nca_kernels *usable[4]; /* slowest first, then null */

static const nca_kernels *find(const char *name) {
    for (const nca_kernels **set = usable; *set; set++)
        if (!strcmp((*set)->name, name)) return *set;
    PyErr_Format(PyExc_ValueError, "no kernels named %s", name);
    return NULL;
}

/* Load an aligned copy of the blob, which the caller frees. On failure: null and an exception. */
static void *load(nca_model *model, const char *blob, Py_ssize_t bytes) {
    void *copy;
    if (bytes > NCA_MAX_BYTES) bytes = NCA_MAX_BYTES + 1;
    if (posix_memalign(&copy, NCA_LANES, bytes + 1)) return PyErr_NoMemory();
    nca_status status = nca_load(model, memcpy(copy, blob, bytes), bytes);
    if (status == NCA_OK) return copy;
    free(copy);
    PyErr_SetString(PyExc_ValueError, nca_message(status));
    return NULL;
}

static PyObject *kernels(PyObject *self, PyObject *unused) {
    PyObject *names = PyList_New(0);
    for (const nca_kernels **set = usable; names && *set; set++) {
        PyObject *name = PyUnicode_FromString((*set)->name);
        if (!name || PyList_Append(names, name)) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *check(PyObject *self, PyObject *args) {
    const char *blob;
    Py_ssize_t bytes;
    nca_model model;
    if (!PyArg_ParseTuple(args, "y#", &blob, &bytes)) return NULL;
    void *copy = load(&model, blob, bytes);
    if (!copy) return NULL;
    free(copy);
    Py_RETURN_NONE;
}

/* Fill `maps` (count, size, size) and `counts` (count, 2). Needs no GIL. */
static bool run_frames(const nca_model *model, const nca_kernels *set, const nca_options *options,
                       int32_t lane, const uint8_t *frames, Py_ssize_t count, int8_t *maps,
                       uint32_t *counts) {
    uint32_t bytes = nca_arena_bytes(model, set), pixels = model->size * model->size;
    void *arena;
    if (posix_memalign(&arena, 64, bytes)) return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        nca_run run;
        nca_start(&run, model, set, arena, bytes, frames + i * pixels * 3, options);
        while (nca_step(&run)) {}
        nca_read(&run, lane, maps + i * pixels);
        counts[2 * i] = run.steps;
        counts[2 * i + 1] = run.updates;
    }
    free(arena);
    return true;
}

static PyObject *run(PyObject *self, PyObject *args) {
    const char *blob, *name;
    Py_ssize_t bytes;
    Py_buffer frames, maps, counts;
    nca_options o;
    int lane = NCA_OUTPUT;
    nca_model model;
    if (!PyArg_ParseTuple(args, "y#s(IIiiii)y*w*w*|i", &blob, &bytes, &name, &o.seed, &o.threshold,
                          &o.min_steps, &o.cooldown, &o.skip_healthy, &o.healthy_below, &frames,
                          &maps, &counts, &lane))
        return NULL;
    const nca_kernels *set = find(name);
    void *copy = set ? load(&model, blob, bytes) : NULL;
    Py_ssize_t count = counts.len / (2 * sizeof(uint32_t));
    if (copy && (maps.len != count * model.size * model.size || frames.len != 3 * maps.len)) {
        PyErr_SetString(PyExc_ValueError, "the arrays do not fit the model");
    } else if (copy) {
        PyThreadState *thread = PyEval_SaveThread();
        bool done = run_frames(&model, set, &o, lane, frames.buf, count, maps.buf, counts.buf);
        PyEval_RestoreThread(thread);
        if (!done) PyErr_NoMemory();
    }
    free(copy);
    PyBuffer_Release(&frames);
    PyBuffer_Release(&maps);
    PyBuffer_Release(&counts);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *spin(PyObject *self, PyObject *args) {
    const char *name;
    unsigned rounds;
    if (!PyArg_ParseTuple(args, "sI", &name, &rounds)) return NULL;
    const nca_kernels *set = find(name);
    if (!set) return NULL;
#ifdef NCA_X86
    if (set == &nca_avx2) return PyLong_FromUnsignedLongLong(nca_avx2_spin(rounds));
    if (set == &nca_vnni) return PyLong_FromUnsignedLongLong(nca_vnni_spin(rounds));
#elif defined(NCA_NEON)
    if (set == &nca_neon) return PyLong_FromUnsignedLongLong(nca_neon_spin(rounds));
#endif
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"kernels", kernels, METH_NOARGS, "The kernel sets that this processor runs, slowest first."},
    {"check", check, METH_VARARGS, "Raise ValueError if the engine refuses the blob."},
    {"run", run, METH_VARARGS, "Run frames into the given arrays, without the GIL."},
    {"spin", spin, METH_VARARGS, "Multiply on registers alone; return the multiply-adds done."},
    {0},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    const nca_kernels **next = usable;
    *next++ = &nca_portable;
#ifdef NCA_X86
    if (nca_has_avx2()) *next++ = &nca_avx2;
    if (nca_has_vnni()) *next++ = &nca_vnni;
#elif defined(NCA_NEON)
    if (nca_has_neon()) *next++ = &nca_neon;
#endif
    return PyModule_Create(&module);
}
