/* Export of a table's payloads to a folder, one file each.
 *
 * Names come from the store, which may be a stranger's. So each is checked, and then walked one
 * component at a time from the destination, without following symbolic links. */
#include "commands/call.h"
#include "common/draft.h"
#include "common/scalars.h"
#include "show/values.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    cli_call *call;
    const char *dest;
    int root;
    cli_names blobs;
    cli_names columns; /* The key first. */
    size_t name_at;    /* Positions in `columns`. */
    size_t mtime_at;   /* SIZE_MAX if there is none. */
    json_t *written;   /* The names so far, unless the key makes them distinct. */
    cli_text path;     /* The destination, a slash and the current name. */
    uint64_t files;
    uint64_t bytes;
} exporter;

static size_t column_position(exporter *e, const char *name) {
    for (size_t i = 0; i < e->columns.count; i++) {
        if (strcmp(e->columns.items[i], name) == 0) return i;
    }
    cli_names_add(&e->columns, name);
    return e->columns.count - 1;
}

static ramet_status choose_columns(exporter *e, ramet_error *err) {
    cli_call *call = e->call;
    const cli_names *chosen = &call->options[OPT_COLUMNS];
    for (size_t i = 0; i < chosen->count; i++) {
        if (cli_is_blob(call, chosen->items[i])) continue;
        return cli_fail(err, RAMET_INVALID, "\"%s\" is not a blob column, so it has no files",
                        chosen->items[i]);
    }
    for (int64_t i = 0; i < call->schema.n_children; i++) {
        const char *name = call->schema.children[i]->name;
        if (chosen->count ? cli_names_has(chosen, name) : cli_is_blob(call, name))
            cli_names_add(&e->blobs, name);
    }
    if (e->blobs.count == 0) {
        return cli_fail(err, RAMET_INVALID,
                        "the table has no blob column to fill a folder from; for a file, end %s in "
                        ".parquet, .arrow, .jsonl, .csv or .tsv",
                        e->dest);
    }
    const char *name = cli_value(call, OPT_NAME_COLUMN);
    if (!name && (call->key.count > 1 || !cli_type_child(&call->schema, call->key.items[0]))) {
        return cli_fail(err, CLI_USAGE,
                        "the table has no single key to name files by; pass --name-column");
    }
    if (name || e->blobs.count > 1) e->written = json_object();
    for (size_t i = 0; i < call->key.count; i++) cli_names_add(&e->columns, call->key.items[i]);
    e->name_at = name ? column_position(e, name) : 0;
    const cli_type *mtime = cli_type_child(&call->schema, "mtime");
    e->mtime_at =
        mtime && strncmp(mtime->format, "ts", 2) == 0 ? column_position(e, "mtime") : SIZE_MAX;
    return RAMET_OK;
}

static bool stays_inside(const char *name, size_t len) {
    if (strlen(name) != len) return false;
    for (;;) {
        size_t part = strcspn(name, "/");
        if (cli_word_index(name, part, "|.|..") >= 0) return false;
        if (!name[part]) return true;
        name += part + 1;
    }
}

/* Opens the folders that lead to `*name`, making them as needed, and leaves its last part. */
static ramet_status enter_folders(exporter *e, char **name, int *out, ramet_error *err) {
    int folder = dup(e->root);
    if (folder < 0) return cli_fail_errno(err, "open", e->dest);
    for (char *slash; (slash = strchr(*name, '/')); *name = slash + 1) {
        const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
        *slash = '\0';
        int inner = openat(folder, *name, flags);
        if (inner < 0 && errno == ENOENT &&
            (mkdirat(folder, *name, 0777) == 0 || errno == EEXIST)) {
            inner = openat(folder, *name, flags);
        }
        ramet_status status = RAMET_OK;
        if (inner < 0 && errno == ENOTDIR) {
            status =
                cli_fail(err, RAMET_INVALID,
                         "%s is a file or a symbolic link, where a folder is needed", e->path.data);
        } else if (inner < 0) {
            status = cli_fail_errno(err, "make the folder", e->path.data);
        }
        *slash = '/';
        close(folder);
        if (inner < 0) return status;
        folder = inner;
    }
    *out = folder;
    return RAMET_OK;
}

static ramet_status set_mtime(cli_draft *draft, const ramet_value *mtime, ramet_error *err) {
    int64_t units = cli_units_per_second(mtime->as.time.unit);
    int64_t seconds = mtime->as.time.count / units, fraction = mtime->as.time.count % units;
    if (fraction < 0) seconds--, fraction += units;
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT},
                                {seconds, fraction * (1000000000 / units)}};
    ramet_status status = cli_sink_flush(&draft->sink, err);
    if (status != RAMET_OK || futimens(draft->sink.fd, times) == 0) return status;
    return cli_fail_errno(err, "set the time of", draft->sink.name);
}

