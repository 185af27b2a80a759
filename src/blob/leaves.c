#include "blob/leaves.h"

#include "blob/nested.h"

static void release_leaves(void *object) {
    rt_blob_leaves *leaves = object;
    rt_unref(leaves->declared);
    rt_unref(leaves->stored);
    rt_map_release(&leaves->paths);
    rt_free(leaves->policies.items);
}

static ramet_status push_leaf(rt_blob_leaves *leaves, rt_bytes path, rt_blob_policy policy,
                              ramet_error *err) {
    bool added = false;
    uint64_t *number = rt_map_insert(&leaves->paths, path, &added);
    if (!number || !rt_vec_push(&leaves->policies, policy)) return rt_no_memory(err);
    *number = leaves->policies.count - 1;
    if (!added) return rt_fail(err, RAMET_INVALID, "two of its fields have one name");
    if (*number < RT_MAX_BLOB_LEAVES) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "a column is limited to %d blob fields", RT_MAX_BLOB_LEAVES);
}

/* A walk over a declared type that makes the stored one. */
typedef struct {
    const rt_blob_leaves *old; /* May be NULL. */
    const uint32_t *steps;     /* To the field that is being declared. */
    size_t depth;
    rt_blob_policy policy;
    size_t declared; /* Leaves that it has found there. */
    size_t maps; /* Around where it is. No path enters one, so a struct in a map has no blobs. */
    rt_buf names;
    rt_blob_leaves *made;
} walk;

/* Where the walk is, as seen from the field that is being declared. Lists do not count. */
typedef enum { ELSEWHERE, ABOVE, AT, INSIDE } place;

static ramet_status store_leaf(walk *job, const rt_type *type, place at, const rt_type **out,
                               ramet_error *err) {
    rt_bytes path = job->names.len ? rt_buf_bytes(&job->names) : rt_str("");
    if (job->names.failed) return rt_no_memory(err);
    const uint64_t *old = job->old ? rt_map_find(&job->old->paths, path) : NULL;
    bool named = at == AT || (at == INSIDE && !old && rt_is_binary(type->id));
    if ((!old && !named) || type->layout != RT_LAYOUT_BYTES) {
        *out = rt_ref(type);
        return RAMET_OK;
    }
    job->declared += at >= AT;
    *out = rt_ref(rt_descriptor_type());
    return push_leaf(job->made, path, named ? job->policy : job->old->policies.items[*old], err);
}

static place place_of_child(const walk *job, place at, size_t depth, size_t child, bool named) {
    if (named && job->maps) return ELSEWHERE;
    if (at != ABOVE) return at == AT && named ? INSIDE : at;
    if (job->steps[depth] != child) return ELSEWHERE;
    return depth + 1 == job->depth ? AT : ABOVE;
}

/* `is_entry` marks the struct of a map's key and value. The caller drops `*out` in any case. */
static ramet_status store_type(walk *job, const rt_type *type, bool is_entry, place at,
                               size_t depth, const rt_type **out, ramet_error *err) {
    if (type->child_count == 0 || type->id == RT_DICTIONARY)
        return store_leaf(job, type, at, out, err);
    rt_field *fields = rt_memdup(type->children, type->child_count * sizeof *fields);
    if (!fields) return rt_no_memory(err);
    const bool named = type->id == RT_STRUCT && !is_entry;
    const size_t first = is_entry ? 1 : 0;
    const size_t names_len = job->names.len;
    const size_t leaves_before = job->made->policies.count;
    ramet_status status = RAMET_OK;
    size_t end = first;
    job->maps += is_entry;
    for (; end < type->child_count && status == RAMET_OK; end++) {
        const rt_field *child = &type->children[end];
        if (named) rt_put_string(&job->names, child->name);
        fields[end].type = NULL;
        status = store_type(job, child->type, type->id == RT_MAP,
                            place_of_child(job, at, depth, end, named), depth + 1,
                            &fields[end].type, err);
        /* An extension that it names does not lie over descriptors. */
        if (fields[end].type != child->type) fields[end].metadata = (rt_bytes){0};
        job->names.len = names_len;
    }
    job->maps -= is_entry;
    rt_type stored = *type;
    stored.children = fields;
    if (status == RAMET_OK && job->made->policies.count == leaves_before) {
        *out = rt_ref(type);
    } else if (status == RAMET_OK) {
        status = rt_type_new(&stored, out, err);
    }
    for (size_t i = first; i < end; i++) rt_unref(fields[i].type);
    rt_free(fields);
    return status;
}

