/* The catalog, on a simulated disk and a simulated S3. */
#include <pthread.h>
#include <stdio.h>

#include "base/env.h"
#include "base/limits.h"
#include "log/refs.h"
#include "support/check.h"
#include "support/sim_storage.h"

#define DISK "/store"
#define S3 "s3://bucket/store"

static sim_storage *sim;
static const char *uri;

static int set_up(void **state) {
    sim = sim_new(1);
    uri = *state;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sim_free(sim);
    return 0;
}

static ramet_status try_open(bool create, bool read_only, rt_catalog **out) {
    rt_storage *storage = NULL;
    ramet_status status = rt_storage_open(uri, NULL, &storage, &test_err);
    if (status == RAMET_OK) status = rt_catalog_open(storage, create, read_only, out, &test_err);
    rt_unref(storage);
    return status;
}

static rt_catalog *open_catalog(void) {
    rt_catalog *catalog = NULL;
    CHECK_OK(try_open(true, false, &catalog));
    return catalog;
}

static rt_refs *stored_refs(void) {
    rt_catalog *catalog = open_catalog();
    rt_refs *refs = NULL;
    CHECK_OK(rt_catalog_read(catalog, false, &refs, &test_err));
    rt_unref(catalog);
    return refs;
}

static const char *path_of(const char *key) {
    static char path[256];
    snprintf(path, sizeof path, "%s/%s", uri, key);
    return path;
}

static rt_point on_main(const rt_catalog *catalog, uint64_t position) {
    return (rt_point){rt_catalog_store_id(catalog), position};
}

static rt_id id_of(const char *name) {
    rt_digest digest = rt_hash128(name, strlen(name));
    rt_id id;
    memcpy(&id, &digest, sizeof id);
    return id;
}

static ramet_status fork_at(rt_catalog *catalog, const char *name, rt_point point) {
    rt_branch_info branch = {id_of(name), name, point, point.branch, .fork_version = 7};
    return rt_catalog_fork(catalog, &branch, &test_err);
}

static ramet_status fork_numbered(rt_catalog *catalog, size_t number) {
    char name[32];
    snprintf(name, sizeof name, "b%zu", number);
    return fork_at(catalog, name, on_main(catalog, number));
}

static ramet_status label_at(rt_catalog *catalog, rt_label_kind kind, const char *name,
                             rt_point point) {
    return rt_catalog_label(catalog, kind, &(rt_label){name, point, 3, .note = "why"}, &test_err);
}

static void a_store_is_made_only_in_an_empty_place(void **state) {
    (void)state;
    rt_catalog *catalog = NULL;
    CHECK_FAILS(RAMET_NOT_FOUND, "no store", try_open(false, false, &catalog));
    CHECK_FAILS(RAMET_NOT_FOUND, "no store", try_open(true, true, &catalog));
    sim_set(sim, path_of("photos/cat.jpg"), rt_str("meow"));
    CHECK_FAILS(RAMET_INVALID, "not a Ramet store", try_open(true, false, &catalog));
    CHECK_FAILS(RAMET_NOT_FOUND, "not a Ramet store", try_open(false, false, &catalog));
    assert_null(sim_path(sim, uri, 1));
    sim_set(sim, path_of("photos/cat.jpg"), (rt_bytes){0});
    sim_set(sim, path_of("0123456789abcdef0123456789abcdef.tmp"), rt_str(""));
    sim_set(sim, path_of(RT_STORAGE_PROBE_KEY), rt_str(""));
    catalog = open_catalog();
    rt_refs *refs = stored_refs();
    assert_int_equal(refs->branch_count, 1);
    CHECK(rt_id_equal(rt_refs_branch(refs, "main")->id, rt_catalog_store_id(catalog)));
    rt_unref(refs);
    rt_unref(catalog);
    CHECK_OK(try_open(false, true, &catalog));
    CHECK_FAILS(RAMET_INVALID, "read-only", fork_numbered(catalog, 1));
    rt_unref(catalog);
}

