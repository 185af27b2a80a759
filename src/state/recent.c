#include "state/recent.h"

#include "base/lock.h"

enum { SLOTS = 32, MAX_LOG_BYTES = 2 << 20 };

typedef struct {
    rt_snapshot *state;
    bool forked;
    uint64_t used;
} slot;

struct rt_recent {
    rt_object object;
    rt_lock lock;
    uint64_t uses;
    slot slots[SLOTS];
    void *trail;
};

void rt_recent_clear(rt_recent *recent) {
    slot dropped[SLOTS];
    rt_lock_take(&recent->lock);
    memcpy(dropped, recent->slots, sizeof dropped);
    memset(recent->slots, 0, sizeof dropped);
    rt_lock_drop(&recent->lock);
    for (size_t i = 0; i < SLOTS; i++) rt_unref(dropped[i].state);
    rt_recent_set_trail(recent, NULL);
}

static void destroy_recent(void *object) {
    rt_recent *recent = object;
    rt_recent_clear(recent);
    rt_lock_destroy(&recent->lock);
}

rt_recent *rt_recent_new(void) {
    rt_recent *recent = rt_object_new(sizeof *recent, destroy_recent);
    if (recent) rt_lock_init(&recent->lock, NULL);
    return recent;
}

/* The one that `point` replaces, or else the one that was used least lately. */
static slot *slot_for(rt_recent *recent, rt_point point, bool forked) {
    slot *stalest = recent->slots;
    for (slot *at = recent->slots; at < recent->slots + SLOTS; at++) {
        if (at->state && at->forked == forked &&
            rt_id_equal(at->state->point.branch, point.branch) &&
            (!forked || at->state->point.position == point.position)) {
            return at;
        }
        if (at->used < stalest->used) stalest = at;
    }
    return stalest;
}

void rt_recent_add(rt_recent *recent, const rt_snapshot *state, bool forked) {
    if (state->point.position == 0 || rt_snapshot_totals(state).log_bytes > MAX_LOG_BYTES) return;
    rt_lock_take(&recent->lock);
    slot *place = slot_for(recent, state->point, forked);
    rt_snapshot *dropped = place->state;
    *place = (slot){rt_ref(state), forked, ++recent->uses};
    rt_lock_drop(&recent->lock);
    rt_unref(dropped);
}

rt_snapshot *rt_recent_find(rt_recent *recent, rt_id branch, uint64_t first, rt_target target) {
    slot *best = NULL;
    rt_lock_take(&recent->lock);
    for (slot *at = recent->slots; at < recent->slots + SLOTS; at++) {
        const rt_snapshot *state = at->state;
        if (state && rt_id_equal(state->point.branch, branch) && state->point.position >= first &&
            state->point.position <= target.position && state->version <= target.version &&
            state->time_us <= target.time_us) {
            best = at;
            first = state->point.position;
        }
    }
    if (best) best->used = ++recent->uses;
    rt_snapshot *found = best ? rt_ref(best->state) : NULL;
    rt_lock_drop(&recent->lock);
    return found;
}

void rt_recent_set_trail(rt_recent *recent, const void *trail) {
    rt_lock_take(&recent->lock);
    void *dropped = recent->trail;
    recent->trail = rt_ref(trail);
    rt_lock_drop(&recent->lock);
    rt_unref(dropped);
}

void *rt_recent_trail(rt_recent *recent) {
    rt_lock_take(&recent->lock);
    void *trail = rt_ref(recent->trail);
    rt_lock_drop(&recent->lock);
    return trail;
}
