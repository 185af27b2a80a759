/* Finding every file that holds something of the chosen keys, or may. */
#include "arrow/shape.h"
#include "base/env.h"
#include "erase/plan.h"
#include "log/handle.h"
#include "log/mirror.h"
#include "maintain/cleanup/mark.h"
#include "search/ivf/file.h"
#include "segment/read.h"
#include "segment/span.h"
#include "state/payloads.h"

/* A segment is cut at up to so many places, which keeps the serials of its rows. */
enum { MOST_CUTS = 4 };

static ramet_status add_to(rt_map *set, const void *key, size_t len, ramet_error *err) {
    return rt_map_insert(set, (rt_bytes){key, len}, NULL) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status find_remnants(rt_family *family, const rt_segment *segment, ramet_error *err) {
    const rt_row_list *erased = &family->erased;
    uint32_t first = 0;
    for (size_t i = 0; i <= erased->count; i++) {
        uint32_t end = i < erased->count ? erased->items[i] : segment->rows;
        bool too_many = first < end && family->remnants.count > MOST_CUTS;
        if (too_many) {
            family->remnants.items[0].end = segment->rows;
            family->remnants.count = 1;
            break;
        }
        rt_remnant next = {erased->count ? rt_id_timed() : segment->id, first, .end = end};
        if (first < end && !rt_vec_push(&family->remnants, next)) return rt_no_memory(err);
        first = end + 1;
    }
    return RAMET_OK;
}

/* An index is built again for the narrowest type that any state gives its column, since it serves
 * all that widen from that. */
static ramet_status offer_column(rt_old_sidecar *old, const rt_schema *schema, ramet_error *err) {
    const rt_column_def *whole = rt_schema_by_id(schema, old->named.column);
    for (size_t i = 0; whole && i < rt_indexes_count(whole->indexes); i++) {
        const rt_index *index = &whole->indexes->items[i];
        rt_sidecar_name name = rt_index_sidecar(index);
        rt_field_path path;
        if (name.kind != old->named.kind || name.variant != old->named.variant ||
            !rt_index_served(index))
            continue;
        (void)rt_field_path_decode(whole->field.type, index->path, &path);
        path = rt_field_path_under((size_t)(whole - schema->columns), &path);
        const rt_column_def *column = NULL;
        ramet_status status = rt_schema_field_at(schema, &path, &column, err);
        if (status != RAMET_OK) return status;
        if (old->column && rt_type_widens(old->column->field.type, column->field.type)) break;
        old->unbuildable |=
            old->column && !rt_type_widens(column->field.type, old->column->field.type);
        rt_unref(old->schema);
        old->schema = rt_ref(schema);
        old->column = column;
        old->index = index;
    }
    return RAMET_OK;
}

static ramet_status see_sidecar(rt_erase_plan *plan, const rt_edition *edition,
                                const rt_column_sidecar *named, const rt_sighting *seen,
                                ramet_error *err) {
    const rt_sidecar *sidecar = &named->sidecar;
    bool added = false;
    bool new_user = false;
    rt_old_sidecar *old =
        rt_plan_entry(plan, &plan->sidecars, rt_id_bytes(&sidecar->file.id), sizeof *old, &added);
    const struct {
        rt_id file, family;
        uint64_t first_row;
    } use = {sidecar->file.id, edition->segment->id, sidecar->first_row};
    if (!old ||
        !rt_map_insert(&plan->uses, (rt_bytes){(const uint8_t *)&use, sizeof use}, &new_user) ||
        (new_user && !rt_vec_push(&old->users, (rt_sidecar_user){edition, sidecar->first_row})))
        return rt_no_memory(err);
    if (added) old->named = *named;
    old->tainted |= edition->family->erased.count > 0;
    if (named->kind != RT_FILE_PAYLOADS)
        return named->column ? offer_column(old, seen->schema, err) : RAMET_OK;
    const rt_bitmap *deleted = seen->run->deleted;
    if (added) return rt_bitmap_subtract(deleted, NULL, &old->deleted, err);
    size_t count = 0;
    for (size_t i = 0; i < old->deleted.count; i++) {
        if (rt_bitmap_has(deleted, old->deleted.items[i]))
            old->deleted.items[count++] = old->deleted.items[i];
    }
    old->deleted.count = count;
    return RAMET_OK;
}

static ramet_status see_segment(rt_erase_plan *plan, const rt_sighting *seen,
                                const rt_row_list *erased, ramet_error *err) {
    const rt_segment *segment = seen->run->segment;
    bool new_family = false;
    bool added = false;
    rt_family *family = rt_plan_entry(plan, &plan->families, rt_id_bytes(&segment->id),
                                      sizeof *family, &new_family);
    rt_edition *edition = family ? rt_plan_edition(plan, segment, &added) : NULL;
    if (!edition) return rt_no_memory(err);
    if (added) {
        *edition = (rt_edition){rt_ref(segment), rt_ref(seen->step->state->bases),
                                rt_ref(seen->schema), .family = family};
    }
    for (size_t i = 0; new_family && i < erased->count; i++) {
        if (!rt_vec_push(&family->erased, erased->items[i])) return rt_no_memory(err);
    }
    ramet_status status = new_family ? find_remnants(family, segment, err) : RAMET_OK;
    bool targeted = rt_choice_target(&plan->choice, seen->schema->table_id);
    for (size_t i = 0; added && targeted && i < segment->file_count && status == RAMET_OK; i++) {
        bool unchecked = false;
        if (!rt_map_insert(&plan->uses, rt_id_bytes(&segment->files[i].file.id), &unchecked))
            status = rt_no_memory(err);
        if (unchecked) status = rt_edition_check_dictionaries(edition, &segment->files[i], err);
    }
    const rt_column_sidecar keys = {.kind = segment->keys.sidecar.file.kind,
                                    .sidecar = segment->keys.sidecar};
    if (status == RAMET_OK && segment->keys.has_sidecar)
        status = see_sidecar(plan, edition, &keys, seen, err);
    for (size_t i = 0; i < segment->sidecar_count && status == RAMET_OK; i++) {
        if (segment->sidecars[i].written)
            status = see_sidecar(plan, edition, &segment->sidecars[i], seen, err);
    }
    return status;
}

/* The payloads of some rows. */
typedef struct {
    rt_erase_plan *plan;
    const rt_bases *bases;
    bool targeted;
    uint32_t rows;
    const rt_bitmap *deleted;
    const rt_family *family; /* Only for its erased rows. */
    bool any_targeted;
    bool any_moves;
} weighing;

static ramet_status weigh_payload(void *context, const rt_descriptor *blob, uint64_t row,
                                  ramet_error *err) {
    const weighing *job = context;
    if (row >= job->rows)
        return rt_fail(err, RAMET_CORRUPT, "a blob list names a row that its segment lacks");
    rt_row_fate fate = rt_bitmap_has(job->deleted, (uint32_t)row) ? RT_ROW_DELETED : RT_ROW_LIVE;
    uint32_t before = rt_family_erased_before(job->family, (uint32_t)row);
    if (before < job->family->erased.count && job->family->erased.items[before] == row)
        fate = RT_ROW_ERASED;
    return rt_objects_note(&job->plan->objects, job->bases, blob, job->targeted, fate, err);
}

static ramet_status note_log_file(rt_erase_plan *plan, const rt_history_step *step,
                                  ramet_error *err) {
    const rt_piece *piece = rt_branch_piece_with(step->branch, step->state->point.position);
    rt_log *log = NULL;
    ramet_status status =
        rt_catalog_branch_log(plan->history.repo->catalog, step->branch->id, &log, err);
    if (status != RAMET_OK) return status;
    rt_log_key key = rt_log_file_key(log, step->state->cursor.file);
    if (piece) stpcpy(key.text, rt_piece_path(piece).text);
    rt_unref(log);
    return add_to(&plan->logs, key.text, strlen(key.text), err);
}

static ramet_status see_logged(rt_erase_plan *plan, const rt_sighting *seen, bool targeted,
                               const rt_row_list *erased, ramet_error *err) {
    const rt_run *run = seen->run;
    weighing job = {plan,         seen->step->state->bases,
                    targeted,     run->rows,
                    run->deleted, .family = &(rt_family){.erased = *erased}};
    ramet_status status = rt_run_each_object(job.bases, run, weigh_payload, &job, err);
    bool in_record = erased->count > 0 && seen->step->record;
    return status == RAMET_OK && in_record ? note_log_file(plan, seen->step, err) : status;
}

static ramet_status see_run(void *context, const rt_sighting *seen, ramet_error *err) {
    rt_erase_plan *plan = context;
    if (!seen->run || seen->altered) return RAMET_OK;
    rt_erase_target *target = rt_choice_target(&plan->choice, seen->schema->table_id);
    const rt_key_hits *hits = &(rt_key_hits){0};
    rt_row_list erased = {0};
    bool live = false;
    ramet_status status = target ? rt_target_find(target, seen->step->state->bases, seen->schema,
                                                  seen->run, &hits, err)
                                 : RAMET_OK;
    for (size_t i = 0; target && status == RAMET_OK && i < hits->count; i++) {
        rt_key_hit hit = hits->items[i];
        if (!target->wanted.items[hit.key].chosen) continue;
        if (!rt_vec_push(&erased, hit.row)) status = rt_no_memory(err);
        live = live || !rt_bitmap_has(seen->run->deleted, hit.row);
    }
    plan->rewrites |= erased.count > 0;
    if (status == RAMET_OK && live && seen->step->branch->horizon != RT_HORIZON_GONE)
        status = add_to(&plan->branches, &seen->step->branch->id, sizeof(rt_id), err);
    if (status == RAMET_OK) {
        status = seen->run->segment ? see_segment(plan, seen, &erased, err)
                                    : see_logged(plan, seen, target, &erased, err);
    }
    rt_free(erased.items);
    return status;
}

static ramet_status meet_object(void *context, const rt_descriptor *blob, uint64_t row,
                                ramet_error *err) {
    (void)row;
    weighing *job = context;
    rt_payload_object *object = NULL;
    ramet_status status =
        rt_objects_find(&job->plan->objects, job->bases, blob, true, &object, err);
    job->any_targeted |= object && object->targeted;
    job->any_moves |= object && object->moves;
    return status;
}

static weighing weighing_of(rt_erase_plan *plan, const rt_old_sidecar *list) {
    const rt_edition *user = list->users.items->edition;
    return (weighing){plan, user->bases, rt_choice_target(&plan->choice, user->schema->table_id),
                      user->segment->rows, .family = user->family};
}

/* Of another table's list, only the objects matter, unless it shares one. */
static ramet_status weigh_list(rt_erase_plan *plan, const rt_old_sidecar *list, bool targeted,
                               ramet_error *err) {
    weighing job = weighing_of(plan, list);
    const rt_sidecar *sidecar = &list->named.sidecar;
    if (job.targeted != targeted) return RAMET_OK;
    ramet_status status =
        targeted ? RAMET_OK : rt_payloads_objects(job.bases, sidecar, meet_object, &job, err);
    if (status != RAMET_OK || !(targeted || job.any_targeted)) return status;
    rt_bitmap *deleted = NULL;
    status = rt_bitmap_add(NULL, job.rows, list->deleted.items, list->deleted.count, &deleted, err);
    job.deleted = deleted;
    if (status == RAMET_OK) status = rt_payloads_each(job.bases, sidecar, weigh_payload, &job, err);
    rt_unref(deleted);
    return status;
}

static ramet_status weigh_lists(rt_erase_plan *plan, bool targeted, ramet_error *err) {
    size_t count = plan->sidecars.entries.count;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        const rt_old_sidecar *list = rt_pointer_at(&plan->sidecars, i);
        if (list->named.kind != RT_FILE_PAYLOADS) continue;
        status = rt_progress("weigh", i, count, err);
        if (status == RAMET_OK) status = weigh_list(plan, list, targeted, err);
    }
    return status;
}

