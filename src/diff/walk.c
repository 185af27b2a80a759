#include "diff/walk.h"

#include "base/env.h"
#include "write/match.h"

/* A merge keeps a few bytes for each cell of a batch. */
enum { MOST_ROWS = 1 << 20, MOST_CELLS = 8 << 20 };

static rt_bytes identity(const rt_run *run) {
    if (run->segment) return (rt_bytes){run->segment->id.bytes, sizeof(rt_id)};
    return (rt_bytes){(const uint8_t *)&run->logged, sizeof(void *)};
}

/* A table may hold a segment twice, with different rows live. Any pairing is then correct. */
static ramet_status pair_runs(rt_walk *walk, ramet_error *err) {
    const rt_run_list *from = &walk->from.side->table->runs;
    const rt_run_list *to = &walk->to.side->table->runs;
    rt_map places = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = from->count; i-- > 0 && status == RAMET_OK;) {
        uint64_t *place = rt_map_insert(&places, identity(from->items[i]), NULL);
        if (place) *place = i;
        if (!place) status = rt_no_memory(err);
    }
    for (size_t i = 0; i < to->count && status == RAMET_OK; i++) {
        const uint64_t *place = rt_map_find(&places, identity(to->items[i]));
        if (!place || walk->from.partners[*place] || walk->from.exceeds[*place] ||
            walk->to.exceeds[i] || !rt_runs_have_same_files(from->items[*place], to->items[i])) {
            continue;
        }
        walk->from.partners[*place] = to->items[i];
        walk->to.partners[i] = from->items[*place];
    }
    rt_map_release(&places);
    return status;
}

static ramet_status start_side(rt_walk_side *self, const rt_side *side, const rt_side *other,
                               ramet_error *err) {
    const rt_run_list *runs = &side->table->runs;
    self->side = side;
    self->partners = rt_calloc(runs->count, sizeof *self->partners);
    self->exceeds = rt_calloc(runs->count, sizeof *self->exceeds);
    if (!self->partners || !self->exceeds) return rt_no_memory(err);
    for (size_t i = 0; i < runs->count; i++) {
        self->exceeds[i] = rt_side_exceeds(side, runs->items[i], other);
    }
    return RAMET_OK;
}

static ramet_status list_own_rows(const rt_run *run, const rt_run *partner, rt_row_list *rows,
                                  ramet_error *err) {
    rows->count = 0;
    return rt_bitmap_subtract(partner->deleted, run->deleted, rows, err);
}

static ramet_status find_own_runs(rt_walk_side *self, rt_row_list *scratch, ramet_error *err) {
    const rt_run_list *runs = &self->side->table->runs;
    for (uint32_t i = 0; i < runs->count; i++) {
        rt_run *run = runs->items[i];
        const rt_run *partner = self->partners[i];
        ramet_status status = partner ? list_own_rows(run, partner, scratch, err) : RAMET_OK;
        if (status != RAMET_OK) return status;
        size_t rows = partner ? scratch->count : rt_run_live(run);
        if (rows == 0) continue;
        if (!rt_vec_push(&self->runs, run) || !rt_vec_push(&self->places, i)) {
            return rt_no_memory(err);
        }
        self->own_rows += rows;
        self->owns_stored_rows |= run->segment != NULL;
        self->owns_segments |= run->segment && !partner;
    }
    return RAMET_OK;
}

ramet_status rt_walk_open(rt_walk *walk, const rt_side *from, const rt_side *to, bool exhaustive,
                          ramet_error *err) {
    *walk = (rt_walk){.exhaustive = exhaustive};
    ramet_status status = start_side(&walk->from, from, to, err);
    if (status == RAMET_OK) status = start_side(&walk->to, to, from, err);
    if (status == RAMET_OK && !exhaustive) status = pair_runs(walk, err);
    if (status == RAMET_OK) status = find_own_runs(&walk->from, &walk->listed, err);
    if (status == RAMET_OK) status = find_own_runs(&walk->to, &walk->listed, err);
    if (status != RAMET_OK) return status;
    walk->unmatched = walk->from.own_rows;
    return RAMET_OK;
}

static ramet_status make_room(rt_walk *walk, ramet_error *err) {
    size_t most = RT_MIN(MOST_ROWS, MOST_CELLS / walk->to.side->width);
    size_t room = walk->done < RT_WALK_ROWS ? RT_WALK_ROWS : RT_MAX(most, RT_WALK_ROWS);
    room = RT_MIN(room, RT_MAX(walk->from.own_rows, walk->to.own_rows));
    if (room <= walk->room) return RAMET_OK;
    rt_free(walk->same);
    walk->same = rt_malloc(room);
    bool allocated = walk->same && rt_vec_reserve(&walk->from.picks, room) &&
                     rt_vec_reserve(&walk->to.picks, room);
    walk->room = allocated ? room : 0;
    return allocated ? RAMET_OK : rt_no_memory(err);
}

