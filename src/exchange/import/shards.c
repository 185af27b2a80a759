/* What the names of files say, and which files of a folder are its shards. */
#include "exchange/import/input.h"

int rt_format_by_name(const char *name) {
    static const char *const EXTENSIONS[] = {"csv",
                                             "tsv",
                                             "json",
                                             "jsonl|ndjson",
                                             "parquet|parq|pq",
                                             "arrow|arrows|feather|ipc",
                                             "tar|tgz|tbz2|txz|tzst"};
    name = rt_base_name(name);
    const char *end = strchr(name, '\0'), *dot = strrchr(name, '.');
    if (dot && rt_is_word(dot + 1, "gz|gzip|zst|zstd|bz2|xz|lz4")) {
        end = dot;
        dot = memrchr(name, '.', (size_t)(end - name));
    }
    for (int i = 0; dot && i < (int)RT_COUNT(EXTENSIONS); i++) {
        if (rt_word_index(dot + 1, (size_t)(end - dot - 1), EXTENSIONS[i]) >= 0) return i;
    }
    return -1;
}

const char *rt_input_format_name(rt_input_format format) {
    static const char *const NAMES[] = {"csv",   "tsv", "json",   "jsonl", "parquet",
                                        "arrow", "tar", "folder", "media"};
    return NAMES[format];
}

bool rt_is_hidden(const char *name) {
    for (const char *part = name;; part++) {
        /* A partition's column may start with an underscore. */
        if (*part == '.' || (*part == '_' && part[strcspn(part, "=/")] != '=')) return true;
        part = strchr(part, '/');
        if (!part) return false;
    }
}

const char *rt_metadata_name(size_t rank) {
    static const char *const NAMES[] = {"metadata.csv", "metadata.CSV", "metadata.jsonl",
                                        "metadata.JSONL", "metadata.parquet"};
    return rank < RT_COUNT(NAMES) ? NAMES[rank] : NULL;
}

bool rt_is_metadata(const char *name) {
    name = rt_base_name(name);
    for (size_t rank = 0; *name == 'm' && rt_metadata_name(rank); rank++) {
        if (strcmp(name, rt_metadata_name(rank)) == 0) return true;
    }
    return false;
}

const char *rt_find_metadata(const rt_tree *tree) {
    for (size_t rank = 0; rt_metadata_name(rank + 1); rank++) {
        if (rt_tree_has(tree, rt_metadata_name(rank))) return rt_metadata_name(rank);
    }
    return NULL;
}

/* How surely a file is a shard of that format. Only the files of the best rank are taken. */
enum { NO_SHARD, UNNAMED, AKIN, NAMED };

static int rank_of(const char *name, int format) {
    if (rt_is_hidden(name)) return NO_SHARD;
    int named = rt_format_by_name(name);
    if (named == format || (format == RT_FROM_JSON && named == RT_FROM_JSONL)) return NAMED;
    if (named >= 0 && named <= RT_FROM_JSONL && named / 2 == format / 2) return AKIN;
    /* Hive gives its files no extension. */
    return format != RT_FROM_TAR && !strchr(rt_base_name(name), '.') ? UNNAMED : NO_SHARD;
}

static ramet_status keep_file(rt_inputs *inputs, rt_tree_file file, rt_tree_files *kept,
                              ramet_error *err) {
    file.name = rt_arena_copy(&inputs->arena, rt_str(file.name));
    if (!file.place.partial)
        file.place.path = rt_arena_copy(&inputs->arena, rt_str(file.place.path));
    return file.name && file.place.path && rt_vec_push(kept, file) ? RAMET_OK : rt_no_memory(err);
}

