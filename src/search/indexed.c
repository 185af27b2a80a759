#include "search/indexed.h"

#include "base/lock.h"
#include "search/ivf/probe.h"

/* A file is not used if less than one of this many of its rows pass, or fewer than so many for each
 * row wanted: reading just those is then quicker. */
enum { NARROW_SHARE = 512, NARROW_PER_ROW = 8 };

typedef struct {
    const rt_vector_search *search;
    rt_covers covers;
    rt_lock lock; /* Guards `passing`. */
    rt_stretches passing;
    rt_probed_file *files;
    size_t file_count;
    /* For each run: */
    bool *measured;
    struct use {
        rt_probed_file *file;
        uint64_t first;
    } * uses;
} plan;

static ramet_status keep_stretch(void *context, const rt_stretch *stretch, ramet_error *err) {
    plan *self = context;
    rt_lock_take(&self->lock);
    bool kept = rt_vec_push(&self->passing, *stretch);
    rt_lock_drop(&self->lock);
    if (kept) rt_ref(stretch->rows.owner);
    return kept ? RAMET_OK : rt_no_memory(err);
}

static void assign_runs(plan *self, const rt_cover *cover, rt_probed_file *file) {
    for (size_t i = 0; i < cover->members.count; i++) {
        const rt_cover_member *member = &cover->members.items[i];
        self->uses[member->run] = (struct use){file, member->first};
    }
}

/* Keeps the files that are worth probing. */
static ramet_status choose_files(plan *self, bool filtered, ramet_error *err) {
    const rt_covers *covers = &self->covers;
    uint64_t *passing = rt_calloc(self->search->scope->table->runs.count, sizeof *passing);
    if (!passing) return rt_no_memory(err);
    for (size_t i = 0; i < self->passing.count; i++)
        passing[self->passing.items[i].run] += self->passing.items[i].count;
    for (const rt_cover *cover = covers->items; cover < covers->items + covers->count; cover++) {
        uint64_t rows = filtered ? 0 : cover->live_rows;
        for (size_t i = 0; i < cover->members.count; i++)
            rows += passing[cover->members.items[i].run];
        if (rows <= cover->rows / NARROW_SHARE ||
            rows <= NARROW_PER_ROW * self->search->rankings->capacity)
            continue;
        self->files[self->file_count++].cover = cover;
    }
    rt_free(passing);
    return RAMET_OK;
}

static ramet_status open_file(void *context, size_t index, ramet_error *err) {
    const plan *self = context;
    rt_probed_file *one = &self->files[index];
    const rt_cover *cover = one->cover;
    const rt_ivf_header *header = &one->file.header;
    ramet_status status = rt_ivf_open(self->search->scope->bases, cover->sidecar,
                                      self->search->kernel, &one->file, err);
    const rt_cover_member *last = &cover->members.items[cover->members.count - 1];
    if (status == RAMET_OK && (last->first > header->rows || last->reach > header->rows ||
                               header->space.metric != self->search->job.metric)) {
        return rt_sorted_malformed(&one->file.sorted, err);
    }
    return rt_expired_if_gone(status, err);
}

static ramet_status open_files(plan *self, ramet_error *err) {
    rt_pool pool = self->search->scope->bases->remote ? RT_POOL_IO : RT_POOL_NONE;
    ramet_status status = rt_parallel(pool, self->file_count, open_file, self, err);
    /* In a column of plain lists, a file may be of vectors of another size. Measuring its rows says
     * so, if any of them are left. */
    for (size_t i = self->file_count; i-- > 0 && status == RAMET_OK;) {
        if (self->files[i].file.header.space.given == self->search->job.dimensions) continue;
        rt_ivf_close(&self->files[i].file);
        memmove(&self->files[i], &self->files[i + 1],
                (--self->file_count - i) * sizeof *self->files);
    }
    for (size_t i = 0; i < self->file_count; i++)
        assign_runs(self, self->files[i].cover, &self->files[i]);
    return status;
}

