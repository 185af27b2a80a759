/* Fairness between writers on S3.
 *
 * A writer that has just won needs one request to win again, and one that lost needs three or more.
 * So a busy or a near writer would starve the rest, and it cannot see them. They show themselves by
 * standing in line: each puts an empty object, its place, in the log's folder.
 *
 * - A writer joins when it has lost twice, or sees that others stand there. A steady writer looks
 *   now and then, and one that is alone pays nothing else.
 * - The first in line races until it wins, and then removes its place. If it is busy, it goes on
 *   for the short turn that its place announced, which the next one sits out.
 * - Whoever has been first for longer than its lease is taken for dead, and its place is removed.
 *   A living writer that misses its place puts it back.
 *
 * The line is only advice. The conditional PUT alone decides who gets a position, so a lost place,
 * a wrong clock or a writer that knows of no line costs time and nothing else. */
#include <stdio.h>
#include <stdlib.h>

#include "base/env.h"
#include "log/handle.h"

enum {
    LOOK_US = 500 * 1000, /* A steady writer looks after this long, */
    LOOK_LATENCIES = 16,  /* and no sooner than this many PUTs could be made, */
    LOOK_PUTS = 8,        /* and than this many were. */

    TURN_PUTS = 32,         /* The most in one turn, */
    TURN_US = 250 * 1000,   /* and the longest. */
    ROUND_PUTS = 128,       /* The same for the turns of all who wait, */
    ROUND_US = 1000 * 1000, /* together. */

    CONTENDED_US = 2 * 1000 * 1000, /* How long other writers are remembered. */
    RACING_US = 60 * 1000 * 1000,
    MIN_LATENCY_US = 500,
    MAX_LATENCY_US = 200 * 1000,
    MAX_POLL_US = 250 * 1000,
    CLOCK_SKEW_US = 60 * 1000 * 1000,
    MAX_PLACES = 1000
};

#define MAX_LEASE_US ((int64_t)3600 * 1000 * 1000)

static int64_t latency_of(const rt_turns *turns) {
    return RT_MAX(turns->latency_us, MIN_LATENCY_US);
}

static int64_t look_interval(const rt_turns *turns) {
    return RT_MAX(LOOK_US, LOOK_LATENCIES * latency_of(turns));
}

static int64_t turn_length(const rt_turns *turns) {
    int64_t writers = (int64_t)turns->crowd + 1;
    int64_t puts = RT_MIN(ROUND_PUTS / writers, TURN_PUTS);
    return RT_MIN(puts * latency_of(turns), RT_MIN(ROUND_US / writers, TURN_US));
}

static bool has_place(const rt_turns *turns) { return !rt_id_is_zero(turns->place.id); }

void rt_turn_count_put(rt_turns *turns, int64_t started_us) {
    int64_t latency = RT_MIN(rt_env.steady_us() - started_us, MAX_LATENCY_US);
    if (!turns->latency_us) turns->looked_us = started_us;
    turns->latency_us = turns->latency_us ? (3 * turns->latency_us + latency) / 4 : latency;
    turns->puts++;
}

/* ---- Places ---- */

typedef struct {
    char text[RT_LOG_FOLDER_BYTES + 112];
} place_key;

static place_key key_of(const rt_log *log, const rt_place *place) {
    place_key key;
    (void)snprintf(key.text, sizeof key.text,
                   "%s" RT_PLACE_PREFIX "%020" PRIu64 "-%s-%" PRIu64 "-%" PRIu64, log->folder,
                   place->position, rt_id_format(place->id).text, place->turn_us, place->lease_us);
    return key;
}

static bool parse_place(const rt_log *log, const char *key, rt_place *out) {
    const char *name = key + strlen(log->folder);
    if (strncmp(name, RT_PLACE_PREFIX, strlen(RT_PLACE_PREFIX)) != 0) return false;
    const size_t id_digits = 2 * sizeof out->id;
    char *rest = NULL;
    out->position = strtoull(name + strlen(RT_PLACE_PREFIX), &rest, 10);
    if (strlen(rest) < id_digits + 2 || !rt_id_parse(rest + 1, &out->id)) return false;
    out->turn_us = strtoull(rest + id_digits + 2, &rest, 10);
    out->lease_us = *rest ? strtoull(rest + 1, NULL, 10) : 0;
    return out->turn_us <= TURN_US && out->lease_us <= MAX_LEASE_US &&
           strcmp(key, key_of(log, out).text) == 0;
}

/* What one look shows. */
typedef struct {
    rt_log *log;
    RT_VEC(rt_place) ahead; /* In order. For a writer without a place, that is all of them. */
    size_t others;
    bool has_ours;
} line;