typedef struct {
    uint64_t countdown;
    rt_catalog *rival;
} race;

static sim_fault create_in_between(void *context, sim_op op, const char *path) {
    (void)op, (void)path;
    race *plan = context;
    if (plan->countdown-- == 0) plan->rival = open_catalog();
    return SIM_NO_FAULT;
}

static void racing_creators_agree(void **state) {
    for (uint64_t step = 0;; step++) {
        race plan = {step, NULL};
        sim->hook = create_in_between;
        sim->hook_context = &plan;
        rt_catalog *catalog = open_catalog();
        rt_id id = rt_catalog_store_id(catalog);
        rt_unref(catalog);
        if (!plan.rival) break;
        CHECK(rt_id_equal(id, rt_catalog_store_id(plan.rival)));
        rt_unref(plan.rival);
        tear_down(state);
        set_up(state);
    }
}

static void the_identity_is_checked(void **state) {
    (void)state;
    rt_catalog *catalog = open_catalog();
    rt_id id = rt_catalog_store_id(catalog);
    rt_unref(catalog);
    for (size_t bit = 0; bit < 8 * sim_get(sim, path_of("ramet.json")).len; bit++) {
        sim_flip(sim, path_of("ramet.json"), bit);
        catalog = NULL;
        ramet_status status = try_open(true, false, &catalog);
        if (status == RAMET_OK) CHECK(rt_id_equal(id, rt_catalog_store_id(catalog)));
        if (status != RAMET_OK) CHECK_FAILS(RAMET_CORRUPT, "ramet.json", status);
        rt_unref(catalog);
        sim_flip(sim, path_of("ramet.json"), bit);
    }
    sim_set(sim, path_of("ramet.json"), rt_str("{\"format_version\": 5}"));
    CHECK_FAILS(RAMET_UNSUPPORTED, "version 5", try_open(true, false, &catalog));
}

static void names_cannot_read_as_other_refs(void **state) {
    (void)state;
    static char long_name[RT_MAX_NAME_BYTES + 2];
    memset(long_name, 'x', RT_MAX_NAME_BYTES + 1);
    const char *bad[] = {"",     "12",         "a@b",  "2024-01-31", "2024-01-31T10:00:00+01:00",
                         "a\nb", "a\xc2\x85z", "\xff", long_name};
    const char *good[] = {"v12", "1.0", "2024-01-31-nightly", "a/b c", "../é", long_name + 1};
    rt_catalog *catalog = open_catalog();
    for (size_t i = 0; i < RT_COUNT(bad); i++) {
        CHECK_FAILS(RAMET_INVALID, "branch", fork_at(catalog, bad[i], on_main(catalog, 0)));
        CHECK_FAILS(RAMET_INVALID, "tag",
                    label_at(catalog, RT_LABEL_TAG, bad[i], on_main(catalog, 0)));
    }
    for (size_t i = 0; i < RT_COUNT(good); i++) {
        CHECK_OK(fork_at(catalog, good[i], on_main(catalog, 0)));
        rt_refs *refs = stored_refs();
        assert_ptr_equal(rt_refs_branch(refs, good[i]), refs->branches[i + 1]);
        rt_unref(refs);
    }
    rt_unref(catalog);
}

