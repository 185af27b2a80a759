#include "segment/run.h"

#include "arrow/pack.h"
#include "arrow/select.h"
#include "segment/read.h"
#include "segment/write.h"

static void destroy_run(void *object) {
    rt_run *run = object;
    rt_unref(run->segment);
    rt_unref(run->logged);
    rt_unref(run->deleted);
}

ramet_status rt_run_new(const rt_run *description, rt_run **out, ramet_error *err) {
    rt_run *run = rt_object_new(sizeof *run, destroy_run);
    if (!run) return rt_no_memory(err);
    run->segment = rt_ref(description->segment);
    run->logged = rt_ref(description->logged);
    run->deleted = rt_ref(description->deleted);
    run->rows = description->rows;
    run->serial = description->serial;
    run->stamp = description->stamp;
    *out = run;
    return RAMET_OK;
}

/* Deletes rows of a run that is not shared yet. */
static ramet_status delete_in_place(rt_run *run, const uint32_t *rows, size_t count,
                                    ramet_error *err) {
    rt_bitmap *deleted;
    ramet_status status = rt_bitmap_add(run->deleted, run->rows, rows, count, &deleted, err);
    if (status != RAMET_OK) return status;
    rt_unref(run->deleted);
    run->deleted = deleted;
    return RAMET_OK;
}

static ramet_status hand_over(rt_run *run, ramet_status status, rt_run **out) {
    if (status == RAMET_OK) {
        *out = run;
    } else {
        rt_unref(run);
    }
    return status;
}

ramet_status rt_run_delete(const rt_run *run, const uint32_t *rows, size_t count, rt_run **out,
                           ramet_error *err) {
    rt_run *copy = NULL;
    ramet_status status = rt_run_new(run, &copy, err);
    if (status == RAMET_OK) status = delete_in_place(copy, rows, count, err);
    return hand_over(copy, status, out);
}

ramet_status rt_run_list_add(rt_run_list *runs, rt_run *run, ramet_error *err) {
    if (rt_vec_push(runs, run)) return RAMET_OK;
    rt_unref(run);
    return rt_no_memory(err);
}

ramet_status rt_run_list_share(rt_run_list *runs, rt_run *const *added, size_t count,
                               ramet_error *err) {
    if (!rt_vec_reserve(runs, runs->count + count)) return rt_no_memory(err);
    for (size_t i = 0; i < count; i++) runs->items[runs->count++] = rt_ref(added[i]);
    return RAMET_OK;
}

void rt_run_list_release(rt_run_list *runs) {
    rt_unref_array(runs->items, runs->count);
    *runs = (rt_run_list){0};
}

rt_column *rt_log_rows_find(const rt_log_rows *logged, uint64_t column) {
    for (size_t i = 0; i < logged->count; i++) {
        if (logged->columns[i].id == column) return logged->columns[i].values;
    }
    return NULL;
}

bool rt_run_has_column(const rt_run *run, uint64_t column) {
    if (run->logged) return rt_log_rows_find(run->logged, column);
    return rt_segment_has_column(run->segment, column);
}

uint64_t rt_run_bytes(const rt_run *run) {
    return run->logged ? run->logged->bytes : rt_segment_bytes(run->segment);
}

uint64_t rt_runs_logged_bytes(rt_run *const *runs, size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += runs[i]->logged ? runs[i]->logged->bytes : 0;
    return bytes;
}

static void destroy_log_rows(void *object) {
    rt_log_rows *logged = object;
    for (size_t i = 0; i < logged->count; i++) rt_unref(logged->columns[i].values);
    rt_map_release(&logged->keys);
}

/* An unshared log run with room for `capacity` columns. */
static ramet_status new_log_run(size_t capacity, uint64_t stamp, rt_run **out, ramet_error *err) {
    rt_log_rows *logged =
        rt_object_new(sizeof *logged + capacity * sizeof *logged->columns, destroy_log_rows);
    if (!logged) return rt_no_memory(err);
    ramet_status status = rt_run_new(&(rt_run){.logged = logged, .stamp = stamp}, out, err);
    rt_unref(logged);
    return status;
}

/* Takes the reference to `values`. */
static void add_column(rt_run *run, const rt_column_def *column, rt_column *values) {
    rt_log_rows *logged = (rt_log_rows *)run->logged;
    logged->columns[logged->count].id = column->id;
    logged->columns[logged->count].blob = column->blob;
    logged->columns[logged->count++].values = values;
    logged->bytes += rt_column_bytes(values);
    run->rows = (uint32_t)values->length;
}

