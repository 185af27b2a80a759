/* Commands that need Python are programs of their own: "ramet sql" starts "ramet-sql". Such a
 * program gets each option as --name=value, with sizes in bytes and ages in seconds, then "--" and
 * the operands. */
#include "commands/call.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static ramet_status add_option(cli_call *call, cli_option_id id, const char *value,
                               cli_names *words, ramet_error *err) {
    const cli_option *option = &cli_options[id];
    cli_text word = {0};
    uint64_t bytes = 0;
    int64_t micros = 0;
    ramet_status status = RAMET_OK;
    cli_addf(&word, "--%s", option->name);
    if (option->value && strcmp(option->value, "SIZE") == 0) {
        status = cli_size(call, id, &bytes, err);
        cli_addf(&word, "=%" PRIu64, bytes);
    } else if (option->value && strcmp(option->value, "AGE") == 0) {
        status = cli_parse_age(call, id, &micros, err);
        cli_addf(&word, "=%f", (double)micros / 1e6);
    } else if (option->value) {
        cli_addf(&word, "=%s", value);
    }
    cli_names_add(words, cli_copy(&call->arena, word.data, word.len));
    cli_text_free(&word);
    return status;
}

/* The first word is the program's path, if it lay beside this one. */
static ramet_status spell_call(cli_call *call, cli_option_set kept_back, cli_names *words,
                               ramet_error *err) {
    cli_text path = {0};
    char *own = cli_text_room(&path, PATH_MAX);
    ssize_t len = readlink("/proc/self/exe", own, PATH_MAX);
    const char *slash = len > 0 ? memrchr(own, '/', (size_t)len) : NULL;
    size_t folder_len = path.len = slash ? (size_t)(slash + 1 - own) : 0;
    cli_addf(&path, "ramet-%s", call->command->name);
    size_t skip = access(cli_str(&path), X_OK) == 0 ? 0 : folder_len;
    cli_names_add(words, cli_copy(&call->arena, path.data + skip, path.len - skip));
    cli_text_free(&path);
    ramet_status status = RAMET_OK;
    for (cli_option_id id = 0; id < OPT_END; id++) {
        for (size_t i = 0;
             status == RAMET_OK && !(kept_back >> id & 1) && i < call->options[id].count; i++)
            status = add_option(call, id, call->options[id].items[i], words, err);
    }
    cli_names_add(words, "--");
    for (size_t i = 0; i < call->operands.count; i++) cli_names_add(words, call->operands.items[i]);
    return status;
}

/* Returns only if it fails. */
static ramet_status become(cli_call *call, cli_option_set kept_back, ramet_error *err) {
    cli_names words = {0};
    ramet_status status = spell_call(call, kept_back, &words, err);
    const char *program = words.items[0];
    if (status == RAMET_OK) {
        execvp(program, (char *const *)words.items);
        status = errno != ENOENT ? cli_fail_errno(err, "start", program)
                                 : cli_fail(err, RAMET_UNSUPPORTED,
                                            "%s is neither beside this program nor on PATH; "
                                            "pip install '%s' adds it",
                                            program, call->command->package);
    }
    cli_names_free(&words);
    return status;
}

ramet_status cli_extension(cli_call *call, ramet_error *err) { return become(call, 0, err); }

/* A program that failed has said why, so this one only ends as it did. */
static void end_like(int result) {
    if (WIFSIGNALED(result)) {
        signal(WTERMSIG(result), SIG_DFL);
        raise(WTERMSIG(result));
    }
    _exit(WIFEXITED(result) ? WEXITSTATUS(result) : 1);
}

static ramet_status read_rows(cli_call *call, int pipe_end, pid_t child, ramet_error *err) {
    cli_text path = {0};
    cli_addf(&path, "/proc/self/fd/%d", pipe_end);
    struct ArrowArrayStream rows;
    ramet_status status = ramet_file_read_with(
        cli_str(&path), RAMET_OPTIONS(ramet_source_options, .format = "arrow"), &rows, err);
    cli_text_free(&path);
    close(pipe_end);
    if (status == RAMET_CANCELLED) kill(child, SIGTERM);
    int result = 0;
    while (waitpid(child, &result, 0) < 0 && errno == EINTR) kill(child, SIGTERM);
    if (result != 0 && status != RAMET_CANCELLED) end_like(result);
    return status == RAMET_OK ? cli_print_rows(call, &rows, "table", err) : status;
}

ramet_status cli_extension_rows(cli_call *call, ramet_error *err) {
    int ends[2];
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child < 0) return cli_fail_errno(err, "start", call->command->name);
    if (child > 0) {
        close(ends[1]);
        return read_rows(call, ends[0], child, err);
    }
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(ends[1], STDOUT_FILENO);
    close(ends[0]);
    close(ends[1]);
    const cli_option_set one = 1;
    return become(call, one << OPT_FORMAT | one << OPT_JSON | one << OPT_GUARD_FORMULAS, err);
}
