/* A tournament among the groups. Each is opened when its least key is due, and closed at its end,
 * so those whose ranges lie apart are never all in memory together. */
#include "segment/key_merge.h"

#include "index/sections.h"
#include "segment/read.h"
#include "segment/write.h"

enum {
    LEAST_READ_BYTES = 128 << 10,
    MOST_READ_BYTES = 4 << 20, /* From a remote file, where there is room for it. */
    BATCH_KEY_BYTES = 64       /* A batch ends early if its keys are longer than this. */
};

/* The keys of one group. */
typedef struct {
    const rt_key_group *group;
    enum { WAITING, OPEN, ENDED } state;
    rt_bytes key; /* While it waits, its least. */
    rt_key_row at;
    rt_entries *entries; /* If a sidecar has every key. Otherwise they come from the columns: */
    rt_keys stretch;
    rt_ranked *order; /* Of a log run's. */
    size_t next;
    uint32_t first;
    uint32_t end;
} lane;

typedef struct {
    uint64_t rank; /* Of the lane's key. */
    size_t lane;
} contender;

struct rt_key_merge {
    rt_object object;
    const rt_bases *bases;
    const rt_schema *schema;
    size_t shared; /* Leading bytes that are the same in all keys. */
    size_t count;
    contender *tree; /* The winner, then the loser of each match. */
    lane lanes[];
};

static bool has_entries(const rt_key_group *group) {
    return group->keys.has_sidecar && group->keys.order == RT_KEYS_SCATTERED;
}

uint64_t rt_key_merge_bytes(const rt_key_group *group) {
    const rt_key_index *keys = &group->keys;
    uint64_t size = keys->sidecar.file.fingerprint.size;
    if (rt_key_index_spans(keys)) return sizeof(rt_entries) + 3 * RT_MIN(size, LEAST_READ_BYTES);
    /* The list of its pages stays in memory. */
    if (has_entries(group)) return sizeof(rt_entries) + RT_MIN(size, LEAST_READ_BYTES) + size / 64;
    return RT_MIN(group->rows, RT_GROUP_ROWS) *
           (keys->min.len + keys->max.len + 2 * sizeof(size_t));
}

static void end_lane(lane *self) {
    if (self->entries) rt_entries_close(self->entries);
    rt_free(self->entries);
    rt_keys_release(&self->stretch);
    rt_free(self->order);
    *self = (lane){.group = self->group, .state = ENDED};
}

static void destroy_merge(void *object) {
    rt_key_merge *merge = object;
    for (size_t i = 0; i < merge->count; i++) end_lane(&merge->lanes[i]);
    rt_free(merge->tree);
}

/* Stops at the cursor's entry, or the next one whose segment is still there. */
static ramet_status settle(lane *self, ramet_error *err) {
    const rt_cursor *cursor = &self->entries->at;
    while (cursor->valid) {
        uint64_t row = rt_cursor_row(cursor);
        const rt_key_member *member = rt_key_group_member(self->group, row);
        if (member) {
            self->key = cursor->key;
            self->at = (rt_key_row){member, (uint32_t)(row - member->first_row)};
            return RAMET_OK;
        }
        ramet_status status = rt_entries_next(self->entries, err);
        if (status != RAMET_OK) return status;
    }
    end_lane(self);
    return RAMET_OK;
}

static ramet_status read_stretch(const rt_key_merge *merge, lane *self, ramet_error *err) {
    const rt_run *run = self->group->members->run;
    rt_run_reader reader = rt_run_reader_of(merge->bases, run);
    reader.once = true;
    self->first = self->end;
    self->next = 0;
    ramet_status status =
        rt_run_keys(&reader, merge->schema, self->first, &self->end, &self->stretch, err);
    rt_run_reader_release(&reader);
    return status == RAMET_OK && run->logged ? rt_sort_keys(&self->stretch, &self->order, err)
                                             : status;
}

static ramet_status next_in_columns(const rt_key_merge *merge, lane *self, ramet_error *err) {
    if (self->next == self->stretch.ends.count) {
        if (self->end == self->group->members->run->rows) {
            end_lane(self);
            return RAMET_OK;
        }
        ramet_status status = read_stretch(merge, self, err);
        if (status != RAMET_OK) return status;
    }
    size_t index = self->order ? self->order[self->next].index : self->next;
    self->next++;
    self->key = rt_keys_at(&self->stretch, index);
    self->at = (rt_key_row){self->group->members, self->first + (uint32_t)index};
    return RAMET_OK;
}

static ramet_status open_lane(const rt_key_merge *merge, lane *self, ramet_error *err) {
    const rt_file_ref *file = &self->group->keys.sidecar.file;
    self->state = OPEN;
    if (!has_entries(self->group)) return next_in_columns(merge, self, err);
    size_t ahead =
        rt_bases_is_remote(merge->bases, file->base) ? RT_KEY_MERGE_BYTES / merge->count : 0;
    if (file->kind == RT_FILE_SPAN) ahead /= 3;
    ahead = RT_MIN(RT_MAX(ahead, LEAST_READ_BYTES), MOST_READ_BYTES);
    self->entries = rt_malloc(sizeof *self->entries);
    if (!self->entries) return rt_no_memory(err);
    ramet_status status = rt_entries_open(self->entries, merge->bases, file, ahead, err);
    return status == RAMET_OK ? settle(self, err) : status;
}

static ramet_status advance(const rt_key_merge *merge, lane *self, ramet_error *err) {
    if (self->state == WAITING) return open_lane(merge, self, err);
    if (!self->entries) return next_in_columns(merge, self, err);
    ramet_status status = rt_entries_next(self->entries, err);
    return status == RAMET_OK ? settle(self, err) : status;
}

