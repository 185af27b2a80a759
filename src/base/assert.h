/* Invariants, checked in test builds only. Bad input or damage is an error, never an assertion. */
#ifndef RT_BASE_ASSERT_H
#define RT_BASE_ASSERT_H

#ifdef RT_ASSERTIONS
#undef NDEBUG
#include <assert.h>
#define rt_assert(condition) assert(condition)
#else
/* The condition is still compiled, so it cannot rot, but is not evaluated. */
#define rt_assert(condition) ((void)(0 && (condition)))
#endif

#endif
