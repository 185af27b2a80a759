#include "common/terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <utf8proc.h>

enum { FIRST_DRAW_MS = 250, REDRAW_MS = 100, BAR_WIDTH = 24, DRAIN_BYTES = 1 << 16 };

static atomic_int stop_signal;
static bool show_notes;
static bool show_progress;
static atomic_bool bar_visible;
static _Atomic int64_t next_draw_ms;

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool is_terminal(int fd) {
    const char *term = getenv("TERM");
    return isatty(fd) && !(term && strcmp(term, "dumb") == 0);
}

static void on_signal(int number) { stop_signal = number; }

static int on_progress(void *context, const char *stage, uint64_t done, uint64_t total) {
    (void)context;
    if (strncmp(stage, "waiting for", strlen("waiting for")) == 0) {
        cli_note("%s", stage);
    } else {
        cli_progress(stage, done, total);
    }
    return stop_signal;
}

void cli_terminal_start(bool quiet) {
    /* The handler serves once, so a second Ctrl-C ends the process at once. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < CLI_COUNT(signals); i++) {
        struct sigaction inherited;
        sigaction(signals[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) sigaction(signals[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    show_notes = !quiet;
    show_progress = !quiet && is_terminal(STDERR_FILENO);
    next_draw_ms = now_ms() + FIRST_DRAW_MS;
    ramet_set_progress(on_progress, NULL);
}

ramet_status cli_check_interrupt(ramet_error *err) {
    return stop_signal ? cli_fail(err, RAMET_CANCELLED, "interrupted") : RAMET_OK;
}

static void erase_bar(void) {
    if (atomic_exchange(&bar_visible, false)) fputs("\r\033[K", stderr);
}

static void die_by(int number) {
    erase_bar();
    signal(number, SIG_DFL);
    raise(number);
}

void cli_die_if_interrupted(void) {
    if (stop_signal) die_by(stop_signal);
}

void cli_progress(const char *stage, uint64_t done, uint64_t total) {
    if (!show_progress || now_ms() < next_draw_ms) return;
    next_draw_ms = now_ms() + REDRAW_MS;
    cli_text line = {0};
    cli_addc(&line, '\r');
    cli_add_visible(&line, stage, strlen(stage), 24);
    if (total >= done && total > 0) {
        double share = (double)done / (double)total;
        size_t filled = (size_t)(share * BAR_WIDTH);
        cli_adds(&line, " [");
        cli_repeat(&line, '#', filled);
        cli_repeat(&line, '.', BAR_WIDTH - filled);
        cli_addf(&line, "] %3.0f%%", 100 * share);
    } else {
        cli_addf(&line, " %" PRIu64, done);
    }
    fprintf(stderr, "%s\033[K", cli_str(&line));
    bar_visible = true;
    cli_text_free(&line);
}

static void print_message(const char *label, const char *colour, const char *message) {
    cli_text line = {0};
    cli_add_visible(&line, message, strlen(message), SIZE_MAX);
    bool coloured = cli_colour(STDERR_FILENO);
    erase_bar();
    fprintf(stderr, "%s%s:%s %s\n", coloured ? colour : "", label, coloured ? "\033[0m" : "",
            cli_str(&line));
    cli_text_free(&line);
}

void cli_note(const char *format, ...) {
    if (!show_notes) return;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print_message("note", "\033[33m", message);
}

void cli_print_error(const char *message) { print_message("ramet", "\033[1;31m", message); }

bool cli_colour(int fd) {
    const char *no_colour = getenv("NO_COLOR");
    return !(no_colour && *no_colour) && is_terminal(fd);
}

/* Control codes, line separators, and the marks that reorder the text around them. */
static bool is_unsafe(int32_t point) {
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

/* Appends the first character, and gives the bytes that it took. */
static size_t add_character(cli_text *out, const char *text, size_t len, size_t *width) {
    utf8proc_int32_t point;
    utf8proc_ssize_t step = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)len, &point);
    if (step > 0 && !is_unsafe(point)) {
        cli_add(out, text, (size_t)step);
        *width += (size_t)utf8proc_charwidth(point);
        return (size_t)step;
    }
    size_t start = out->len;
    if (*text == '\n' || *text == '\t' || *text == '\r') {
        cli_adds(out, *text == '\n' ? "\\n" : *text == '\t' ? "\\t" : "\\r");
    } else if (step > 1) {
        cli_addf(out, "\\u%04x", (unsigned)point);
    } else {
        cli_addf(out, "\\x%02x", (uint8_t)*text);
    }
    *width += out->len - start;
    return step > 0 ? (size_t)step : 1;
}

size_t cli_add_visible(cli_text *out, const char *text, size_t len, size_t max_width) {
    size_t width = 0, cut_width = 0, cut_len = out->len;
    for (size_t at = 0; at < len;) {
        at += add_character(out, text + at, len - at, &width);
        if (width < max_width) {
            cut_width = width;
            cut_len = out->len;
        } else if (width > max_width) {
            out->len = cut_len;
            cli_adds(out, "…");
            return cut_width + 1;
        }
    }
    return width;
}

static void write_all(cli_sink *sink, const char *data, size_t len) {
    while (len > 0 && !sink->failure) {
        ssize_t written = write(sink->fd, data, len);
        if (written < 0 && errno == EPIPE) die_by(SIGPIPE);
        if (written < 0 && errno != EINTR) sink->failure = errno;
        if (written > 0) data += written, len -= (size_t)written;
        if (len > 0 && stop_signal) sink->failure = EINTR;
    }
}

int cli_sink_write(void *context, const void *data, size_t len) {
    cli_sink *sink = context;
    if (sink->fd == STDOUT_FILENO) erase_bar();
    write_all(sink, sink->text.data, sink->text.len);
    sink->text.len = 0;
    write_all(sink, data, len);
    return sink->failure;
}

ramet_status cli_sink_flush(cli_sink *sink, ramet_error *err) {
    int failure = cli_sink_write(sink, NULL, 0);
    if (!failure) return RAMET_OK;
    return cli_fail(err, RAMET_IO, "cannot write %s: %s", sink->name, strerror(failure));
}

ramet_status cli_sink_drain(cli_sink *sink, ramet_error *err) {
    bool due = sink->failure || sink->text.len >= DRAIN_BYTES;
    ramet_status status = due ? cli_sink_flush(sink, err) : RAMET_OK;
    return status == RAMET_OK ? cli_check_interrupt(err) : status;
}
