#include "exchange/import/dataset.h"

#include "exchange/handles.h"
#include "exchange/import/type_names.h"

static void destroy(void *object) {
    rt_dataset *dataset = object;
    rt_inputs_release(&dataset->inputs);
    rt_unref(dataset->config);
    rt_buf_release(&dataset->notes.texts);
    rt_field_release(&dataset->overrides);
    rt_free(dataset->key.items);
    rt_free(dataset->blobs.items);
    rt_free(dataset->allowed.items);
}

static ramet_status copy_names(rt_arena *arena, const char *const *names, size_t count,
                               rt_names *out, ramet_error *err) {
    for (size_t i = 0; names && i < count && names[i]; i++) {
        const char *copy = rt_arena_copy(arena, rt_str(names[i]));
        if (!copy || !rt_vec_push(out, copy)) return rt_no_memory(err);
    }
    return RAMET_OK;
}

/* `word` may stand for the character `meaning`. NULL text gives 0. */
static ramet_status take_character(const char *option, const char *text, const char *word,
                                   char meaning, char *out, ramet_error *err) {
    *out = meaning;
    if (!text) *out = 0;
    if (!text || rt_is_word(text, word)) return RAMET_OK;
    *out = *text;
    if (strlen(text) == 1 && !strchr("\r\n", *text) && !(*text & 0x80)) return RAMET_OK;
    return rt_fail(err, RAMET_BAD_OPTION, "--%s takes one ASCII character, or the word %.*s",
                   option, (int)strcspn(word, "|"), word);
}

static ramet_status take_reading(rt_dataset *dataset, const ramet_source_options *options,
                                 ramet_error *err) {
    rt_reading *reading = &dataset->reading;
    *reading = (rt_reading){.set_quote = options->quote != NULL,
                            .set_header = options->set_header,
                            .header_line = options->set_header ? options->header_line : 0,
                            .follow_links = options->follow_links,
                            .label_folders = options->label_folders,
                            .all_metadata = dataset->inputs.format == RT_FROM_MEDIA};
    if (options->encoding) {
        reading->encoding = rt_arena_copy(&dataset->inputs.arena, rt_str(options->encoding));
        if (!reading->encoding) return rt_no_memory(err);
    }
    ramet_status status =
        take_character("delimiter", options->delimiter, "tab|\\t", '\t', &reading->delimiter, err);
    if (status == RAMET_OK)
        status = take_character("quote", options->quote, "none", 0, &reading->quote, err);
    if (status == RAMET_OK)
        status = take_character("escape", options->escape, "none", 0, &reading->escape, err);
    if (status != RAMET_OK) return status;
    char quote = reading->set_quote ? reading->quote : '"';
    /* A quote that escapes itself is the usual doubling. */
    if (reading->escape == quote) reading->escape = 0;
    if (reading->delimiter &&
        (reading->delimiter == quote || reading->delimiter == reading->escape))
        return rt_fail(err, RAMET_BAD_OPTION, "--delimiter must differ from --quote and --escape");
    return RAMET_OK;
}

static ramet_status take_options(rt_dataset *dataset, const ramet_source_options *options,
                                 ramet_error *err) {
    rt_arena *arena = &dataset->inputs.arena;
    dataset->evolve = options->evolve;
    dataset->plain_files = options->plain_files;
    dataset->inputs.follow_links = options->follow_links;
    dataset->inputs.names_files = options->blob_count > 0;
    dataset->inputs.config = dataset->config;
    dataset->inputs.notes = &dataset->notes;
    ramet_status status = rt_option_index("format", options->format, RAMET_IMPORT_FORMATS,
                                          &dataset->inputs.format, err);
    if (status == RAMET_OK)
        status = rt_option_index("decimal", options->decimal, "point|comma", &dataset->mark, err);
    if (status == RAMET_OK)
        status = rt_option_index("dates", options->dates, "dmy|mdy|ymd", &dataset->order, err);
    if (status == RAMET_OK) status = take_reading(dataset, options, err);
    if (status == RAMET_OK)
        status = copy_names(arena, options->key, options->key_count, &dataset->key, err);
    if (status == RAMET_OK)
        status = copy_names(arena, options->blobs, options->blob_count, &dataset->blobs, err);
    if (status != RAMET_OK || !options->schema) return status;
    status = rt_parse_schema(options->schema, &dataset->overrides, err);
    if (status != RAMET_OK) rt_error_prefix(err, "--schema");
    return status;
}

/* Inputs of one kind can make one table. */
static int kind_of(const rt_input *input) {
    if (rt_is_columnar(input->format)) return RT_FROM_PARQUET;
    if (input->format >= RT_FROM_FOLDER) return RT_FROM_FOLDER;
    return input->place.path ? RT_FROM_CSV : RT_FROM_TAR;
}

static ramet_status check_kinds(const rt_dataset *dataset, ramet_error *err) {
    const rt_input *first = dataset->inputs.found.items;
    for (const rt_input *input = first; input < first + dataset->inputs.found.count; input++) {
        if (kind_of(input) == kind_of(first)) continue;
        return rt_fail(err, RAMET_BAD_OPTION,
                       "%s and %s are different kinds of input; import them one by one",
                       first->label, input->label);
    }
    if (!dataset->reading.label_folders || first->format >= RT_FROM_FOLDER) return RAMET_OK;
    return rt_fail(err, RAMET_BAD_OPTION,
                   "--label-folders needs a folder of files, or a glob with --format folder");
}

ramet_status rt_dataset_open(const char *const *paths, size_t count,
                             const ramet_source_options *options, rt_dataset **out,
                             ramet_error *err) {
    ramet_open_options storage;
    rt_storage_config *config = NULL;
    ramet_status status = rt_take_storage(options->storage, &storage, &config, err);
    if (status != RAMET_OK) return status;
    rt_dataset *dataset = rt_object_new(sizeof *dataset, destroy);
    if (!dataset) {
        rt_unref(config);
        return rt_no_memory(err);
    }
    dataset->config = config;
    status = count > 0 ? take_options(dataset, options, err)
                       : rt_fail(err, RAMET_BAD_OPTION, "there are no paths to read");
    if (status == RAMET_OK) {
        status = copy_names(&dataset->inputs.arena, storage.allow_external, SIZE_MAX,
                            &dataset->allowed, err);
    }
    for (size_t i = 0; i < count && status == RAMET_OK; i++)
        status = rt_inputs_add(&dataset->inputs, paths[i], err);
    if (status == RAMET_OK) status = check_kinds(dataset, err);
    if (status == RAMET_OK) status = rt_find_outside(&dataset->inputs, err);
    if (status == RAMET_OK) *out = rt_ref(dataset);
    rt_unref(dataset);
    return status;
}
