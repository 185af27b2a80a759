/* Two copies of the catalog take turns. A state keeps the one that it was made from, and the
 * records since. Once nobody else reads that one, it is brought up to date and becomes the next
 * state. So a change costs the same however many branches and tags there are. */
#include "log/refs.h"

#include "base/map.h"

enum { MIN_WASTE_BYTES = 64 << 10 };

/* These numbers are stored. A new kind gets an entry in APPLY, and a part in rt_change_all(). */
enum {
    CHANGE_BRANCH = 1,
    CHANGE_HORIZON,
    CHANGE_LABEL,
    CHANGE_UNLABEL,
    CHANGE_KEPT,
    CHANGE_FORMAT,
    CHANGE_FORGET,
    CHANGE_SCHEDULE,
    CHANGE_SHARED_BRANCH,
    CHANGE_SHARING,
    CHANGE_ERA
};

typedef RT_VEC(const rt_label *) label_list; /* Sorted by name. */

typedef struct state {
    rt_refs refs;
    rt_log_cursor cursor;
    rt_arena arena;
    size_t built_bytes;   /* Of the record that it was built from... */
    size_t applied_bytes; /* ...and of all that it has taken. Replaced entries stay in the arena. */
    _Atomic(struct state *) previous;
    rt_buf since;
    rt_map holds; /* From a point to how many labels, forks and kept entries name it. */
    RT_VEC(const rt_branch_info *) branches;
    label_list labels[RT_LABEL_KINDS];
    /* Two hash tables of `slot_count` slots, by id and then by name. Each slot holds a branch's
     * index plus one; for a name, that of the branch that took it last. */
    uint32_t *slots;
    size_t slot_count;
} state;

static uint32_t *id_slot(const state *self, rt_id id) {
    for (size_t at = rt_hash64(&id, sizeof id, 0);; at++) {
        uint32_t *slot = &self->slots[at & (self->slot_count - 1)];
        if (!*slot || rt_id_equal(self->branches.items[*slot - 1]->id, id)) return slot;
    }
}

static uint32_t *name_slot(const state *self, const char *name) {
    for (size_t at = rt_hash64(name, strlen(name), 0);; at++) {
        uint32_t *slot = &self->slots[self->slot_count + (at & (self->slot_count - 1))];
        if (!*slot || strcmp(self->branches.items[*slot - 1]->name, name) == 0) return slot;
    }
}

const rt_branch_info *rt_refs_branch(const rt_refs *refs, const char *name) {
    uint32_t slot = *name_slot((const state *)refs, name);
    return slot && !refs->branches[slot - 1]->deleted_us ? refs->branches[slot - 1] : NULL;
}

const rt_branch_info *rt_refs_branch_by_id(const rt_refs *refs, rt_id id) {
    uint32_t slot = *id_slot((const state *)refs, id);
    return slot ? refs->branches[slot - 1] : NULL;
}

size_t rt_refs_branch_index(const rt_refs *refs, rt_id id) {
    return (size_t)*id_slot((const state *)refs, id) - 1;
}

