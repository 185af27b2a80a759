/* Fetching any number of rows in bounded memory. How wide they are is only known once they have
 * been read, so each batch is sized by the one before, and one that turns out far too large is
 * given up early, and tried again with fewer rows. */
#include "read/lookup.h"
#include "segment/read.h"
#include "segment/write.h"

enum {
    BATCH_BYTES = RT_GROUP_BYTES / 4 * 3,
    MANY_ROWS = 1024, /* So many make a batch of their own. */
    FEW_ROWS = 64,    /* So many are worth caching, however wide. */
    /* A page holds few values of this size, so no later batch gains from its being cached. */
    WIDE_BYTES = 512
};

typedef struct {
    rt_stream stream;
    const rt_bases *bases;
    const rt_table *table;
    rt_columns columns;
    const rt_pick *picks;
    size_t count;
    size_t done;
    uint64_t default_bytes; /* Of a row that no file holds. */
    uint64_t row_bytes;     /* Expected of the next rows; 0 before any guess. */
    rt_stream *fetched;
} batches;

static void destroy_batches(void *object) {
    batches *self = object;
    rt_unref(self->fetched);
    rt_free(self->columns.items);
    rt_unref(self->table);
    rt_unref(self->bases);
    rt_field_release(&self->stream.schema);
}

/* Of the next rows, how many lie one after another in a run. */
static size_t count_adjacent(const batches *self) {
    const rt_pick *picks = self->picks + self->done;
    size_t most = picks->part == RT_NO_PART ? 0 : RT_MIN(self->count - self->done, RT_GROUP_ROWS);
    size_t count = 0;
    while (count < most && picks[count].part == picks->part &&
           picks[count].row == picks->row + count) {
        count++;
    }
    return count;
}

/* Writers end a group early only when it is full. */
static ramet_status guess_row_bytes(batches *self, ramet_error *err) {
    const rt_pick *pick = self->picks + self->done;
    while (pick + 1 < self->picks + self->count && pick->part == RT_NO_PART) pick++;
    if (pick + 1 == self->picks + self->count) return RAMET_OK;
    rt_run_reader reader = rt_run_reader_of(self->bases, self->table->runs.items[pick->part]);
    uint32_t end = reader.run->rows;
    ramet_status status = rt_run_stretch(&reader, &self->columns, 0, &end, err);
    if (end < reader.run->rows) self->row_bytes = RT_GROUP_BYTES / end;
    rt_run_reader_release(&reader);
    return status;
}

static bool is_wide(const batches *self) {
    return self->count > FEW_ROWS && self->row_bytes >= WIDE_BYTES;
}

/* Up to `count` adjacent rows need neither sorting nor copying. */
static ramet_status read_stretch(batches *self, size_t count, rt_column **out, ramet_error *err) {
    rt_pick first = self->picks[self->done];
    rt_run_reader reader = rt_run_reader_of(self->bases, self->table->runs.items[first.part]);
    reader.once = is_wide(self);
    uint32_t end = first.row + (uint32_t)count;
    rt_column *batch = NULL;
    ramet_status status = rt_run_stretch(&reader, &self->columns, first.row, &end, err);
    count = end - first.row;
    if (status == RAMET_OK) status = rt_column_new(self->stream.schema.type, count, &batch, err);
    for (size_t i = 0; i < self->columns.count && status == RAMET_OK; i++) {
        status = rt_run_read(&reader, self->columns.items[i], first.row, (uint32_t)count,
                             &batch->children[i], err);
    }
    if (status == RAMET_OK) {
        self->row_bytes = rt_column_bytes(batch) / count;
        self->done += count;
    }
    rt_run_reader_release(&reader);
    return rt_column_finish(batch, status, out);
}

static ramet_status fetch(batches *self, ramet_error *err) {
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && !self->fetched) {
        uint64_t row_bytes = RT_MAX(RT_MAX(self->row_bytes, self->default_bytes), 1);
        size_t count = RT_MIN(BATCH_BYTES / row_bytes + 1, RT_GROUP_ROWS);
        count = RT_MIN(count, self->count - self->done);
        rt_gather_bound bound = {.limit = count > 1 ? 2 * (size_t)RT_GROUP_BYTES : SIZE_MAX,
                                 .once = is_wide(self)};
        status =
            rt_table_gather_within(self->bases, self->table, &self->columns,
                                   self->picks + self->done, count, &bound, &self->fetched, err);
        self->row_bytes = bound.bytes / RT_MAX(count, 1) * (self->fetched ? 1 : 2);
        if (self->fetched) self->done += count;
    }
    return status;
}

static ramet_status next_batch(rt_stream *stream, rt_column **out, ramet_error *err) {
    batches *self = (batches *)stream;
    *out = NULL;
    ramet_status status = self->fetched ? self->fetched->next(self->fetched, out, err) : RAMET_OK;
    if (status != RAMET_OK || *out) return status;
    rt_unref(self->fetched);
    self->fetched = NULL;
    if (self->done == self->count) return RAMET_OK;
    if (self->done == 0) status = guess_row_bytes(self, err);
    if (status != RAMET_OK) return status;
    /* A gather asks a remote file for all its columns at once. */
    size_t adjacent = count_adjacent(self);
    if (adjacent >= MANY_ROWS &&
        (self->columns.count <= 1 ||
         !rt_run_is_remote(self->bases, self->table->runs.items[self->picks[self->done].part]))) {
        return read_stretch(self, adjacent, out, err);
    }
    status = fetch(self, err);
    return status == RAMET_OK ? self->fetched->next(self->fetched, out, err) : status;
}

ramet_status rt_table_gather_lazily(const rt_bases *bases, const rt_table *table,
                                    const rt_columns *columns, const rt_pick *picks, size_t count,
                                    rt_stream **out, ramet_error *err) {
    batches *self = rt_object_new(sizeof *self, destroy_batches);
    if (!self) return rt_no_memory(err);
    self->stream.next = next_batch;
    self->bases = rt_ref(bases);
    self->table = rt_ref(table);
    self->picks = picks;
    self->count = count;
    for (size_t i = 0; i < columns->count; i++) {
        self->default_bytes += rt_column_default_bytes(columns->items[i]);
    }
    ramet_status status = rt_columns_add(&self->columns, columns, err);
    if (status == RAMET_OK) {
        status = rt_columns_field(columns, table->schema, true, &self->stream.schema, err);
    }
    if (status == RAMET_OK) *out = rt_ref(self);
    rt_unref(self);
    return status;
}