static void mark_stretch(const rt_stretch *stretch, uint64_t first, uint64_t *bits) {
    /* The rows ascend, so a word is gathered apart from memory. */
    uint64_t word = 0;
    size_t at = (first + stretch->first) / 64;
    for (size_t i = 0; i < stretch->count; i++) {
        uint64_t row = first + rt_stretch_row(stretch, i);
        if (row / 64 != at) {
            bits[at] |= word;
            word = 0;
            at = row / 64;
        }
        word |= (uint64_t)1 << row % 64;
    }
    bits[at] |= word;
}

static ramet_status mark_passing(plan *self, ramet_error *err) {
    for (rt_probed_file *one = self->files; one < self->files + self->file_count; one++) {
        one->passing = rt_calloc(one->file.header.rows / 64 + 1, sizeof *one->passing);
        if (!one->passing) return rt_no_memory(err);
    }
    for (size_t i = 0; i < self->passing.count; i++) {
        const struct use *use = &self->uses[self->passing.items[i].run];
        if (use->file) mark_stretch(&self->passing.items[i], use->first, use->file->passing);
    }
    return RAMET_OK;
}

/* Measures the runs that have a file, or those that have none. */
static ramet_status measure(plan *self, const rt_vector_search *search, bool with_file,
                            ramet_error *err) {
    bool any = false;
    for (size_t i = 0; i < search->scope->table->runs.count; i++) {
        any |= self->measured[i] = (self->uses[i].file != NULL) == with_file;
    }
    const rt_stretches *passing = search->scope->filter.where ? &self->passing : NULL;
    return any ? rt_exact_rank(search, self->measured, passing, err) : RAMET_OK;
}

static ramet_status rank(plan *self, double recall, ramet_error *err) {
    const rt_vector_search *search = self->search;
    bool filtered = search->scope->filter.where;
    ramet_status status = RAMET_OK;
    if (filtered) {
        rt_lock_init(&self->lock, NULL);
        status = rt_scope_visit(search->scope, search->column, keep_stretch, self, err);
        rt_lock_destroy(&self->lock);
    }
    if (status == RAMET_OK) status = choose_files(self, filtered, err);
    if (status == RAMET_OK) status = open_files(self, err);
    if (status == RAMET_OK && filtered) status = mark_passing(self, err);
    if (status == RAMET_OK) status = measure(self, search, false, err);
    if (status != RAMET_OK || self->file_count == 0) return status;
    status = rt_probe(search, self->files, self->file_count, recall, err);
    for (size_t q = 0; q < search->job.query_count && status == RAMET_OK; q++) {
        const rt_vector_search one = rt_vector_search_of(search, q);
        if (!rt_probe_takes(search, q)) status = measure(self, &one, true, err);
    }
    return status;
}

ramet_status rt_indexed_rank(const rt_vector_search *search, double recall, ramet_error *err) {
    const rt_table *table = search->scope->table;
    plan self = {.search = search};
    ramet_status status = rt_covers_find(table, search->column, &self.covers, err);
    if (status == RAMET_OK && self.covers.count == 0) {
        status = rt_exact_rank(search, NULL, NULL, err);
    } else if (status == RAMET_OK) {
        self.files = rt_calloc(self.covers.count, sizeof *self.files);
        self.measured = rt_calloc(table->runs.count, sizeof *self.measured);
        self.uses = rt_calloc(table->runs.count, sizeof *self.uses);
        status =
            self.files && self.measured && self.uses ? rank(&self, recall, err) : rt_no_memory(err);
    }
    for (size_t i = 0; self.files && i < self.file_count; i++) {
        rt_ivf_close(&self.files[i].file);
        rt_free(self.files[i].passing);
    }
    for (size_t i = 0; i < self.passing.count; i++) rt_stretch_release(&self.passing.items[i]);
    rt_free(self.passing.items);
    rt_free(self.uses);
    rt_free(self.measured);
    rt_free(self.files);
    rt_covers_release(&self.covers);
    return status;
}