static void branches_and_labels_persist_and_share_names(void **state) {
    (void)state;
    rt_catalog *a = open_catalog();
    rt_catalog *b = open_catalog();
    rt_point point = on_main(a, 5);
    CHECK_OK(fork_at(a, "trial", point));
    CHECK_FAILS(RAMET_EXISTS, "a branch named 'trial'", label_at(b, RT_LABEL_TAG, "trial", point));
    CHECK_OK(label_at(b, RT_LABEL_TAG, "release", point));
    CHECK_OK(label_at(b, RT_LABEL_TAG, "alpha", point));
    CHECK_FAILS(RAMET_EXISTS, "a tag named", fork_at(a, "release", point));
    CHECK_OK(label_at(a, RT_LABEL_PIN, "release", point));
    CHECK_FAILS(RAMET_EXISTS, "a pin named", label_at(a, RT_LABEL_PIN, "release", point));
    CHECK_FAILS(RAMET_NOT_FOUND, "did you mean",
                rt_catalog_unlabel(a, RT_LABEL_TAG, "relese", &test_err));
    CHECK_OK(rt_catalog_unlabel(a, RT_LABEL_TAG, "alpha", &test_err));
    CHECK_FAILS(RAMET_NOT_FOUND, "no branch", fork_at(a, "x", (rt_point){id_of("absent"), 1}));
    CHECK_FAILS(RAMET_INVALID, "main", rt_catalog_delete_branch(a, point.branch, &test_err));
    CHECK_OK(rt_catalog_delete_branch(b, id_of("trial"), &test_err));
    CHECK_FAILS(RAMET_NOT_FOUND, "deleted", rt_catalog_delete_branch(a, id_of("trial"), &test_err));
    CHECK_FAILS(RAMET_EXISTS, "id", fork_at(a, "trial", point));
    rt_branch_info again = {.id = id_of("again"), .name = "trial", .fork = {id_of("trial"), 6}};
    CHECK_OK(rt_catalog_fork(a, &again, &test_err));

    rt_refs *refs = stored_refs();
    assert_int_equal(refs->position, 7);
    assert_ptr_equal(rt_refs_branch(refs, "trial"), refs->branches[2]);
    const rt_branch_info *old = rt_refs_branch_by_id(refs, id_of("trial"));
    CHECK(old && old->deleted_us >= old->created_us && old->created_us > 0);
    CHECK(rt_point_equal(old->fork, point) && old->fork_version == 7);
    CHECK(refs->tag_count == 1 && refs->pin_count == 1 && !rt_refs_tag(refs, "alpha"));
    const rt_label *tag = rt_refs_tag(refs, "release");
    CHECK(tag && rt_point_equal(tag->point, point) && tag->version == 3 && tag->created_us > 0);
    assert_string_equal(tag->note, "why");
    rt_unref(refs);
    rt_unref(a);
    rt_unref(b);
}

static void expiry_spares_what_is_named(void **state) {
    (void)state;
    rt_catalog *catalog = open_catalog();
    CHECK_OK(label_at(catalog, RT_LABEL_TAG, "t", on_main(catalog, 1)));
    CHECK_OK(label_at(catalog, RT_LABEL_PIN, "p", on_main(catalog, 2)));
    CHECK_OK(fork_at(catalog, "child", on_main(catalog, 3)));
    rt_point horizons[] = {on_main(catalog, 10), {id_of("child"), 4}};
    rt_point kept[] = {on_main(catalog, 4), on_main(catalog, 5)};
    rt_refs *first = NULL;
    rt_refs *refs = NULL;
    CHECK_FAILS(RAMET_CONFLICT, "changed",
                rt_catalog_expire(catalog, 2, horizons, 1, kept, 1, &first, &test_err));
    CHECK_OK(rt_catalog_expire(catalog, 3, horizons, 1, kept, 1, &first, &test_err));
    CHECK_FAILS(RAMET_EXPIRED, "expired", fork_at(catalog, "late", kept[1]));
    CHECK_FAILS(RAMET_EXPIRED, "expired", label_at(catalog, RT_LABEL_TAG, "late", kept[1]));
    horizons[0].position = 6;
    CHECK_OK(rt_catalog_expire(catalog, 4, horizons, 2, kept, 2, &refs, &test_err));
    assert_int_equal(refs->position, 5);
    rt_unref(refs);
    refs = stored_refs();
    for (uint64_t position = 0; position < 12; position++) {
        rt_point point = on_main(catalog, position);
        assert_int_equal(rt_refs_retains(first, point), "011110000011"[position] == '1');
        assert_int_equal(rt_refs_retains(refs, point), "011010000011"[position] == '1');
    }
    rt_unref(first);
    rt_unref(refs);
    rt_unref(catalog);
}

