#include "erase/choice.h"

#include <openssl/evp.h>

#include "arrow/value.h"
#include "base/env.h"
#include "segment/read.h"

/* Up to so many keys are looked up in a segment before all its keys are read. */
enum { PROBED_KEYS = 1024 };

rt_erase_target *rt_choice_target(const rt_erase_choice *choice, uint64_t table) {
    for (size_t i = 0; i < choice->targets.count; i++) {
        if (choice->targets.items[i].id == table) return &choice->targets.items[i];
    }
    return NULL;
}

rt_wanted_key *rt_target_want(rt_erase_target *target, rt_bytes key) {
    bool added = false;
    uint64_t *index = rt_map_insert(&target->keys, key, &added);
    if (!index) return NULL;
    if (!added) return &target->wanted.items[*index];
    *index = target->wanted.count;
    rt_put(&target->encoded.bytes, key.data, key.len);
    bool room = !target->encoded.bytes.failed &&
                rt_vec_push(&target->encoded.ends, target->encoded.bytes.len) &&
                rt_vec_push(&target->wanted, (rt_wanted_key){0});
    return room ? &target->wanted.items[*index] : NULL;
}

bool rt_target_takes(rt_erase_target *target, const rt_schema *schema, const rt_run *run,
                     uint32_t row) {
    if (!target) return false;
    rt_column *columns[RT_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < schema->key_count; i++)
        columns[i] = rt_log_rows_find(run->logged, schema->key_ids[i]);
    target->scratch.len = 0;
    rt_key_put_columns(columns, schema->key_count, row, &target->scratch);
    const uint64_t *index = rt_map_find(&target->keys, rt_buf_bytes(&target->scratch));
    return index && target->wanted.items[*index].chosen;
}

/* Bytes become {"base64": text}. As bare text they would be taken for another key. */
static ramet_status mark_bytes(ramet_value *part, rt_arena *arena, ramet_error *err) {
    if (part->kind != RAMET_VALUE_BINARY) return RAMET_OK;
    uint8_t *text = rt_arena_alloc(arena, part->as.bytes.len / 3 + 2, 4);
    ramet_value *field = rt_arena_alloc(arena, 1, sizeof *field);
    if (!text || !field) return rt_no_memory(err);
    int len = EVP_EncodeBlock(text, part->as.bytes.data, (int)part->as.bytes.len);
    *field = (ramet_value){RAMET_VALUE_STRING, "base64", .as.bytes = {text, (size_t)len}};
    *part = (ramet_value){.kind = RAMET_VALUE_STRUCT, .as.list = {field, 1}};
    return RAMET_OK;
}

static ramet_status describe(rt_erase_target *target, rt_run_reader *reader,
                             const rt_schema *schema, rt_key_hit hit, ramet_error *err) {
    rt_arena arena = {0};
    rt_column *holders[RT_MAX_KEY_COLUMNS] = {NULL};
    ramet_value parts[RT_MAX_KEY_COLUMNS];
    rt_buf json = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0, index; i < schema->key_count && status == RAMET_OK; i++) {
        status = rt_run_cell(reader, schema->key[i], hit.row, &holders[i], &index, err);
        if (status == RAMET_OK) status = rt_column_value(holders[i], index, &arena, &parts[i], err);
        if (status == RAMET_OK) status = mark_bytes(&parts[i], &arena, err);
    }
    if (status == RAMET_OK) {
        ramet_value whole = {.kind = RAMET_VALUE_LIST, .as.list = {parts, schema->key_count}};
        rt_value_json(schema->key_count == 1 ? parts : &whole, NULL, &json);
        const char *text = rt_arena_copy(&target->arena, rt_buf_bytes(&json));
        target->wanted.items[hit.key].json = text;
        status = text ? rt_buf_status(&json, err) : rt_no_memory(err);
    }
    for (size_t i = 0; i < schema->key_count; i++) rt_unref(holders[i]);
    rt_buf_release(&json);
    rt_arena_release(&arena);
    return status;
}

