/* Giving new segments the sidecars that the old ones had. One that cannot be built again is left
 * out, which is safe for an index: rows that none covers are searched directly. */
#include "base/env.h"
#include "erase/plan.h"
#include "search/ivf/build.h"
#include "segment/read.h"

/* A blob list outlives its column in the schema, so it goes by the type that each file has. */
static ramet_status read_as_stored(rt_run_reader *reader, uint64_t id, uint32_t first,
                                   uint32_t *end, rt_column **out, ramet_error *err) {
    rt_column_def column = {id, .field = {"", rt_descriptor_type(), true, {0}}};
    const rt_column_def *only = &column;
    size_t index;
    uint32_t unused;
    ramet_status status = rt_run_stretch(reader, &(rt_columns){&only, 1, 1}, first, end, err);
    if (status != RAMET_OK) return status;
    if (rt_segment_supplier(reader->run->segment, id, first, &index, &unused))
        column.field.type = reader->reader->schema.type->children[index].type;
    return rt_run_read(reader, &column, first, *end - first, out, err);
}

static ramet_status feed(const rt_old_sidecar *old, rt_run_reader *reader,
                         rt_index_builder *builder, ramet_error *err) {
    const rt_column_def *column = old->column;
    ramet_status status = RAMET_OK;
    for (uint32_t first = 0, end; first < reader->run->rows && status == RAMET_OK; first = end) {
        rt_column *values = NULL;
        end = reader->run->rows;
        status = column ? rt_run_stretch(reader, &(rt_columns){&column, 1, 1}, first, &end, err)
                        : read_as_stored(reader, old->named.column, first, &end, &values, err);
        if (status == RAMET_OK && column)
            status = rt_run_read(reader, column, first, end - first, &values, err);
        if (status == RAMET_OK) status = builder->add(builder, values, err);
        if (status == RAMET_OK) status = rt_progress("index", end, reader->run->rows, err);
        rt_unref(values);
    }
    return status;
}

static ramet_status build_alone(rt_erase_plan *plan, const rt_old_sidecar *old,
                                const rt_bases *bases, const rt_run *run, rt_column_sidecar *out,
                                ramet_error *err) {
    rt_index_builder *builder = NULL;
    ramet_status status = old->index ? rt_index_served(old->index)->builder_new(&builder, err)
                                     : rt_payloads_builder_new(&builder, err);
    if (status != RAMET_OK) return status;
    builder->of_record = old->named.kind == RT_FILE_INDEX;
    if (old->index) builder->parameters = old->index->parameters;
    rt_run_reader reader = rt_run_reader_of(bases, run);
    reader.once = true;
    status = feed(old, &reader, builder, err);
    if (status == RAMET_OK)
        status = builder->finish(builder, &plan->staging, &out->sidecar, &out->written, err);
    rt_run_reader_release(&reader);
    rt_unref(builder);
    return status;
}

static ramet_status build_vectors(rt_erase_plan *plan, const rt_old_sidecar *old,
                                  const rt_run_list *runs, rt_column_sidecar *out,
                                  ramet_error *err) {
    rt_source source = {.bases = old->users.items[old->users.count - 1].edition->bases,
                        .column = old->column,
                        .memory_bytes = plan->history.repo->memory_bytes};
    ramet_status status = rt_source_open(&source, runs, err);
    if (status == RAMET_OK) {
        status = rt_ivf_build(&source, rt_index_metric(old->index), &plan->staging, &out->sidecar,
                              &out->written, err);
    }
    rt_source_release(&source);
    return status;
}

/* The remnants of all that used a sidecar, in order. */
static ramet_status list_remnants(const rt_old_sidecar *old, rt_run_list *runs, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < old->users.count; i++) {
        const rt_edition *edition = old->users.items[i].edition;
        for (size_t j = 0; j < edition->made.count && status == RAMET_OK; j++) {
            const rt_segment *segment = edition->made.items[j];
            rt_run *run = NULL;
            status = rt_run_new(&(rt_run){.segment = segment, .rows = segment->rows}, &run, err);
            if (status == RAMET_OK) status = rt_run_list_add(runs, run, err);
        }
    }
    return status;
}

static ramet_status rebuild(rt_erase_plan *plan, const rt_old_sidecar *old, ramet_error *err) {
    bool spans = old->index && !rt_index_served(old->index)->builder_new;
    rt_column_sidecar next = {old->named.column, old->named.kind, .variant = old->named.variant};
    rt_run_list runs = {0};
    ramet_status status = list_remnants(old, &runs, err);
    if (status == RAMET_OK && spans && runs.count > 0)
        status = build_vectors(plan, old, &runs, &next, err);
    for (size_t i = 0, at = 0; i < old->users.count; i++) {
        const rt_edition *edition = old->users.items[i].edition;
        const rt_sidecar used = {old->named.sidecar.file, old->users.items[i].first_row};
        for (size_t j = 0; j < edition->made.count && status == RAMET_OK; j++) {
            const rt_run *run = runs.items[at++];
            rt_column_sidecar *made =
                rt_plan_made(plan, &used, &edition->family->remnants.items[j], NULL);
            if (made) *made = next;
            if (!made) status = rt_no_memory(err);
            if (made && !spans) status = build_alone(plan, old, edition->bases, run, made, err);
            if (next.written) next.sidecar.first_row += run->rows;
        }
    }
    rt_run_list_release(&runs);
    return status;
}

static ramet_status attach(rt_erase_plan *plan, rt_edition *edition, size_t remnant,
                           ramet_error *err) {
    const rt_segment *old = edition->segment;
    const rt_segment **slot = &edition->made.items[remnant];
    rt_segment segment = **slot;
    rt_column_sidecar *sidecars = rt_malloc_array(old->sidecar_count, sizeof *sidecars);
    ramet_status status = sidecars ? RAMET_OK : rt_no_memory(err);
    segment.sidecars = sidecars;
    for (size_t i = 0; i < old->sidecar_count && status == RAMET_OK; i++) {
        const rt_column_sidecar *next = &old->sidecars[i];
        if (next->written && rt_plan_is_tainted(plan, &next->sidecar))
            next =
                rt_plan_made(plan, &next->sidecar, &edition->family->remnants.items[remnant], NULL);
        if (!next) status = rt_no_memory(err);
        if (next && next->column) sidecars[segment.sidecar_count++] = *next;
    }
    rt_segment *whole = NULL;
    if (status == RAMET_OK) status = rt_segment_new(&segment, &whole, err);
    if (whole) {
        rt_unref(*slot);
        *slot = whole;
    }
    rt_free(sidecars);
    return status;
}

ramet_status rt_plan_write_sidecars(rt_erase_plan *plan, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < plan->sidecars.entries.count && status == RAMET_OK; i++) {
        const rt_old_sidecar *old = rt_pointer_at(&plan->sidecars, i);
        bool buildable = old->named.kind == RT_FILE_PAYLOADS || (old->index && !old->unbuildable);
        if (old->tainted && buildable) status = rebuild(plan, old, err);
    }
    for (size_t i = 0; i < plan->editions.entries.count; i++) {
        rt_edition *edition = rt_pointer_at(&plan->editions, i);
        for (size_t j = 0; j < edition->made.count && status == RAMET_OK; j++)
            status = attach(plan, edition, j, err);
    }
    return status;
}
