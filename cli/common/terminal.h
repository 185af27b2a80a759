/* The process's face: signals, standard output, messages, colour and progress. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include "common/support.h"

/* Installs the signal handlers and the progress callback. `quiet` drops notes and progress. */
void cli_terminal_start(bool quiet);
/* RAMET_CANCELLED once the user has asked to stop. Long loops poll it, and unwind. */
ramet_status cli_check_interrupt(ramet_error *err);
/* Dies by the signal that asked to stop, if one did, so that a calling shell stops too. */
void cli_die_if_interrupted(void);

/* Shows progress, if standard error is a terminal. `total` is 0 when unknown. */
void cli_progress(const char *stage, uint64_t done, uint64_t total);
/* One line on standard error. Control codes in it are escaped. */
void cli_note(const char *format, ...) CLI_PRINTF(1);
void cli_print_error(const char *message);

/* Whether to colour what goes to `fd`. */
bool cli_colour(int fd);
/* Appends text that is safe to show, cut with an ellipsis at `max_width`. Gives its width. */
size_t cli_add_visible(cli_text *out, const char *text, size_t len, size_t max_width);

/* Buffered output. Append to `text`; the first failure sticks. */
typedef struct {
    int fd;
    const char *name;
    int failure; /* An errno value. */
    cli_text text;
} cli_sink;

/* A ramet_write_fn whose context is a sink. It writes what is buffered first. */
int cli_sink_write(void *sink, const void *data, size_t len);
ramet_status cli_sink_flush(cli_sink *sink, ramet_error *err);
/* Flushes if much is buffered, and checks for an interrupt. */
ramet_status cli_sink_drain(cli_sink *sink, ramet_error *err);

#endif
