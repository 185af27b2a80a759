/* How a handle takes turns with the other writers of a log on S3; see turns.c. */
#ifndef RT_LOG_TURNS_H
#define RT_LOG_TURNS_H

#include "log/log.h"

/* How the name of a place in the line starts, in the log's folder. */
#define RT_PLACE_PREFIX "waiting-"

/* A writer's place in the line. Its name holds all of this, and sorts by the first two. */
typedef struct {
    uint64_t position; /* The newest that the writer had seen when it joined. */
    rt_id id;          /* Timed; zero for no place. */
    uint64_t turn_us;  /* For how long it means to go on committing, once it has won. */
    uint64_t lease_us; /* For how long it may be first in line before the others pass it. */
} rt_place;

/* All but `noticed` belong to the holder of the log's lock. Times are by the steady clock. */
typedef struct {
    atomic_bool noticed; /* A listing of the log has shown a place. */
    rt_place place;
    int64_t placed_us;
    size_t crowd;       /* The other places at the last look. */
    int64_t latency_us; /* Of a PUT. */
    bool busy;          /* This write came right after the last. */
    int64_t attempt_us; /* When the attempt in hand began. */
    int64_t ended_us;   /* When the last write ended. */
    int64_t looked_us;
    unsigned puts; /* Since then. */
    int64_t turn_ends_us;
    int64_t contended_until_us;
    int64_t racing_until_us; /* It could not remove a place, so for now it ignores the line. */
} rt_turns;

/* What rt_log_lock(), rt_log_back_off(), rt_log_reserve() and rt_log_unlock() do on S3. */
ramet_status rt_turn_begin(rt_log *log, ramet_error *err);
ramet_status rt_turn_lost(rt_log *log, unsigned losses, ramet_error *err);
ramet_status rt_turn_reserve(rt_log *log, int64_t work_us, unsigned failures, ramet_error *err);
void rt_turn_end(rt_log *log);

/* After each PUT of a log file. */
void rt_turn_count_put(rt_turns *turns, int64_t started_us);

#endif
