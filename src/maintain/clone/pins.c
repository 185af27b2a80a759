/* The pins of a shallow clone. It has its own in every store that holds files of it, so it does not
 * depend on the pins of the clones between them. */
#include "base/env.h"
#include "base/json.h"
#include "blob/location.h"
#include "maintain/clone/job.h"

rt_pin_name rt_clone_pin_name(const rt_repo *clone) {
    rt_pin_name name;
    stpcpy(stpcpy(name.text, "clone-"), rt_id_format(clone->bases->own).text);
    return name;
}

static ramet_status warn(rt_clone *job, const char *store, const char *what, const char *why,
                         ramet_error *err) {
    char *text =
        rt_format("the clone has no pin in %s (%s), so that store must keep %s", store, why, what);
    if (!text) return rt_no_memory(err);
    rt_json_string(&job->warnings, NULL, text);
    rt_free(text);
    return RAMET_OK;
}

static ramet_status pin(rt_clone *job, rt_repo *holder, rt_point point, uint64_t version,
                        ramet_error *err) {
    rt_pin_name name = rt_clone_pin_name(job->dest);
    rt_label label = {name.text, point, version, rt_env.now_us(), job->dest->storage->uri};
    /* Listed first, since a pin whose record is in doubt must be taken back too. */
    if (!rt_vec_push(&job->pinned, rt_ref(holder))) return rt_no_memory(err);
    return rt_catalog_label(holder->catalog, RT_LABEL_PIN, &label, err);
}

ramet_status rt_clone_pin_source(rt_clone *job, ramet_error *err) {
    rt_repo *source = job->source;
    const rt_snapshot *state = job->state;
    if (!source->read_only) {
        ramet_status status = rt_repo_make_durable(source, state, err);
        return status == RAMET_OK ? pin(job, source, state->point, state->version, err) : status;
    }
    char *what = rt_format("version %" PRIu64, state->version);
    ramet_status status =
        what ? warn(job, source->storage->uri, what, "it is read-only", err) : rt_no_memory(err);
    rt_free(what);
    return status;
}

/* The source's own pin there covers every file that the source can refer to. */
static ramet_status repeat_pin(rt_clone *job, rt_repo *holder, ramet_error *err) {
    rt_pin_name name = rt_clone_pin_name(job->source);
    rt_refs *refs = NULL;
    const rt_label *found = NULL;
    ramet_status status = rt_catalog_read(holder->catalog, true, &refs, err);
    for (size_t i = 0; status == RAMET_OK && i < refs->pin_count; i++) {
        if (strcmp(refs->pins[i]->name, name.text) == 0) found = refs->pins[i];
    }
    if (status == RAMET_OK && holder->read_only) {
        status = rt_fail(err, RAMET_INVALID, "the source was opened read-only");
    } else if (status == RAMET_OK) {
        status = found ? pin(job, holder, found->point, found->version, err)
                       : rt_fail(err, RAMET_INVALID, "the source has none there either");
    }
    rt_unref(refs);
    return status;
}

static ramet_status pin_in(rt_clone *job, const rt_binding *base, ramet_error *err) {
    ramet_open_options options = {.no_create = true, .read_only = job->source->read_only};
    rt_repo *holder = NULL;
    ramet_error cause;
    ramet_status status = rt_repo_open(base->location, &options,
                                       rt_bases_config(job->source->bases), &holder, &cause);
    bool is_store =
        status == RAMET_OK ? rt_id_equal(holder->bases->own, base->id) : status != RAMET_NOT_FOUND;
    if (status == RAMET_OK && is_store) status = repeat_pin(job, holder, &cause);
    rt_unref(holder);
    if (status == RAMET_OK || !is_store) return RAMET_OK;
    if (status == RAMET_NO_MEMORY) return rt_no_memory(err);
    return warn(job, base->location, "the version that was cloned from it", cause.message, err);
}

/* A deep clone holds objects under other ids than its own, in folders of its own. */
static bool holds_anything(const rt_clone *job, const rt_bases *bases, const char *location) {
    for (size_t i = 0; i < bases->count; i++) {
        const rt_binding *base = &bases->bindings[i];
        const uint64_t *uses = rt_map_find(&job->uses, (rt_bytes){base->id.bytes, sizeof base->id});
        if (!uses || *uses == RT_HOLDS_EXTERNAL) continue;
        if (strcmp(base->location, location) == 0 || rt_location_within(base->location, location)) {
            return true;
        }
    }
    return false;
}

ramet_status rt_clone_pin_upstream(rt_clone *job, const rt_bases *bases, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < bases->count && status == RAMET_OK; i++) {
        const rt_binding *base = &bases->bindings[i];
        if (!rt_id_equal(base->id, job->source->bases->own) &&
            holds_anything(job, bases, base->location)) {
            status = pin_in(job, base, err);
        }
    }
    return status;
}

static ramet_status unpin(const rt_clone *job, rt_repo *holder) {
    return rt_catalog_unlabel(holder->catalog, RT_LABEL_PIN, rt_clone_pin_name(job->dest).text,
                              NULL);
}

void rt_clone_unpin(rt_clone *job) {
    for (size_t i = 0; i < job->pinned.count; i++) {
        rt_repo *holder = job->pinned.items[i];
        if (unpin(job, holder) == RAMET_OK) continue;
        /* A handle whose sync has failed writes no more. */
        rt_repo *fresh = NULL;
        if (rt_repo_open(holder->storage->uri, &(ramet_open_options){.no_create = true},
                         rt_bases_config(holder->bases), &fresh, NULL) == RAMET_OK) {
            (void)unpin(job, fresh);
        }
        rt_unref(fresh);
    }
}