/* Sets `index` to where `name` is, or belongs. */
static bool find_label(const label_list *labels, const char *name, size_t *index) {
    size_t low = 0;
    for (size_t high = labels->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(labels->items[middle]->name, name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    *index = low;
    return low < labels->count && strcmp(labels->items[low]->name, name) == 0;
}

const rt_label *rt_refs_label(const rt_refs *refs, rt_label_kind kind, const char *name) {
    const label_list *labels = &((const state *)refs)->labels[kind];
    size_t index;
    return find_label(labels, name, &index) ? labels->items[index] : NULL;
}

rt_labels rt_refs_labels(const rt_refs *refs, rt_label_kind kind) {
    const label_list *labels = &((const state *)refs)->labels[kind];
    return (rt_labels){labels->items, labels->count};
}

const rt_label *rt_refs_lender(const rt_refs *refs) {
    rt_labels remotes = rt_refs_labels(refs, RT_LABEL_REMOTE);
    for (size_t i = 0; i < remotes.count; i++) {
        if (remotes.items[i]->version) return remotes.items[i];
    }
    return NULL;
}

const char *rt_track_branch(const rt_label *track, const char *remote) {
    size_t len = strlen(remote);
    return strncmp(track->name, remote, len) == 0 && track->name[len] == '/' ? track->name + len + 1
                                                                             : NULL;
}

const rt_label *rt_refs_tag(const rt_refs *refs, const char *name) {
    return rt_refs_label(refs, RT_LABEL_TAG, name);
}

const rt_log_cursor *rt_refs_cursor(const rt_refs *refs) { return &((const state *)refs)->cursor; }

bool rt_refs_retains(const rt_refs *refs, rt_point point) {
    const rt_branch_info *branch = rt_refs_branch_by_id(refs, point.branch);
    if (branch && rt_is_mirror(branch) && point.position > branch->end) return false;
    if (!branch || point.position >= branch->horizon) return branch;
    const uint64_t *holds = rt_map_find(&((const state *)refs)->holds, rt_point_key(&point));
    return holds && *holds > 0;
}

int rt_point_compare(const void *left, const void *right) {
    const rt_point *a = left;
    const rt_point *b = right;
    int order = memcmp(&a->branch, &b->branch, sizeof a->branch);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static void put_point(rt_buf *record, rt_point point) {
    rt_put_id(record, point.branch);
    rt_put_varint(record, point.position);
}

static rt_point get_point(rt_in *in) {
    rt_point point = {.branch = rt_get_id(in)};
    point.position = rt_get_varint(in);
    return point;
}

void rt_change_branch(rt_buf *record, const rt_branch_info *branch) {
    bool shared = rt_is_mirror(branch) || branch->piece_count > 0;
    rt_put_u8(record, shared ? CHANGE_SHARED_BRANCH : CHANGE_BRANCH);
    rt_put_id(record, branch->id);
    rt_put_string(record, branch->name);
    put_point(record, branch->fork);
    rt_put_id(record, branch->parent);
    rt_put_varint(record, branch->fork_version);
    rt_put_u64(record, (uint64_t)branch->created_us);
    rt_put_u64(record, (uint64_t)branch->deleted_us);
    rt_put_varint(record, branch->horizon);
    if (!shared) return;
    rt_put_id(record, branch->home);
    rt_put_varint(record, branch->end);
    rt_put_u64(record, branch->fingerprint);
    rt_put_varint(record, branch->piece_count);
    for (size_t i = 0; i < branch->piece_count; i++) {
        const rt_piece *piece = &branch->pieces[i];
        rt_put_id(record, piece->id);
        rt_put_u8(record, piece->is_anchor);
        rt_put_varint(record, piece->first);
        rt_put_varint(record, piece->last);
        rt_put_varint(record, piece->bytes);
        rt_put_u64(record, piece->checksum);
        rt_put_varint(record, piece->version);
        rt_put_varint(record, (uint64_t)piece->time_us);
    }
}

void rt_change_horizon(rt_buf *record, rt_point horizon) {
    rt_put_u8(record, CHANGE_HORIZON);
    put_point(record, horizon);
}

void rt_change_label(rt_buf *record, rt_label_kind kind, const rt_label *label) {
    rt_put_u8(record, CHANGE_LABEL);
    rt_put_u8(record, (uint8_t)kind);
    rt_put_string(record, label->name);
    put_point(record, label->point);
    rt_put_varint(record, label->version);
    rt_put_u64(record, (uint64_t)label->created_us);
    rt_put_string(record, label->note);
}

void rt_change_unlabel(rt_buf *record, rt_label_kind kind, const char *name) {
    rt_put_u8(record, CHANGE_UNLABEL);
    rt_put_u8(record, (uint8_t)kind);
    rt_put_string(record, name);
}

void rt_change_relabel(rt_buf *record, const rt_refs *refs, rt_label_kind kind, rt_label label) {
    if (rt_refs_label(refs, kind, label.name)) rt_change_unlabel(record, kind, label.name);
    if (rt_id_is_zero(label.point.branch)) label.point.branch = refs->branches[0]->id;
    rt_change_label(record, kind, &label);
}

void rt_change_sharing(rt_buf *record, const rt_refs *refs, rt_sharing sharing) {
    rt_change_format(record, refs, sharing.generation ? RT_FORMAT_ERASED : RT_FORMAT_SHARED);
    rt_put_u8(record, CHANGE_SHARING);
    rt_put_varint(record, sharing.generation);
    rt_put_varint(record, sharing.cleanups);
    rt_put_varint(record, sharing.transfers);
}

void rt_change_era(rt_buf *record, uint64_t era) {
    rt_put_u8(record, CHANGE_ERA);
    rt_put_u64(record, era);
}

void rt_change_kept(rt_buf *record, const rt_point *points, size_t count) {
    rt_put_u8(record, CHANGE_KEPT);
    rt_put_varint(record, count);
    for (size_t i = 0; i < count; i++) put_point(record, points[i]);
}

void rt_change_forget(rt_buf *record, const rt_id *branches, size_t count) {
    rt_put_u8(record, CHANGE_FORGET);
    rt_put_varint(record, count);
    rt_put(record, branches, count * sizeof *branches);
}

void rt_change_schedule(rt_buf *record, rt_schedule schedule) {
    rt_put_u8(record, CHANGE_SCHEDULE);
    rt_put_u8(record, schedule.on);
    rt_put_u64(record, (uint64_t)schedule.older_than_us);
    rt_put_u64(record, (uint64_t)schedule.begun_us);
}

void rt_change_format(rt_buf *record, const rt_refs *refs, unsigned format) {
    if (refs->format >= format) return;
    rt_put_u8(record, CHANGE_FORMAT);
    rt_put_u8(record, (uint8_t)format);
}

void rt_change_all(rt_buf *record, const rt_refs *refs) {
    rt_change_format(record, &(rt_refs){.format = RT_FORMAT_FIRST}, refs->format);
    if (refs->schedule.on) rt_change_schedule(record, refs->schedule);
    for (size_t i = 0; i < refs->branch_count; i++) rt_change_branch(record, refs->branches[i]);
    if (refs->format >= RT_FORMAT_SHARED) rt_change_sharing(record, refs, refs->sharing);
    if (refs->era) rt_change_era(record, refs->era);
    for (rt_label_kind kind = 0; kind < RT_LABEL_KINDS; kind++) {
        rt_labels labels = rt_refs_labels(refs, kind);
        for (size_t i = 0; i < labels.count; i++) rt_change_label(record, kind, labels.items[i]);
    }
    rt_change_kept(record, refs->kept, refs->kept_count);
}

/* From here on, false means that memory ran out. Malformed input fails `in`. */

static void index_branch(state *self, size_t index) {
    const rt_branch_info *branch = self->branches.items[index];
    *id_slot(self, branch->id) = (uint32_t)index + 1;
    if (!rt_is_mirror(branch)) *name_slot(self, branch->name) = (uint32_t)index + 1;
}

static bool index_branches(state *self, size_t slot_count) {
    uint32_t *slots = rt_calloc(2 * slot_count, sizeof *slots);
    if (!slots) return false;
    rt_free(self->slots);
    self->slots = slots;
    self->slot_count = slot_count;
    for (size_t i = 0; i < self->branches.count; i++) index_branch(self, i);
    return true;
}

static bool make_slots(state *self) {
    return 2 * self->branches.count < self->slot_count ||
           index_branches(self, RT_MAX(2 * self->slot_count, (size_t)8));
}

static void *new_entry(state *self, size_t size) { return rt_arena_alloc(&self->arena, 1, size); }

static const char *get_name(state *self, rt_in *in) {
    return rt_arena_copy(&self->arena, rt_get_text(in));
}

static bool hold(state *self, rt_point point, int change) {
    uint64_t *holds = rt_map_insert(&self->holds, rt_point_key(&point), NULL);
    if (holds) *holds += (uint64_t)change;
    return holds;
}

static bool hold_fork(state *self, const rt_branch_info *branch, int change) {
    return branch->horizon > branch->fork.position || hold(self, branch->fork, change);
}

static bool replace_branch(state *self, size_t index, const rt_branch_info *branch) {
    const rt_branch_info *old = self->branches.items[index];
    self->branches.items[index] = branch;
    return hold_fork(self, old, -1) && hold_fork(self, branch, 1);
}

static bool get_pieces(state *self, rt_in *in, rt_branch_info *branch) {
    branch->home = rt_get_id(in);
    branch->end = rt_get_varint(in);
    branch->fingerprint = rt_get_u64(in);
    branch->piece_count = rt_get_count(in, sizeof(rt_id));
    rt_piece *pieces = rt_arena_alloc(&self->arena, branch->piece_count + 1, sizeof *pieces);
    for (rt_piece *piece = pieces; pieces && piece < pieces + branch->piece_count; piece++) {
        piece->id = rt_get_id(in);
        piece->is_anchor = rt_get_u8(in);
        piece->first = rt_get_varint(in);
        piece->last = rt_get_varint(in);
        piece->bytes = rt_get_varint(in);
        piece->checksum = rt_get_u64(in);
        piece->version = rt_get_varint(in);
        piece->time_us = (int64_t)rt_get_varint(in);
        if (piece->first == 0 || piece->last >= RT_HORIZON_GONE) rt_in_fail(in);
    }
    if (rt_is_mirror(branch) && !branch->deleted_us) rt_in_fail(in);
    branch->pieces = pieces;
    return pieces != NULL;
}

/* Adds a branch, or replaces the one with its id. */
static bool set_branch(state *self, rt_in *in, bool shared) {
    rt_branch_info *branch = new_entry(self, sizeof *branch);
    if (!branch) return false;
    branch->id = rt_get_id(in);
    branch->name = get_name(self, in);
    branch->fork = get_point(in);
    branch->parent = rt_get_id(in);
    branch->fork_version = rt_get_varint(in);
    branch->created_us = (int64_t)rt_get_u64(in);
    branch->deleted_us = (int64_t)rt_get_u64(in);
    branch->horizon = rt_get_varint(in);
    if (!branch->name || !make_slots(self) || (shared && !get_pieces(self, in, branch)))
        return false;
    /* A branch forks from an older one, so every walk up its ancestors ends. */
    uint32_t slot = *id_slot(self, branch->id);
    if (slot) {
        const rt_branch_info *old = self->branches.items[slot - 1];
        if (!rt_point_equal(old->fork, branch->fork) || strcmp(old->name, branch->name) != 0 ||
            !rt_id_equal(old->home, branch->home)) {
            rt_in_fail(in);
        }
        return replace_branch(self, slot - 1, branch);
    }
    bool is_root = rt_is_mirror(branch) && rt_point_equal(branch->fork, (rt_point){0});
    if (self->branches.count > 0 && !is_root && !*id_slot(self, branch->fork.branch))
        rt_in_fail(in);
    if (self->branches.count > 0 && rt_id_is_zero(branch->id)) rt_in_fail(in);
    if (!rt_vec_push(&self->branches, branch)) return false;
    index_branch(self, self->branches.count - 1);
    return hold_fork(self, branch, 1);
}

static bool apply_branch(state *self, rt_in *in) { return set_branch(self, in, false); }
static bool apply_shared_branch(state *self, rt_in *in) { return set_branch(self, in, true); }

static bool apply_sharing(state *self, rt_in *in) {
    self->refs.sharing.generation = rt_get_varint(in);
    self->refs.sharing.cleanups = rt_get_varint(in);
    self->refs.sharing.transfers = rt_get_varint(in);
    return true;
}

static bool apply_era(state *self, rt_in *in) {
    self->refs.era = rt_get_u64(in);
    return true;
}

static bool apply_horizon(state *self, rt_in *in) {
    rt_point horizon = get_point(in);
    uint32_t slot = *id_slot(self, horizon.branch);
    if (!slot) {
        rt_in_fail(in);
        return true;
    }
    rt_branch_info *branch = new_entry(self, sizeof *branch);
    if (!branch) return false;
    *branch = *self->branches.items[slot - 1];
    branch->horizon = RT_MAX(branch->horizon, horizon.position);
    return replace_branch(self, slot - 1, branch);
}

static label_list *get_label_list(state *self, rt_in *in) {
    uint8_t kind = rt_get_u8(in);
    if (kind >= RT_LABEL_KINDS) rt_in_fail(in);
    return &self->labels[in->failed ? 0 : kind];
}

static bool apply_label(state *self, rt_in *in) {
    label_list *labels = get_label_list(self, in);
    rt_label *label = new_entry(self, sizeof *label);
    if (!label) return false;
    label->name = get_name(self, in);
    label->point = get_point(in);
    label->version = rt_get_varint(in);
    label->created_us = (int64_t)rt_get_u64(in);
    label->note = get_name(self, in);
    if (!label->name || !label->note || !rt_vec_reserve(labels, labels->count + 1)) return false;
    size_t index;
    if (find_label(labels, label->name, &index) || !*id_slot(self, label->point.branch)) {
        rt_in_fail(in);
    }
    const rt_label **at = labels->items + index;
    memmove(at + 1, at, (labels->count++ - index) * sizeof *at);
    *at = label;
    return hold(self, label->point, 1);
}

static bool apply_unlabel(state *self, rt_in *in) {
    label_list *labels = get_label_list(self, in);
    const char *name = get_name(self, in);
    if (!name) return false;
    size_t index;
    if (!find_label(labels, name, &index)) {
        rt_in_fail(in);
        return true;
    }
    const rt_label **at = labels->items + index;
    rt_point point = (*at)->point;
    memmove(at, at + 1, (--labels->count - index) * sizeof *at);
    return hold(self, point, -1);
}

static bool hold_kept(state *self, int change) {
    for (size_t i = 0; i < self->refs.kept_count; i++) {
        if (!hold(self, self->refs.kept[i], change)) return false;
    }
    return true;
}

static bool apply_kept(state *self, rt_in *in) {
    size_t count = rt_get_count(in, sizeof(rt_id) + 1);
    rt_point *kept = rt_arena_alloc(&self->arena, count + 1, sizeof *kept);
    if (!kept || !hold_kept(self, -1)) return false;
    for (size_t i = 0; i < count; i++) kept[i] = get_point(in);
    self->refs.kept = kept;
    self->refs.kept_count = count;
    return hold_kept(self, 1);
}

static bool apply_format(state *self, rt_in *in) {
    unsigned format = rt_get_u8(in);
    self->refs.format = RT_MAX(self->refs.format, format);
    return true;
}

static bool apply_schedule(state *self, rt_in *in) {
    rt_schedule *schedule = &self->refs.schedule;
    schedule->on = rt_get_u8(in);
    schedule->older_than_us = (int64_t)rt_get_u64(in);
    schedule->begun_us = (int64_t)rt_get_u64(in);
    if (schedule->older_than_us < 0 || schedule->begun_us < 0) rt_in_fail(in);
    return true;
}

/* A branch whose parent is `forgotten` takes that one's fork point. Parents come first. */
static bool pass_on_forks(state *self, const bool *forgotten, rt_in *in) {
    for (size_t i = 1; i < self->branches.count; i++) {
        const rt_branch_info *child = self->branches.items[i];
        uint32_t parent = *id_slot(self, child->fork.branch);
        if (!parent || !forgotten[parent - 1]) continue;
        if (child->horizon != RT_HORIZON_GONE) rt_in_fail(in);
        rt_branch_info *heir = new_entry(self, sizeof *heir);
        if (!heir) return false;
        *heir = *child;
        heir->fork = self->branches.items[parent - 1]->fork;
        heir->fork_version = self->branches.items[parent - 1]->fork_version;
        self->branches.items[i] = heir;
    }
    return true;
}

static bool apply_forget(state *self, rt_in *in) {
    bool *forgotten = rt_calloc(self->branches.count, sizeof *forgotten);
    if (!forgotten) return false;
    for (size_t left = rt_get_count(in, sizeof(rt_id)); left > 0 && !in->failed; left--) {
        uint32_t slot = *id_slot(self, rt_get_id(in));
        if (slot > 1 && self->branches.items[slot - 1]->horizon == RT_HORIZON_GONE) {
            forgotten[slot - 1] = true;
        } else {
            rt_in_fail(in);
        }
    }
    bool done = pass_on_forks(self, forgotten, in);
    size_t count = 0;
    for (size_t i = 0; i < self->branches.count; i++) {
        if (!forgotten[i]) self->branches.items[count++] = self->branches.items[i];
    }
    self->branches.count = count;
    rt_free(forgotten);
    if (!done || !index_branches(self, self->slot_count)) return false;
    for (size_t kind = 0; kind < RT_COUNT(self->labels); kind++) {
        for (size_t i = 0; i < self->labels[kind].count; i++) {
            if (!*id_slot(self, self->labels[kind].items[i]->point.branch)) rt_in_fail(in);
        }
    }
    self->built_bytes = 0; /* Most of its memory may be waste now. */
    return true;
}

static bool (*const APPLY[])(state *self,
                             rt_in *in) = {[CHANGE_BRANCH] = apply_branch,
                                           [CHANGE_HORIZON] = apply_horizon,
                                           [CHANGE_LABEL] = apply_label,
                                           [CHANGE_UNLABEL] = apply_unlabel,
                                           [CHANGE_KEPT] = apply_kept,
                                           [CHANGE_FORMAT] = apply_format,
                                           [CHANGE_FORGET] = apply_forget,
                                           [CHANGE_SCHEDULE] = apply_schedule,
                                           [CHANGE_SHARED_BRANCH] = apply_shared_branch,
                                           [CHANGE_SHARING] = apply_sharing,
                                           [CHANGE_ERA] = apply_era};

static void expose(state *self, const rt_log_cursor *cursor) {
    self->cursor = *cursor;
    self->refs.position = cursor->position;
    self->refs.branches = self->branches.items;
    self->refs.branch_count = self->branches.count;
    self->refs.tags = self->labels[RT_LABEL_TAG].items;
    self->refs.tag_count = self->labels[RT_LABEL_TAG].count;
    self->refs.pins = self->labels[RT_LABEL_PIN].items;
    self->refs.pin_count = self->labels[RT_LABEL_PIN].count;
}

ramet_status rt_refs_apply(rt_refs *refs, rt_bytes record, const rt_log_cursor *after,
                           ramet_error *err) {
    state *self = (state *)refs;
    rt_in in = rt_in_of(record);
    while (in.len > 0) {
        uint8_t change = rt_get_u8(&in);
        if (change == 0 || change >= RT_COUNT(APPLY)) {
            return rt_fail(err, RAMET_UNSUPPORTED,
                           "the store's log holds a change of the unknown kind %u; upgrade Ramet",
                           change);
        }
        if (!APPLY[change](self, &in)) return rt_no_memory(err);
        if (refs->format > RT_FORMAT_NEWEST) {
            return rt_fail(err, RAMET_UNSUPPORTED,
                           "the store has moved on to format version %u; upgrade Ramet",
                           refs->format);
        }
    }
    self->applied_bytes += record.len;
    if (self->previous) rt_put(&self->since, record.data, record.len);
    expose(self, after);
    return rt_in_status(&in, "a record of the store's log", err);
}

static void destroy_state(void *object) {
    state *self = object;
    rt_unref(self->previous);
    rt_buf_release(&self->since);
    rt_map_release(&self->holds);
    rt_arena_release(&self->arena);
    rt_free(self->branches.items);
    for (size_t kind = 0; kind < RT_LABEL_KINDS; kind++) rt_free(self->labels[kind].items);
    rt_free(self->slots);
}

/* The state that `record` builds from nothing. Releases the record. */
static ramet_status build(rt_buf *record, const rt_log_cursor *cursor, rt_refs **out,
                          ramet_error *err) {
    state *self = record->failed ? NULL : rt_object_new(sizeof *self, destroy_state);
    if (self) self->refs.format = RT_FORMAT_FIRST;
    ramet_status status =
        self ? rt_refs_apply(&self->refs, rt_buf_bytes(record), cursor, err) : rt_no_memory(err);
    rt_buf_release(record);
    if (status != RAMET_OK) {
        rt_unref(self);
        return status;
    }
    self->built_bytes = self->applied_bytes;
    *out = &self->refs;
    return RAMET_OK;
}

ramet_status rt_refs_first(rt_id store, int64_t created_us, rt_refs **out, ramet_error *err) {
    rt_buf record = {0};
    rt_change_branch(&record,
                     &(rt_branch_info){.id = store, .name = "main", .created_us = created_us});
    return build(&record, &(rt_log_cursor){0}, out, err);
}

/* The state before `base`, brought up to date; or NULL. */
static rt_refs *reuse_previous(state *base) {
    state *self = atomic_exchange(&base->previous, NULL);
    if (self && self->refs.object.refs == 1 && !base->since.failed &&
        self->applied_bytes <= 2 * self->built_bytes + MIN_WASTE_BYTES &&
        rt_refs_apply(&self->refs, rt_buf_bytes(&base->since), &base->cursor, NULL) == RAMET_OK) {
        rt_buf_release(&self->since);
        return &self->refs;
    }
    rt_unref(self);
    return NULL;
}

ramet_status rt_refs_edit(const rt_refs *base, rt_refs **out, ramet_error *err) {
    rt_refs *copy = reuse_previous((state *)base);
    if (!copy) {
        rt_buf record = {0};
        rt_change_all(&record, base);
        ramet_status status = build(&record, rt_refs_cursor(base), &copy, err);
        if (status != RAMET_OK) return status;
    }
    ((state *)copy)->previous = rt_ref(base);
    *out = copy;
    return RAMET_OK;
}
