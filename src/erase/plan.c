#include "erase/plan.h"

void *rt_plan_entry(rt_erase_plan *plan, rt_map *map, rt_bytes key, size_t size, bool *added) {
    uint64_t *slot = rt_map_find(map, key);
    void *entry = NULL;
    if (added) *added = !slot;
    if (slot) memcpy(&entry, slot, sizeof entry);
    if (slot || size == 0) return entry;
    entry = rt_arena_alloc(&plan->arena, 1, size);
    slot = entry ? rt_map_insert(map, key, NULL) : NULL;
    if (slot) memcpy(slot, &entry, sizeof entry);
    return slot ? entry : NULL;
}

rt_edition *rt_plan_edition(rt_erase_plan *plan, const rt_segment *segment, bool *added) {
    plan->scratch.len = 0;
    rt_segment_encode(segment, &plan->scratch);
    if (plan->scratch.failed) return NULL;
    rt_digest name = rt_hash128(plan->scratch.data, plan->scratch.len);
    return rt_plan_entry(plan, &plan->editions, (rt_bytes){(const uint8_t *)&name, sizeof name},
                         sizeof(rt_edition), added);
}

uint32_t rt_family_erased_before(const rt_family *family, uint32_t row) {
    size_t low = 0;
    for (size_t high = family->erased.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (family->erased.items[middle] < row) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return (uint32_t)low;
}

bool rt_family_changes_file(const rt_family *family, const rt_segment *segment,
                            const rt_segment_file *file) {
    for (size_t i = 0, index; i < family->scrubbed.count; i++) {
        if (rt_segment_file_has(file, family->scrubbed.items[i], &index)) return true;
    }
    return rt_family_erased_before(family, rt_segment_file_end(segment, file)) >
           rt_family_erased_before(family, file->first);
}

bool rt_plan_is_tainted(rt_erase_plan *plan, const rt_sidecar *sidecar) {
    const rt_old_sidecar *old =
        rt_plan_entry(plan, &plan->sidecars, rt_id_bytes(&sidecar->file.id), 0, NULL);
    return old && old->tainted;
}

ramet_status rt_plan_set_fate(rt_erase_plan *plan, const char *key, bool kept, ramet_error *err) {
    uint64_t *fate = rt_map_insert(&plan->fates, rt_str(key), NULL);
    if (fate) *fate |= kept;
    return fate ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_plan_make(rt_erase_plan *plan, rt_repo *repo, const rt_erase_request *request,
                          ramet_error *err) {
    *plan = (rt_erase_plan){.request = request,
                            .inventory.era = rt_repo_era(repo),
                            .staging = rt_staging_start(repo->bases)};
    ramet_status status = rt_history_open(&plan->history, repo, err);
    if (status == RAMET_OK) status = rt_choose(&plan->choice, &plan->history, request, err);
    if (status != RAMET_OK || rt_plan_is_idle(plan)) return status;
    status = rt_plan_survey(plan, err);
    return status == RAMET_OK ? rt_plan_weigh_labels(plan, err) : status;
}

bool rt_plan_is_idle(const rt_erase_plan *plan) {
    rt_labels erasures = rt_refs_labels(plan->history.refs, RT_LABEL_ERASURE);
    return plan->choice.chosen == 0 &&
           (erasures.count == 0 || erasures.items[erasures.count - 1]->version);
}

static void release_entries(rt_erase_plan *plan) {
    for (size_t i = 0; i < plan->families.entries.count; i++) {
        rt_family *family = rt_pointer_at(&plan->families, i);
        for (size_t j = 0; j < family->remnants.count; j++)
            rt_key_index_release(&family->remnants.items[j].keys);
        rt_free(family->remnants.items);
        rt_free(family->erased.items);
        rt_free(family->scrubbed.items);
    }
    for (size_t i = 0; i < plan->editions.entries.count; i++) {
        rt_edition *edition = rt_pointer_at(&plan->editions, i);
        rt_unref(edition->segment);
        rt_unref(edition->bases);
        rt_unref(edition->schema);
        rt_unref_array(edition->made.items, edition->made.count);
    }
    for (size_t i = 0; i < plan->sidecars.entries.count; i++) {
        rt_old_sidecar *sidecar = rt_pointer_at(&plan->sidecars, i);
        rt_free(sidecar->users.items);
        rt_free(sidecar->deleted.items);
        rt_unref(sidecar->schema);
    }
}

void rt_plan_release(rt_erase_plan *plan) {
    release_entries(plan);
    rt_map *maps[] = {&plan->families, &plan->editions, &plan->sidecars, &plan->uses, &plan->fates,
                      &plan->tables,   &plan->branches, &plan->logs,     &plan->made};
    for (size_t i = 0; i < RT_COUNT(maps); i++) rt_map_release(maps[i]);
    rt_free(plan->tags.items);
    rt_free(plan->broken.items);
    rt_staging_release(&plan->staging);
    rt_objects_release(&plan->objects);
    rt_inventory_release(&plan->inventory);
    rt_choice_release(&plan->choice);
    rt_history_release(&plan->history);
    rt_buf_release(&plan->scratch);
    rt_arena_release(&plan->arena);
    *plan = (rt_erase_plan){0};
}
