#include "diff/diff.h"

#include "diff/report.h"
#include "read/scan.h"

ramet_status rt_diff_open(rt_diff *diff, const rt_bases *bases, const rt_table *from,
                          const rt_table *to, ramet_error *err) {
    *diff = (rt_diff){.bases = rt_ref(bases)};
    ramet_status status =
        rt_schema_cover(to->schema, from ? from->schema : NULL, &diff->schema, err);
    if (status == RAMET_OK) status = rt_side_open(&diff->from, bases, from, diff->schema, err);
    if (status == RAMET_OK) status = rt_side_open(&diff->to, bases, to, diff->schema, err);
    if (status == RAMET_OK) status = rt_walk_open(&diff->walk, &diff->from, &diff->to, false, err);
    return status;
}

ramet_status rt_diff_next(rt_diff *diff, ramet_error *err) {
    for (;;) {
        ramet_status status = rt_walk_next(&diff->walk, err);
        if (status != RAMET_OK || diff->walk.count == 0) return status;
        status = rt_walk_drop_equal(&diff->walk, err);
        if (status != RAMET_OK || diff->walk.count > 0) return status;
    }
}

void rt_diff_release(rt_diff *diff) {
    rt_walk_release(&diff->walk);
    rt_side_release(&diff->from);
    rt_side_release(&diff->to);
    rt_unref(diff->schema);
    rt_unref(diff->bases);
    *diff = (rt_diff){0};
}

ramet_status rt_tables_differ(const rt_bases *bases, const rt_table *from, const rt_table *to,
                              bool *differ, ramet_error *err) {
    *differ = from != to;
    if (from == to || !from || !to || !rt_schema_same(from->schema, to->schema)) return RAMET_OK;
    rt_diff diff;
    ramet_status status = rt_diff_open(&diff, bases, from, to, err);
    if (status == RAMET_OK && diff.walk.from.own_rows == diff.walk.to.own_rows) {
        status = rt_diff_next(&diff, err);
        *differ = diff.walk.count > 0;
    }
    rt_diff_release(&diff);
    return status;
}

static ramet_status batch_writes(const rt_walk *walk, size_t column, bool *written,
                                 ramet_error *err) {
    rt_row_list pairs = {0};
    if (!rt_vec_reserve(&pairs, walk->count)) return rt_no_memory(err);
    for (; pairs.count < walk->count; pairs.count++)
        pairs.items[pairs.count] = (uint32_t)pairs.count;
    ramet_status status = rt_column_compare(rt_walk_rows(&walk->from), rt_walk_rows(&walk->to),
                                            column, &pairs, walk->same, 1, err);
    *written = status == RAMET_OK && memchr(walk->same, true, walk->count);
    rt_free(pairs.items);
    return status;
}

ramet_status rt_column_was_written(const rt_bases *bases, const rt_table *from, const rt_table *to,
                                   uint64_t column, bool *written, ramet_error *err) {
    size_t index = (size_t)(rt_schema_by_id(to->schema, column) - to->schema->columns);
    rt_diff diff;
    ramet_status status = rt_diff_open(&diff, bases, from, to, err);
    for (*written = false; status == RAMET_OK && !*written;) {
        status = rt_walk_next(&diff.walk, err);
        if (status != RAMET_OK || diff.walk.in_removed) break;
        status = batch_writes(&diff.walk, index, written, err);
    }
    rt_diff_release(&diff);
    return status;
}

ramet_status rt_bases_union(const rt_bases *a, const rt_bases *b, rt_bases **out,
                            ramet_error *err) {
    rt_bases *both = rt_ref(a);
    for (size_t i = 0; i < b->count; i++) {
        const rt_binding *binding = &b->bindings[i];
        if (rt_bases_find(both, binding->id)) continue;
        rt_bases *fewer = both;
        ramet_status status = rt_bases_bind(fewer, binding->id, binding->location, &both, err);
        rt_unref(fewer);
        if (status != RAMET_OK) return status;
    }
    *out = both;
    return RAMET_OK;
}

typedef struct {
    rt_stream stream;
    rt_diff diff;
    rt_columns columns;
    rt_stream *rows; /* Those of the walk's batch. */
    size_t done;     /* How many of them have been given. */
} changes;

static void destroy_changes(void *object) {
    changes *self = object;
    rt_unref(self->rows);
    rt_free(self->columns.items);
    rt_diff_release(&self->diff);
    rt_field_release(&self->stream.schema);
}

static ramet_status read_batch(changes *self, ramet_error *err) {
    const rt_walk *walk = &self->diff.walk;
    rt_unref(self->rows);
    self->rows = NULL;
    self->done = 0;
    ramet_status status = rt_diff_next(&self->diff, err);
    if (status != RAMET_OK || walk->count == 0) return status;
    return rt_report_gather(self->diff.schema, &self->columns,
                            rt_walk_rows(walk->in_removed ? &walk->from : &walk->to), walk->count,
                            &self->rows, err);
}

static ramet_status label_rows(changes *self, const rt_column *rows, rt_column **out,
                               ramet_error *err) {
    const rt_walk *walk = &self->diff.walk;
    const ramet_value **labels = rt_malloc_array(rows->length, sizeof *labels);
    if (!labels) return rt_no_memory(err);
    for (size_t i = 0; i < rows->length; i++, self->done++) {
        labels[i] = rt_report_label(rt_pick_found(walk->from.picks.items[self->done]),
                                    rt_pick_found(walk->to.picks.items[self->done]));
    }
    ramet_status status = rt_report_batch(self->stream.schema.type, rows, labels, out, err);
    rt_free(labels);
    return status;
}

static ramet_status next_changes(rt_stream *stream, rt_column **out, ramet_error *err) {
    changes *self = (changes *)stream;
    rt_column *rows = NULL;
    *out = NULL;
    ramet_status status = self->done == self->diff.walk.count ? read_batch(self, err) : RAMET_OK;
    if (status == RAMET_OK && self->rows) status = self->rows->next(self->rows, &rows, err);
    if (status == RAMET_OK && rows) status = label_rows(self, rows, out, err);
    rt_unref(rows);
    return status;
}

ramet_status rt_diff_columns(const rt_diff *diff, const ramet_read_options *options,
                             rt_columns *out, ramet_error *err) {
    const rt_schema *schema = diff->schema;
    rt_columns named = {0};
    ramet_status status =
        rt_columns_named(&named, schema, options->columns, options->column_count, err);
    if (status == RAMET_OK) status = rt_columns_key(out, schema, err);
    for (size_t i = 0; i < named.count && status == RAMET_OK; i++) {
        if (rt_schema_is_key(schema, named.items[i])) continue;
        if (!rt_vec_push(out, named.items[i])) status = rt_no_memory(err);
    }
    rt_free(named.items);
    return status;
}

ramet_status rt_table_diff(const rt_bases *bases, const rt_table *from, const rt_table *to,
                           const ramet_read_options *options, rt_stream **out, ramet_error *err) {
    changes *self = rt_object_new(sizeof *self, destroy_changes);
    if (!self) return rt_no_memory(err);
    self->stream.next = next_changes;
    rt_field label = rt_report_field();
    ramet_status status = rt_diff_open(&self->diff, bases, from, to, err);
    if (status == RAMET_OK) status = rt_diff_columns(&self->diff, options, &self->columns, err);
    if (status == RAMET_OK) {
        status = rt_report_schema(&self->columns, &label, 1, &self->stream.schema, err);
    }
    if (status == RAMET_OK)
        status = rt_stream_resolve(rt_ref(self), bases, &self->columns, out, err);
    rt_unref(self);
    return status;
}
