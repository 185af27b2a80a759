/* Naming remotes, and opening them. */
#include "remote/remotes.h"

#include "base/env.h"
#include "base/json.h"
#include "base/text.h"
#include "blob/location.h"
#include "log/catalog_commit.h"

static ramet_status find_remote(const rt_refs *refs, const char *name, const rt_label **out,
                                ramet_error *err) {
    if ((*out = rt_refs_label(refs, RT_LABEL_REMOTE, name))) return RAMET_OK;
    rt_labels remotes = rt_refs_labels(refs, RT_LABEL_REMOTE);
    rt_suggest near = {.wanted = name};
    for (size_t i = 0; i < remotes.count; i++) rt_suggest_offer(&near, remotes.items[i]->name);
    rt_error_set(err, "there is no remote \"%s\"%s", name,
                 remotes.count ? "" : "; add one, or make a tracking clone");
    rt_suggest_finish(&near, err);
    return RAMET_NOT_FOUND;
}

static ramet_status plan_add(const void *request, const rt_refs *refs, rt_buf *record,
                             ramet_error *err) {
    rt_label remote = *(const rt_label *)request;
    const rt_label *old = rt_refs_label(refs, RT_LABEL_REMOTE, remote.name);
    /* A lazy clone cannot remove its remote first, so this is how it follows one that moves. */
    if (old && (!old->version || remote.version))
        return rt_fail(err, RAMET_EXISTS, "a remote named \"%s\" exists already", remote.name);
    if (old) remote.version = old->version;
    rt_sharing sharing = refs->sharing;
    sharing.transfers++;
    rt_change_sharing(record, refs, sharing);
    rt_change_relabel(record, refs, RT_LABEL_REMOTE, remote);
    return RAMET_OK;
}

static bool may_hold_secrets(const char *uri) {
    if (!rt_location_is_uri(uri)) return false;
    const char *host = strstr(uri, "://") + strlen("://");
    return strchr(host, '?') || memchr(host, '@', strcspn(host, "/"));
}

ramet_status rt_remote_add(rt_repo *repo, const char *name, const char *uri, bool lazy,
                           ramet_error *err) {
    ramet_status status = rt_catalog_check_name("remote", name, err);
    if (status != RAMET_OK) return status;
    if (strchr(name, '/'))
        return rt_fail(err, RAMET_INVALID, "a remote's name cannot have a slash");
    if (!uri || !uri[0]) return rt_fail(err, RAMET_INVALID, "the remote's location is missing");
    if (may_hold_secrets(uri)) {
        return rt_fail(err, RAMET_INVALID,
                       "a remote's location is stored, so it cannot have a user or a query; give "
                       "keys in the environment or as storage options");
    }
    rt_storage *far = NULL;
    status = rt_storage_open(uri, rt_bases_config(repo->bases), &far, err);
    if (status != RAMET_OK) return status;
    const char *own = repo->storage->uri;
    if (!strcmp(far->uri, own) || rt_location_within(far->uri, own) ||
        rt_location_within(own, far->uri)) {
        status = rt_fail(err, RAMET_INVALID, "%s and %s lie one inside the other", far->uri, own);
    } else if (!rt_utf8_valid(rt_str(far->uri))) {
        status = rt_fail(err, RAMET_INVALID, "a remote's location must be UTF-8");
    } else {
        rt_label remote = {name, .version = lazy, .created_us = rt_env.now_us(), .note = far->uri};
        status = rt_catalog_commit(repo->catalog, plan_add, &remote, NULL, err);
    }
    rt_unref(far);
    return status;
}

static ramet_status plan_remove(const void *name, const rt_refs *refs, rt_buf *record,
                                ramet_error *err) {
    const rt_label *remote;
    ramet_status status = find_remote(refs, name, &remote, err);
    if (status != RAMET_OK) return status;
    if (remote->version) {
        return rt_fail(err, RAMET_INVALID,
                       "this lazy clone reads its payloads from \"%s\"; add it again if it has "
                       "moved, or push --all to a new place to make a store that stands alone",
                       remote->name);
    }
    rt_change_unlabel(record, RT_LABEL_REMOTE, name);
    rt_labels tracks = rt_refs_labels(refs, RT_LABEL_TRACK);
    for (size_t i = 0; i < tracks.count; i++) {
        if (rt_track_branch(tracks.items[i], name))
            rt_change_unlabel(record, RT_LABEL_TRACK, tracks.items[i]->name);
    }
    return RAMET_OK;
}

