/* Clones, and the clients that race with them for their place. Whatever was acknowledged there
 * stays, and a clone holds exactly the version that it was made from, whatever its source does. */
#include <stdio.h>

#include "support/sim_run.h"

typedef struct {
    char text[32];
} short_text;

static short_text uri_of(const sim_run *run, const sim_site *site) {
    short_text uri;
    (void)snprintf(uri.text, sizeof uri.text, "%s/site%d", run->remote ? "s3://bucket" : "/disk",
                   (int)(site - run->sites));
    return uri;
}

static short_text table_name(size_t index) {
    short_text name;
    (void)snprintf(name.text, sizeof name.text, "own%zu", index);
    return name;
}

static sim_site *pick_site(sim_run *run) { return &run->sites[sim_below(run, SIM_SITES)]; }

static void clone_version(sim_actor *actor, ramet_store *fixed, uint64_t version) {
    sim_run *run = actor->run;
    sim_site *site = pick_site(run);
    if (site->clone_count == SIM_SITE_CLONES) return;
    size_t index = site->clone_count++;
    site->clones[index] = sim_branch_of(actor)->states[version]->rows;
    bool deep = sim_one_in(run, 2);
    sim_note(run, deep ? "clones deeply to" : "clones to", uri_of(run, site).text, version);
    actor->intent = (sim_intent){.pins = !deep, .names = sim_branch_of(actor), .version = version};
    ramet_status status = ramet_store_clone(fixed, uri_of(run, site).text, deep, NULL, &actor->err);
    if (actor->dead) return;
    site->refused[index] = status != RAMET_OK && status != RAMET_IN_DOUBT;
    unsigned allowed = sim_if_expirable(actor, actor->branch, version);
    if (site->clone_count + site->table_count > 1) allowed |= SIM_MAY(RAMET_EXISTS);
    if (!sim_succeeded(actor, status, allowed)) return;
    if (site->cloned) sim_fail(run, "two clones have the same place");
    site->cloned = &site->clones[index];
    run->result.counts[SIM_COUNT_CLONES]++;
}

void sim_site_clone(sim_actor *actor) {
    ramet_store *fixed = NULL;
    uint64_t version;
    if (sim_succeeded(actor, ramet_store_at(actor->store, NULL, &fixed, &actor->err), 0) &&
        sim_version_of(actor, fixed, sim_branch_of(actor), actor->floor, &version)) {
        clone_version(actor, fixed, version);
    }
    ramet_store_close(fixed);
}

static bool is_surely_a_store(const sim_site *site) {
    return site->cloned || memchr(site->tables, true, sizeof site->tables);
}

static ramet_store *open_site(sim_actor *actor, const sim_site *site, bool create) {
    bool sure = is_surely_a_store(site);
    ramet_store *store = NULL;
    ramet_open_options options = {.size = sizeof options,
                                  .no_create = !create,
                                  .lock_timeout_us = (uint64_t)actor->lock_timeout_us};
    short_text uri = uri_of(actor->run, site);
    sim_note(actor->run, "opens", uri.text, create);
    ramet_status status = ramet_store_open(uri.text, &options, &store, &actor->err);
    unsigned allowed = create ? 0 : SIM_MAY(RAMET_NOT_FOUND);
    if (site->clone_count > 0) allowed |= SIM_MAY(RAMET_INVALID) | SIM_MAY(RAMET_EXISTS);
    if (sim_succeeded(actor, status, sure ? 0 : allowed)) return store;
    ramet_store_close(store);
    return NULL;
}

void sim_site_settle(sim_actor *actor) {
    sim_site *site = pick_site(actor->run);
    /* Best of all, it comes just as a clone begins. */
    for (int turns = 0; turns < 100 && site->clone_count == 0; turns++) sim_task_pause();
    if (actor->dead || site->clone_count == 0 || site->table_count == SIM_SITE_TABLES) return;
    size_t index = site->table_count++;
    ramet_store *store = open_site(actor, site, true);
    if (!store) return;
    ramet_status status =
        sim_create_table(actor, store, table_name(index).text, RAMET_FORMAT_PARQUET);
    site->tables[index] = sim_succeeded(actor, status, 0);
    ramet_store_close(store);
}

static void check_cloned(sim_actor *actor, const sim_site *site, bool sure, ramet_store *store) {
    ramet_table *table = NULL;
    sim_rows rows;
    uint64_t order;
    ramet_status status = ramet_table_open(store, "t", &table, &actor->err);
    unsigned allowed = status != RAMET_OK && !sure ? SIM_MAY(RAMET_NOT_FOUND) : 0;
    if (status == RAMET_OK) status = sim_scan(actor, table, false, &rows, &order);
    ramet_table_close(table);
    if (!sim_succeeded(actor, status, allowed)) return;
    for (size_t i = 0; i < site->clone_count; i++) {
        bool may_be_there = site->cloned ? site->cloned == &site->clones[i] : !site->refused[i];
        if (may_be_there && sim_rows_equal(&rows, &site->clones[i])) return;
    }
    sim_fail(actor->run, "a clone does not hold the version that it was made from");
}

static void check_site(sim_actor *actor, const sim_site *site) {
    const sim_site before = *site;
    ramet_store *store = site->clone_count > 0 ? open_site(actor, site, false) : NULL;
    if (!store) return;
    for (size_t i = 0; i < before.table_count; i++) {
        ramet_table *table = NULL;
        if (!before.tables[i]) continue;
        ramet_status status = ramet_table_open(store, table_name(i).text, &table, &actor->err);
        ramet_table_close(table);
        if (status == RAMET_NOT_FOUND && !actor->dead) {
            sim_fail(actor->run, "a commit in the place of a clone is lost");
        }
        sim_succeeded(actor, status, 0);
    }
    check_cloned(actor, site, before.cloned, store);
    sim_succeeded(actor, ramet_store_verify(store, NULL, &actor->err), 0);
    ramet_store_close(store);
}

void sim_site_read(sim_actor *actor) { check_site(actor, pick_site(actor->run)); }

void sim_sites_audit(sim_actor *actor) {
    for (size_t i = 0; i < SIM_SITES; i++) check_site(actor, &actor->run->sites[i]);
}
