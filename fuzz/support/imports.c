#include "support/imports.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void fuzz_import(rt_bytes content, const ramet_source_options *options) {
    int fd = memfd_create("input", MFD_CLOEXEC);
    CHECK(fd >= 0 && write(fd, content.data, content.len) == (ssize_t)content.len);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct ArrowArrayStream rows;
    if (ramet_file_read_with(path, options, &rows, &test_err) == RAMET_OK) fuzz_use_rows(&rows);
    close(fd);
}
