/* Branches, tags and maintenance: the actions that make no version. */
#include <stdio.h>

#include "support/sim_run.h"

/* As a commit's, the result must agree with what landed. */
static void settle(sim_actor *actor, ramet_status status, unsigned allowed) {
    sim_fact *fact = actor->intent.fact;
    if (sim_succeeded(actor, status, allowed)) {
        if (!fact->landed) sim_fail(actor->run, "it is acknowledged, and is not in the log");
        fact->sure = true;
    } else if (!actor->dead && actor->intent.fact_landed && status != RAMET_IN_DOUBT) {
        sim_fail(actor->run, "it landed, and its call failed: %s", actor->err.message);
    }
}

typedef struct {
    char text[24];
} version_ref;

static version_ref intend_to_name(sim_actor *actor, const char *name, sim_fact *fact,
                                  uint64_t version) {
    version_ref ref;
    (void)snprintf(ref.text, sizeof ref.text, "%" PRIu64, version);
    actor->intent = (sim_intent){.fact = fact, .names = sim_branch_of(actor), .version = version};
    sim_note(actor->run, "names", name, version);
    return ref;
}

void sim_keep_fork(sim_actor *actor) {
    sim_model *model = &actor->run->model;
    if (model->branch_count == SIM_BRANCHES) return;
    uint64_t version = sim_pick_version(actor, 0);
    sim_branch *child = sim_model_fork(model, actor->branch, version, sim_one_in(actor->run, 2));
    version_ref ref = intend_to_name(actor, child->name, &child->created, version);
    ramet_status status = ramet_store_fork(actor->store, child->name, ref.text, NULL, &actor->err);
    if (!actor->dead) settle(actor, status, sim_if_expirable(actor, actor->branch, version));
    actor->wants_reopen = true;
}

void sim_keep_tag(sim_actor *actor) {
    sim_model *model = &actor->run->model;
    if (model->tag_count == SIM_TAGS) return;
    sim_tag *tag = &model->tags[model->tag_count];
    *tag = (sim_tag){.branch = actor->branch, .version = sim_pick_version(actor, 0)};
    (void)snprintf(tag->name, sizeof tag->name, "tag%u", (uint8_t)model->tag_count++);
    version_ref ref = intend_to_name(actor, tag->name, &tag->created, tag->version);
    ramet_status status = ramet_store_tag(actor->store, tag->name, ref.text, &actor->err);
    if (!actor->dead) settle(actor, status, sim_if_expirable(actor, actor->branch, tag->version));
}

static void delete_name(sim_actor *actor, const char *name, sim_fact created, sim_fact *deleted,
                        ramet_status (*delete)(ramet_store *, const char *, ramet_error *)) {
    sim_note(actor->run, "deletes", name, 0);
    actor->intent.fact = deleted;
    ramet_status status = delete (actor->store, name, &actor->err);
    settle(actor, status, sim_if_absent(created.sure, deleted));
}

void sim_keep_delete_branch(sim_actor *actor) {
    size_t index = sim_pick_branch(actor->run);
    sim_branch *branch = &actor->run->model.branches[index];
    if (index > 0)
        delete_name(actor, branch->name, branch->created, &branch->deleted,
                    ramet_store_delete_branch);
}

void sim_keep_delete_tag(sim_actor *actor) {
    sim_model *model = &actor->run->model;
    if (model->tag_count == 0) return;
    sim_tag *tag = &model->tags[sim_below(actor->run, model->tag_count)];
    delete_name(actor, tag->name, tag->created, &tag->deleted, ramet_store_delete_tag);
}

void sim_keep_rewrite(sim_actor *actor) {
    static ramet_status (*const REWRITES[])(ramet_store *, char **, ramet_error *) = {
        ramet_store_flush, ramet_store_compact, ramet_store_repack};
    size_t kind = sim_below(actor->run, RT_COUNT(REWRITES));
    sim_note(actor->run, "rewrites", "", kind);
    ramet_status status = REWRITES[kind](actor->store, NULL, &actor->err);
    sim_succeeded(actor, status, sim_cleaned_meanwhile(actor) ? SIM_MAY(RAMET_EXPIRED) : 0);
}

void sim_cleanup(sim_actor *actor, int64_t older_than_us, int64_t grace_us) {
    sim_run *run = actor->run;
    const ramet_cleanup_options options = {sizeof options, true,     older_than_us,
                                           true,           grace_us, false};
    sim_note(run, "retains", "", (uint64_t)older_than_us);
    sim_note(run, "gives grace", "", (uint64_t)grace_us);
    actor->intent = (sim_intent){.cleans = true, .older_than_us = older_than_us};
    run->cleanups_begun++;
    ramet_status status = ramet_store_cleanup(actor->store, &options, NULL, &actor->err);
    run->cleanups_ended++;
    /* Of cleanups that overlap, one may give way. */
    bool rivals = run->cleanups_begun > actor->cleanups_before + 1;
    unsigned allowed = rivals ? SIM_MAY(RAMET_EXPIRED) | SIM_MAY(RAMET_CONFLICT) : 0;
    run->result.counts[SIM_COUNT_CLEANUPS] += sim_succeeded(actor, status, allowed);
}

void sim_keep_cleanup(sim_actor *actor) {
    static const int64_t PERIODS[] = {0, 0, 0, 2000, SIM_HOUR_US, SIM_DAY_US, 7 * SIM_DAY_US};
    int64_t older_than_us = PERIODS[sim_below(actor->run, RT_COUNT(PERIODS))];
    sim_cleanup(actor, older_than_us, PERIODS[sim_below(actor->run, RT_COUNT(PERIODS) - 1)]);
}

void sim_keep_verify(sim_actor *actor) {
    ramet_status status = ramet_store_verify(actor->store, NULL, &actor->err);
    sim_succeeded(actor, status, sim_cleaned_meanwhile(actor) ? SIM_MAY(RAMET_EXPIRED) : 0);
}