static ramet_status judge_list(rt_erase_plan *plan, rt_old_sidecar *list, ramet_error *err) {
    if (plan->objects.moving == 0) return RAMET_OK;
    weighing job = weighing_of(plan, list);
    rt_family *family = list->users.items->edition->family;
    ramet_status status =
        rt_payloads_objects(job.bases, &list->named.sidecar, meet_object, &job, err);
    if (status != RAMET_OK || !job.any_moves) return status;
    list->tainted = true;
    return rt_vec_push(&family->scrubbed, list->named.column) ? RAMET_OK : rt_no_memory(err);
}

/* A file that covers many segments goes on holding the rows of those that have expired. */
static ramet_status judge_shared(rt_old_sidecar *old, ramet_error *err) {
    const rt_bases *bases = old->users.items->edition->bases;
    uint64_t claimed = 0;
    uint64_t rows = 0;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < old->users.count; i++)
        claimed += old->users.items[i].edition->segment->rows;
    if (old->named.kind == RT_FILE_SPAN) {
        rt_span_header header = {0};
        status = rt_span_header_of(bases, &(rt_key_group){.keys.sidecar = old->named.sidecar},
                                   &header, err);
        rows = header.rows;
    } else if (old->index && old->index->kind == RAMET_INDEX_VECTOR) {
        rt_ivf_file file;
        status = rt_ivf_open(bases, &old->named.sidecar, &rt_kernel_portable, &file, err);
        rows = file.header.rows;
        rt_ivf_close(&file);
    } else if (!old->index && old->named.kind == RT_FILE_INDEX) {
        rows = UINT64_MAX; /* Nothing tells what it covers. */
    }
    old->tainted = claimed < rows;
    return status;
}