/* Makes the path of a payload. Several of one row are told apart by their columns. */
static ramet_status name_file(exporter *e, const ramet_value *cells, const char *column, char **out,
                              ramet_error *err) {
    e->path.len = 0;
    cli_addf(&e->path, "%s/", e->dest);
    size_t start = e->path.len;
    cli_add_plain(&e->path, &cells[e->name_at], NULL);
    if (e->blobs.count > 1) cli_addf(&e->path, ".%s", column);
    char *name = cli_str(&e->path) + start;
    if (!stays_inside(name, e->path.len - start)) {
        return cli_fail(err, RAMET_INVALID,
                        "\"%s\" is not a path inside the folder; leave that row out with --where, "
                        "or pass --name-column",
                        name);
    }
    if (json_object_get(e->written, name))
        return cli_fail(err, RAMET_EXISTS, "two payloads are both named \"%s\"", name);
    json_object_set_new(e->written, name, json_null());
    *out = name;
    return RAMET_OK;
}

static ramet_status write_payload(exporter *e, const ramet_value *cells, const char *column,
                                  ramet_blob *blob, ramet_error *err) {
    char *name = NULL;
    int folder = -1;
    ramet_status status = name_file(e, cells, column, &name, err);
    if (status == RAMET_OK) status = enter_folders(e, &name, &folder, err);
    if (status != RAMET_OK || folder < 0) return status;
    cli_draft draft;
    status = cli_draft_open(&draft, folder, e->path.data, err);
    if (status == RAMET_OK) {
        status = cli_copy_blob(blob, &draft.sink, err);
        if (status == RAMET_OK && e->mtime_at != SIZE_MAX &&
            cells[e->mtime_at].kind != RAMET_VALUE_NULL) {
            status = set_mtime(&draft, &cells[e->mtime_at], err);
        }
        status = cli_draft_finish(&draft, status, name, err);
    }
    close(folder);
    e->files++;
    e->bytes += ramet_blob_size(blob);
    return status;
}

static ramet_status write_row(exporter *e, const ramet_value *cells, ramet_error *err) {
    size_t parts = e->call->key.count;
    ramet_value key = parts == 1 ? cells[0] : cli_list_value(RAMET_VALUE_LIST, cells, parts);
    ramet_status status = cli_check_interrupt(err);
    for (size_t i = 0; status == RAMET_OK && i < e->blobs.count; i++) {
        ramet_blob *blob = NULL;
        status = ramet_table_open_blobs(e->call->table, &key, 1, e->blobs.items[i], &blob, err);
        if (blob) status = write_payload(e, cells, e->blobs.items[i], blob, err);
        ramet_blob_close(blob);
    }
    return status;
}

static ramet_status open_root(exporter *e, ramet_error *err) {
    if (mkdir(e->dest, 0777) != 0 && errno != EEXIST)
        return cli_fail_errno(err, "make the folder", e->dest);
    e->root = open(e->dest, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return e->root < 0 ? cli_fail_errno(err, "open the folder", e->dest) : RAMET_OK;
}

static ramet_status write_rows(exporter *e, ramet_error *err) {
    ramet_read_options options = cli_read_options(e->call);
    options.columns = e->columns.items;
    options.column_count = e->columns.count;
    struct ArrowArrayStream rows;
    ramet_cursor *cursor = NULL;
    uint64_t total = 0;
    ramet_status status = ramet_table_count(e->call->table, &options, &total, err);
    if (status == RAMET_OK) status = ramet_table_scan(e->call->table, &options, &rows, err);
    if (status == RAMET_OK) status = ramet_cursor_open(&rows, &cursor, err);
    if (status == RAMET_OK) status = open_root(e, err);
    for (uint64_t done = 0; status == RAMET_OK; done++) {
        const ramet_value *row = NULL;
        status = ramet_cursor_next(cursor, &row, err);
        if (status != RAMET_OK || !row) break;
        cli_progress("writing", done, total);
        status = write_row(e, row->as.list.items, err);
    }
    ramet_cursor_close(cursor);
    return status;
}

ramet_status cli_export_folder(cli_call *call, ramet_error *err) {
    exporter e = {.call = call, .dest = cli_operand(call, 2), .root = -1};
    ramet_status status = choose_columns(&e, err);
    if (status == RAMET_OK) status = write_rows(&e, err);
    if (status == RAMET_OK) {
        e.path.len = 0;
        cli_add_size(&e.path, e.bytes);
        cli_confirm(call,
                    json_pack("{sIsI}", "files", (json_int_t)e.files, "bytes", (json_int_t)e.bytes),
                    "Exported %" PRIu64 " file%s (%s) to %s.", e.files, cli_plural(e.files),
                    cli_str(&e.path), e.dest);
    }
    if (e.root >= 0) close(e.root);
    json_decref(e.written);
    cli_text_free(&e.path);
    cli_names_free(&e.blobs);
    cli_names_free(&e.columns);
    return status;
}
