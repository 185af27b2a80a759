#include "write/spread.h"

#include "segment/read.h"

enum { NEW, OLD, FIRST_WINDOW_ROWS = 256 };

typedef struct {
    const rt_spread *spread;
    rt_editor *editor;
    rt_run_writer *writer;
    rt_run_reader reader;
    rt_columns wanted; /* The columns without the stamps. */
    uint32_t row;      /* The next to write. */
    size_t done;       /* Edited rows before it. */
    size_t window;     /* How many rows make about a group. */
    rt_column **parts; /* For each column, NEW and OLD. Either may be NULL. */
    rt_column **values;
    rt_pick_list picks;
} spreading;

static uint32_t edited_row(const spreading *job, size_t index) {
    const rt_rows *edited = &job->spread->edited;
    return job->done + index < edited->count ? edited->picks[job->done + index].row
                                             : job->spread->end;
}

static size_t edited_before(const spreading *job, uint32_t end) {
    size_t low = 0;
    for (size_t high = end - job->row; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (edited_row(job, middle) < end) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool needs_old(const spreading *job, const rt_column_def *column) {
    return job->spread->others != RT_SPREAD_FILLER || !column->field.nullable;
}

/* Lowers `end` to where the edited rows at hand run out, and gives how many they are. */
static ramet_status read_new(spreading *job, uint32_t *end, size_t *count, ramet_error *err) {
    size_t width = job->spread->columns->count;
    *count = edited_before(job, *end);
    if (*count == 0) return RAMET_OK;
    ramet_status status = rt_editor_next(job->editor, count, job->values, err);
    if (status == RAMET_OK && job->wanted.count < width) {
        status = rt_stamps_new(job->spread->stamp, *count, &job->values[width - 1], err);
    }
    *end = RT_MIN(*end, edited_row(job, *count));
    return status;
}

static ramet_status plan_picks(spreading *job, uint32_t end, ramet_error *err) {
    if (!rt_vec_reserve(&job->picks, end - job->row)) return rt_no_memory(err);
    job->picks.count = 0;
    for (uint32_t row = job->row, next = 0; row < end; row++) {
        if (row == edited_row(job, next)) {
            job->picks.items[job->picks.count++] = (rt_pick){NEW, next++};
        } else if (job->spread->others != RT_SPREAD_LIVE ||
                   !rt_bitmap_has(job->spread->run->deleted, row)) {
            job->picks.items[job->picks.count++] = (rt_pick){OLD, row - job->row};
        }
    }
    return RAMET_OK;
}

static ramet_status read_parts(spreading *job, uint32_t end, ramet_error *err) {
    const rt_columns *columns = job->spread->columns;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < columns->count && status == RAMET_OK; i++) {
        const rt_column_def *column = columns->items[i];
        rt_column **parts = &job->parts[2 * i];
        status =
            needs_old(job, column)
                ? rt_run_read(&job->reader, column, job->row, end - job->row, &parts[OLD], err)
                : rt_column_nulls(rt_stored_field(column).type, end - job->row, &parts[OLD], err);
        parts[NEW] = job->values[i] ? job->values[i] : rt_ref(parts[OLD]);
        job->values[i] = NULL;
    }
    return status;
}

static ramet_status write_values(spreading *job, ramet_error *err) {
    size_t width = job->spread->columns->count;
    size_t bytes = 1;
    for (size_t i = 0; i < width; i++) bytes += rt_column_bytes(job->values[i]);
    job->window = RT_MIN(job->values[0]->length * RT_GROUP_BYTES / bytes + 1, RT_GROUP_ROWS);
    return job->writer->add(job->writer, job->values, err);
}

static ramet_status write_mixed(spreading *job, uint32_t end, ramet_error *err) {
    size_t width = job->spread->columns->count;
    ramet_status status = plan_picks(job, end, err);
    if (status == RAMET_OK) status = read_parts(job, end, err);
    for (size_t done = 0; done < job->picks.count && status == RAMET_OK;) {
        for (size_t i = 0; i < width && status == RAMET_OK; i++) {
            rt_column **parts = &job->parts[2 * i];
            status = rt_column_gather(parts[OLD]->type, parts, 2, job->picks.items + done,
                                      job->picks.count - done, &job->values[i], err);
        }
        if (status == RAMET_OK) status = rt_values_trim(job->values, width, err);
        if (status == RAMET_OK) status = write_values(job, err);
        if (status == RAMET_OK) done += job->values[0]->length;
        rt_values_clear(job->values, width);
    }
    return status;
}

static ramet_status write_window(spreading *job, ramet_error *err) {
    const rt_spread *spread = job->spread;
    uint32_t end = job->row + (uint32_t)RT_MIN(spread->end - job->row, (uint32_t)RT_GROUP_ROWS);
    ramet_status status = RAMET_OK;
    if (edited_before(job, end) < end - job->row) {
        end = RT_MIN(end, job->row + (uint32_t)job->window);
        for (size_t i = 0; i < spread->columns->count && status == RAMET_OK; i++) {
            const rt_columns one = {&spread->columns->items[i], 1, 1};
            if (!needs_old(job, one.items[0])) continue;
            status = rt_run_stretch(&job->reader, &one, job->row, &end, err);
        }
    }
    size_t count = 0;
    if (status == RAMET_OK) status = read_new(job, &end, &count, err);
    if (status == RAMET_OK) {
        status = count == end - job->row ? write_values(job, err) : write_mixed(job, end, err);
    }
    rt_values_clear(job->values, spread->columns->count);
    rt_values_clear(job->parts, 2 * spread->columns->count);
    job->row = end;
    job->done += count;
    return status;
}

ramet_status rt_spread_write(const rt_spread *spread, rt_editor *editor, rt_run_writer *writer,
                             ramet_error *err) {
    size_t width = spread->columns->count;
    spreading job = {.spread = spread,
                     .editor = editor,
                     .writer = writer,
                     .reader = rt_run_reader_of(spread->edited.bases, spread->run),
                     .wanted = *spread->columns,
                     .row = spread->first,
                     .window = FIRST_WINDOW_ROWS,
                     .parts = rt_calloc(width, 2 * sizeof *job.parts),
                     .values = rt_calloc(width, sizeof *job.values)};
    job.reader.once = true;
    job.wanted.count -= spread->columns->items[width - 1]->id == 0;
    ramet_status status = job.parts && job.values
                              ? rt_editor_start(editor, spread->edited, &job.wanted, err)
                              : rt_no_memory(err);
    while (status == RAMET_OK && job.row < spread->end) status = write_window(&job, err);
    rt_run_reader_release(&job.reader);
    rt_free(job.picks.items);
    rt_free(job.values);
    rt_free(job.parts);
    return status;
}
