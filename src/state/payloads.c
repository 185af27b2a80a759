#include "state/payloads.h"

#include "base/env.h"
#include "segment/read.h"

/* Visits the payloads of a log run that are not inline. */
static ramet_status each_logged(const rt_run *run, rt_payload_fn visit, void *context,
                                ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < run->logged->count && status == RAMET_OK; i++) {
        const rt_column *values = run->logged->columns[i].values;
        if (!run->logged->columns[i].blob) continue;
        status = rt_descriptors_each(values, 0, values->length, visit, context, err);
    }
    return status;
}

static bool is_blob_list(const rt_column_sidecar *sidecar) {
    return sidecar->kind == RT_FILE_PAYLOADS && sidecar->written;
}

ramet_status rt_run_each_object(const rt_bases *bases, const rt_run *run, rt_payload_fn visit,
                                void *context, ramet_error *err) {
    if (run->logged) return each_logged(run, visit, context, err);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < run->segment->sidecar_count && status == RAMET_OK; i++) {
        const rt_column_sidecar *list = &run->segment->sidecars[i];
        if (is_blob_list(list))
            status = rt_payloads_objects(bases, &list->sidecar, visit, context, err);
    }
    return rt_expired_if_gone(status, err);
}

static rt_bytes match_key(rt_digest *digest) {
    digest->low &= rt_env.digest_mask;
    digest->high &= rt_env.digest_mask;
    return (rt_bytes){(const uint8_t *)digest, sizeof *digest};
}

static ramet_status index_logged(void *context, const rt_descriptor *blob, uint64_t row,
                                 ramet_error *err) {
    (void)row;
    rt_table_writer *writer = context;
    if (!rt_blob_is_managed(blob->kind)) return RAMET_OK;
    rt_digest digest = blob->digest;
    uint64_t *index = rt_map_insert(&writer->logged, match_key(&digest), NULL);
    if (!index || !rt_vec_push(&writer->descriptors, *blob)) return rt_no_memory(err);
    *index = writer->descriptors.count - 1;
    return RAMET_OK;
}

static ramet_status find_payload(void *context, rt_digest digest, rt_candidate_fn offer,
                                 void *offer_context, ramet_error *err) {
    rt_table_writer *writer = context;
    const rt_run_list *runs = &writer->table->runs;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; !writer->indexed && i < runs->count && status == RAMET_OK; i++) {
        if (runs->items[i]->logged) status = each_logged(runs->items[i], index_logged, writer, err);
    }
    writer->indexed = true;
    bool done = false;
    rt_digest masked = digest;
    const uint64_t *index = rt_map_find(&writer->logged, match_key(&masked));
    if (status == RAMET_OK && index) {
        status = offer(offer_context, &writer->descriptors.items[*index], &done, err);
    }
    for (size_t i = runs->count; i-- > 0 && !done && status == RAMET_OK;) {
        const rt_segment *segment = runs->items[i]->segment;
        for (size_t j = 0; segment && j < segment->sidecar_count && !done && status == RAMET_OK;
             j++) {
            if (!is_blob_list(&segment->sidecars[j])) continue;
            status =
                rt_payloads_find(writer->destination.staging->bases, &segment->sidecars[j].sidecar,
                                 digest, offer, offer_context, &done, err);
        }
    }
    /* If a cleanup has taken the candidate, the payload is simply stored again. */
    return status == RAMET_NOT_FOUND ? RAMET_OK : status;
}

ramet_status rt_table_writer_start(rt_table_writer *writer, const rt_table *table,
                                   rt_staging *staging, uint64_t log_bytes, uint64_t memory_bytes,
                                   ramet_error *err) {
    *writer = (rt_table_writer){.destination = {table->schema, staging, NULL, memory_bytes},
                                .table = rt_ref(table),
                                .log_bytes = log_bytes};
    return rt_table_writer_use(writer, table->schema, err);
}

ramet_status rt_table_writer_use(rt_table_writer *writer, const rt_schema *schema,
                                 ramet_error *err) {
    rt_destination *to = &writer->destination;
    to->schema = schema;
    for (size_t i = 0; i < schema->count && !to->blobs; i++) {
        if (!schema->columns[i].blob) continue;
        return rt_blob_writer_open(to->staging, writer->log_bytes, find_payload, writer, &to->blobs,
                                   err);
    }
    return RAMET_OK;
}

ramet_status rt_table_writer_end(rt_table_writer *writer, ramet_status status, ramet_error *err) {
    rt_blob_writer *blobs = writer->destination.blobs;
    if (status == RAMET_OK && blobs) status = rt_blob_writer_finish(blobs, err);
    rt_unref(blobs);
    rt_map_release(&writer->logged);
    rt_free(writer->descriptors.items);
    rt_unref(writer->table);
    *writer = (rt_table_writer){0};
    return status;
}
