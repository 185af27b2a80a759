/* The keys of runs. */
#include "arrow/select.h"
#include "segment/read.h"

typedef struct {
    const rt_bases *bases;
    const rt_schema *schema;
    const rt_run *run;
} key_columns;

/* Reads rows that may cross chunks. Dictionaries are decoded, so that they always fit together. */
static ramet_status read_across(rt_run_reader *reader, const rt_column_def *column, uint32_t first,
                                uint32_t last, rt_column **out, ramet_error *err) {
    const rt_columns one = {&column, 1, 1};
    rt_column *parts[2] = {NULL, NULL};
    ramet_status status = RAMET_OK;
    for (uint32_t end; first < last && status == RAMET_OK; first = end) {
        end = last;
        rt_column *next = NULL;
        status = rt_run_stretch(reader, &one, first, &end, err);
        if (status == RAMET_OK)
            status = rt_run_read(reader, column, first, end - first, &next, err);
        while (status == RAMET_OK && next->type->id == RT_DICTIONARY) {
            rt_column *encoded = next;
            next = NULL;
            status = rt_dictionary_decode(encoded, &next, err);
            rt_unref(encoded);
        }
        if (status == RAMET_OK && parts[0]) {
            parts[1] = next;
            next = NULL;
            status = rt_column_concat(parts, 2, &next, err);
            rt_unref(parts[1]);
        }
        rt_unref(parts[0]);
        parts[0] = next;
    }
    if (status == RAMET_OK) *out = parts[0];
    return status;
}

static ramet_status read_key_columns(void *context, uint64_t first, size_t count,
                                     rt_column **columns, ramet_error *err) {
    const key_columns *from = context;
    rt_run_reader reader = rt_run_reader_of(from->bases, from->run);
    ramet_status status = RAMET_OK;
    size_t done = 0;
    for (; done < from->schema->key_count; done++) {
        status = read_across(&reader, from->schema->key[done], (uint32_t)first,
                             (uint32_t)(first + count), &columns[done], err);
        if (status != RAMET_OK) break;
    }
    while (status != RAMET_OK && done-- > 0) {
        rt_unref(columns[done]);
        columns[done] = NULL;
    }
    rt_run_reader_release(&reader);
    return status;
}

static rt_key_source source_of(key_columns *from) {
    return (rt_key_source){from->bases,      &from->run->segment->keys,
                           from->run->rows,  from->schema->key_count,
                           read_key_columns, from};
}

static uint32_t find_logged(const rt_run *run, rt_bytes key) {
    const uint64_t *row = rt_map_find(&run->logged->keys, key);
    return row ? (uint32_t)*row : RT_NO_ROW;
}

ramet_status rt_run_find(const rt_bases *bases, const rt_schema *schema, const rt_run *run,
                         rt_bytes key, uint32_t *row, ramet_error *err) {
    if (run->logged) {
        *row = find_logged(run, key);
        return RAMET_OK;
    }
    key_columns from = {bases, schema, run};
    rt_key_source source = source_of(&from);
    return rt_expired_if_gone(rt_keys_find_one(&source, key, row, err), err);
}

ramet_status rt_run_find_many(const rt_bases *bases, const rt_schema *schema, const rt_run *run,
                              const rt_keys *keys, const uint32_t *which, size_t count,
                              uint32_t *rows, ramet_error *err) {
    if (run->logged) {
        for (size_t i = 0; i < count; i++) rows[i] = find_logged(run, rt_keys_at(keys, which[i]));
        return RAMET_OK;
    }
    key_columns from = {bases, schema, run};
    rt_key_source source = source_of(&from);
    return rt_expired_if_gone(rt_keys_find(&source, keys, which, count, rows, err), err);
}

ramet_status rt_run_keys(rt_run_reader *reader, const rt_schema *schema, uint32_t first,
                         uint32_t *end, rt_keys *keys, ramet_error *err) {
    const rt_columns key = rt_schema_key(schema);
    rt_column *columns[RT_MAX_KEY_COLUMNS] = {NULL};
    *end = reader->run->rows;
    ramet_status status = rt_run_stretch(reader, &key, first, end, err);
    for (size_t i = 0; i < key.count && status == RAMET_OK; i++) {
        status = rt_run_read(reader, key.items[i], first, *end - first, &columns[i], err);
        if (status == RAMET_OK && columns[i]->null_count) {
            status =
                rt_fail(err, RAMET_CORRUPT, "a segment of \"%s\" has a null key", schema->name);
        }
    }
    keys->bytes.len = keys->ends.count = 0;
    if (status == RAMET_OK) status = rt_keys_add(keys, columns, key.count, err);
    for (size_t i = 0; i < key.count; i++) rt_unref(columns[i]);
    return status;
}
