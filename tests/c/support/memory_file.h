/* A file over shared memory. */
#ifndef RT_TEST_MEMORY_FILE_H
#define RT_TEST_MEMORY_FILE_H

#include "storage/storage.h"

ramet_status test_memory_file(const rt_buffer *bytes, const char *name, rt_file **out,
                              ramet_error *err);

#endif
