/* What every C test includes: cmocka, assertions on statuses, and failing allocations. */
#ifndef RT_TEST_CHECK_H
#define RT_TEST_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"

/* Pass `&test_err` to the call that these wrap. */
extern _Thread_local ramet_error test_err;

_Noreturn void check_failed(const char *what, ramet_status status, const char *file, int line);

static inline void check_status(ramet_status got, ramet_status wanted, const char *text,
                                const char *what, const char *file, int line) {
    if (got != wanted || (text && !strstr(test_err.message, text))) {
        check_failed(what, got, file, line);
    }
}

#define CHECK_OK(call) check_status((call), RAMET_OK, NULL, #call, __FILE__, __LINE__)
/* The call fails with that status, and its message holds `text`. */
#define CHECK_FAILS(status, text, call)                                                            \
    check_status((call), status, text, #call, __FILE__, __LINE__)
/* Like assert_true(), but the static analyser knows that it does not return. */
#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : check_failed(#condition, RAMET_OK, __FILE__, __LINE__))

/* RAMET_TEST_SEED, or `usual`. It is printed, so that a failure can be replayed. */
uint64_t test_seed(uint64_t usual);
uint64_t test_random(uint64_t *state);

static inline uint64_t test_below(uint64_t *state, uint64_t bound) {
    return bound ? test_random(state) % bound : 0;
}

static inline void test_fill(uint64_t *state, void *dst, size_t len) {
    for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
        uint64_t word = test_random(state);
        memcpy((uint8_t *)dst + at, &word, RT_MIN(len - at, sizeof word));
    }
}

/* A cmocka set-up and tear-down whose state is the path of a new, empty folder. */
int test_folder_setup(void **state);
int test_folder_teardown(void **state);
#define FOLDER_TEST(test)                                                                          \
    cmocka_unit_test_setup_teardown(test, test_folder_setup, test_folder_teardown)

/* Makes the allocation after the next `successes` fail, once. */
void test_fail_allocation(uint64_t successes);
/* Stops that, and says whether it happened. */
bool test_allocation_failed(void);
/* Runs `operation` with its first allocation failing, then its second, and so on. Each run must
 * give RAMET_NO_MEMORY or succeed. The leak sanitizer checks the rest. */
void test_sweep_allocations(ramet_status (*operation)(void *context), void *context);

#endif