static ramet_status judge_file(rt_erase_plan *plan, rt_edition *edition, const rt_file_ref *file,
                               bool changes, ramet_error *err) {
    const char *key = NULL;
    rt_file_path path = rt_file_path_of(file->kind, file->id);
    edition->changes |= changes;
    ramet_status status =
        rt_own_key(edition->bases, file->base, rt_str(path.text), &plan->scratch, &key, err);
    return key ? rt_plan_set_fate(plan, key, !changes, err) : status;
}

typedef struct {
    rt_erase_plan *plan;
    rt_edition *edition;
} judging;

static ramet_status judge_any_file(void *context, const rt_file_ref *file, ramet_error *err) {
    const judging *job = context;
    const rt_segment *segment = job->edition->segment;
    bool changes = rt_plan_is_tainted(job->plan, &(rt_sidecar){.file = *file});
    for (size_t i = 0; file->kind <= RT_FILE_ARROW && i < segment->file_count; i++) {
        if (file == &segment->files[i].file)
            changes = rt_family_changes_file(job->edition->family, segment, &segment->files[i]);
    }
    return judge_file(job->plan, job->edition, file, changes, err);
}

static ramet_status judge_files(rt_erase_plan *plan, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < plan->sidecars.entries.count && status == RAMET_OK; i++) {
        rt_old_sidecar *old = rt_pointer_at(&plan->sidecars, i);
        uint64_t table = old->users.items->edition->schema->table_id;
        if (old->named.kind == RT_FILE_PAYLOADS) {
            status = judge_list(plan, old, err);
        } else if (!old->tainted && rt_choice_target(&plan->choice, table)) {
            status = judge_shared(old, err);
        }
    }
    for (size_t i = 0; i < plan->editions.entries.count && status == RAMET_OK; i++) {
        rt_edition *edition = rt_pointer_at(&plan->editions, i);
        status =
            rt_segment_each_file(edition->segment, judge_any_file, &(judging){plan, edition}, err);
        plan->rewrites |= edition->changes;
        if (status == RAMET_OK && edition->changes)
            status = add_to(&plan->tables, &edition->schema->table_id, sizeof(uint64_t), err);
    }
    for (size_t i = 0; i < plan->objects.list.count && status == RAMET_OK; i++) {
        const rt_payload_object *object = &plan->objects.list.items[i];
        plan->rewrites |= object->moves;
        if (object->own) status = rt_plan_set_fate(plan, object->location, !object->moves, err);
    }
    return status;
}

ramet_status rt_plan_survey(rt_erase_plan *plan, ramet_error *err) {
    const rt_refs *refs = plan->history.refs;
    bool expired = false;
    for (size_t i = 0; i < refs->branch_count; i++) expired |= refs->branches[i]->horizon > 0;
    ramet_status status = rt_history_each_run(&plan->history, see_run, plan, err);
    for (size_t i = 0; i < plan->choice.targets.count && status == RAMET_OK; i++)
        status = add_to(&plan->tables, &plan->choice.targets.items[i].id, sizeof(uint64_t), err);
    if (status == RAMET_OK) status = weigh_lists(plan, true, err);
    if (status == RAMET_OK) status = weigh_lists(plan, false, err);
    /* After the walk, so that it has every file that the walk met. */
    if (status == RAMET_OK)
        status = rt_inventory_take(&plan->inventory, plan->history.repo->storage, err);
    if (status == RAMET_OK)
        status = rt_objects_judge(&plan->objects, &plan->inventory, expired, err);
    if (status == RAMET_OK) status = judge_files(plan, err);
    return rt_expired_if_gone(status, err);
}