/* Fills the batch with the next own rows of one side. */
static ramet_status list_rows(rt_walk *walk, rt_walk_side *self, ramet_error *err) {
    while (walk->run < self->runs.count && walk->count < walk->room) {
        const rt_run *run = self->runs.items[walk->run];
        uint32_t place = self->places.items[walk->run];
        const rt_run *partner = self->partners[place];
        if (partner && walk->next == 0) {
            ramet_status status = list_own_rows(run, partner, &walk->listed, err);
            if (status != RAMET_OK) return status;
        }
        size_t end = partner ? walk->listed.count : run->rows;
        for (; walk->next < end && walk->count < walk->room; walk->next++) {
            uint32_t row = partner ? walk->listed.items[walk->next] : walk->next;
            if (rt_bitmap_has(run->deleted, row)) continue;
            self->picks.items[walk->count++] = (rt_pick){place, row};
        }
        if (walk->next < end) break;
        walk->run++;
        walk->next = 0;
    }
    walk->done += walk->count;
    return RAMET_OK;
}

/* A key is live once on a side, so one side's own row can only match an own row of the other. */
static ramet_status match_rows(rt_walk *walk, const rt_walk_side *self, rt_walk_side *other,
                               ramet_error *err) {
    rt_pick *found = other->picks.items;
    if (other->runs.count == 0) {
        for (size_t i = 0; i < walk->count; i++) found[i] = (rt_pick){RT_NO_PART, 0};
        return RAMET_OK;
    }
    const rt_table own = {.schema = other->side->table->schema, .runs = other->runs};
    ramet_status status =
        rt_side_locate(rt_walk_rows(self), walk->count, other->side->bases, &own, found, err);
    for (size_t i = 0; i < walk->count && status == RAMET_OK; i++) {
        if (rt_pick_found(found[i])) found[i].part = other->places.items[found[i].part];
    }
    return status;
}

static void drop_same(rt_walk *walk) {
    size_t kept = 0;
    for (size_t i = 0; i < walk->count; i++) {
        if (walk->same[i]) continue;
        walk->from.picks.items[kept] = walk->from.picks.items[i];
        walk->to.picks.items[kept++] = walk->to.picks.items[i];
    }
    walk->count = kept;
}

static ramet_status next_present(rt_walk *walk, ramet_error *err) {
    ramet_status status = list_rows(walk, &walk->to, err);
    if (status == RAMET_OK) status = match_rows(walk, &walk->to, &walk->from, err);
    if (status == RAMET_OK) {
        status = rt_stamps_match(rt_walk_rows(&walk->from), rt_walk_rows(&walk->to), walk->count,
                                 walk->same, err);
    }
    for (size_t i = 0; i < walk->count && status == RAMET_OK; i++) {
        rt_pick old = walk->from.picks.items[i];
        walk->unmatched -= rt_pick_found(old);
        walk->same[i] = walk->same[i] && !walk->exhaustive && !walk->from.exceeds[old.part] &&
                        !walk->to.exceeds[walk->to.picks.items[i].part];
    }
    return status;
}

static ramet_status next_removed(rt_walk *walk, ramet_error *err) {
    ramet_status status = list_rows(walk, &walk->from, err);
    if (status == RAMET_OK) status = match_rows(walk, &walk->from, &walk->to, err);
    for (size_t i = 0; i < walk->count && status == RAMET_OK; i++) {
        walk->same[i] = rt_pick_found(walk->to.picks.items[i]);
        walk->unmatched -= !walk->same[i];
    }
    return status;
}

ramet_status rt_walk_next(rt_walk *walk, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (walk->count = 0; walk->count == 0 && status == RAMET_OK;) {
        if (!walk->in_removed && walk->run == walk->to.runs.count) {
            walk->in_removed = true;
            walk->run = 0;
        }
        if (walk->in_removed && (walk->unmatched == 0 || walk->run == walk->from.runs.count)) break;
        if (walk->done >= RT_WALK_ROWS) {
            status =
                rt_progress("compare", walk->done, walk->from.own_rows + walk->to.own_rows, err);
        }
        if (status == RAMET_OK) status = make_room(walk, err);
        if (status != RAMET_OK) break;
        status = walk->in_removed ? next_removed(walk, err) : next_present(walk, err);
        if (status == RAMET_OK) drop_same(walk);
    }
    return status;
}

ramet_status rt_walk_drop_equal(rt_walk *walk, ramet_error *err) {
    memset(walk->same, 0, walk->count);
    ramet_status status = rt_rows_compare(rt_walk_rows(&walk->from), rt_walk_rows(&walk->to),
                                          walk->count, false, walk->same, err);
    for (size_t i = 0; i < walk->count; i++) walk->same[i] = !walk->same[i];
    drop_same(walk);
    return status;
}

static void release_side(rt_walk_side *self) {
    rt_free(self->partners);
    rt_free(self->exceeds);
    rt_free(self->runs.items);
    rt_free(self->places.items);
    rt_free(self->picks.items);
}

void rt_walk_release(rt_walk *walk) {
    release_side(&walk->from);
    release_side(&walk->to);
    rt_free(walk->listed.items);
    rt_free(walk->same);
    *walk = (rt_walk){0};
}