/* Maps each key to its last row, and deletes the rows before that. */
static ramet_status index_keys(rt_run *run, const rt_schema *schema, ramet_error *err) {
    rt_log_rows *logged = (rt_log_rows *)run->logged;
    rt_column *columns[RT_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < schema->key_count; i++) {
        columns[i] = rt_log_rows_find(logged, schema->key_ids[i]);
        if (!columns[i] || columns[i]->null_count) {
            return rt_fail(err, RAMET_CORRUPT, "logged rows of \"%s\" lack a key", schema->name);
        }
    }
    rt_keys keys = {0};
    rt_row_list repeated = {0};
    ramet_status status = rt_keys_add(&keys, columns, schema->key_count, err);
    for (uint32_t row = 0; row < run->rows && status == RAMET_OK; row++) {
        bool added;
        uint64_t *last = rt_map_insert(&logged->keys, rt_keys_at(&keys, row), &added);
        if (last && (added || rt_vec_push(&repeated, (uint32_t)*last))) {
            *last = row;
        } else {
            status = rt_no_memory(err);
        }
    }
    if (status == RAMET_OK) status = delete_in_place(run, repeated.items, repeated.count, err);
    rt_free(repeated.items);
    rt_keys_release(&keys);
    return status;
}

ramet_status rt_run_of_rows(const rt_schema *schema, const rt_columns *columns,
                            rt_column *const *values, uint64_t stamp, rt_run **out,
                            ramet_error *err) {
    rt_run *run;
    ramet_status status = new_log_run(columns->count, stamp, &run, err);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < columns->count; i++) {
        add_column(run, columns->items[i], rt_ref(values[i]));
    }
    return hand_over(run, index_keys(run, schema, err), out);
}

ramet_status rt_run_of_values(const rt_column_def *column, const rt_column *values, rt_run **out,
                              ramet_error *err) {
    ramet_status status = new_log_run(1, 0, out, err);
    if (status == RAMET_OK) add_column(*out, column, rt_ref(values));
    return status;
}

static ramet_status read_logged(const rt_run *run, const rt_column_def *column, rt_column **out,
                                ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(NULL, run);
    return rt_run_read(&reader, column, 0, run->rows, out, err);
}

/* Adds a column to `joined`, unless no run has it. Clears `fits` if it is too large. */
static ramet_status join_column(rt_run *joined, const rt_column_def *column, rt_run *const *runs,
                                size_t run_count, uint32_t first, uint32_t count, bool *fits,
                                ramet_error *err) {
    bool present = column->id == 0;
    uint64_t absent_rows = 0;
    for (size_t i = 0; i < run_count; i++) {
        bool has = rt_run_has_column(runs[i], column->id);
        present = present || has;
        absent_rows += has || column->id == 0 ? 0 : runs[i]->rows;
    }
    if (present) *fits = absent_rows * rt_column_default_bytes(column) <= RT_SMALL_BYTES;
    if (!present || !*fits) return RAMET_OK;
    rt_column **parts = rt_calloc(run_count, sizeof *parts);
    rt_column *whole = NULL;
    rt_column *values = NULL;
    ramet_status status = parts ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < run_count && status == RAMET_OK; i++) {
        status = read_logged(runs[i], column, &parts[i], err);
    }
    if (status == RAMET_OK) status = rt_column_concat(parts, run_count, &whole, err);
    if (status == RAMET_OK) *fits = whole->length >= (size_t)first + count;
    if (status == RAMET_OK && *fits) status = rt_column_slice(whole, first, count, &values, err);
    if (values) add_column(joined, column, values);
    rt_unref(whole);
    rt_unref_array(parts, run_count);
    return status;
}

static ramet_status join_deletions(rt_run *joined, rt_run *const *runs, size_t run_count,
                                   uint32_t first, ramet_error *err) {
    rt_row_list rows = {0};
    ramet_status status = RAMET_OK;
    for (uint32_t i = 0, start = 0; i < run_count && status == RAMET_OK; start += runs[i++]->rows) {
        size_t kept = rows.count;
        status = rt_bitmap_subtract(runs[i]->deleted, NULL, &rows, err);
        for (size_t j = kept; j < rows.count; j++) {
            uint32_t row = rows.items[j] + start;
            if (row >= first && row - first < joined->rows) rows.items[kept++] = row - first;
        }
        rows.count = kept;
    }
    if (status == RAMET_OK) status = delete_in_place(joined, rows.items, rows.count, err);
    rt_free(rows.items);
    return status;
}

