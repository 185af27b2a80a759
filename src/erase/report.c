#include "erase/report.h"

#include "base/json.h"
#include "erase/sweep.h"

static void put_keys(const rt_erase_choice *choice, const char *name, bool chosen, rt_buf *json) {
    rt_json_open(json, name, '[');
    for (size_t t = 0; t < choice->targets.count; t++) {
        const rt_erase_target *target = &choice->targets.items[t];
        for (size_t i = 0; i < target->wanted.count; i++) {
            const rt_wanted_key *key = &target->wanted.items[i];
            if (key->json && key->chosen == chosen) rt_json_raw(json, NULL, key->json);
        }
    }
    rt_json_close(json, ']');
}

/* Adds `text` to the open array unless `seen` has it. */
static void put_once(rt_map *seen, const char *text, rt_buf *json) {
    bool added = false;
    json->failed |= !rt_map_insert(seen, rt_str(text), &added);
    if (added) rt_json_string(json, NULL, text);
}

static void close_set(rt_map *seen, rt_buf *json) {
    rt_json_close(json, ']');
    rt_map_release(seen);
    *seen = (rt_map){0};
}

static void put_refs(const rt_erase_plan *plan, rt_buf *json) {
    const rt_refs *refs = plan->history.refs;
    rt_map seen = {0};
    rt_json_open(json, "branches", '[');
    for (size_t i = 0; i < refs->branch_count; i++) {
        const rt_branch_info *branch = refs->branches[i];
        if (rt_map_find(&plan->branches, rt_id_bytes(&branch->id)))
            put_once(&seen, branch->name, json);
    }
    close_set(&seen, json);
    rt_json_open(json, "tags", '[');
    for (size_t i = 0; i < plan->tags.count; i++)
        rt_json_string(json, NULL, plan->tags.items[i]->name);
    rt_json_close(json, ']');
    rt_json_open(json, "broken_clones", '[');
    for (size_t i = 0; i < plan->broken.count; i++)
        put_once(&seen, plan->broken.items[i]->note, json);
    close_set(&seen, json);
    rt_json_open(json, "publications_withdrawn", '[');
    for (size_t i = 0; i < refs->pin_count; i++) {
        if (rt_plan_withdraws_pin(plan, refs->pins[i])) put_once(&seen, refs->pins[i]->note, json);
    }
    close_set(&seen, json);
}

static void put_sizes(const rt_erase_plan *plan, rt_buf *json) {
    uint64_t files = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->inventory.files.count; i++) {
        const rt_stored_file *file = &plan->inventory.files.items[i];
        bool goes = file->kind != RT_STORED_PART && rt_erase_verdict(plan, file) == RT_VERDICT_GOES;
        if (!goes && !rt_map_find(&plan->logs, rt_str(file->key))) continue;
        files++;
        bytes += file->size;
    }
    rt_json_uint(json, "files", files);
    rt_json_uint(json, "bytes", bytes);
}

/* The objects with an erased payload that are external, or else those in other stores. */
static void put_objects(const rt_erase_plan *plan, bool external, rt_map *seen, rt_buf *json) {
    for (size_t i = 0; i < plan->objects.list.count; i++) {
        const rt_payload_object *object = &plan->objects.list.items[i];
        if (object->external == external && (external || !object->own) &&
            object->spans[RT_ROW_ERASED].count > 0)
            put_once(seen, object->location, json);
    }
}

static void put_source_files(const rt_erase_plan *plan, rt_map *seen, rt_buf *json) {
    rt_buf location = {0};
    for (size_t i = 0; i < plan->editions.entries.count; i++) {
        const rt_edition *edition = rt_pointer_at(&plan->editions, i);
        for (size_t j = 0; edition->family->erased.count > 0 && j < edition->segment->file_count;
             j++) {
            const rt_file_ref *file = &edition->segment->files[j].file;
            rt_file_path path = rt_file_path_of(file->kind, file->id);
            if (rt_map_find(&plan->fates, rt_str(path.text))) continue;
            location.len = 0;
            json->failed |= rt_bases_locate(edition->bases, file->base, rt_str(path.text),
                                            &location, NULL) != RAMET_OK;
            put_once(seen, rt_buf_text(&location), json);
        }
    }
    json->failed |= location.failed;
    rt_buf_release(&location);
}

static void put_copies(const rt_refs *refs, rt_buf *json) {
    rt_map seen = {0};
    rt_json_open(json, "clones", '[');
    for (size_t i = 0; i < refs->pin_count; i++) {
        if (!rt_pin_is_publication(refs->pins[i])) put_once(&seen, refs->pins[i]->note, json);
    }
    close_set(&seen, json);
    rt_labels remotes = rt_refs_labels(refs, RT_LABEL_REMOTE);
    rt_json_open(json, "remotes", '[');
    for (size_t i = 0; i < remotes.count; i++) put_once(&seen, remotes.items[i]->note, json);
    close_set(&seen, json);
}

static void put_notes(const rt_erase_plan *plan, rt_buf *json) {
    rt_json_open(json, "notes", '[');
    rt_json_string(json, NULL,
                   "deep clones, tracking clones, exports and backups keep their own copies");
    rt_json_string(
        json, NULL,
        plan->history.repo->storage->disk
            ? "files are deleted, not overwritten: the disk and its snapshots may keep "
              "their bytes"
            : "a bucket with versioning keeps old object versions until they are deleted "
              "there");
    rt_json_string(json, NULL, "other processes keep what is in their memory and disk caches");
    rt_json_close(json, ']');
}

static void put_unreachable(const rt_erase_plan *plan, rt_buf *json) {
    rt_map seen = {0};
    rt_json_open(json, "unreachable", '{');
    rt_json_uint(json, "shared_payloads", plan->objects.shared);
    rt_json_open(json, "external", '[');
    put_objects(plan, true, &seen, json);
    close_set(&seen, json);
    put_copies(plan->history.refs, json);
    rt_json_open(json, "files", '[');
    put_objects(plan, false, &seen, json);
    put_source_files(plan, &seen, json);
    for (size_t i = 0; i < plan->inventory.files.count; i++) {
        const rt_stored_file *file = &plan->inventory.files.items[i];
        if (rt_erase_verdict(plan, file) == RT_VERDICT_FOREIGN) put_once(&seen, file->key, json);
    }
    close_set(&seen, json);
    uint64_t unsearched = 0;
    for (size_t i = 0; i < plan->choice.targets.count; i++)
        unsearched += plan->choice.targets.items[i].unsearched;
    rt_json_uint(json, "tables", unsearched);
    put_notes(plan, json);
    rt_json_close(json, '}');
}

void rt_erase_report(const rt_erase_plan *plan, uint64_t bytes_written, rt_buf *json) {
    rt_json_open(json, NULL, '{');
    rt_json_bool(json, "dry_run", plan->request->options.dry_run);
    rt_json_string(json, "table", plan->request->table);
    put_keys(&plan->choice, "keys", true, json);
    put_keys(&plan->choice, "ambiguous_keys", false, json);
    put_refs(plan, json);
    put_sizes(plan, json);
    rt_json_uint(json, "bytes_written", bytes_written);
    put_unreachable(plan, json);
    rt_json_close(json, '}');
}