/* An index knows only the last row of a key, so it can say no more than whether there is any. */
static ramet_status probe(const rt_erase_target *target, const rt_bases *bases,
                          const rt_schema *schema, const rt_run *run, bool *any, ramet_error *err) {
    uint32_t which[PROBED_KEYS];
    uint32_t rows[PROBED_KEYS];
    size_t count = 0;
    *any = target->wanted.count > PROBED_KEYS || run->logged;
    for (uint32_t i = 0; !*any && i < target->wanted.count; i++) {
        if (rt_key_index_covers(&run->segment->keys, rt_keys_at(&target->encoded, i)))
            which[count++] = i;
    }
    if (count == 0) return RAMET_OK;
    ramet_status status =
        rt_run_find_many(bases, schema, run, &target->encoded, which, count, rows, err);
    for (size_t i = 0; i < count && status == RAMET_OK; i++) *any = *any || rows[i] != RT_NO_ROW;
    return status;
}

static ramet_status search(rt_erase_target *target, const rt_bases *bases, const rt_schema *schema,
                           const rt_run *run, rt_key_hits *hits, ramet_error *err) {
    rt_run_reader reader = rt_run_reader_of(bases, run);
    rt_keys keys = {0};
    bool any = false;
    hits->count = 0;
    ramet_status status = probe(target, bases, schema, run, &any, err);
    for (uint32_t first = 0, end; any && first < run->rows && status == RAMET_OK; first = end) {
        status = rt_run_keys(&reader, schema, first, &end, &keys, err);
        for (uint32_t row = first; status == RAMET_OK && row < end; row++) {
            const uint64_t *key = rt_map_find(&target->keys, rt_keys_at(&keys, row - first));
            if (!key) continue;
            rt_key_hit hit = {row, (uint32_t)*key};
            if (!rt_vec_push(hits, hit)) status = rt_no_memory(err);
            if (status == RAMET_OK && !target->wanted.items[*key].json)
                status = describe(target, &reader, schema, hit, err);
        }
        if (status == RAMET_OK && run->segment) status = rt_progress("keys", end, run->rows, err);
    }
    rt_keys_release(&keys);
    rt_run_reader_release(&reader);
    return status;
}

ramet_status rt_target_find(rt_erase_target *target, const rt_bases *bases, const rt_schema *schema,
                            const rt_run *run, const rt_key_hits **out, ramet_error *err) {
    rt_key_hits *hits = &target->logged_hits;
    bool added = true;
    if (run->segment) {
        rt_bytes id = {run->segment->id.bytes, sizeof(rt_id)};
        uint64_t *index = rt_map_insert(&target->searched, id, &added);
        if (!index || (added && !rt_vec_push(&target->hits, (rt_key_hits){0})))
            return rt_no_memory(err);
        if (added) *index = target->hits.count - 1;
        hits = &target->hits.items[*index];
    }
    *out = hits;
    return added ? search(target, bases, schema, run, hits, err) : RAMET_OK;
}

static ramet_status note_schema(void *context, const rt_sighting *seen, ramet_error *err) {
    rt_erase_choice *choice = context;
    if (seen->run) return RAMET_OK;
    const uint64_t name[] = {seen->schema->table_id, seen->schema->revision};
    bool added = false;
    bool room =
        rt_map_insert(&choice->revisions, (rt_bytes){(const uint8_t *)name, sizeof name}, &added) &&
        (!added || rt_vec_push(&choice->schemas, rt_ref(seen->schema)));
    return room ? RAMET_OK : rt_no_memory(err);
}

static bool add_target(rt_erase_choice *choice, const rt_snapshot *view, uint64_t id) {
    if (rt_choice_target(choice, id)) return true;
    if (!rt_vec_push(&choice->targets, (rt_erase_target){.id = id})) return false;
    rt_erase_target *target = &choice->targets.items[choice->targets.count - 1];
    for (size_t i = 0; i < choice->schemas.count; i++) {
        const rt_schema *schema = choice->schemas.items[i];
        if (schema->table_id == id && !rt_vec_push(&target->schemas, schema)) return false;
    }
    const rt_table *seen = rt_snapshot_table(view, id);
    return !seen || rt_vec_push(&target->schemas, seen->schema);
}

