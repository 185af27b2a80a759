/* The set of a snapshot's tables, and what a write costs when there are many. */
#include <stdio.h>
#include <stdlib.h>

#include "base/env.h"
#include "state/tables.h"
#include "support/sim_storage.h"
#include "support/store.h"

enum { IDS = 200, COPIES = 4 };

static rt_table *new_table(uint64_t id) {
    char name[24];
    (void)snprintf(name, sizeof name, "t%" PRIu64, id);
    const rt_column_def column = {.id = 1, .field = {"id", rt_type_of(RT_INT64), false, {0}}};
    const rt_schema wanted = {.table_id = id,
                              .name = name,
                              .columns = &column,
                              .count = 1,
                              .key_ids = {1},
                              .key_count = 1};
    rt_schema *schema = NULL;
    rt_table *table = NULL;
    CHECK_OK(rt_schema_new(&wanted, &schema, &test_err));
    CHECK_OK(rt_table_new(schema, 1, &table, &test_err));
    rt_unref(schema);
    return table;
}

/* A set, and what it should hold, in order. Each change to a table gives it a new number. */
typedef struct {
    rt_tables tables;
    size_t count;
    uint64_t ids[IDS];
    uint64_t numbers[IDS + 1]; /* By id; 0 if it is absent. */
} modelled;

static void change(modelled *set, uint64_t id, uint64_t number, bool drops) {
    rt_table *table = NULL;
    if (!set->numbers[id]) {
        CHECK_OK(rt_tables_add(&set->tables, new_table(id), &test_err));
        set->ids[set->count++] = id;
    } else if (drops) {
        CHECK_OK(rt_tables_remove(&set->tables, id, &test_err));
        size_t at = 0;
        while (set->ids[at] != id) at++;
        memmove(set->ids + at, set->ids + at + 1, (--set->count - at) * sizeof id);
        set->numbers[id] = 0;
        return;
    }
    CHECK_OK(rt_tables_edit(&set->tables, id, &table, &test_err));
    table->changes = set->numbers[id] = number;
}

static void check_content(const modelled *set) {
    assert_int_equal(set->tables.count, set->count);
    for (size_t i = 0; i < set->count; i++) {
        const rt_table *table = rt_tables_at(&set->tables, i);
        assert_int_equal(table->schema->table_id, set->ids[i]);
        assert_int_equal(table->changes, set->numbers[set->ids[i]]);
        assert_ptr_equal(rt_tables_by_name(&set->tables, table->schema->name), table);
    }
    for (uint64_t id = 1; id <= IDS; id++) {
        assert_int_equal(!rt_tables_by_id(&set->tables, id), !set->numbers[id]);
    }
}

static void check_difference(const modelled *before, const modelled *after) {
    rt_table_changes changes = {0};
    CHECK_OK(rt_tables_compare(&before->tables, &after->tables, &changes, &test_err));
    size_t different = 0;
    for (size_t id = 1; id <= IDS; id++) different += before->numbers[id] != after->numbers[id];
    assert_int_equal(changes.count, different);
    for (const rt_table_change *each = changes.items; each < changes.items + different; each++) {
        uint64_t id = (each->after ? each->after : each->before)->schema->table_id;
        assert_int_not_equal(before->numbers[id], after->numbers[id]);
        assert_ptr_equal(each->before, rt_tables_by_id(&before->tables, id));
        assert_ptr_equal(each->after, rt_tables_by_id(&after->tables, id));
    }
    rt_free(changes.items);
}

static void copies_never_see_each_others_changes(void **state) {
    (void)state;
    uint64_t rng = test_seed(1);
    modelled sets[COPIES] = {0};
    for (uint64_t step = 1; step <= 6000; step++) {
        modelled *set = &sets[test_below(&rng, COPIES)];
        const modelled *other = &sets[test_below(&rng, COPIES)];
        change(set, 1 + test_below(&rng, IDS), step, test_below(&rng, 2));
        if (test_below(&rng, 20) != 0 || set == other) continue;
        check_content(set);
        check_difference(other, set);
        rt_tables_release(&set->tables);
        *set = *other;
        set->tables = rt_tables_share(&other->tables);
    }
    for (size_t i = 0; i < COPIES; i++) {
        check_content(&sets[i]);
        rt_tables_release(&sets[i].tables);
    }
}

static size_t allocated;

static void *allocate_and_count(void *old, size_t size) {
    allocated += size;
    return realloc(old, size);
}

/* Of an upsert, a fork, and an upsert there. */
static size_t bytes_allocated_among(size_t tables) {
    const rt_environment real = rt_env;
    sim_storage *sim = sim_new(1);
    rt_env.single_threaded = true;
    test_store main =
        test_store_open("/disk/store", RAMET_OPTIONS(ramet_open_options, .no_auto_maintain = true));
    ramet_store *transaction = NULL;
    struct ArrowSchema schema;
    CHECK_OK(ramet_table_schema(main.table, &schema, &test_err));
    CHECK_OK(ramet_store_begin(main.store, NULL, &transaction, &test_err));
    for (size_t i = 1; i < tables; i++) {
        char name[24];
        (void)snprintf(name, sizeof name, "t%zu", i);
        CHECK_OK(ramet_store_create_table(transaction, name, &schema, NULL, NULL, NULL, &test_err));
    }
    CHECK_OK(ramet_store_commit(transaction, NULL, &test_err));
    ramet_store_close(transaction);
    schema.release(&schema);
    CHECK_OK(test_store_put(main.table, 0, 1, 1, 0));

    test_store fork = {0};
    allocated = 0;
    rt_env.allocate = allocate_and_count;
    CHECK_OK(test_store_put(main.table, 0, 1, 2, 0));
    CHECK_OK(ramet_store_fork(main.store, "fork", NULL, &fork.store, &test_err));
    CHECK_OK(ramet_table_open(fork.store, "t", &fork.table, &test_err));
    CHECK_OK(test_store_put(fork.table, 0, 1, 3, 0));
    size_t bytes = allocated;
    test_store_close(&fork);
    test_store_close(&main);

    fork = test_store_open("/disk/store", RAMET_OPTIONS(ramet_open_options, .branch = "fork"));
    test_store_expect(fork.table, 0, 3, 0);
    test_store_close(&fork);
    sim_free(sim);
    rt_env = real;
    return bytes;
}

static void a_write_and_a_fork_copy_nothing_of_other_tables(void **state) {
    (void)state;
    size_t few = bytes_allocated_among(200);
    assert_in_range(bytes_allocated_among(2000), 1, few + 4096);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_never_see_each_others_changes),
        cmocka_unit_test(a_write_and_a_fork_copy_nothing_of_other_tables)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