static ramet_status see_place(void *context, const rt_entry *entry, ramet_error *err) {
    line *seen = context;
    const rt_turns *turns = &seen->log->turns;
    rt_place place;
    if (!parse_place(seen->log, entry->key, &place)) return RAMET_OK;
    int order = has_place(turns) ? strcmp(entry->key, key_of(seen->log, &turns->place).text) : -1;
    seen->has_ours = seen->has_ours || order == 0;
    seen->others += order != 0;
    return order >= 0 || rt_vec_push(&seen->ahead, place) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status look(line *seen, ramet_error *err) {
    rt_log *log = seen->log;
    rt_turns *turns = &log->turns;
    place_key after;
    (void)snprintf(after.text, sizeof after.text, "%s" RT_PLACE_PREFIX, log->folder);
    seen->ahead.count = seen->others = 0;
    seen->has_ours = false;
    turns->noticed = false;
    ramet_status status = log->storage->ops->list(log->storage, log->folder, after.text, MAX_PLACES,
                                                  see_place, seen, err);
    turns->looked_us = rt_env.steady_us();
    turns->puts = 0;
    turns->crowd = seen->others;
    if (seen->others) turns->contended_until_us = turns->looked_us + CONTENDED_US;
    return status;
}

static ramet_status put_place(rt_log *log, ramet_error *err) {
    ramet_status status = log->storage->ops->put(log->storage, key_of(log, &log->turns.place).text,
                                                 rt_str(""), RT_PUT_REPLACE, err);
    return status == RAMET_IN_DOUBT ? RAMET_IO : status; /* No record is in doubt. */
}

static void remove_places(rt_log *log, const rt_place *places, size_t count) {
    for (size_t i = 0; i < count; i++) {
        place_key key = key_of(log, &places[i]);
        if (log->storage->ops->remove(log->storage, &(const char *){key.text}, 1, NULL)) {
            log->turns.racing_until_us = rt_env.steady_us() + RACING_US;
            return;
        }
    }
}

/* ---- Standing in line ---- */

static bool is_racing(const rt_turns *turns) { return rt_env.steady_us() < turns->racing_until_us; }

/* Takes a place, for an attempt that needs `work_us`. One that it has already moves no further
 * back than behind those who joined at the same position. */
static ramet_status join(rt_log *log, int64_t work_us, ramet_error *err) {
    rt_turns *turns = &log->turns;
    rt_place old = turns->place;
    bool renews = has_place(turns);
    int64_t lease = 3 * look_interval(turns) + 2 * work_us;
    turns->place = (rt_place){renews ? old.position : rt_log_committed(log), rt_id_timed(),
                              turns->busy ? (uint64_t)turn_length(turns) : 0,
                              (uint64_t)RT_MIN(lease, MAX_LEASE_US)};
    ramet_status status = put_place(log, err);
    turns->placed_us = rt_env.steady_us();
    if (renews) remove_places(log, &old, 1);
    return status;
}

static ramet_status sleep_until(rt_log *log, int64_t until_us, ramet_error *err) {
    for (;;) {
        ramet_status status = rt_wait_check(&log->wait, log, err);
        int64_t left = until_us - rt_env.steady_us();
        if (status != RAMET_OK || left <= 0) return status;
        rt_env.sleep_us(RT_MIN(left, RT_WAIT_SLICE_US));
    }
}

/* Half of the least time that those ahead will take; and more, the longer the first has been at it.
 */
static int64_t poll_interval(const line *seen, int64_t first_for_us) {
    int64_t least = 0;
    for (size_t i = 0; i + 1 < seen->ahead.count; i++) {
        least += (int64_t)seen->ahead.items[i].turn_us + 2 * latency_of(&seen->log->turns);
    }
    return RT_MIN(RT_MAX(least / 2, first_for_us / 8), MAX_POLL_US);
}

/* The wall clock serves writers that give up before they have watched a whole lease. */
static bool has_lapsed(const rt_place *first, int64_t first_for_us) {
    int64_t lease = (int64_t)first->lease_us;
    return first_for_us > lease ||
           rt_env.now_us() - rt_id_time_us(first->id) > lease + CLOCK_SKEW_US;
}

/* Waits until no place is ahead, and the turn of the last that was has passed. */
static ramet_status advance(rt_log *log, ramet_error *err) {
    rt_turns *turns = &log->turns;
    line seen = {.log = log};
    rt_id first = {{0}};
    int64_t first_since = 0;
    int64_t their_turn = 0;
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && !is_racing(turns)) {
        status = look(&seen, err);
        if (status == RAMET_OK && !seen.has_ours) status = put_place(log, err);
        if (status != RAMET_OK || seen.ahead.count == 0) break;
        const rt_place *ahead = seen.ahead.items;
        int64_t now = turns->looked_us;
        if (!rt_id_equal(first, ahead->id)) first_since = now;
        first = ahead->id;
        their_turn = (int64_t)ahead[seen.ahead.count - 1].turn_us;
        /* Workers tend to die together, and those that live will put their places back. */
        if (has_lapsed(ahead, now - first_since)) remove_places(log, ahead, seen.ahead.count);
        status = sleep_until(log, now + poll_interval(&seen, now - first_since), err);
    }
    rt_free(seen.ahead.items);
    if (status != RAMET_OK || their_turn == 0) return status;
    /* Catching up takes the rest of it. */
    return sleep_until(log, turns->looked_us + their_turn - 2 * latency_of(turns), err);
}

