/* A state shares its entries with the one that it was made from, and keeps that one's memory alive.
 * After many such steps it is rebuilt, which lets go of the entries that were replaced. */
#include "log/refs.h"

enum { MAX_SHARING = 64 };

enum { CHANGE_BRANCH = 1, CHANGE_HORIZON, CHANGE_LABEL, CHANGE_UNLABEL, CHANGE_KEPT };

typedef struct entry_memory {
    rt_object object;
    rt_arena arena;
    struct entry_memory *older;
    size_t depth;
} entry_memory;

typedef RT_VEC(const rt_label *) label_list; /* Sorted by name. */

typedef struct {
    rt_refs refs;
    rt_log_cursor cursor;
    entry_memory *memory;
    RT_VEC(const rt_branch_info *) branches;
    label_list labels[2];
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

const rt_label *rt_refs_tag(const rt_refs *refs, const char *name) {
    return rt_refs_label(refs, RT_LABEL_TAG, name);
}

const rt_log_cursor *rt_refs_cursor(const rt_refs *refs) { return &((const state *)refs)->cursor; }

static bool labelled(const rt_label *const *labels, size_t count, rt_point point) {
    for (size_t i = 0; i < count; i++) {
        if (rt_point_equal(labels[i]->point, point)) return true;
    }
    return false;
}

bool rt_refs_retains(const rt_refs *refs, rt_point point) {
    const rt_branch_info *branch = rt_refs_branch_by_id(refs, point.branch);
    if (!branch) return false;
    if (point.position >= branch->horizon || labelled(refs->tags, refs->tag_count, point) ||
        labelled(refs->pins, refs->pin_count, point)) {
        return true;
    }
    for (size_t i = 0; i < refs->kept_count; i++) {
        if (rt_point_equal(refs->kept[i], point)) return true;
    }
    for (size_t i = 0; i < refs->branch_count; i++) {
        const rt_branch_info *child = refs->branches[i];
        if (rt_point_equal(child->fork, point) && child->horizon <= point.position) return true;
    }
    return false;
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
    rt_put_u8(record, CHANGE_BRANCH);
    rt_put_id(record, branch->id);
    rt_put_string(record, branch->name);
    put_point(record, branch->fork);
    rt_put_id(record, branch->parent);
    rt_put_varint(record, branch->fork_version);
    rt_put_u64(record, (uint64_t)branch->created_us);
    rt_put_u64(record, (uint64_t)branch->deleted_us);
    rt_put_varint(record, branch->horizon);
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

void rt_change_kept(rt_buf *record, const rt_point *points, size_t count) {
    rt_put_u8(record, CHANGE_KEPT);
    rt_put_varint(record, count);
    for (size_t i = 0; i < count; i++) put_point(record, points[i]);
}

void rt_change_all(rt_buf *record, const rt_refs *refs) {
    for (size_t i = 0; i < refs->branch_count; i++) rt_change_branch(record, refs->branches[i]);
    for (size_t i = 0; i < refs->tag_count; i++) {
        rt_change_label(record, RT_LABEL_TAG, refs->tags[i]);
    }
    for (size_t i = 0; i < refs->pin_count; i++) {
        rt_change_label(record, RT_LABEL_PIN, refs->pins[i]);
    }
    rt_change_kept(record, refs->kept, refs->kept_count);
}

/* From here on, false means that memory ran out. Malformed input fails `in`. */

static void index_branch(state *self, size_t index) {
    const rt_branch_info *branch = self->branches.items[index];
    *id_slot(self, branch->id) = *name_slot(self, branch->name) = (uint32_t)index + 1;
}

static bool make_slots(state *self) {
    if (2 * self->branches.count < self->slot_count) return true;
    size_t count = RT_MAX(2 * self->slot_count, (size_t)8);
    uint32_t *slots = rt_calloc(2 * count, sizeof *slots);
    if (!slots) return false;
    rt_free(self->slots);
    self->slots = slots;
    self->slot_count = count;
    for (size_t i = 0; i < self->branches.count; i++) index_branch(self, i);
    return true;
}

static void *new_entry(state *self, size_t size) {
    return rt_arena_alloc(&self->memory->arena, 1, size);
}

static const char *get_name(state *self, rt_in *in) {
    return rt_arena_copy(&self->memory->arena, rt_get_text(in));
}

/* Adds a branch, or replaces the one with its id. */
static bool apply_branch(state *self, rt_in *in) {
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
    if (!branch->name || !make_slots(self)) return false;
    /* A branch forks from an older one, so every walk up its ancestors ends. */
    uint32_t slot = *id_slot(self, branch->id);
    if (slot) {
        const rt_branch_info *old = self->branches.items[slot - 1];
        if (!rt_point_equal(old->fork, branch->fork) || strcmp(old->name, branch->name) != 0) {
            rt_in_fail(in);
        }
        self->branches.items[slot - 1] = branch;
        return true;
    }
    if (self->branches.count > 0 && !*id_slot(self, branch->fork.branch)) rt_in_fail(in);
    if (!rt_vec_push(&self->branches, branch)) return false;
    index_branch(self, self->branches.count - 1);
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
    self->branches.items[slot - 1] = branch;
    return true;
}

static label_list *get_label_list(state *self, rt_in *in) {
    uint8_t kind = rt_get_u8(in);
    if (kind > RT_LABEL_PIN) rt_in_fail(in);
    return &self->labels[kind == RT_LABEL_PIN];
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
    return true;
}

static bool apply_unlabel(state *self, rt_in *in) {
    label_list *labels = get_label_list(self, in);
    const char *name = get_name(self, in);
    if (!name) return false;
    size_t index;
    if (find_label(labels, name, &index)) {
        const rt_label **at = labels->items + index;
        memmove(at, at + 1, (--labels->count - index) * sizeof *at);
    } else {
        rt_in_fail(in);
    }
    return true;
}

static bool apply_kept(state *self, rt_in *in) {
    size_t count = rt_get_count(in, sizeof(rt_id) + 1);
    rt_point *kept = rt_arena_alloc(&self->memory->arena, count + 1, sizeof *kept);
    if (!kept) return false;
    for (size_t i = 0; i < count; i++) kept[i] = get_point(in);
    self->refs.kept = kept;
    self->refs.kept_count = count;
    return true;
}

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
    static bool (*const apply[])(state * self, rt_in * in) = {[CHANGE_BRANCH] = apply_branch,
                                                              [CHANGE_HORIZON] = apply_horizon,
                                                              [CHANGE_LABEL] = apply_label,
                                                              [CHANGE_UNLABEL] = apply_unlabel,
                                                              [CHANGE_KEPT] = apply_kept};
    state *self = (state *)refs;
    rt_in in = rt_in_of(record);
    while (in.len > 0) {
        uint8_t change = rt_get_u8(&in);
        if (change == 0 || change >= RT_COUNT(apply)) {
            return rt_fail(err, RAMET_UNSUPPORTED,
                           "the store's log holds a change of the unknown kind %u; upgrade Ramet",
                           change);
        }
        if (!apply[change](self, &in)) return rt_no_memory(err);
    }
    expose(self, after);
    return rt_in_status(&in, "a record of the store's log", err);
}

static void destroy_memory(void *object) {
    entry_memory *memory = object;
    rt_arena_release(&memory->arena);
    rt_unref(memory->older);
}

static void destroy_state(void *object) {
    state *self = object;
    rt_unref(self->memory);
    rt_free(self->branches.items);
    rt_free(self->labels[RT_LABEL_TAG].items);
    rt_free(self->labels[RT_LABEL_PIN].items);
    rt_free(self->slots);
}

static state *new_state(void) {
    state *self = rt_object_new(sizeof *self, destroy_state);
    if (self) self->memory = rt_object_new(sizeof *self->memory, destroy_memory);
    if (self && self->memory) return self;
    rt_unref(self);
    return NULL;
}

/* The state that `record` builds from nothing. Releases the record. */
static ramet_status build(rt_buf *record, const rt_log_cursor *cursor, rt_refs **out,
                          ramet_error *err) {
    state *self = record->failed ? NULL : new_state();
    ramet_status status =
        self ? rt_refs_apply(&self->refs, rt_buf_bytes(record), cursor, err) : rt_no_memory(err);
    rt_buf_release(record);
    if (status != RAMET_OK) {
        rt_unref(self);
        return status;
    }
    *out = &self->refs;
    return RAMET_OK;
}

ramet_status rt_refs_first(rt_id store, int64_t created_us, rt_refs **out, ramet_error *err) {
    rt_buf record = {0};
    rt_change_branch(&record,
                     &(rt_branch_info){.id = store, .name = "main", .created_us = created_us});
    return build(&record, &(rt_log_cursor){0}, out, err);
}

static bool share(state *self, const state *base) {
    self->memory->older = rt_ref(base->memory);
    self->memory->depth = base->memory->depth + 1;
    self->refs.kept = base->refs.kept;
    self->refs.kept_count = base->refs.kept_count;
    self->slot_count = base->slot_count;
    self->slots = rt_memdup(base->slots, 2 * base->slot_count * sizeof *base->slots);
    if (!self->slots || !rt_vec_reserve(&self->branches, base->branches.count + 1)) return false;
    self->branches.count = base->branches.count;
    rt_copy(self->branches.items, base->branches.items, base->branches.count * sizeof(void *));
    for (size_t kind = 0; kind < RT_COUNT(self->labels); kind++) {
        label_list *labels = &self->labels[kind];
        if (!rt_vec_reserve(labels, base->labels[kind].count)) return false;
        labels->count = base->labels[kind].count;
        rt_copy(labels->items, base->labels[kind].items, labels->count * sizeof(void *));
    }
    expose(self, &base->cursor);
    return true;
}

ramet_status rt_refs_edit(const rt_refs *base, rt_refs **out, ramet_error *err) {
    const state *from = (const state *)base;
    if (from->memory->depth >= MAX_SHARING) {
        rt_buf record = {0};
        rt_change_all(&record, base);
        return build(&record, &from->cursor, out, err);
    }
    state *self = new_state();
    if (!self || !share(self, from)) {
        rt_unref(self);
        return rt_no_memory(err);
    }
    *out = &self->refs;
    return RAMET_OK;
}