static void check_numbered(size_t count) {
    rt_refs *refs = stored_refs();
    assert_int_equal(refs->branch_count, count + 1);
    for (size_t i = 1; i <= count; i++) {
        char name[32];
        snprintf(name, sizeof name, "b%zu", i);
        const rt_branch_info *branch = rt_refs_branch(refs, name);
        CHECK(branch && branch->fork.position == i);
        assert_ptr_equal(rt_refs_branch_by_id(refs, id_of(name)), branch);
    }
    rt_unref(refs);
}

static void many_branches_keep_forks_and_opening_cheap(void **state) {
    (void)state;
    bool remote = uri[0] == 's';
    rt_catalog *catalog = open_catalog();
    for (size_t i = 1; i < 1100; i++) CHECK_OK(fork_numbered(catalog, i));
    sim_reset_counts(sim);
    CHECK_OK(fork_numbered(catalog, 1100));
    assert_int_equal(sim->operations, remote ? 1 : 3);
    assert_in_range(sim->bytes_written, 1, 256);
    rt_refs *refs = NULL;
    sim_reset_counts(sim);
    CHECK_OK(rt_catalog_read(catalog, true, &refs, &test_err));
    assert_int_equal(sim->operations, remote);
    rt_unref(refs);
    rt_unref(catalog);
    sim_reset_counts(sim);
    check_numbered(1100);
    assert_in_range(sim->operations, 1, 20);
}

static void a_summary_shortens_a_long_log_and_may_be_damaged(void **state) {
    (void)state;
    rt_catalog *catalog = open_catalog();
    CHECK_OK(fork_numbered(catalog, 1));
    for (size_t i = 0; i < 260; i++) {
        CHECK_OK(label_at(catalog, RT_LABEL_PIN, "p", on_main(catalog, i)));
        if (i < 259) CHECK_OK(rt_catalog_unlabel(catalog, RT_LABEL_PIN, "p", &test_err));
    }
    rt_unref(catalog);
    for (int damaged = 0; damaged < 2; damaged++) {
        sim_reset_counts(sim);
        rt_refs *refs = stored_refs();
        assert_int_equal(sim->bytes_read > 40000, damaged);
        CHECK(refs->position == 520 && refs->branch_count == 2 && refs->pin_count == 1);
        assert_int_equal(refs->pins[0]->point.position, 259);
        rt_unref(refs);
        sim_flip(sim, path_of("refs/summary"), 500);
    }
}

static void a_fault_leaves_the_old_state_or_the_new(void **state) {
    for (sim_fault fault = SIM_FAIL; fault <= SIM_POWER_CUT; fault++) {
        bool happened = true;
        for (uint64_t step = 0; happened; step++) {
            rt_catalog *catalog = NULL;
            size_t forks = 0;
            sim_schedule(sim, step, fault);
            ramet_status status = try_open(true, false, &catalog);
            while (status == RAMET_OK && forks < 2) {
                status = fork_numbered(catalog, forks + 1);
                forks += status == RAMET_OK;
            }
            happened = sim_fault_happened(sim);
            rt_unref(catalog);
            sim_power_cut(sim);
            rt_refs *refs = stored_refs();
            bool unknown = fault == SIM_FAIL ? status == RAMET_IN_DOUBT : status != RAMET_OK;
            assert_in_range(refs->position, forks, forks + unknown);
            check_numbered(refs->position);
            rt_unref(refs);
            tear_down(state);
            set_up(state);
        }
    }
}

typedef struct {
    rt_catalog *catalog;
    size_t first;
    ramet_status status;
} fork_job;

static void *fork_twenty(void *context) {
    fork_job *job = context;
    for (size_t i = 0; job->status == RAMET_OK && i < 20; i++) {
        job->status = fork_numbered(job->catalog, job->first + i);
    }
    return NULL;
}

