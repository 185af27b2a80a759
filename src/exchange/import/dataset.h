/* A dataset: inputs of one kind, and the options to read them with. */
#ifndef RT_EXCHANGE_IMPORT_DATASET_H
#define RT_EXCHANGE_IMPORT_DATASET_H

#include "exchange/import/reader.h"

/* Shared. Only its notes change once it is open. */
typedef struct {
    rt_object object;
    rt_storage_config *config;
    rt_inputs inputs; /* At least one. Its arena holds the text of the options too. */
    rt_notes notes;
    rt_reading reading;
    int mark; /* As in rt_survey. */
    int order;
    rt_field overrides; /* From --schema; otherwise it has no type. */
    rt_names key;
    rt_names blobs;
    rt_names allowed;
    bool evolve;
    bool plain_files;
} rt_dataset;

/* Takes over the credentials context of the options, also on failure. */
ramet_status rt_dataset_open(const char *const *paths, size_t count,
                             const ramet_source_options *options, rt_dataset **out,
                             ramet_error *err);

static inline rt_input_format rt_dataset_format(const rt_dataset *dataset) {
    return dataset->inputs.found.items->format;
}

/* Sets the `outside` of each input: the partitions in its path, as in "year=2023/", and its split.
 */
ramet_status rt_find_outside(rt_inputs *inputs, ramet_error *err);

#endif
