/* Testing rows against a filter in stages. A column is read only when a term needs it, and once few
 * rows are left, only in those. So the order of a filter's ANDs decides its cost, never its answer.
 */
#include "arrow/select.h"
#include "base/cache.h"
#include "blob/read.h"
#include "read/filter.h"

enum {
    FEW_ROWS = 32,                  /* From one row in this many down, decoding all costs more. */
    FILTER_PAYLOAD_BYTES = 64 << 20 /* Of blob columns, per evaluation. */
};

typedef struct {
    const rt_filter *filter;
    rt_run_reader *reader;
    rt_stretch rows;    /* It owns their list. */
    rt_column **stored; /* Of each input that has been read, those rows. */
    uint64_t *mask;     /* Those of them that have passed so far. */
} testing;

static bool wants_payloads(const rt_filter *filter, size_t input) {
    return filter->columns.items[input]->blob && !filter->expr->inputs[input].nulls_only;
}

/* Lists the set bits of a mask of `length` bits, counting from `first`. */
static size_t list_bits(const uint64_t *mask, size_t length, uint32_t first, uint32_t *out) {
    size_t count = 0;
    for (size_t i = 0; i < (length + 63) / 64; i++, first += 64) {
        if (mask[i] == UINT64_MAX) {
            for (uint32_t bit = 0; bit < 64; bit++) out[count + bit] = first + bit;
            count += 64;
            continue;
        }
        for (uint64_t bits = mask[i]; bits; bits &= bits - 1) {
            out[count++] = first + (uint32_t)__builtin_ctzll(bits);
        }
    }
    return count;
}

/* Turns places among the chosen rows into rows of the run. */
static void to_rows(const rt_stretch *rows, uint32_t *places, size_t count) {
    const rt_stretch chosen = *rows;
    for (size_t i = 0; i < count; i++) places[i] = rt_stretch_row(&chosen, places[i]);
}

/* Leaves only the `count` rows of the mask. */
static ramet_status drop_failed(testing *job, size_t count, ramet_error *err) {
    rt_buffer left;
    ramet_status status = rt_buffer_array(count, sizeof(uint32_t), &left, err);
    if (status != RAMET_OK) return status;
    uint32_t *places = (uint32_t *)left.data;
    list_bits(job->mask, job->rows.count, 0, places);
    for (size_t i = 0; i < job->filter->columns.count && status == RAMET_OK; i++) {
        rt_column *all = job->stored[i];
        job->stored[i] = NULL;
        if (all) status = rt_column_take(all, places, count, &job->stored[i], err);
        rt_unref(all);
    }
    to_rows(&job->rows, places, count);
    rt_stretch_release(&job->rows);
    job->rows.rows = left;
    job->rows.count = count;
    rt_mask_fill(job->mask, count);
    return status;
}

/* A test of a dictionary runs once for each entry. But the caller finds in the cache what the
 * filter has read, and wants plain values. */
static bool takes_codes(const rt_filter *filter, size_t input) {
    const rt_column_def *column = filter->columns.items[input];
    return !filter->expr->inputs[input].mixed && !column->blob &&
           !(rt_cache_budget(rt_content_cache()) && rt_columns_have(&filter->kept, column->id));
}

static ramet_status read_inputs(testing *job, size_t end_term, ramet_error *err) {
    const rt_filter *filter = job->filter;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < filter->columns.count && status == RAMET_OK; i++) {
        if (job->stored[i] || filter->expr->inputs[i].first_term >= end_term) continue;
        job->reader->coded = takes_codes(filter, i);
        status = rt_stretch_read(&job->rows, job->reader, filter->columns.items[i], &job->stored[i],
                                 err);
    }
    job->reader->coded = false;
    return status;
}