static ramet_status stand_in_line(rt_log *log, int64_t work_us, ramet_error *err) {
    ramet_status status = join(log, work_us, err);
    return status == RAMET_OK ? advance(log, err) : status;
}

/* ---- A write's way through ---- */

static bool should_look(const rt_turns *turns, int64_t now) {
    if (now < turns->turn_ends_us || now < turns->racing_until_us) return false;
    return turns->noticed || now < turns->contended_until_us ||
           (turns->puts >= LOOK_PUTS && now - turns->looked_us >= look_interval(turns));
}

ramet_status rt_turn_begin(rt_log *log, ramet_error *err) {
    rt_turns *turns = &log->turns;
    int64_t now = turns->attempt_us = rt_env.steady_us();
    turns->busy = turns->ended_us && now - turns->ended_us <= 2 * latency_of(turns);
    if (!should_look(turns, now)) return RAMET_OK;
    line seen = {.log = log};
    ramet_status status = look(&seen, err);
    rt_free(seen.ahead.items);
    if (status == RAMET_OK && seen.others > 0) status = stand_in_line(log, 0, err);
    turns->attempt_us = rt_env.steady_us();
    if (seen.others == 0) turns->turn_ends_us = turns->attempt_us + turn_length(turns);
    return status;
}

ramet_status rt_turn_lost(rt_log *log, unsigned losses, ramet_error *err) {
    rt_turns *turns = &log->turns;
    int64_t now = rt_env.steady_us();
    int64_t work = now - turns->attempt_us;
    /* The first loss usually means only that the handle was behind. */
    bool raced = losses > 1 || (turns->busy && now < turns->contended_until_us);
    if (!raced || (losses == 1 && has_place(turns))) return RAMET_OK;
    turns->contended_until_us = now + CONTENDED_US;
    ramet_status status = rt_wait_check(&log->wait, log, err);
    if (status != RAMET_OK) return status;
    if (is_racing(turns)) {
        status = sleep_until(log, now + (int64_t)(rt_random64() % (4 * latency_of(turns))), err);
    } else if (!has_place(turns) || work > (int64_t)turns->place.lease_us / 2) {
        status = stand_in_line(log, work, err);
    } else if (now - turns->looked_us > look_interval(turns)) {
        status = advance(log, err);
    }
    turns->attempt_us = rt_env.steady_us();
    return status;
}

ramet_status rt_turn_reserve(rt_log *log, int64_t work_us, unsigned failures, ramet_error *err) {
    rt_turns *turns = &log->turns;
    if (is_racing(turns)) return RAMET_OK;
    /* Time for a steady writer to look. One that commits seldom needs longer, and has shown that it
     * comes by at least once in `work_us`. */
    work_us = RT_MIN(work_us, MAX_LEASE_US);
    int64_t notice = look_interval(turns) * 5 / 4;
    notice = RT_MAX(notice, 2 * work_us * failures);
    ramet_status status = stand_in_line(log, work_us + notice / 2, err);
    /* This pause, and the work, are the caller's own and not spent waiting for others. */
    int64_t left = 0;
    while (status == RAMET_OK && (left = turns->placed_us + notice - rt_env.steady_us()) > 0) {
        rt_env.sleep_us(RT_MIN(left, RT_WAIT_SLICE_US));
        status = rt_progress("reserving", 0, 0, err);
    }
    log->wait = (rt_wait){0};
    turns->attempt_us = rt_env.steady_us() + work_us;
    return status;
}

void rt_turn_end(rt_log *log) {
    rt_turns *turns = &log->turns;
    rt_place place = turns->place;
    if (has_place(turns)) remove_places(log, &place, 1);
    turns->ended_us = rt_env.steady_us();
    if (!has_place(turns)) return;
    turns->place = (rt_place){0};
    turns->noticed = false;
    turns->turn_ends_us = turns->ended_us + (int64_t)place.turn_us;
}
