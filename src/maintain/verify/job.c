/* The record of problems, which every step of a verification adds to. */
#include "maintain/verify/job.h"

#include "blob/location.h"

ramet_status rt_verify_problem(rt_verify *job, rt_bytes file, const char *message, size_t *out,
                               ramet_error *err) {
    rt_lock_take(&job->lock);
    uint64_t *slot = rt_map_insert(&job->problem_of, file, NULL);
    if (slot && !*slot) {
        rt_problem problem = {.file = rt_arena_copy(&job->arena, file),
                              .message = rt_arena_copy(&job->arena, rt_str(message))};
        if (problem.file && problem.message && rt_vec_push(&job->problems, problem)) {
            *slot = job->problems.count;
        }
    }
    size_t number = slot ? *slot : 0;
    rt_lock_drop(&job->lock);
    if (number == 0) return rt_no_memory(err);
    *out = number - 1;
    return RAMET_OK;
}

ramet_status rt_verify_history_problem(rt_verify *job, const char *file, const char *message,
                                       ramet_error *err) {
    /* The layers below know better which file is at fault, and say so in their messages. */
    const char *named = NULL;
    for (const char *at = message; *at; at++) {
        if (strncmp(at, file, strcspn(file, "/") + 1) == 0) named = at;
    }
    rt_bytes name = rt_str(named ? named : file);
    name.len = strcspn((const char *)name.data, " :,");
    size_t index;
    ramet_status status = rt_verify_problem(job, name, message, &index, err);
    if (status == RAMET_OK) job->problems.items[index].in_history = true;
    return status;
}

rt_digest rt_verify_payload_name(const rt_descriptor *blob) {
    const struct {
        rt_id base;
        rt_digest path, digest;
        uint64_t kind, position, size;
    } name = {blob->base,     rt_hash128(blob->path.data, blob->path.len),
              blob->digest,   blob->kind,
              blob->position, blob->size};
    return rt_hash128(&name, sizeof name);
}

ramet_status rt_verify_object_problem(rt_verify *job, const rt_bases *bases, rt_id base,
                                      rt_bytes path, size_t *out, ramet_error *err) {
    rt_buf location = {0};
    ramet_status status = rt_bases_locate(bases, base, path, &location, NULL);
    rt_bytes name = status == RAMET_OK ? rt_buf_bytes(&location) : path;
    const char *inside =
        status == RAMET_OK ? rt_location_within(rt_buf_text(&location), bases->storage->uri) : NULL;
    if (inside) name = rt_str(inside);
    status = status == RAMET_NO_MEMORY ? rt_no_memory(err)
                                       : rt_verify_problem(job, name, err->message, out, err);
    rt_buf_release(&location);
    return status;
}

rt_verdict *rt_verify_verdict(rt_verify *job, rt_id branch) {
    size_t index = job->walked ? rt_refs_branch_index(job->walked, branch) : SIZE_MAX;
    return index < job->verdicts.count ? &job->verdicts.items[index] : NULL;
}