ramet_status rt_run_join(const rt_schema *schema, rt_run *const *runs, size_t run_count,
                         uint32_t first, uint32_t count, rt_run **out, ramet_error *err) {
    rt_run *run;
    ramet_status status = new_log_run(schema->count + 1, 0, &run, err);
    if (status != RAMET_OK) return status;
    run->serial = runs[0]->serial + first;
    bool fits = true;
    for (size_t i = 0; i <= schema->count && status == RAMET_OK && fits; i++) {
        const rt_column_def *column = i < schema->count ? &schema->columns[i] : rt_stamp_column();
        status = join_column(run, column, runs, run_count, first, count, &fits, err);
    }
    if (status == RAMET_OK && !fits) {
        rt_unref(run);
        *out = NULL;
        return RAMET_OK;
    }
    if (status == RAMET_OK) status = join_deletions(run, runs, run_count, first, err);
    if (status == RAMET_OK) status = index_keys(run, schema, err);
    return hand_over(run, status, out);
}

/* A logged column is stored under its place in the schema plus one, and the stamps under 0. */
static ramet_status encode_rows(const rt_run *run, const rt_schema *schema, rt_buf *out,
                                ramet_error *err) {
    size_t start = out->len;
    rt_put_u64(out, 0);
    for (size_t i = 0; i < run->logged->count; i++) {
        const rt_column_def *column = rt_schema_by_id(schema, run->logged->columns[i].id);
        if (!column) continue;
        rt_column *values;
        ramet_status status = read_logged(run, column, &values, err);
        if (status != RAMET_OK) return status;
        rt_put_varint(out, column->id ? (uint64_t)(column - schema->columns) + 1 : 0);
        rt_column_pack(values, out);
        rt_unref(values);
    }
    if (!out->failed) rt_store64(out->data + start, out->len - start - sizeof(uint64_t));
    return RAMET_OK;
}

ramet_status rt_run_encode(const rt_run *run, const rt_schema *schema, rt_buf *out,
                           ramet_error *err) {
    rt_put_u8(out, run->segment != NULL);
    rt_put_varint(out, run->rows);
    rt_put_u64(out, run->stamp);
    rt_bitmap_encode(run->deleted, out);
    if (run->segment) rt_segment_encode(run->segment, out);
    ramet_status status = run->segment ? RAMET_OK : encode_rows(run, schema, out, err);
    return status == RAMET_OK ? rt_buf_status(out, err) : status;
}

static ramet_status decode_rows(rt_in in, const rt_schema *schema, const rt_run *header,
                                rt_run **out, ramet_error *err) {
    rt_run *run;
    ramet_status status = new_log_run(schema->count + 1, header->stamp, &run, err);
    if (status != RAMET_OK) return status;
    run->serial = header->serial;
    run->deleted = rt_ref(header->deleted);
    while (in.len > 0 && status == RAMET_OK) {
        uint64_t place = rt_get_varint(&in);
        if (place > schema->count || run->logged->count > schema->count) rt_in_fail(&in);
        if (in.failed) break;
        const rt_column_def *column = place ? &schema->columns[place - 1] : rt_stamp_column();
        rt_column *values;
        status = rt_column_unpack(&in, rt_stored_field(column).type, &values, err);
        if (status != RAMET_OK) break;
        if (values->length != header->rows || (!place && values->null_count)) rt_in_fail(&in);
        add_column(run, column, values);
    }
    if (status == RAMET_OK) status = rt_in_status(&in, "a batch of logged rows", err);
    if (status == RAMET_OK) status = index_keys(run, schema, err);
    return hand_over(run, status == RAMET_INVALID ? RAMET_CORRUPT : status, out);
}

ramet_status rt_run_decode(rt_in *in, const rt_schema *schema, uint64_t serial, rt_run **out,
                           ramet_error *err) {
    bool is_segment = rt_get_u8(in);
    uint64_t rows = rt_get_varint(in);
    if (rows == 0 || rows > INT32_MAX) rt_in_fail(in);
    rt_run found = {.rows = (uint32_t)rows, .serial = serial, .stamp = rt_get_u64(in)};
    ramet_status status = rt_bitmap_decode(in, found.rows, (rt_bitmap **)&found.deleted, err);
    if (status == RAMET_OK && is_segment) {
        status = rt_segment_decode(in, (rt_segment **)&found.segment, err);
        if (status == RAMET_OK && found.segment->rows != found.rows) rt_in_fail(in);
        if (status == RAMET_OK) status = rt_in_status(in, "a run", err);
        if (status == RAMET_OK) status = rt_run_new(&found, out, err);
    } else if (status == RAMET_OK) {
        rt_in columns = rt_in_of(rt_get(in, rt_get_u64(in)));
        status = rt_in_status(in, "a run", err);
        if (status == RAMET_OK) *out = NULL;
        if (status == RAMET_OK && schema) status = decode_rows(columns, schema, &found, out, err);
    }
    destroy_run(&found);
    return status;
}
