/* Runs operations on the sample store with their first allocation or I/O failing, then the second,
 * and so on. A run must succeed, with the usual result and the new state; or give a fitting error
 * and leave the old state; or be in doubt and leave either. The leak sanitizer checks the rest. */
#ifndef RT_TEST_SWEEP_H
#define RT_TEST_SWEEP_H

#include "support/sample.h"

/* Where operations may make a second store. */
const char *sweep_other_uri(const sample_session *session);
/* Allocations on the disk, then I/O on the disk and on S3. A NULL name ends the list. */
void sweep(const sample_operation *operations);

#endif