static void threads_and_handles_all_get_their_forks_in(void **state) {
    (void)state;
    rt_catalog *catalogs[] = {open_catalog(), open_catalog()};
    fork_job jobs[4];
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++) {
        jobs[i] = (fork_job){catalogs[i % 2], 20 * i + 1, RAMET_OK};
        CHECK(pthread_create(&threads[i], NULL, fork_twenty, &jobs[i]) == 0);
    }
    for (size_t i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < 4; i++) CHECK_OK(jobs[i].status);
    check_numbered(80);
    rt_unref(catalogs[0]);
    rt_unref(catalogs[1]);
}

static ramet_status open_and_change(void *context) {
    size_t *forks = context;
    rt_catalog *catalog = NULL;
    rt_log *log = NULL;
    ramet_status status = try_open(true, false, &catalog);
    if (status == RAMET_OK) status = rt_catalog_branch_log(catalog, id_of("b1"), &log, &test_err);
    if (status == RAMET_OK) status = fork_numbered(catalog, *forks + 1);
    *forks += status == RAMET_OK;
    rt_unref(log);
    rt_unref(catalog);
    return status;
}

static void a_failed_allocation_changes_nothing(void **state) {
    (void)state;
    size_t forks = 0;
    while (forks < 17) test_sweep_allocations(open_and_change, &forks);
    check_numbered(forks);
}

static void malformed_records_are_refused(void **state) {
    (void)state;
    rt_point point = {id_of("main"), 1};
    rt_buf record = {0};
    rt_change_branch(&record, &(rt_branch_info){.id = id_of("b"), .name = "b", .fork = point});
    rt_change_branch(&record, &(rt_branch_info){id_of("b"), "b", point, .deleted_us = 1});
    rt_change_horizon(&record, point);
    rt_change_label(&record, RT_LABEL_TAG, &(rt_label){.name = "t", .point = point});
    rt_change_unlabel(&record, RT_LABEL_TAG, "t");
    rt_change_kept(&record, &point, 1);
    size_t refused = 0;
    for (size_t bit = 0; bit < 8 * record.len; bit++) {
        rt_refs *refs = NULL;
        CHECK_OK(rt_refs_first(point.branch, 1, &refs, &test_err));
        record.data[bit / 8] ^= 1 << bit % 8;
        ramet_status status = rt_refs_apply(refs, rt_buf_bytes(&record), &(rt_log_cursor){0}, NULL);
        record.data[bit / 8] ^= 1 << bit % 8;
        CHECK(status == RAMET_OK || status == RAMET_CORRUPT || status == RAMET_UNSUPPORTED);
        for (size_t i = 1; status == RAMET_OK && i < refs->branch_count; i++) {
            assert_non_null(rt_refs_branch_by_id(refs, refs->branches[i]->fork.branch));
        }
        refused += status != RAMET_OK;
        rt_unref(refs);
    }
    assert_true(refused > 4 * 128);
    rt_buf_release(&record);
}

#define ON_BOTH(test)                                                                              \
    {#test " (disk)", test, set_up, tear_down, DISK}, { #test " (S3)", test, set_up, tear_down, S3 }

int main(void) {
    rt_env.single_threaded = true;
    const struct CMUnitTest tests[] = {
        ON_BOTH(a_store_is_made_only_in_an_empty_place),
        ON_BOTH(racing_creators_agree),
        ON_BOTH(the_identity_is_checked),
        ON_BOTH(names_cannot_read_as_other_refs),
        ON_BOTH(branches_and_labels_persist_and_share_names),
        ON_BOTH(expiry_spares_what_is_named),
        ON_BOTH(many_branches_keep_forks_and_opening_cheap),
        ON_BOTH(a_summary_shortens_a_long_log_and_may_be_damaged),
        ON_BOTH(a_fault_leaves_the_old_state_or_the_new),
        ON_BOTH(threads_and_handles_all_get_their_forks_in),
        ON_BOTH(a_failed_allocation_changes_nothing),
        cmocka_unit_test(malformed_records_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
