/* Many keys are sought in stages: the root gives their sections, the filters of those drop most
 * that are absent, and the rest are ranked by page. A file without sections is one section. */
#include "index/seek.h"

#include "index/sections.h"

enum {
    BLOOM_AHEAD = 16,
    WAVE_SECTIONS = 2048, /* So many footers are held at once. */
    JOINED_GAP_BYTES = 128 << 10,
    JOINED_BYTES = 2 << 20
};

/* Replaces the open root with the section for `key`, or sets `exists` to false. */
static ramet_status descend(rt_sorted *sorted, rt_bytes key, bool *exists, ramet_error *err) {
    rt_sorted root = *sorted;
    rt_cursor cursor;
    rt_section section;
    rt_cursor_start(&cursor, &root);
    ramet_status status = rt_cursor_seek(&cursor, key, err);
    *exists = status == RAMET_OK && cursor.valid;
    if (*exists) status = rt_section_at(&cursor, &section, err);
    rt_cursor_release(&cursor);
    if (status != RAMET_OK || !*exists) return status;
    rt_sorted_close(&root);
    return rt_sorted_open_at(root.bases, root.file, &section, RT_FILE_KEYS, NULL, sorted, err);
}

ramet_status rt_keys_seek_one(const rt_bases *bases, const rt_sidecar *sidecar, rt_bytes key,
                              rt_found_fn found, void *context, ramet_error *err) {
    rt_sorted sorted;
    bool exists = true;
    ramet_status status = rt_sorted_open(bases, sidecar, sidecar->file.kind, &sorted, err);
    if (status == RAMET_OK && sidecar->file.kind == RT_FILE_SPAN)
        status = descend(&sorted, key, &exists, err);
    if (status != RAMET_OK || !exists) goto done;
    /* The fences are searched while the filter's line is on its way from memory. */
    rt_bloom bloom = sorted.footer->bloom;
    uint64_t hash = rt_bloom_hash(key);
    __builtin_prefetch(rt_bloom_line(bloom, hash));
    size_t page = rt_sorted_page_of(&sorted, key);
    if (rt_bloom_admits(bloom, hash)) {
        rt_cursor cursor;
        rt_cursor_start(&cursor, &sorted);
        status = rt_cursor_seek_in(&cursor, page, key, err);
        if (status == RAMET_OK) status = found(context, 0, key, &cursor, err);
        rt_cursor_release(&cursor);
    }
done:
    rt_sorted_close(&sorted);
    return status;
}

/* A section, and the keys in `left` that may be in it. */
typedef struct {
    rt_section place;
    rt_sorted sorted;
    size_t first;
    size_t end;
} part;

/* Parts or keys that one read serves. */
typedef struct {
    size_t first;
    size_t count;
    uint64_t start;
    uint64_t end;
} group;

typedef struct {
    const rt_keys *keys;
    const uint32_t *which;
    rt_found_fn found;
    void *context;
    rt_sorted whole;
    bool remote;
    rt_ranked *left; /* Once admitted, a key's rank is its part and then its page. */
    size_t count;
    RT_VEC(part) parts;
    RT_VEC(group) groups;
} seeking;

static rt_bytes key_of(const seeking *job, size_t at) {
    return rt_keys_at(job->keys, job->which[job->left[at].index]);
}

/* Adds an item that needs those bytes. False if memory ran out. */
static bool add_to_groups(seeking *job, size_t item, uint64_t start, uint64_t end) {
    const group own = {item, 1, start, end};
    if (job->groups.count == 0) return rt_vec_push(&job->groups, own);
    group *last = &job->groups.items[job->groups.count - 1];
    bool joins = last->first + last->count == item && start >= last->start &&
                 (start < last->end || (job->remote && start - last->end <= JOINED_GAP_BYTES &&
                                        end - last->start <= JOINED_BYTES));
    if (!joins) return rt_vec_push(&job->groups, own);
    last->count++;
    last->end = RT_MAX(last->end, end);
    return true;
}