static ramet_status check_walk(const walk *job, place start, ramet_error *err) {
    size_t count = job->made->policies.count;
    if (start == ELSEWHERE ? count != job->old->policies.count : job->declared == 0) {
        return rt_fail(
            err, RAMET_INVALID,
            "that takes a binary or string type, lists of one, or a struct with a binary field");
    }
    if (rt_descriptor_leaves(job->made->stored) == count) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID,
                   "one of its structs has the very fields of a blob descriptor; rename one");
}

static ramet_status make_leaves(walk job, place start, const rt_field *column,
                                const rt_blob_leaves **out, ramet_error *err) {
    job.made = rt_object_new(sizeof *job.made, release_leaves);
    if (!job.made) return rt_no_memory(err);
    job.made->declared = rt_ref(column->type);
    ramet_status status = store_type(&job, column->type, false, start, 0, &job.made->stored, err);
    if (status == RAMET_OK) status = check_walk(&job, start, err);
    if (status == RAMET_OK) *out = rt_ref(job.made);
    rt_unref(job.made);
    rt_buf_release(&job.names);
    if (status != RAMET_INVALID) return status;
    const rt_field *field = column;
    for (size_t i = 0; i < job.depth; i++) field = &field->type->children[job.steps[i]];
    rt_error_prefix(err, "%s \"%s\" of type %s cannot hold blobs", job.depth ? "field" : "column",
                    field->name, rt_type_name(field->type).text);
    return status;
}

ramet_status rt_blob_leaves_add(const rt_blob_leaves **leaves, const rt_field *column,
                                const rt_field_path *path, rt_blob_policy policy,
                                ramet_error *err) {
    const rt_blob_leaves *old = *leaves;
    walk job = {.old = old, .steps = path->steps, .depth = path->count, .policy = policy};
    ramet_status status = make_leaves(job, path->count ? ABOVE : AT, column, leaves, err);
    if (status == RAMET_OK) rt_unref(old);
    return status;
}

ramet_status rt_blob_leaves_bind(const rt_blob_leaves *leaves, const rt_field *column,
                                 const rt_blob_leaves **out, ramet_error *err) {
    if (!leaves->declared || !rt_type_equal(leaves->declared, column->type)) {
        return make_leaves((walk){.old = leaves}, ELSEWHERE, column, out, err);
    }
    *out = rt_ref(leaves);
    return RAMET_OK;
}

void rt_blob_leaf_name(const rt_blob_leaves *leaves, size_t leaf, const char *column, rt_buf *out) {
    rt_put(out, column, strlen(column));
    rt_field_path_describe(rt_map_key(&leaves->paths, leaf), out);
}

void rt_blob_leaves_encode(const rt_blob_leaves *leaves, rt_buf *out) {
    rt_put_varint(out, leaves->policies.count);
    for (size_t i = 0; i < leaves->policies.count; i++) {
        const rt_blob_policy *policy = &leaves->policies.items[i];
        rt_put_bytes(out, rt_map_key(&leaves->paths, i));
        rt_put_varint(out, policy->inline_bytes);
        rt_put_varint(out, policy->packed_bytes);
        rt_put_u8(out, policy->dedup);
    }
}

ramet_status rt_blob_leaves_decode(rt_in *in, const rt_field *column, const rt_blob_leaves **out,
                                   ramet_error *err) {
    rt_blob_leaves found = {0};
    size_t count = rt_get_count(in, 4);
    if (count == 0) rt_in_fail(in);
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < count && status == RAMET_OK; i++) {
        rt_bytes path = rt_get_bytes(in);
        rt_blob_policy policy = {.inline_bytes = rt_get_varint(in)};
        policy.packed_bytes = rt_get_varint(in);
        policy.dedup = rt_get_u8(in);
        if (!in->failed) status = push_leaf(&found, path, policy, err);
    }
    if (status == RAMET_OK) status = rt_in_status(in, "a column's blob fields", err);
    if (status == RAMET_OK) status = rt_blob_leaves_bind(&found, column, out, err);
    release_leaves(&found);
    return status;
}