/* A name means the caller's table, and any that had it and that the caller does not see under
 * another. Only if there is none does it mean a table that has been renamed. */
static ramet_status find_targets(rt_erase_choice *choice, const rt_erase_request *request,
                                 ramet_error *err) {
    const rt_table *table = rt_snapshot_named(request->view, request->table);
    bool room = !table || add_target(choice, request->view, table->schema->table_id);
    for (int renamed = 0; renamed < 2 && (!renamed || choice->targets.count == 0); renamed++) {
        for (size_t i = choice->schemas.count; room && i-- > 0;) {
            const rt_schema *schema = choice->schemas.items[i];
            if (strcmp(schema->name, request->table) != 0 ||
                (!renamed && rt_snapshot_table(request->view, schema->table_id)))
                continue;
            room = add_target(choice, request->view, schema->table_id);
            if (renamed) break;
        }
    }
    if (!room) return rt_no_memory(err);
    return choice->targets.count ? RAMET_OK
                                 : rt_snapshot_find(request->view, request->table, &table, err);
}

static ramet_status want_given(rt_erase_target *target, const ramet_selection *selection,
                               ramet_error *err) {
    const rt_schema *schema = target->schemas.items[target->schemas.count - 1];
    for (size_t i = 0; i < selection->key_count; i++) {
        target->scratch.len = 0;
        ramet_status status = rt_schema_put_key(schema, &selection->keys[i], &target->scratch, err);
        if (status != RAMET_OK) return status;
        rt_wanted_key *key = rt_target_want(target, rt_buf_bytes(&target->scratch));
        if (!key) return rt_no_memory(err);
        key->matched = true;
    }
    return RAMET_OK;
}

static ramet_status want_keys(rt_erase_choice *choice, const ramet_selection *selection,
                              ramet_error *err) {
    for (size_t i = 0; i < choice->targets.count; i++) {
        rt_erase_target *target = &choice->targets.items[i];
        ramet_status status = want_given(target, selection, err);
        target->unsearched = status == RAMET_INVALID && i > 0;
        if (status != RAMET_OK && !target->unsearched) return status;
    }
    return RAMET_OK;
}

ramet_status rt_choose(rt_erase_choice *choice, rt_history *history,
                       const rt_erase_request *request, ramet_error *err) {
    const char *where = request->selection.where;
    ramet_status status = rt_history_each_run(history, note_schema, choice, err);
    if (status == RAMET_OK) status = find_targets(choice, request, err);
    if (status != RAMET_OK) return status;
    status = where ? rt_choice_filter(choice, history, request, err)
                   : want_keys(choice, &request->selection, err);
    if (status == RAMET_OK && where) status = rt_choice_trace(choice, history, err);
    for (size_t t = 0; t < choice->targets.count; t++) {
        const rt_erase_target *target = &choice->targets.items[t];
        for (size_t i = 0; i < target->wanted.count; i++) {
            rt_wanted_key *key = &target->wanted.items[i];
            /* Only a version that has expired matches, and the key has gone on to other values. */
            key->ambiguous = key->ambiguous || (!key->matched && key->lives);
            key->chosen = !key->ambiguous;
            choice->chosen += key->chosen;
        }
    }
    return status;
}

void rt_choice_release(rt_erase_choice *choice) {
    for (size_t t = 0; t < choice->targets.count; t++) {
        rt_erase_target *target = &choice->targets.items[t];
        for (size_t i = 0; i < target->hits.count; i++) rt_free(target->hits.items[i].items);
        rt_free(target->hits.items);
        rt_free(target->logged_hits.items);
        rt_free(target->schemas.items);
        rt_free(target->wanted.items);
        rt_map_release(&target->keys);
        rt_map_release(&target->searched);
        rt_keys_release(&target->encoded);
        rt_buf_release(&target->scratch);
        rt_arena_release(&target->arena);
    }
    rt_free(choice->targets.items);
    rt_map_release(&choice->revisions);
    rt_unref_array(choice->schemas.items, choice->schemas.count);
    *choice = (rt_erase_choice){0};
}