static contender contender_of(const rt_key_merge *merge, size_t index) {
    const lane *self = &merge->lanes[index];
    return (contender){self->state == ENDED ? UINT64_MAX : rt_bytes_rank(self->key, merge->shared),
                       index};
}

static inline bool beats(const rt_key_merge *merge, contender a, contender b) {
    if (__builtin_expect(a.rank != b.rank, true)) return a.rank < b.rank;
    const lane *left = &merge->lanes[a.lane];
    const lane *right = &merge->lanes[b.lane];
    if (left->state == ENDED || right->state == ENDED) return left->state != ENDED;
    int order = rt_bytes_compare(left->key, right->key);
    return order ? order < 0 : left->group->members < right->group->members;
}

/* Plays the matches below a node, and gives their winner. The lanes are the leaves. */
static contender play(rt_key_merge *merge, size_t node) {
    if (node >= merge->count) return contender_of(merge, node - merge->count);
    contender left = play(merge, 2 * node);
    contender right = play(merge, 2 * node + 1);
    bool left_wins = beats(merge, left, right);
    merge->tree[node] = left_wins ? right : left;
    return left_wins ? left : right;
}

static void replay(rt_key_merge *merge, size_t index) {
    contender winner = contender_of(merge, index);
    for (size_t node = (index + merge->count) / 2; node > 0; node /= 2) {
        /* Who wins is anybody's guess, so a mask does better than a branch. */
        contender *other = &merge->tree[node];
        uint64_t lost = -(uint64_t)beats(merge, *other, winner);
        contender change = {(other->rank ^ winner.rank) & lost, (other->lane ^ winner.lane) & lost};
        *other = (contender){other->rank ^ change.rank, other->lane ^ change.lane};
        winner = (contender){winner.rank ^ change.rank, winner.lane ^ change.lane};
    }
    merge->tree[0] = winner;
}

static ramet_status open_early(void *context, size_t index, ramet_error *err) {
    rt_key_merge *merge = context;
    return open_lane(merge, &merge->lanes[index], err);
}

ramet_status rt_key_merge_new(const rt_bases *bases, const rt_schema *schema,
                              const rt_key_group_list *groups, rt_key_merge **out,
                              ramet_error *err) {
    rt_key_merge *merge =
        rt_object_new(sizeof *merge + groups->count * sizeof(lane), destroy_merge);
    if (!merge) return rt_no_memory(err);
    rt_bytes prefix = groups->items[0]->keys.min;
    size_t early = 0; /* As many as there is room for are opened side by side. */
    for (uint64_t bytes = 0; merge->count < groups->count; merge->count++) {
        const rt_key_group *group = groups->items[merge->count];
        merge->lanes[merge->count] = (lane){.group = group, .key = group->keys.min};
        prefix.len = RT_MIN(rt_bytes_shared(prefix, group->keys.min),
                            rt_bytes_shared(prefix, group->keys.max));
        bytes += rt_key_merge_bytes(group) + group->keys.sidecar.file.fingerprint.footer_bytes;
        early += bytes <= RT_KEY_MERGE_BYTES;
    }
    merge->bases = bases;
    merge->schema = schema;
    merge->shared = prefix.len;
    merge->tree = rt_calloc(merge->count, sizeof *merge->tree);
    rt_pool pool =
        rt_run_is_remote(bases, groups->items[0]->members->run) ? RT_POOL_IO : RT_POOL_CPU;
    ramet_status status =
        merge->tree ? rt_parallel(pool, early, open_early, merge, err) : rt_no_memory(err);
    if (status == RAMET_OK) {
        merge->tree[0] = play(merge, 1);
        *out = rt_ref(merge);
    }
    rt_unref(merge);
    return rt_expired_if_gone(status, err);
}

static bool is_full(const rt_key_batch *batch, size_t count, rt_bytes next) {
    size_t have = batch->rows.count;
    return (have >= count || batch->keys.bytes.len >= count * BATCH_KEY_BYTES) &&
           !rt_bytes_equal(next, rt_keys_at(&batch->keys, have - 1));
}

/* False if memory ran out. */
static inline bool add_key(rt_key_batch *batch, const lane *from) {
    rt_buf *bytes = &batch->keys.bytes;
    uint8_t *room = rt_buf_room(bytes, from->key.len);
    if (!room) return false;
    rt_copy_short(room, from->key.data, from->key.len);
    bytes->len += from->key.len;
    return rt_vec_push(&batch->keys.ends, bytes->len) &&
           rt_vec_push(&batch->rows, (rt_key_row){from->at.member, from->at.row});
}

ramet_status rt_key_merge_next(rt_key_merge *merge, size_t count, rt_key_batch *batch,
                               ramet_error *err) {
    batch->keys.bytes.len = batch->keys.ends.count = batch->rows.count = 0;
    for (;;) {
        size_t index = merge->tree[0].lane;
        lane *least = &merge->lanes[index];
        if (least->state == ENDED || is_full(batch, count, least->key)) return RAMET_OK;
        if (least->state == OPEN && !add_key(batch, least)) return rt_no_memory(err);
        ramet_status status = advance(merge, least, err);
        if (status != RAMET_OK) return rt_expired_if_gone(status, err);
        replay(merge, index);
    }
}

void rt_key_batch_release(rt_key_batch *batch) {
    rt_keys_release(&batch->keys);
    rt_free(batch->rows.items);
    *batch = (rt_key_batch){0};
}
