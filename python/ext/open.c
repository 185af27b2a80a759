/* Opening a store, and the credentials callback that outlives the call. */
#include "arguments.h"
#include "methods.h"

#include <string.h>

static bool copy_text(char *dst, size_t capacity, const char *text) {
    size_t len = strlen(text);
    if (len >= capacity)
        return rt_py_invalid("a credential is longer than %zu bytes", capacity - 1);
    memcpy(dst, text, len + 1);
    return true;
}

typedef struct {
    PyObject *fetch; /* Gives (access key id, secret, token, expiry). */
    /* Opening makes requests from other threads, and must get their exceptions too. */
    rt_py_call *opening;
    int owners; /* The library, and the call that opens. The GIL guards this and `opening`. */
} credentials_source;

/* Background threads call this too, perhaps after the interpreter has begun to shut down. */
static int fetch_credentials(void *context, ramet_credentials *out) {
    const credentials_source *source = context;
    if (!Py_IsInitialized()) return -1;
    PyGILState_STATE gil = PyGILState_Ensure();
    const char *id = NULL;
    const char *secret = NULL;
    const char *token = NULL;
    PyObject *result = PyObject_CallNoArgs(source->fetch);
    bool ok = result != NULL &&
              PyArg_ParseTuple(result, "sssL;credentials must be strings", &id, &secret, &token,
                               &out->expires_us) &&
              copy_text(out->access_key_id, sizeof out->access_key_id, id) &&
              copy_text(out->secret_access_key, sizeof out->secret_access_key, secret) &&
              copy_text(out->session_token, sizeof out->session_token, token);
    if (!ok) rt_py_catch(source->opening);
    Py_XDECREF(result);
    PyGILState_Release(gil);
    return ok ? 0 : -1;
}

static void disown(credentials_source *source) {
    if (--source->owners > 0) return;
    Py_DECREF(source->fetch);
    PyMem_Free(source);
}

static void release_credentials(void *context) {
    if (!Py_IsInitialized()) return;
    PyGILState_STATE gil = PyGILState_Ensure();
    disown(context);
    PyGILState_Release(gil);
}

bool rt_py_lend_credentials(rt_py_call *call, PyObject *fetch, ramet_open_options *options) {
    if (fetch == Py_None) return true;
    credentials_source *source = PyMem_Malloc(sizeof *source);
    if (source == NULL) return PyErr_NoMemory() != NULL;
    *source = (credentials_source){Py_NewRef(fetch), call, .owners = 2};
    options->credentials = fetch_credentials;
    options->credentials_context = source;
    options->credentials_release = release_credentials;
    return true;
}

void rt_py_end_credentials(const ramet_open_options *options) {
    credentials_source *source = options->credentials_context;
    if (source == NULL) return;
    source->opening = NULL;
    disown(source);
}

PyObject *rt_py_store_open(PyObject *Py_UNUSED(module), PyObject *args) {
    rt_py_call call;
    rt_py_init(&call);
    ramet_open_options options = {.size = sizeof options};
    const char *uri = NULL;
    int create = 0;
    int read_only = 0;
    int durable = 0;
    int auto_maintain = 0;
    PyObject *storage_options = NULL;
    PyObject *allow_external = NULL;
    PyObject *credentials = NULL;
    size_t count = 0;
    if (!PyArg_ParseTuple(args, "yzzppppOzO&OO&OO&", &uri, &options.branch, &options.at, &create,
                          &read_only, &durable, &auto_maintain, &storage_options,
                          &options.disk_cache, rt_py_uint64, &options.disk_cache_bytes,
                          &allow_external, rt_py_uint64, &options.memory_bytes, &credentials,
                          rt_py_uint64, &options.lock_timeout_us) ||
        !rt_py_to_names(&call, storage_options, &options.storage_options, &count) ||
        !rt_py_to_names(&call, allow_external, &options.allow_external, &count)) {
        return rt_py_finish(&call, NULL);
    }
    options.no_create = !create;
    options.read_only = read_only;
    options.no_sync = !durable;
    options.no_auto_maintain = !auto_maintain;
    ramet_store *store = NULL;
    bool ok = rt_py_lend_credentials(&call, credentials, &options) && rt_py_enter(&call, NULL) &&
              rt_py_leave(&call, ramet_store_open(uri, &options, &store, &call.err));
    rt_py_end_credentials(&options);
    return rt_py_finish(&call, ok ? rt_py_store_new(store) : NULL);
}
