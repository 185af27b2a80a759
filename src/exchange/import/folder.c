/* Rows from the files under a folder, in the byte order of their paths. */
#include "exchange/import/reader.h"
#include "exchange/mime.h"
#include "exchange/splits.h"

typedef struct {
    rt_row_reader base;
    const rt_reading *options;
    rt_tree_walk walk;
    rt_arena arena;
    ramet_value outline[RT_MAX_FILE_CELLS];
    /* For the notes on better ways to read the folder. */
    uint64_t files;
    uint64_t shards[RT_FROM_FOLDER];
    const char *metadata;
} folder;

static ramet_value named_text(const char *name, rt_chars text) {
    return (ramet_value){text.at < text.end ? RAMET_VALUE_STRING : RAMET_VALUE_NULL, name,
                         .as.bytes = {text.at, rt_chars_len(text)}};
}

ramet_status rt_describe_file(const rt_tree_file *file, const rt_reading *options, bool with_split,
                              rt_arena *arena, ramet_value *cells, size_t *count,
                              ramet_error *err) {
    const char *path = file->name, *mime = rt_mime_type(path);
    cells[0] = (ramet_value){RAMET_VALUE_STRING, "path", .as.bytes = {path, strlen(path)}};
    cells[1] = (ramet_value){RAMET_VALUE_INT, "size", .as.integer = (int64_t)file->place.size};
    cells[2] = (ramet_value){RAMET_VALUE_TIMESTAMP, "mtime",
                             .as.time = {file->mtime_us, RAMET_MICROSECOND, "UTC"}};
    if (!file->has_mtime) cells[2].kind = RAMET_VALUE_NULL;
    cells[3] = (ramet_value){RAMET_VALUE_STRING, "mime", .as.bytes = {mime, strlen(mime)}};
    cells[4].name = "data";
    *count = 5;
    rt_chars split = with_split ? rt_split_of_folder(path) : (rt_chars){0};
    if (options->label_folders) {
        rt_chars label = {path, RT_MAX(path, rt_base_name(path) - 1)};
        const char *slash = memrchr(path, '/', rt_chars_len(label));
        if (slash) label.at = slash + 1;
        cells[(*count)++] = named_text("label", label.end == split.end ? (rt_chars){0} : label);
    }
    if (split.at < split.end) cells[(*count)++] = named_text(RT_SPLIT_COLUMN, split);
    return rt_place_value(&file->place, arena, &cells[4]) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status watch_name(folder *f, const char *name, ramet_error *err) {
    if (rt_is_metadata(name)) {
        bool taken = !strchr(name, '/') && !rt_ends_with(name, ".parquet");
        if (taken || f->metadata) return RAMET_OK;
        f->metadata = rt_arena_copy(&f->arena, rt_str(name));
        return f->metadata ? RAMET_OK : rt_no_memory(err);
    }
    if (rt_is_hidden(name)) return RAMET_OK;
    int format = rt_format_by_name(name);
    if (format >= 0) f->shards[format]++;
    f->files++;
    return RAMET_OK;
}

static void note_better_ways(const folder *f) {
    const rt_reading *options = f->options;
    if (f->metadata && !options->all_metadata) {
        rt_note(options->notes,
                "%s: %s is imported as a file like any other; --format media joins its columns to "
                "the files that it names",
                f->base.label, f->metadata);
    }
    /* JSON files are as often the papers of a dataset, so they count only where they dominate. */
    for (int format = RT_FROM_TAR; format >= 0; format--) {
        uint64_t shards = f->shards[format];
        if (shards == 0 || (format == RT_FROM_JSON ? shards + 1 : 2 * shards + 2) < f->files)
            continue;
        const char *name = rt_input_format_name((rt_input_format)format);
        rt_note(options->notes,
                "%s: each file is one row; --format %s imports the rows in its %" PRIu64
                " %s file%s instead",
                f->base.label, name, shards, name, rt_plural(shards));
        return;
    }
}

static ramet_status folder_next(rt_row_reader *reader, rt_arena *arena, ramet_value *row,
                                ramet_error *err) {
    folder *f = (folder *)reader;
    rt_tree_file file;
    *row = (ramet_value){0};
    ramet_status status = rt_tree_walk_next(&f->walk, &file, err);
    if (status == RAMET_OK && !file.name) note_better_ways(f);
    if (status != RAMET_OK || !file.name) return status;
    if (f->options->notes) status = watch_name(f, file.name, err);
    ramet_value *cells = rt_arena_alloc(arena, RT_MAX_FILE_CELLS, sizeof *cells);
    if (status != RAMET_OK || !cells) return rt_no_memory(err);
    *row = rt_list_value(RAMET_VALUE_STRUCT, cells, 0);
    return rt_describe_file(&file, f->options, f->options->label_folders, arena, cells,
                            &row->as.list.count, err);
}

static void destroy(void *object) {
    folder *f = object;
    rt_tree_walk_close(&f->walk);
    rt_arena_release(&f->arena);
}

ramet_status rt_folder_open(const rt_input *input, const rt_reading *options, rt_row_reader **out,
                            ramet_error *err) {
    folder *f = rt_object_new(sizeof *f, destroy);
    if (!f) return rt_no_memory(err);
    f->base.next = folder_next;
    f->base.label = input->label;
    f->base.outline = rt_list_value(RAMET_VALUE_STRUCT, f->outline, 0);
    f->options = options;
    f->walk = (rt_tree_walk){.tree = &input->tree,
                             .follow_links = options->follow_links,
                             .store = options->store,
                             .notes = options->notes};
    const rt_tree_file example = {"", {.path = ""}, .has_mtime = true};
    ramet_status status = rt_describe_file(&example, options, false, &f->arena, f->outline,
                                           &f->base.outline.as.list.count, err);
    return rt_rows_opened(&f->base, status, out);
}