static rt_window window_of(const seeking *job, const group *items) {
    return job->remote ? (rt_window){.ahead = items->end - items->start, .end = items->end}
                       : (rt_window){0};
}

static ramet_status run_groups(seeking *job, rt_step_fn step, ramet_error *err) {
    ramet_status status = rt_parallel(rt_seek_pool(job->remote, job->groups.count),
                                      job->groups.count, step, job, err);
    job->groups.count = 0;
    return status;
}

/* A key is hashed some turns before it is tested, and its line comes from memory meanwhile. */
static void keep_admitted(const seeking *job, size_t number) {
    part *keys = &job->parts.items[number];
    const rt_footer *footer = keys->sorted.footer;
    rt_bloom bloom = footer->bloom;
    size_t kept = keys->first;
    for (size_t i = keys->first, hashed = i; i < keys->end; i++) {
        for (; bloom.count && hashed < RT_MIN(i + BLOOM_AHEAD, keys->end); hashed++) {
            job->left[hashed].rank = rt_bloom_hash(key_of(job, hashed));
            __builtin_prefetch(rt_bloom_line(bloom, job->left[hashed].rank));
        }
        if (!rt_bloom_admits(bloom, job->left[i].rank)) continue;
        uint64_t page = rt_sorted_page_of(&keys->sorted, key_of(job, i));
        if (page < footer->page_count)
            job->left[kept++] = (rt_ranked){number << 32 | page, job->left[i].index};
    }
    keys->end = kept;
}

static ramet_status ask_filters(void *context, size_t index, ramet_error *err) {
    const seeking *job = context;
    const group *parts = &job->groups.items[index];
    rt_window window = window_of(job, parts);
    ramet_status status = RAMET_OK;
    for (size_t i = parts->first; i < parts->first + parts->count && status == RAMET_OK; i++) {
        part *keys = &job->parts.items[i];
        status = rt_sorted_open_at(job->whole.bases, job->whole.file, &keys->place, RT_FILE_KEYS,
                                   window.ahead ? &window : NULL, &keys->sorted, err);
        if (status == RAMET_OK) keep_admitted(job, i);
    }
    rt_buffer_release(&window.bytes);
    return status;
}

static ramet_status search_pages(void *context, size_t index, ramet_error *err) {
    const seeking *job = context;
    const group *keys = &job->groups.items[index];
    rt_cursor cursor;
    rt_cursor_start(&cursor, NULL);
    cursor.window = window_of(job, keys);
    ramet_status status = RAMET_OK;
    for (size_t i = keys->first; i < keys->first + keys->count && status == RAMET_OK; i++) {
        const rt_sorted *sorted = &job->parts.items[job->left[i].rank >> 32].sorted;
        rt_bytes key = key_of(job, i);
        if (cursor.sorted != sorted) rt_cursor_enter(&cursor, sorted);
        status = rt_cursor_seek_in(&cursor, (uint32_t)job->left[i].rank, key, err);
        if (status == RAMET_OK)
            status = job->found(job->context, job->left[i].index, key, &cursor, err);
    }
    rt_cursor_release(&cursor);
    return status;
}

static ramet_status search_admitted(seeking *job, ramet_error *err) {
    size_t at = job->parts.items[0].first;
    for (const part *keys = job->parts.items; keys < job->parts.items + job->parts.count; keys++) {
        const rt_sorted *sorted = &keys->sorted;
        for (size_t i = keys->first; i < keys->end; i++, at++) {
            job->left[at] = job->left[i];
            const rt_page_ref *page = &sorted->footer->pages[(uint32_t)job->left[at].rank];
            if (!add_to_groups(job, at, sorted->offset + page->offset,
                               sorted->offset + page[1].offset))
                return rt_no_memory(err);
        }
    }
    return run_groups(job, search_pages, err);
}

static void drop_parts(seeking *job) {
    while (job->parts.count) rt_sorted_close(&job->parts.items[--job->parts.count].sorted);
}

