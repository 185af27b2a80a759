/* The handle types, and the methods that lie in other files than their tables. */
#ifndef RT_PY_METHODS_H
#define RT_PY_METHODS_H

#include "call.h"

extern PyMethodDef rt_py_store_methods[], rt_py_table_methods[], rt_py_stream_methods[],
    rt_py_blob_methods[], rt_py_source_methods[], rt_py_publication_methods[];

PyObject *rt_py_store_open(PyObject *module, PyObject *args);
PyObject *rt_py_register_storage(PyObject *module, PyObject *args);
PyObject *rt_py_stop_storage(PyObject *module, PyObject *unused);
PyObject *rt_py_remove_memory(PyObject *module, PyObject *args);
/* Puts a function, or None, in options that the library is about to take; end it after the call. */
bool rt_py_lend_credentials(rt_py_call *call, PyObject *fetch, ramet_open_options *options);
void rt_py_end_credentials(const ramet_open_options *options);
/* From (key, tuple of blob columns, format). */
bool rt_py_to_table_options(rt_py_call *call, PyObject *tuple, ramet_table_options *out);
/* From (where, params, keys). */
bool rt_py_to_selection(rt_py_call *call, PyObject *tuple, bool required, ramet_selection *out);
/* From builder.c. */
PyObject *rt_py_build_batch(PyObject *module, PyObject *args);
/* From erase.c. */
PyObject *rt_py_store_erase(PyObject *self, PyObject *args);
/* From exchange.c. */
PyObject *rt_py_source_open(PyObject *module, PyObject *args);
PyObject *rt_py_store_import(PyObject *self, PyObject *args);
PyObject *rt_py_table_export(PyObject *self, PyObject *args);
/* From external.c. */
PyObject *rt_py_store_get_external(PyObject *self, PyObject *args);
PyObject *rt_py_store_put_external(PyObject *self, PyObject *args);

/* From remote.c. */
PyObject *rt_py_store_add_remote(PyObject *self, PyObject *args);
PyObject *rt_py_store_fetch(PyObject *self, PyObject *args);
PyObject *rt_py_store_pull(PyObject *self, PyObject *args);
PyObject *rt_py_store_push(PyObject *self, PyObject *args);
/* From publish.c. */
PyObject *rt_py_table_publish(PyObject *self, PyObject *args);
PyObject *rt_py_store_unpublish(PyObject *self, PyObject *args);
/* From review.c. */
PyObject *rt_py_table_diff(PyObject *self, PyObject *args);
PyObject *rt_py_table_diff_stat(PyObject *self, PyObject *args);
PyObject *rt_py_store_merge_base(PyObject *self, PyObject *args);
/* These take their first argument. */
PyObject *rt_py_store_new(ramet_store *store);
PyObject *rt_py_table_new(ramet_table *table, PyObject *store);
/* Finishes with a Stream that takes `stream`. */
PyObject *rt_py_finish_stream(rt_py_call *call, bool ok, struct ArrowArrayStream *stream);
/* Undoes what Stream.detach() put around one of the library's streams, if anything. */
void rt_py_unwrap_stream(struct ArrowArrayStream *stream);

/* Methods of Table, from blob.c, table_write.c and table_alter.c. */
PyObject *rt_py_table_get_blob(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *rt_py_table_get_blobs(PyObject *self, PyObject *args);
PyObject *rt_py_table_count_blobs(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *rt_py_table_open_blob(PyObject *self, PyObject *args);
PyObject *rt_py_table_write_rows(PyObject *self, PyObject *args);
PyObject *rt_py_table_write(PyObject *self, PyObject *args);
PyObject *rt_py_table_update(PyObject *self, PyObject *args);
PyObject *rt_py_table_delete(PyObject *self, PyObject *args);
PyObject *rt_py_table_sync(PyObject *self, PyObject *args);
PyObject *rt_py_table_stage(PyObject *self, PyObject *source);
PyObject *rt_py_table_commit_staged(PyObject *self, PyObject *args);
PyObject *rt_py_table_add_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_drop_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_rename_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_widen_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_fill_column(PyObject *self, PyObject *args);
PyObject *rt_py_table_derive(PyObject *self, PyObject *args);
PyObject *rt_py_table_commit_derived(PyObject *self, PyObject *args);
PyObject *rt_py_table_set_index(PyObject *self, PyObject *args);

#endif
