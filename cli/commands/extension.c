/* Commands that need Python are programs of their own: "ramet sql" starts "ramet-sql". */
#include "commands/call.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

/* The folder of this program, with a slash at its end; or nothing. */
static void add_own_folder(cli_text *out) {
    char *path = cli_text_room(out, PATH_MAX);
    ssize_t len = readlink("/proc/self/exe", path, PATH_MAX);
    const char *slash = len > 0 ? memrchr(path, '/', (size_t)len) : NULL;
    if (slash) out->len += (size_t)(slash + 1 - path);
}

ramet_status cli_run_extension(const cli_command *command, char **words, ramet_error *err) {
    cli_text path = {0};
    add_own_folder(&path);
    size_t folder_len = path.len;
    cli_addf(&path, "ramet-%s", command->name);
    char *name = words[0] = cli_str(&path) + folder_len;
    if (folder_len > 0) execv(path.data, words);
    if (folder_len == 0 || errno == ENOENT) execvp(name, words);
    ramet_status status = errno == ENOENT
                              ? cli_fail(err, RAMET_UNSUPPORTED,
                                         "%s needs %s, which is neither beside this program nor on "
                                         "PATH; install it with: pip install '%s'",
                                         command->name, name, command->package)
                              : cli_fail_errno(err, "start", name);
    cli_text_free(&path);
    return status;
}