/* `others` counts the visible files that were not chosen, apart from a dataset's own papers. */
static ramet_status choose_files(rt_inputs *inputs, const rt_tree *tree, rt_tree_files *kept,
                                 uint64_t *others, ramet_error *err) {
    const char *pattern = tree->pattern;
    /* The cache of the Hugging Face Hub holds links to its shards. */
    rt_tree_walk walk = {.tree = tree,
                         .follow_links =
                             inputs->follow_links || pattern || inputs->format >= RT_FROM_PARQUET,
                         .notes = inputs->notes};
    ramet_status status;
    rt_tree_file file;
    for (int best = UNNAMED;
         (status = rt_tree_walk_next(&walk, &file, err)) == RAMET_OK && file.name;) {
        if (!pattern && strncmp(file.name, "_delta_log/", 11) == 0) {
            status = rt_fail(err, RAMET_UNSUPPORTED,
                             "%s is a Delta table, whose files also hold the rows that it has "
                             "deleted; export it first",
                             tree->label);
            break;
        }
        int rank = pattern ? NAMED : rank_of(file.name, inputs->format);
        if (rank > best) {
            *others += kept->count;
            kept->count = 0;
            best = rank;
        }
        if (rank == best) status = keep_file(inputs, file, kept, err);
        if (status != RAMET_OK) break;
        *others += rank < best && !rt_is_hidden(file.name) &&
                   !rt_is_word(rt_base_name(file.name), "README.md|LICENSE|dataset_info.json|"
                                                        "dataset_dict.json|state.json");
    }

    rt_tree_walk_close(&walk);
    return status;
}

static ramet_status add_folder(rt_inputs *inputs, const rt_tree *tree, ramet_error *err) {
    rt_input input = {
        .label = tree->label, .format = (rt_input_format)inputs->format, .tree = *tree};
    if (inputs->format < 0) input.format = rt_find_metadata(tree) ? RT_FROM_MEDIA : RT_FROM_FOLDER;
    return rt_vec_push(&inputs->found, input) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status nothing_matches(const rt_tree *tree, ramet_error *err) {
    return rt_fail(err, RAMET_NOT_FOUND, "nothing matches %s%s", tree->label, tree->pattern);
}

/* A mistyped glob must not pass for an empty folder, which --sync would make the table equal. */
static ramet_status add_matches(rt_inputs *inputs, const rt_tree *tree, ramet_error *err) {
    rt_tree_walk walk = {.tree = tree, .follow_links = inputs->follow_links};
    rt_tree_file first;
    ramet_status status = rt_tree_walk_next(&walk, &first, err);
    if (status == RAMET_OK)
        status = first.name ? add_folder(inputs, tree, err) : nothing_matches(tree, err);
    rt_tree_walk_close(&walk);
    return status;
}

static ramet_status add_shards(rt_inputs *inputs, const rt_tree *tree, const rt_tree_files *files,
                               ramet_error *err) {
    for (const rt_tree_file *file = files->items; file < files->items + files->count; file++) {
        rt_input input = {.label = rt_join_path(&inputs->arena, tree->label, file->name),
                          .place = file->place,
                          .name = file->name};
        ramet_status status =
            input.label ? rt_tree_around(tree, file->name, &inputs->arena, &input.tree, err)
                        : rt_no_memory(err);
        if (status == RAMET_OK) status = rt_inputs_add_file(inputs, input, err);
        if (status != RAMET_OK) return status;
    }
    return RAMET_OK;
}

ramet_status rt_inputs_add_tree(rt_inputs *inputs, const rt_tree *tree, ramet_error *err) {
    const char *pattern = tree->pattern;
    if (inputs->format == RT_FROM_FOLDER && pattern) return add_matches(inputs, tree, err);
    if (!pattern && (inputs->format < 0 || inputs->format >= RT_FROM_FOLDER))
        return add_folder(inputs, tree, err);
    rt_tree_files files = {0};
    uint64_t others = 0;
    ramet_status status = choose_files(inputs, tree, &files, &others, err);
    if (status == RAMET_OK && files.count > 0) {
        if (others > 0) {
            rt_note(inputs->notes, "%s: skipped %" PRIu64 " other file%s beside the %s shards",
                    tree->label, others, rt_plural(others),
                    rt_input_format_name((rt_input_format)inputs->format));
        }
        status = add_shards(inputs, tree, &files, err);
    } else if (status == RAMET_OK && pattern) {
        status = nothing_matches(tree, err);
    } else if (status == RAMET_OK && inputs->format == RT_FROM_TAR) {
        status = add_folder(inputs, tree, err);
    } else if (status == RAMET_OK) {
        status = rt_fail(err, RAMET_NOT_FOUND, "%s is a folder without %s files", tree->label,
                         rt_input_format_name((rt_input_format)inputs->format));
    }
    rt_free(files.items);
    return status;
}
