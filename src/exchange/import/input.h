/* The inputs of a dataset: what the paths, globs and URIs that a user gave stand for. */
#ifndef RT_EXCHANGE_IMPORT_INPUT_H
#define RT_EXCHANGE_IMPORT_INPUT_H

#include "exchange/import/tree.h"

/* In the order of RAMET_IMPORT_FORMATS. */
typedef enum {
    RT_FROM_CSV,
    RT_FROM_TSV,
    RT_FROM_JSON,
    RT_FROM_JSONL,
    RT_FROM_PARQUET,
    RT_FROM_ARROW,
    RT_FROM_TAR,
    RT_FROM_FOLDER,
    RT_FROM_MEDIA
} rt_input_format;

/* A file, or with no `place.path` the folder `tree`. It borrows its members. */
typedef struct {
    const char *label; /* What the user calls it. */
    rt_input_format format;
    rt_place place;
    rt_tree tree;        /* For a file, what the paths in it are relative to. */
    ramet_value outside; /* A struct of the cells that its path gives each row. */
    const char *name;    /* Its path within the folder or glob that it was found by, or NULL. */
} rt_input;

static inline bool rt_is_columnar(rt_input_format format) {
    return format == RT_FROM_PARQUET || format == RT_FROM_ARROW;
}

/* Inputs, and everything that they borrow. It starts zeroed but for the first five members. */
typedef struct {
    int format; /* -1 to tell each from its name and its first bytes. */
    bool follow_links;
    bool names_files;                /* Rows may name the files around an input. */
    const rt_storage_config *config; /* Borrowed, as is the next. */
    rt_notes *notes;

    RT_VEC(rt_input) found;
    rt_arena arena;
    rt_spool spool; /* Pipes and zip archives are copied here. */
    RT_VEC(rt_storage *) buckets;
} rt_inputs;

/* Adds what a path, a glob, "s3://..." or "-" stands for. */
ramet_status rt_inputs_add(rt_inputs *inputs, const char *source, ramet_error *err);
void rt_inputs_release(rt_inputs *inputs);

/* These two are the parts of that: for one file, and for a folder. */
ramet_status rt_inputs_add_file(rt_inputs *inputs, rt_input input, ramet_error *err);
ramet_status rt_inputs_add_tree(rt_inputs *inputs, const rt_tree *tree, ramet_error *err);

/* The format that a name's extension stands for, past that of a compression; or -1. */
int rt_format_by_name(const char *name);
/* The name that RAMET_IMPORT_FORMATS has for it. */
const char *rt_input_format_name(rt_input_format format);
/* Whether any part of the path starts with a dot or an underscore, as "_SUCCESS" does. */
bool rt_is_hidden(const char *name);
/* The file that describes the others in a media folder, for `rank` from 0 on; or NULL. */
const char *rt_metadata_name(size_t rank);
bool rt_is_metadata(const char *name);
/* The name of the folder's own metadata file in CSV or JSON, or NULL. */
const char *rt_find_metadata(const rt_tree *tree);

#endif
