/* What an erasure means for tags, clones and publications. */
#include <stdlib.h>

#include "erase/sweep.h"
#include "publish/pins.h"
#include "publish/record.h"
#include "state/payloads.h"

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool changes_table(const rt_erase_plan *plan, uint64_t table) {
    return rt_map_find(&plan->tables, (rt_bytes){(const uint8_t *)&table, sizeof table});
}

bool rt_pin_is_publication(const rt_label *pin) {
    return rt_publication_pin_parse(pin->name, &(rt_publication_pin){0});
}

bool rt_plan_withdraws_pin(const rt_erase_plan *plan, const rt_label *pin) {
    rt_publication_pin parsed;
    return rt_publication_pin_parse(pin->name, &parsed) && changes_table(plan, parsed.table);
}

/* Files without a pin may be those of a publication that an unfinished erasure withdrew. */
bool rt_plan_withdraws_file(const rt_erase_plan *plan, const char *key) {
    if (!starts_with(key, RT_PUBLISHED_FOLDER)) return false;
    uint64_t table = strtoull(key + strlen(RT_PUBLISHED_FOLDER), NULL, 16);
    const rt_refs *refs = plan->history.refs;
    for (size_t i = 0; i < refs->pin_count; i++) {
        rt_publication_pin pin;
        if (rt_publication_pin_parse(refs->pins[i]->name, &pin) && pin.table == table)
            return changes_table(plan, table);
    }
    return true;
}

typedef struct {
    rt_erase_plan *plan;
    const rt_bases *bases;
    bool found;
} looking;

static ramet_status find_row(void *context, const rt_sighting *seen, ramet_error *err) {
    looking *job = context;
    rt_erase_target *target = rt_choice_target(&job->plan->choice, seen->schema->table_id);
    if (!target || !seen->run || job->found) return RAMET_OK;
    const rt_key_hits *hits = NULL;
    ramet_status status =
        rt_target_find(target, seen->step->state->bases, seen->schema, seen->run, &hits, err);
    for (size_t i = 0; status == RAMET_OK && i < hits->count; i++) {
        job->found |= target->wanted.items[hits->items[i].key].chosen &&
                      !rt_bitmap_has(seen->run->deleted, hits->items[i].row);
    }
    return status;
}

static ramet_status find_object(void *context, const rt_descriptor *blob, uint64_t row,
                                ramet_error *err) {
    (void)row;
    looking *job = context;
    rt_payload_object *object = NULL;
    ramet_status status =
        rt_objects_find(&job->plan->objects, job->bases, blob, false, &object, err);
    job->found |= object && object->moves;
    return status;
}

/* A segment that names an object which moves changes too. */
static ramet_status find_file(void *context, const rt_sighting *seen, ramet_error *err) {
    looking *job = context;
    if (!seen->run || job->found) return RAMET_OK;
    job->bases = seen->step->state->bases;
    if (seen->run->logged) return rt_run_each_object(job->bases, seen->run, find_object, job, err);
    const rt_edition *edition = rt_plan_edition(job->plan, seen->run->segment, NULL);
    job->found = edition && edition->changes;
    return edition ? RAMET_OK : rt_no_memory(err);
}

static bool takes_lent_object(const rt_erase_plan *plan, const rt_label *pin) {
    for (size_t i = 0; i < plan->inventory.files.count; i++) {
        const rt_stored_file *file = &plan->inventory.files.items[i];
        if (file->kind == RT_STORED_PAYLOAD && rt_erase_verdict(plan, file) == RT_VERDICT_GOES &&
            (file->named_us <= pin->created_us || file->named_us == INT64_MAX))
            return true;
    }
    return false;
}

ramet_status rt_plan_weigh_labels(rt_erase_plan *plan, ramet_error *err) {
    const rt_refs *refs = plan->history.refs;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < refs->tag_count && status == RAMET_OK; i++) {
        looking job = {.plan = plan};
        status = rt_history_runs_at(&plan->history, refs->tags[i]->point, find_row, &job, err);
        if (job.found && !rt_vec_push(&plan->tags, refs->tags[i])) status = rt_no_memory(err);
    }
    for (size_t i = 0; i < refs->pin_count && status == RAMET_OK; i++) {
        const rt_label *pin = refs->pins[i];
        looking job = {.plan = plan};
        if (starts_with(pin->name, RT_LAZY_PIN)) {
            job.found = takes_lent_object(plan, pin);
        } else if (!rt_pin_is_publication(pin)) {
            status = rt_history_runs_at(&plan->history, pin->point, find_file, &job, err);
        }
        if (job.found && !rt_vec_push(&plan->broken, pin)) status = rt_no_memory(err);
    }
    return status;
}
