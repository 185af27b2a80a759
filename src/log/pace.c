/* Fairness between writers on S3.
 *
 * A writer that has just won needs one request to win again, and one that lost needs about four. So
 * a busy writer would starve the rest, and it cannot see them. Instead it ends each turn of
 * back-to-back commits with a gap that is long enough for a loser to catch up and win. Turns are
 * long until it has lost a race itself. Times are counted in the latency of a PUT. */
#include "base/env.h"
#include "log/handle.h"
#include "log/write.h"

enum {
    GAP_PUTS = 8,
    CONTENDED_TURN_PUTS = 16,
    LONE_TURN_PUTS = 100,
    LONE_TURN_US = 500 * 1000,
    CONTENDED_US = 10 * 1000 * 1000, /* How long a lost race is remembered. */
    MAX_LATENCY_US = 200 * 1000,
    MIN_BACK_OFF_US = 500,
    MAX_BACK_OFF_PUTS = 4
};

void rt_log_pace_begin(rt_log_pace *pace) {
    int64_t now = rt_env.steady_us();
    int64_t latency = pace->latency_us;
    int64_t turn = now < pace->contended_until_us ? CONTENDED_TURN_PUTS * latency
                                                  : RT_MAX(LONE_TURN_PUTS * latency, LONE_TURN_US);
    int64_t gap_left = pace->last_put_us + GAP_PUTS * latency - now;
    if (gap_left > 0 && now - pace->turn_started_us > turn) {
        rt_env.sleep_us(gap_left);
        now = rt_env.steady_us();
        gap_left = 0;
    }
    if (gap_left <= 0) pace->turn_started_us = now;
    pace->last_put_us = now;
}

void rt_log_pace_end(rt_log_pace *pace, bool lost) {
    int64_t now = rt_env.steady_us();
    int64_t latency = RT_MIN(now - pace->last_put_us, MAX_LATENCY_US);
    int64_t before = pace->latency_us;
    pace->latency_us = before ? (3 * before + latency) / 4 : latency;
    pace->last_put_us = now;
    if (lost) {
        pace->contended_until_us = now + CONTENDED_US;
        pace->turn_started_us = now;
    }
}

void rt_log_back_off(rt_log *log, unsigned attempt) {
    /* The first loss usually means only that the handle was behind. */
    if (log->storage->disk || attempt < 2) return;
    int64_t latency = log->pace.latency_us;
    uint64_t bound = RT_MAX(latency, MIN_BACK_OFF_US) * RT_MIN(attempt - 1, MAX_BACK_OFF_PUTS);
    rt_env.sleep_us((int64_t)(rt_random64() % bound));
}
