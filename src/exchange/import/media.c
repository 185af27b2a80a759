/* Rows from a folder with metadata files, joined on the column file_name. The files that the
 * metadata names come first, in its order, and then all the others. */
#include "base/map.h"
#include "exchange/import/reader.h"
#include "exchange/mime.h"
#include "exchange/splits.h"

typedef struct {
    rt_row_reader base;
    const rt_input *input;
    const rt_reading *options;
    rt_arena arena;
    rt_names tables; /* The metadata files. */
    size_t opened;
    bool with_split;
    rt_input table;
    rt_row_reader *metadata; /* Of `table`, or NULL. */
    const rt_type *types;    /* Those of `metadata`, under the names that its columns get. */
    rt_row_reader *files;
    rt_map given; /* The paths that need no row of their own. */
    rt_map renamed;
} media;

static ramet_status find_named(media *m, const ramet_value *name, rt_arena *arena,
                               rt_tree_file *out, ramet_error *err) {
    if (!name || !rt_is_text_value(name)) {
        return rt_fail(err, RAMET_INVALID,
                       "the row has no file_name; --format folder imports this as a plain folder");
    }
    const char *table = m->tables.items[m->opened - 1];
    size_t folder_len = (size_t)(rt_base_name(table) - table), len = name->as.bytes.len;
    char *path = rt_arena_alloc(arena, folder_len + len + 1, 1);
    if (!path) return rt_no_memory(err);
    rt_copy(mempcpy(path, table, folder_len), name->as.bytes.data, len);
    if (strlen(path) < folder_len + len || !rt_tidy_name(path + folder_len))
        return rt_fail(err, RAMET_INVALID, "file_name must be a path inside the folder");
    bool added;
    if (!rt_map_insert(&m->given, rt_str(path), &added)) return rt_no_memory(err);
    if (!added) return rt_fail(err, RAMET_INVALID, "file_name \"%s\" comes twice", path);
    const rt_names anywhere = {(const char *[]){"/"}, m->options->follow_links, 1};
    return rt_tree_find(&m->input->tree, path, &anywhere, arena, out, err);
}

/* The columns that describe a file keep their names. */
static ramet_status rename_column(media *m, rt_arena *arena, const char **column,
                                  ramet_error *err) {
    const char *old = *column;
    if (!rt_is_file_column(old) && !(m->options->label_folders && strcmp(old, "label") == 0))
        return RAMET_OK;
    char *name = rt_arena_alloc(arena, strlen(old) + sizeof "metadata_", 1);
    bool added;
    if (!name || !rt_map_insert(&m->renamed, rt_str(old), &added)) return rt_no_memory(err);
    stpcpy(stpcpy(name, "metadata_"), old);
    *column = name;
    if (added) {
        rt_note(m->options->notes,
                "%s: column \"%s\" is imported as \"%s\", since each file has a \"%s\" of its own",
                m->table.label, old, name, old);
    }
    return RAMET_OK;
}

static ramet_status join(media *m, rt_arena *arena, ramet_value *row, ramet_error *err) {
    const ramet_value *items = row->as.list.items, *name = NULL;
    size_t width = row->as.list.count, count = 0;
    bool with_split = m->with_split;
    for (size_t i = 0; i < width; i++) {
        if (strcmp(items[i].name, "file_name") == 0) name = &items[i];
        if (strcmp(items[i].name, RT_SPLIT_COLUMN) == 0) with_split = false;
    }
    ramet_value *cells = rt_arena_alloc(arena, RT_MAX_FILE_CELLS + width, sizeof *cells);
    if (!cells) return rt_no_memory(err);
    rt_tree_file file = {0};
    ramet_status status = find_named(m, name, arena, &file, err);
    if (status == RAMET_OK)
        status = rt_describe_file(&file, m->options, with_split, arena, cells, &count, err);
    for (size_t i = 0; i < width && status == RAMET_OK; i++) {
        if (&items[i] == name) continue;
        cells[count] = items[i];
        status = rename_column(m, arena, &cells[count++].name, err);
    }
    *row = rt_list_value(RAMET_VALUE_STRUCT, cells, count);
    return status;
}

static ramet_status rename_types(media *m, const rt_type *own, ramet_error *err) {
    rt_unref(m->types);
    m->types = NULL;
    if (!own) return RAMET_OK;
    rt_field *fields = rt_arena_alloc(&m->arena, own->child_count, sizeof *fields);
    ramet_status status = fields ? RAMET_OK : rt_no_memory(err);
    for (size_t i = 0; i < own->child_count && status == RAMET_OK; i++) {
        fields[i] = own->children[i];
        fields[i].nullable = true;
        status = rename_column(m, &m->arena, &fields[i].name, err);
    }
    return status == RAMET_OK ? rt_struct_type(fields, own->child_count, &m->types, err) : status;
}

