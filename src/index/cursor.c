/* Searches and walks the entries of a sorted file. */
#include "index/sorted.h"

enum { CACHE_LINE_BYTES = 64, SCANNED_BYTES = 6 * CACHE_LINE_BYTES };

typedef struct {
    size_t shared; /* Bytes of the previous key that come before the suffix. */
    rt_bytes suffix;
    rt_bytes value;
} entry;

static inline uint64_t get_length(rt_in *in) {
    if (in->len == 0 || in->data[0] >= 0x80) return rt_get_varint(in);
    in->len--;
    return *in->data++;
}

static inline entry get_entry(rt_in *in, size_t value_bytes) {
    entry next;
    next.shared = get_length(in);
    next.suffix = rt_get(in, get_length(in));
    next.value = rt_get(in, value_bytes ? value_bytes : get_length(in));
    return next;
}

/* Whether `a` comes before `b`, given how many leading bytes they share. */
static inline bool is_before(rt_bytes a, rt_bytes b, size_t shared) {
    return shared < b.len && (shared == a.len || a.data[shared] < b.data[shared]);
}

static inline rt_in entries_from(const rt_page *page, size_t restart) {
    uint16_t offset;
    memcpy(&offset, page->data + (restart + 1) * sizeof offset, sizeof offset);
    if (offset >= page->entry_bytes) return (rt_in){.failed = true};
    const uint8_t *entries = page->data + (page->restart_count + 1) * sizeof offset;
    return (rt_in){entries + offset, page->entry_bytes - offset, false};
}

/* The entries from the last restart that comes before `key`, or from the first. */
static rt_in entries_near(const rt_page *page, rt_bytes key) {
    for (size_t i = 0; i < page->restart_count; i++) __builtin_prefetch(entries_from(page, i).data);
    size_t first = 0;
    for (size_t count = page->restart_count; count > 1; count -= count / 2) {
        rt_in in = entries_from(page, first + count / 2);
        get_length(&in);
        rt_bytes whole = rt_get(&in, get_length(&in));
        first += is_before(whole, key, rt_bytes_shared(whole, key)) * (count / 2);
    }
    rt_in near = entries_from(page, first);
    for (size_t at = 0; at < RT_MIN(near.len, SCANNED_BYTES); at += CACHE_LINE_BYTES) {
        __builtin_prefetch(near.data + at);
    }
    return near;
}

void rt_cursor_start(rt_cursor *cursor, const rt_sorted *sorted) {
    memset(cursor, 0, offsetof(rt_cursor, key_room));
    cursor->sorted = sorted;
    cursor->key.data = cursor->key_room;
}

void rt_cursor_enter(rt_cursor *cursor, const rt_sorted *sorted) {
    rt_unref(cursor->page);
    cursor->sorted = sorted;
    cursor->page = NULL;
    cursor->page_index = SIZE_MAX;
    cursor->rest = (rt_in){0};
    cursor->valid = false;
}

void rt_cursor_release(rt_cursor *cursor) {
    rt_unref(cursor->page);
    rt_buffer_release(&cursor->window.bytes);
}

static ramet_status turn_to(rt_cursor *cursor, size_t index, rt_window *window, ramet_error *err) {
    if (cursor->page && cursor->page_index == index) return RAMET_OK;
    rt_unref(cursor->page);
    cursor->page = NULL;
    cursor->page_index = index;
    return rt_sorted_page(cursor->sorted, index, window, &cursor->page, err);
}

static ramet_status stop_at(rt_cursor *cursor, const entry *found, ramet_error *err) {
    if (cursor->rest.failed || found->shared > cursor->key.len ||
        found->suffix.len > RT_MAX_KEY_BYTES - found->shared) {
        return rt_sorted_malformed(cursor->sorted, err);
    }
    rt_copy_short(cursor->key_room + found->shared, found->suffix.data, found->suffix.len);
    cursor->key.len = found->shared + found->suffix.len;
    cursor->value = found->value;
    cursor->valid = true;
    return RAMET_OK;
}

ramet_status rt_cursor_next(rt_cursor *cursor, ramet_error *err) {
    const rt_footer *footer = cursor->sorted->footer;
    cursor->valid = false;
    if (cursor->rest.len == 0) {
        if (cursor->page_index + 1 >= footer->page_count) return RAMET_OK;
        ramet_status status = turn_to(cursor, cursor->page_index + 1, &cursor->window, err);
        if (status != RAMET_OK) return status;
        cursor->rest = entries_from(cursor->page, 0);
        cursor->key.len = 0;
    }
    entry next = get_entry(&cursor->rest, footer->value_bytes);
    return stop_at(cursor, &next, err);
}

ramet_status rt_cursor_seek_in(rt_cursor *cursor, size_t page, rt_bytes key, ramet_error *err) {
    const rt_footer *footer = cursor->sorted->footer;
    cursor->valid = false;
    if (page >= footer->page_count) return RAMET_OK;
    ramet_status status = turn_to(cursor, page, cursor->window.ahead ? &cursor->window : NULL, err);
    if (status != RAMET_OK) return status;
    /* No key is put together on the way. An entry that keeps more of its predecessor than that had
     * in common with `key` comes before `key` for the same reason. */
    rt_in in = entries_near(cursor->page, key);
    size_t matched = 0;
    while (in.len) {
        entry next = get_entry(&in, footer->value_bytes);
        if (next.shared > matched) continue;
        rt_bytes wanted = {next.shared ? key.data + next.shared : key.data, key.len - next.shared};
        size_t same = rt_bytes_shared(next.suffix, wanted);
        if (!is_before(next.suffix, wanted, same)) {
            cursor->rest = in;
            cursor->key.len = RT_MIN(next.shared, RT_MAX_KEY_BYTES);
            rt_copy(cursor->key_room, key.data, cursor->key.len);
            return stop_at(cursor, &next, err);
        }
        matched = next.shared + same;
    }
    cursor->rest = in;
    return in.failed ? rt_sorted_malformed(cursor->sorted, err) : rt_cursor_next(cursor, err);
}

ramet_status rt_cursor_seek(rt_cursor *cursor, rt_bytes key, ramet_error *err) {
    return rt_cursor_seek_in(cursor, rt_sorted_page_of(cursor->sorted, key), key, err);
}
