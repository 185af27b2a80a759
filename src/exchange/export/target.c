#include "common/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

ramet_status cli_draft_open(cli_draft *draft, int folder, const char *label, ramet_error *err) {
    *draft = (cli_draft){.sink.name = label, .folder = folder};
    for (unsigned attempt = 0;; attempt++) {
        snprintf(draft->hidden, sizeof draft->hidden, ".ramet-%d-%u.tmp", (int)getpid(), attempt);
        draft->sink.fd =
            openat(folder, draft->hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (draft->sink.fd >= 0) return RAMET_OK;
        if (errno != EEXIST) return cli_fail_errno(err, "write", label);
    }
}

ramet_status cli_draft_finish(cli_draft *draft, ramet_status status, const char *name,
                              ramet_error *err) {
    if (status == RAMET_OK) status = cli_sink_flush(&draft->sink, err);
    /* A private file stays private when it is replaced. */
    struct stat old;
    if (fstatat(draft->folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode)) {
        fchmod(draft->sink.fd, old.st_mode & 0777);
    }
    bool closed = close(draft->sink.fd) == 0;
    if (status == RAMET_OK &&
        (!closed || renameat(draft->folder, draft->hidden, draft->folder, name) != 0)) {
        status = cli_fail_errno(err, "write", draft->sink.name);
    }
    if (status != RAMET_OK) unlinkat(draft->folder, draft->hidden, 0);
    cli_text_free(&draft->sink.text);
    return status;
}
