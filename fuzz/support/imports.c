#include "support/imports.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void fuzz_import(rt_bytes content, cli_input_format format, cli_reader_options options) {
    int fd = memfd_create("input", MFD_CLOEXEC);
    CHECK(fd >= 0 && write(fd, content.data, content.len) == (ssize_t)content.len);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    cli_source source = {path, "input", ".", format};
    cli_names none = {0};
    cli_feed feed = {.sources = &source,
                     .source_count = 1,
                     .options = options,
                     .path_columns = &none,
                     .allowed = &none};
    cli_survey survey = {.mark = -1, .order = -1};
    struct ArrowArrayStream rows;
    if (cli_feed_survey(&feed, &survey, &test_err) == RAMET_OK && survey.root.field_count > 0 &&
        cli_survey_decide(&survey, &test_err) == RAMET_OK &&
        cli_feed_stream(&feed, survey.root.type, &survey.root, &rows, &test_err) == RAMET_OK) {
        fuzz_use_rows(&rows);
    }
    cli_feed_close(&feed);
    cli_survey_free(&survey);
    close(fd);
}