static ramet_status search_whole(seeking *job, ramet_error *err) {
    if (!rt_vec_push(&job->parts, (part){.sorted = job->whole, .end = job->count}))
        return rt_no_memory(err);
    rt_ref(job->whole.footer);
    keep_admitted(job, 0);
    ramet_status status = rt_sort_ranked(job->left, job->parts.items[0].end, err);
    return status == RAMET_OK ? search_admitted(job, err) : status;
}

static ramet_status order_keys(seeking *job, ramet_error *err) {
    size_t ordered = 1;
    while (ordered < job->count &&
           rt_bytes_compare(key_of(job, ordered - 1), key_of(job, ordered)) <= 0)
        ordered++;
    if (ordered == job->count) return RAMET_OK;
    rt_keys copy = {0};
    rt_ranked *order = NULL;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < job->count && status == RAMET_OK; i++)
        status = rt_keys_push(&copy, key_of(job, i), err);
    if (status == RAMET_OK) status = rt_sort_keys(&copy, &order, err);
    rt_keys_release(&copy);
    if (status != RAMET_OK) return status;
    for (size_t i = 0; i < job->count; i++) order[i].index = job->left[order[i].index].index;
    rt_free(job->left);
    job->left = order;
    return RAMET_OK;
}

/* Adds the section of the key at `next`, and moves that past its keys. */
static ramet_status add_part(seeking *job, rt_cursor *root, size_t *next, ramet_error *err) {
    part keys = {.first = *next, .end = *next + 1};
    ramet_status status = rt_cursor_seek(root, key_of(job, *next), err);
    *next = job->count;
    if (status != RAMET_OK || !root->valid) return status;
    status = rt_section_at(root, &keys.place, err);
    if (status != RAMET_OK) return status;
    while (keys.end < job->count && rt_bytes_compare(key_of(job, keys.end), root->key) <= 0)
        keys.end++;
    *next = keys.end;
    const rt_fingerprint *footer = &keys.place.end;
    bool added =
        add_to_groups(job, job->parts.count, footer->size - footer->footer_bytes, footer->size) &&
        rt_vec_push(&job->parts, keys);
    return added ? RAMET_OK : rt_no_memory(err);
}

static ramet_status search_sections(seeking *job, ramet_error *err) {
    rt_cursor root;
    rt_cursor_start(&root, &job->whole);
    if (job->remote) root.window.ahead = JOINED_BYTES;
    ramet_status status = order_keys(job, err);
    for (size_t next = 0; next < job->count && status == RAMET_OK;) {
        while (next < job->count && job->parts.count < WAVE_SECTIONS && status == RAMET_OK) {
            status = add_part(job, &root, &next, err);
        }
        if (status == RAMET_OK) status = run_groups(job, ask_filters, err);
        if (status == RAMET_OK && job->parts.count) status = search_admitted(job, err);
        drop_parts(job);
    }
    rt_cursor_release(&root);
    return status;
}

ramet_status rt_keys_seek(const rt_bases *bases, const rt_key_index *index, const rt_keys *keys,
                          const uint32_t *which, size_t count, rt_found_fn found, void *context,
                          ramet_error *err) {
    const rt_file_ref *file = &index->sidecar.file;
    seeking job = {keys,
                   which,
                   found,
                   context,
                   .remote = rt_bases_is_remote(bases, file->base),
                   .left = rt_malloc_array(count, sizeof *job.left)};
    if (!job.left) return rt_no_memory(err);
    for (uint32_t i = 0; i < count; i++) {
        if (rt_key_index_covers(index, rt_keys_at(keys, which[i])))
            job.left[job.count++] = (rt_ranked){0, i};
    }
    ramet_status status =
        job.count ? rt_sorted_open(bases, &index->sidecar, file->kind, &job.whole, err) : RAMET_OK;
    if (status == RAMET_OK && job.count) {
        status = file->kind == RT_FILE_SPAN ? search_sections(&job, err) : search_whole(&job, err);
    }
    drop_parts(&job);
    rt_sorted_close(&job.whole);
    rt_free(job.parts.items);
    rt_free(job.groups.items);
    rt_free(job.left);
    return status;
}