static ramet_status open_table(media *m, ramet_error *err) {
    const char *name = m->tables.items[m->opened++];
    const rt_tree *tree = &m->input->tree;
    const rt_names anywhere = {(const char *[]){"/"}, 1, 1};
    rt_tree_file file;
    ramet_status status = rt_tree_find(tree, name, &anywhere, &m->arena, &file, err);
    if (status != RAMET_OK) return status;
    m->table = (rt_input){.label = rt_join_path(&m->arena, tree->label, name),
                          .format = (rt_input_format)rt_format_by_name(name),
                          .place = file.place};
    status =
        m->table.label ? rt_rows_open(&m->table, m->options, &m->metadata, err) : rt_no_memory(err);
    return m->metadata ? rename_types(m, m->metadata->types, err) : status;
}

static ramet_status next_other(media *m, rt_arena *arena, ramet_value *row, ramet_error *err) {
    const char *path;
    do {
        rt_arena_release(arena);
        ramet_status status = m->files->next(m->files, arena, row, err);
        if (status != RAMET_OK || row->kind == RAMET_VALUE_NULL) return status;
        path = row->as.list.items[0].as.bytes.data;
    } while (rt_map_find(&m->given, rt_str(path)));
    rt_chars split = rt_split_of_folder(path);
    /* The row has room for it. */
    if (m->with_split && !m->options->label_folders && split.at < split.end) {
        ((ramet_value *)row->as.list.items)[row->as.list.count++] = (ramet_value){
            RAMET_VALUE_STRING, RT_SPLIT_COLUMN, .as.bytes = {split.at, rt_chars_len(split)}};
    }
    return RAMET_OK;
}

static ramet_status media_next(rt_row_reader *reader, rt_arena *arena, ramet_value *row,
                               ramet_error *err) {
    media *m = (media *)reader;
    while (m->metadata || m->opened < m->tables.count) {
        ramet_status status = m->metadata ? RAMET_OK : open_table(m, err);
        if (status != RAMET_OK || !m->metadata) return status;
        status = m->metadata->next(m->metadata, arena, row, err);
        reader->label = m->metadata->label;
        reader->unit = m->metadata->unit;
        reader->position = m->metadata->position;
        reader->types = m->types;
        reader->semicolons = m->metadata->semicolons;
        if (status != RAMET_OK) return status;
        if (row->kind != RAMET_VALUE_NULL) return join(m, arena, row, err);
        rt_unref(m->metadata);
        m->metadata = NULL;
        reader->label = m->input->label;
        reader->unit = NULL;
        reader->types = NULL;
    }
    return next_other(m, arena, row, err);
}

static void destroy(void *object) {
    media *m = object;
    rt_unref(m->metadata);
    rt_unref(m->types);
    rt_unref(m->files);
    rt_map_release(&m->given);
    rt_map_release(&m->renamed);
    rt_free(m->tables.items);
    rt_arena_release(&m->arena);
}

static ramet_status add_table(media *m, const char *name, ramet_error *err) {
    name = rt_arena_copy(&m->arena, rt_str(name));
    bool kept =
        name && rt_vec_push(&m->tables, name) && rt_map_insert(&m->given, rt_str(name), NULL);
    return kept ? RAMET_OK : rt_no_memory(err);
}

/* Of several in one folder, the first by name counts. */
static ramet_status find_tables(media *m, ramet_error *err) {
    const rt_tree *tree = &m->input->tree;
    const char *own = rt_find_metadata(tree);
    ramet_status status = own ? add_table(m, own, err) : RAMET_OK;
    rt_tree_walk walk = {.tree = tree, .follow_links = true, .store = m->options->store};
    while (status == RAMET_OK && m->options->all_metadata) {
        rt_tree_file file;
        status = rt_tree_walk_next(&walk, &file, err);
        if (status != RAMET_OK || !file.name) break;
        if (!rt_is_metadata(file.name) || rt_is_hidden(file.name)) continue;
        size_t len = (size_t)(rt_base_name(file.name) - file.name);
        const char *last = m->tables.count ? m->tables.items[m->tables.count - 1] : NULL;
        if ((own && len == 0) || (last && strncmp(last, file.name, len + strlen("metadata.")) == 0))
            continue;
        m->with_split |= len > 0;
        status = add_table(m, file.name, err);
    }
    rt_tree_walk_close(&walk);
    if (status != RAMET_OK || m->tables.count > 0) return status;
    return rt_fail(err, RAMET_NOT_FOUND,
                   "%s has no metadata.csv, metadata.jsonl or metadata.parquet", tree->label);
}

ramet_status rt_media_open(const rt_input *input, const rt_reading *options, rt_row_reader **out,
                           ramet_error *err) {
    media *m = rt_object_new(sizeof *m, destroy);
    if (!m) return rt_no_memory(err);
    m->base.next = media_next;
    m->base.label = input->label;
    m->input = input;
    m->options = options;
    m->with_split = options->label_folders;
    ramet_status status = find_tables(m, err);
    if (status == RAMET_OK) status = open_table(m, err);
    if (status == RAMET_OK) status = rt_folder_open(input, options, &m->files, err);
    if (m->files) m->base.outline = m->files->outline;
    return rt_rows_opened(&m->base, status, out);
}
