/* Rows from a folder with a metadata file, joined on the column file_name. The files that the
 * metadata names come first, in its order, and then all the others. */
#include "common/scalars.h"
#include "import/folder.h"

#include <jansson.h>
#include <stdlib.h>

typedef struct {
    cli_reader base;
    const cli_source *source;
    cli_arena arena;
    cli_source metadata_source;
    cli_reader *metadata; /* NULL once it has ended. */
    cli_reader *files;
    cli_names anywhere; /* What --follow-links allows. */
    json_t *given;      /* The paths that need no row of their own. */
} media;

const char *cli_find_metadata(const char *folder, cli_arena *arena) {
    static const char *const names[] = {"metadata.csv", "metadata.CSV", "metadata.jsonl",
                                        "metadata.JSONL"};
    char *path = cli_take(arena, strlen(folder) + 32, 1);
    char *name = stpcpy(stpcpy(path, folder), cli_ends_with(folder, "/") ? "" : "/");
    for (size_t i = 0; i < CLI_COUNT(names); i++) {
        struct stat info;
        stpcpy(name, names[i]);
        if (stat(path, &info) == 0 && S_ISREG(info.st_mode)) return path;
    }
    return NULL;
}

/* Spells the name as a walk of the folder would. NULL if it leaves the folder. */
static char *tidy_name(const ramet_value *name, cli_arena *arena) {
    cli_span text = cli_value_span(name);
    char *tidy = cli_take(arena, cli_span_len(text) + 1, 1), *end = tidy;
    if (cli_eat(&text, "/")) return NULL;
    while (text.at < text.end) {
        size_t len = 0;
        while (text.at + len < text.end && text.at[len] != '/' && text.at[len] != '\\') len++;
        int special = cli_word_index(text.at, len, "..|.|");
        if (special == 0) return NULL;
        if (special < 0 && end > tidy) *end++ = '/';
        if (special < 0) end = mempcpy(end, text.at, len);
        text.at += len + (text.at + len < text.end);
    }
    return tidy;
}

static ramet_status describe_named(media *m, const ramet_value *name, cli_arena *arena,
                                   ramet_value *cells, ramet_error *err) {
    if (!name || !cli_is_text_value(name)) {
        return cli_fail(err, RAMET_INVALID,
                        "the row has no file_name; --format folder imports this as a plain folder");
    }
    const char *path = tidy_name(name, arena);
    if (!path) return cli_fail(err, RAMET_INVALID, "file_name must be a path inside the folder");
    if (json_object_get(m->given, path))
        return cli_fail(err, RAMET_INVALID, "file_name \"%s\" comes twice", path);
    json_object_set_new(m->given, path, json_null());
    ramet_value tidy = cli_bytes_value(RAMET_VALUE_STRING, path, strlen(path)), file;
    ramet_status status = cli_resolve_file(m->source->path, &tidy, &m->anywhere, arena, &file, err);
    if (status != RAMET_OK) return status;
    struct stat info;
    if (stat(file.as.bytes.data, &info) != 0) return cli_fail_errno(err, "examine", path);
    cli_describe_file(path, file.as.bytes.data, &info, cells);
    return RAMET_OK;
}

static ramet_status join(media *m, cli_arena *arena, ramet_value *row, ramet_error *err) {
    ramet_value *cells = cli_take(arena, CLI_FILE_COLUMNS + row->as.list.count, sizeof *cells);
    size_t count = CLI_FILE_COLUMNS;
    const ramet_value *name = NULL;
    for (size_t i = 0; i < row->as.list.count; i++) {
        const ramet_value *cell = &row->as.list.items[i];
        if (strcmp(cell->name, "file_name") == 0) {
            name = cell;
        } else {
            cells[count++] = *cell;
        }
    }
    *row = cli_list_value(RAMET_VALUE_STRUCT, cells, count);
    return describe_named(m, name, arena, cells, err);
}

static ramet_status media_next(cli_reader *reader, cli_arena *arena, ramet_value *row,
                               ramet_error *err) {
    media *m = (media *)reader;
    if (m->metadata) {
        ramet_status status = m->metadata->next(m->metadata, arena, row, err);
        reader->position = m->metadata->position;
        if (status != RAMET_OK) return status;
        if (row->kind != RAMET_VALUE_NULL) return join(m, arena, row, err);
        m->metadata->close(m->metadata);
        m->metadata = NULL;
        reader->label = m->source->label;
        reader->unit = NULL;
    }
    for (;;) {
        ramet_status status = m->files->next(m->files, arena, row, err);
        if (status != RAMET_OK || row->kind == RAMET_VALUE_NULL) return status;
        if (!json_object_get(m->given, row->as.list.items[0].as.bytes.data)) return RAMET_OK;
    }
}

static void media_close(cli_reader *reader) {
    media *m = (media *)reader;
    if (m->metadata) m->metadata->close(m->metadata);
    if (m->files) m->files->close(m->files);
    json_decref(m->given);
    cli_names_free(&m->anywhere);
    cli_arena_free(&m->arena);
    free(m);
}

static ramet_status open_parts(media *m, const cli_reader_options *options, ramet_error *err) {
    const char *path = cli_find_metadata(m->source->path, &m->arena);
    if (!path)
        return cli_fail(err, RAMET_NOT_FOUND, "%s has no metadata.csv or metadata.jsonl",
                        m->source->label);
    m->metadata_source = (cli_source){path, path, m->source->path,
                                      cli_ends_with(path, ".csv") ? CLI_FROM_CSV : CLI_FROM_JSONL};
    json_object_set_new(m->given, basename(path), json_null());
    if (options->follow_links) cli_names_add(&m->anywhere, "/");
    ramet_status status = cli_reader_open(&m->metadata_source, options, &m->metadata, err);
    return status == RAMET_OK ? cli_folder_open(m->source, options, &m->files, err) : status;
}

ramet_status cli_media_open(const cli_source *source, const cli_reader_options *options,
                            cli_reader **out, ramet_error *err) {
    media *m = cli_alloc(1, sizeof *m);
    m->source = source;
    m->given = json_object();
    ramet_status status = open_parts(m, options, err);
    if (status != RAMET_OK || !m->metadata || !m->files) {
        media_close(&m->base);
        return status;
    }
    m->base = *m->metadata;
    m->base.next = media_next;
    m->base.close = media_close;
    m->base.outline = m->files->outline;
    *out = &m->base;
    return RAMET_OK;
}
