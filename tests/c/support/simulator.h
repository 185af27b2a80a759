/* The whole-system simulator: several clients of one store, with faults, against a model.
 * docs/testing.md describes it. Everything that happens follows from the seed. */
#ifndef RT_TEST_SIMULATOR_H
#define RT_TEST_SIMULATOR_H

#include <stdbool.h>
#include <stdint.h>

/* A safeguard to take away, to show that the simulator misses it. */
typedef enum {
    SIM_INTACT,
    SIM_NO_LOG_SYNC,
    SIM_NO_FOLDER_SYNC,
    SIM_NO_BARRIER_CHECK,
    SIM_NO_MARKER,
    SIM_NO_FILTER_CHECK
} sim_sabotage;

typedef enum {
    SIM_COUNT_OPERATIONS,
    SIM_COUNT_COMMITS,
    SIM_COUNT_MERGES,
    SIM_COUNT_REBASED, /* Fills and writes by filter that landed after another commit. */
    SIM_COUNT_CLONES,
    SIM_COUNT_TIMEOUTS,
    SIM_COUNT_READS,
    SIM_COUNT_CLEANUPS,
    SIM_COUNT_EXPIRED,
    SIM_COUNT_IN_DOUBT,
    SIM_COUNT_FAULTS,
    SIM_COUNT_KILLS,
    SIM_COUNT_POWER_CUTS,
    SIM_COUNT_STALLS,
    SIM_COUNTERS
} sim_counter;

typedef struct {
    uint64_t digest; /* Of every storage operation, log record and result, in order. */
    uint64_t counts[SIM_COUNTERS];
    char failure[1400]; /* The first broken promise; empty if there was none. */
} sim_result;

/* `trace` prints each event. */
sim_result sim_simulate(uint64_t seed, sim_sabotage sabotage, bool trace);

#endif
