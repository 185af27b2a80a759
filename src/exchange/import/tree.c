/* Rows from the files under a folder, in the byte order of their paths. Only the folders on the way
 * to the current file are listed at any time. */
#include "import/folder.h"

#include "common/terminal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    /* A folder's name ends in a slash, which makes names sort as whole paths do. */
    const char *name;
    struct stat info;
} entry;

typedef struct listing {
    struct listing *parent;
    cli_arena names;
    entry *entries;
    size_t count;
    size_t next;
    size_t path_len;
} listing;

typedef struct {
    cli_reader base;
    const cli_reader_options *options;
    struct stat store; /* All zero if there is none yet. */
    listing *open;
    cli_text path;
    size_t root_len;
    uint64_t links, specials, empty_folders;
    ramet_value outline[CLI_FILE_COLUMNS];
} walker;

void cli_describe_file(const char *path, const char *location, const struct stat *info,
                       ramet_value out[CLI_FILE_COLUMNS]) {
    const char *mime = cli_mime_type(path);
    int64_t mtime_us = (int64_t)info->st_mtim.tv_sec * 1000000 + info->st_mtim.tv_nsec / 1000;
    out[0] = (ramet_value){RAMET_VALUE_STRING, "path", .as.bytes = {path, strlen(path)}};
    out[1] = (ramet_value){RAMET_VALUE_INT, "size", .as.integer = info->st_size};
    out[2] = (ramet_value){RAMET_VALUE_TIMESTAMP, "mtime",
                           .as.time = {mtime_us, RAMET_MICROSECOND, "UTC"}};
    out[3] = (ramet_value){RAMET_VALUE_STRING, "mime", .as.bytes = {mime, strlen(mime)}};
    out[4] = (ramet_value){RAMET_VALUE_FILE, "data", .as.bytes = {location, strlen(location)}};
}

static bool is_store(const walker *w, const struct stat *info) {
    return info->st_dev == w->store.st_dev && info->st_ino == w->store.st_ino;
}

static ramet_status add_entry(walker *w, int folder, const char *name, ramet_error *err) {
    struct stat info, target;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return cli_fail_errno(err, "examine", name);
    if (S_ISLNK(info.st_mode) && w->options->follow_links &&
        fstatat(folder, name, &target, 0) == 0 && S_ISREG(target.st_mode)) {
        info = target;
    }
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) {
        ++*(S_ISLNK(info.st_mode) ? &w->links : &w->specials);
        return RAMET_OK;
    }
    if (is_store(w, &info)) return RAMET_OK;
    if (!w->options->repeated && faccessat(folder, name, R_OK, AT_EACCESS) != 0) {
        return cli_fail(err, RAMET_IO, "cannot read %s%s: %s", w->path.data + w->root_len, name,
                        strerror(errno));
    }
    size_t len = strlen(name);
    if (cli_utf8_prefix(name, len) < len) {
        return cli_fail(err, RAMET_INVALID,
                        "the name %s%s is not UTF-8; rename it, for instance with convmv",
                        w->path.data + w->root_len, name);
    }
    char *copy = cli_take(&w->open->names, len + 2, 1);
    *stpcpy(copy, name) = S_ISDIR(info.st_mode) ? '/' : '\0';
    w->open->entries = cli_grow(w->open->entries, w->open->count, sizeof(entry));
    w->open->entries[w->open->count++] = (entry){copy, info};
    return RAMET_OK;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const entry *)left)->name, ((const entry *)right)->name);
}

/* Lists the folder at the walker's path. */
static ramet_status descend(walker *w, ramet_error *err) {
    DIR *folder = opendir(cli_str(&w->path));
    if (!folder) return cli_fail_errno(err, "list", w->path.data);
    listing *list = cli_alloc(1, sizeof *list);
    *list = (listing){.parent = w->open, .path_len = w->path.len};
    w->open = list;
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK) {
        errno = 0;
        const struct dirent *found = readdir(folder);
        if (!found && errno) status = cli_fail_errno(err, "list", w->path.data);
        if (!found) break;
        if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0) continue;
        status = add_entry(w, dirfd(folder), found->d_name, err);
    }
    closedir(folder);
    if (list->count) qsort(list->entries, list->count, sizeof(entry), by_name);
    w->empty_folders += list->count == 0 && list->parent;
    return status;
}

static void ascend(walker *w) {
    listing *list = w->open;
    w->open = list->parent;
    cli_arena_free(&list->names);
    free(list->entries);
    free(list);
}

static void note_skipped(const walker *w, uint64_t count, const char *what, const char *remark) {
    if (count == 0 || w->options->repeated) return;
    cli_note("%s: skipped %" PRIu64 " %s%s%s", w->base.label, count, what, cli_plural(count),
             remark);
}

static ramet_status folder_next(cli_reader *reader, cli_arena *arena, ramet_value *row,
                                ramet_error *err) {
    walker *w = (walker *)reader;
    while (w->open) {
        if (w->open->next == w->open->count) {
            ascend(w);
            continue;
        }
        const entry *found = &w->open->entries[w->open->next++];
        w->path.len = w->open->path_len;
        cli_adds(&w->path, found->name);
        if (S_ISREG(found->info.st_mode)) {
            ramet_value *cells = cli_take(arena, CLI_FILE_COLUMNS, sizeof *cells);
            const char *location = cli_str(&w->path);
            cli_describe_file(location + w->root_len, location, &found->info, cells);
            *row = cli_list_value(RAMET_VALUE_STRUCT, cells, CLI_FILE_COLUMNS);
            return RAMET_OK;
        }
        ramet_status status = descend(w, err);
        if (status != RAMET_OK) return status;
    }
    note_skipped(w, w->links, "symbolic link", "; --follow-links takes those that lead to files");
    note_skipped(w, w->specials, "special file", "");
    note_skipped(w, w->empty_folders, "empty folder", "");
    *row = (ramet_value){0};
    return RAMET_OK;
}

static void folder_close(cli_reader *reader) {
    walker *w = (walker *)reader;
    while (w->open) ascend(w);
    cli_text_free(&w->path);
    free(w);
}

ramet_status cli_folder_open(const cli_source *source, const cli_reader_options *options,
                             cli_reader **out, ramet_error *err) {
    walker *w = cli_alloc(1, sizeof *w);
    w->base = (cli_reader){.next = folder_next, .close = folder_close, .label = source->label};
    w->options = options;
    struct stat root = {0};
    cli_describe_file("", "", &root, w->outline);
    w->base.outline = cli_list_value(RAMET_VALUE_STRUCT, w->outline, CLI_FILE_COLUMNS);
    cli_addf(&w->path, "%s%s", source->path, cli_ends_with(source->path, "/") ? "" : "/");
    w->root_len = w->path.len;
    bool has_store = options->store && stat(options->store, &w->store) == 0;
    ramet_status status =
        has_store && stat(source->path, &root) == 0 && is_store(w, &root)
            ? cli_fail(err, RAMET_INVALID, "%s is the store itself", source->label)
            : descend(w, err);
    if (status == RAMET_OK) *out = &w->base;
    if (status != RAMET_OK) folder_close(&w->base);
    return status;
}