/* Evaluates the terms from `term` on for `count` rows from `first`, with their payloads. */
static ramet_status test_payloads(testing *job, size_t term, size_t first, size_t count,
                                  ramet_error *err) {
    const rt_filter *filter = job->filter;
    size_t width = filter->columns.count;
    rt_column **inputs = rt_calloc(width, sizeof *inputs);
    ramet_status status = inputs ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < width && status == RAMET_OK; i++) {
        if (!job->stored[i]) continue;
        status = rt_column_slice(job->stored[i], first, count, &inputs[i], err);
        if (status != RAMET_OK || !wants_payloads(filter, i)) continue;
        rt_column *descriptors = inputs[i];
        inputs[i] = NULL;
        status = rt_blob_resolve(filter->bases, descriptors, filter->columns.items[i]->field.type,
                                 &inputs[i], err);
        status = rt_expired_if_gone(status, err);
        rt_unref(descriptors);
    }
    rt_mask_fill(job->mask, count);
    if (status == RAMET_OK) {
        status = rt_expr_narrow(filter->expr, term, filter->expr->term_count, inputs, count,
                                job->mask, err);
    }
    rt_unref_array(inputs, width);
    return status;
}

/* The last stage has all the terms from the first that reads a payload, so that each is read once.
 */
static ramet_status last_stage(testing *job, size_t term, uint32_t *passed, size_t *found,
                               ramet_error *err) {
    const rt_filter *filter = job->filter;
    ramet_status status = read_inputs(job, filter->expr->term_count, err);
    for (size_t first = 0, count; first < job->rows.count && status == RAMET_OK; first += count) {
        count = job->rows.count - first;
        for (size_t i = 0; i < filter->columns.count; i++) {
            if (!job->stored[i] || !wants_payloads(filter, i)) continue;
            size_t fitting = rt_blob_rows_within(job->stored[i], first, FILTER_PAYLOAD_BYTES);
            count = RT_MIN(count, fitting);
        }
        status = test_payloads(job, term, first, count, err);
        if (status == RAMET_OK)
            *found += list_bits(job->mask, count, (uint32_t)first, passed + *found);
    }
    return status;
}

static ramet_status run_stages(testing *job, uint32_t *passed, size_t *found, ramet_error *err) {
    const rt_expr *expr = job->filter->expr;
    rt_mask_fill(job->mask, job->rows.count);
    for (size_t term = 0, end; term < expr->term_count; term = end) {
        /* A stage ends before the next term that reads a new input. */
        bool payloads = false;
        end = expr->term_count;
        for (size_t i = 0; i < expr->input_count; i++) {
            size_t first = expr->inputs[i].first_term;
            if (first > term) end = RT_MIN(end, first);
            payloads |= first == term && wants_payloads(job->filter, i);
        }
        size_t left = job->rows.count;
        if (term > 0) left = rt_bits_count((const uint8_t *)job->mask, left);
        if (left == 0) return RAMET_OK;
        /* Pages of a remote chunk take a request as all of it does, and are not cached. */
        bool few = left <= job->rows.count / FEW_ROWS &&
                   !rt_run_is_remote(job->filter->bases, job->reader->run);
        bool drops = payloads ? left < job->rows.count : few;
        ramet_status status = drops ? drop_failed(job, left, err) : RAMET_OK;
        if (status == RAMET_OK && payloads) return last_stage(job, term, passed, found, err);
        if (status == RAMET_OK) status = read_inputs(job, end, err);
        if (status == RAMET_OK) {
            status = rt_expr_narrow(expr, term, end, job->stored, job->rows.count, job->mask, err);
        }
        if (status != RAMET_OK) return status;
    }
    *found = list_bits(job->mask, job->rows.count, 0, passed);
    return RAMET_OK;
}

ramet_status rt_filter_test(const rt_filter *filter, rt_run_reader *reader,
                            const rt_stretch *stretch, uint32_t *passed, size_t *count,
                            ramet_error *err) {
    testing job = {filter, reader, *stretch, rt_calloc(filter->columns.count, sizeof *job.stored),
                   rt_malloc_array((stretch->count + 63) / 64, sizeof *job.mask)};
    rt_ref(job.rows.rows.owner);
    *count = 0;
    ramet_status status =
        job.stored && job.mask ? run_stages(&job, passed, count, err) : rt_no_memory(err);
    to_rows(&job.rows, passed, *count);
    rt_stretch_release(&job.rows);
    rt_free(job.mask);
    rt_unref_array(job.stored, filter->columns.count);
    return status;
}