ramet_status rt_remote_remove(rt_repo *repo, const char *name, ramet_error *err) {
    if (!name) return rt_fail(err, RAMET_INVALID, "the remote's name is missing");
    return rt_catalog_commit(repo->catalog, plan_remove, name, NULL, err);
}

static ramet_status plan_generation(const void *request, const rt_refs *refs, rt_buf *record,
                                    ramet_error *err) {
    (void)err;
    rt_sharing sharing = refs->sharing;
    sharing.generation = *(const uint64_t *)request;
    sharing.transfers++;
    rt_change_sharing(record, refs, sharing);
    return RAMET_OK;
}

/* A receiver that has nothing yet takes the sender's generation. */
static ramet_status match_generations(rt_repo *from, rt_repo *to, ramet_error *err) {
    rt_refs *sent = NULL;
    rt_refs *held = NULL;
    rt_snapshot *head = NULL;
    ramet_status status = rt_catalog_read(from->catalog, false, &sent, err);
    if (status == RAMET_OK) status = rt_catalog_read(to->catalog, false, &held, err);
    if (status != RAMET_OK || sent->sharing.generation == held->sharing.generation) goto done;
    status = rt_repo_load(to, to->bases->own, RT_NEWEST, &head, NULL, err);
    if (status != RAMET_OK) goto done;
    if (head->version == 0 && held->branch_count == 1 && held->sharing.generation == 0) {
        status =
            rt_catalog_commit(to->catalog, plan_generation, &sent->sharing.generation, NULL, err);
    } else {
        status = rt_check_generations(from, sent, to, held, err);
    }
done:
    rt_unref(head);
    rt_unref(held);
    rt_unref(sent);
    return status;
}

/* Nothing that a remote says or holds may lead outside it. */
static ramet_status open_far(rt_link *link, const char *uri, const ramet_open_options *options,
                             ramet_error *err) {
    const rt_storage_config *config = rt_bases_config(link->local->bases);
    rt_storage *bare = NULL;
    rt_file *lock = NULL;
    ramet_status status = rt_storage_open(uri, config, &bare, err);
    if (status != RAMET_OK) return status;
    /* This is the one file that opening a store writes to. */
    bare->confined = true;
    status = bare->ops->open(bare, RT_STORAGE_LOCK_KEY, &lock, err);
    rt_unref(lock);
    rt_unref(bare);
    if (status == RAMET_OK || status == RAMET_NOT_FOUND)
        status = rt_repo_open(uri, options, config, &link->far, err);
    if (status != RAMET_OK) return status;
    link->far->storage->confined = true;
    rt_bases_distrust(link->far->bases);
    return rt_bases_borrow(link->far->bases, NULL, err);
}

ramet_status rt_link_open(rt_link *link, rt_repo *local, const char *name, rt_link_purpose purpose,
                          ramet_error *err) {
    *link = (rt_link){.local = local, .name = name ? name : "origin"};
    rt_refs *refs = NULL;
    const rt_label *remote = NULL;
    ramet_status status = rt_catalog_read(local->catalog, true, &refs, err);
    if (status == RAMET_OK) status = find_remote(refs, link->name, &remote, err);
    if (status == RAMET_OK) {
        link->lazy = remote->version;
        bool writes = purpose == RT_TO_PUSH || (link->lazy && purpose == RT_TO_FETCH);
        ramet_open_options options = {.read_only = !writes,
                                      .no_create = purpose != RT_TO_PUSH,
                                      .lock_timeout_us = local->storage->lock_timeout_us};
        status = open_far(link, remote->note, &options, err);
    }
    rt_unref(refs);
    if (status != RAMET_OK) return status;
    if (rt_id_equal(link->far->bases->own, local->bases->own))
        return rt_twins(link->far->storage->uri, "main", err);
    return purpose == RT_TO_PUSH ? match_generations(local, link->far, err)
                                 : match_generations(link->far, local, err);
}

void rt_link_report(const rt_link *link, rt_buf *json) {
    rt_json_string(json, "remote", link->name);
    rt_json_uint(json, "bytes", link->traffic.bytes);
    rt_json_uint(json, "files", link->traffic.files);
    rt_json_uint(json, "tags", link->traffic.tags);
    rt_json_open(json, "branches", '[');
    for (size_t i = 0; i < link->moved.entries.count; i++)
        rt_json_text(json, NULL, rt_map_key(&link->moved, i));
    rt_json_close(json, ']');
}

void rt_link_close(rt_link *link) {
    rt_unref(link->far);
    rt_map_release(&link->moved);
    *link = (rt_link){0};
}
