/* Storage plug-ins, played by one that passes its calls to memory:// and can misbehave. */
#include "storage/plugin.h"
#include "support/check.h"

typedef struct {
    int lost_replies; /* Puts that land, and are in doubt. */
    int refusals;     /* Puts after those that fail. */
    bool ignores_conditions;
    bool reads_short;
    bool lists_twice;
    int uploads; /* That have begun and not ended. */
} behaviour;

static behaviour service;

static ramet_status put(void *place, const char *key, const void *body, size_t len, bool if_absent,
                        ramet_error *err) {
    if (!service.lost_replies && service.refusals-- > 0) return RAMET_CONFLICT;
    ramet_status status =
        rt_memory_plugin.put(place, key, body, len, if_absent && !service.ignores_conditions, err);
    if (!service.lost_replies) return status;
    service.lost_replies--;
    return RAMET_IN_DOUBT;
}

static ramet_status read_range(void *place, const char *key, uint64_t offset, uint64_t len,
                               ramet_write_fn write, void *to, uint64_t *size, ramet_error *err) {
    return rt_memory_plugin.read(place, key, offset, service.reads_short ? 1 : len, write, to, size,
                                 err);
}

static ramet_status list(void *place, const char *folder, const char *after,
                         ramet_storage_visit_fn visit, void *context, ramet_error *err) {
    if (service.lists_twice) rt_memory_plugin.list(place, folder, after, visit, context, err);
    return rt_memory_plugin.list(place, folder, after, visit, context, err);
}

typedef struct {
    void *place;
    const char *key;
    rt_buf bytes;
} upload;

static ramet_status upload_begin(void *place, const char *key, void **out, ramet_error *err) {
    *out = rt_memdup(&(upload){place, key, {0}}, sizeof(upload));
    service.uploads += *out != NULL;
    return *out ? RAMET_OK : rt_no_memory(err);
}

static ramet_status upload_write(void *handle, const void *src, size_t len, ramet_error *err) {
    rt_put(&((upload *)handle)->bytes, src, len);
    return rt_buf_status(&((upload *)handle)->bytes, err);
}

static ramet_status upload_end(void *handle, bool keep, ramet_error *err) {
    upload *u = handle;
    ramet_status status =
        keep ? put(u->place, u->key, u->bytes.data, u->bytes.len, false, err) : RAMET_OK;
    rt_buf_release(&u->bytes);
    rt_free(u);
    service.uploads--;
    return status;
}

static ramet_storage_plugin whole_plugin(void) {
    ramet_storage_plugin plugin = rt_memory_plugin;
    plugin.put = put;
    plugin.read = read_range;
    plugin.list = list;
    plugin.upload_begin = upload_begin;
    plugin.upload_write = upload_write;
    plugin.upload_end = upload_end;
    return plugin;
}

static rt_storage *open_behaving(const char *uri, behaviour how) {
    rt_storage *storage = NULL;
    service = how;
    CHECK_OK(rt_storage_open(uri, NULL, &storage, &test_err));
    return storage;
}

static ramet_status put_text(rt_storage *storage, const char *key, rt_put_mode mode) {
    return storage->ops->put(storage, key, rt_str("text"), mode, &test_err);
}

static ramet_status count_entry(void *context, const rt_entry *entry, ramet_error *err) {
    (void)err;
    *(uint64_t *)context += entry->size;
    return RAMET_OK;
}

static uint64_t bytes_at(const char *uri) {
    uint64_t bytes = 0;
    rt_storage *storage = open_behaving(uri, (behaviour){0});
    CHECK_OK(storage->ops->list(storage, "", NULL, 0, count_entry, &bytes, &test_err));
    rt_unref(storage);
    return bytes;
}

static void bad_plugins_and_locations_are_refused(void **state) {
    (void)state;
    ramet_storage_plugin plugin = whole_plugin();
    CHECK_FAILS(RAMET_INVALID, "built in", ramet_storage_register("s3", &plugin, &test_err));
    CHECK_FAILS(RAMET_INVALID, "a-z", ramet_storage_register("a://", &plugin, &test_err));
    CHECK_FAILS(RAMET_INVALID, "needs", ramet_storage_register("a", NULL, &test_err));
    plugin.upload_end = NULL;
    CHECK_FAILS(RAMET_INVALID, "all or none", ramet_storage_register("a", &plugin, &test_err));
    ramet_store *store = NULL;
    CHECK_FAILS(RAMET_UNSUPPORTED, "plug-in", ramet_store_open("a://b", NULL, &store, &test_err));
    CHECK_FAILS(RAMET_INVALID, "a name", ramet_store_open("memory://", NULL, &store, &test_err));
    CHECK_FAILS(RAMET_INVALID, "..", ramet_store_open("mine://a/../b", NULL, &store, &test_err));
    CHECK_FAILS(RAMET_INVALID, "memory://", ramet_memory_remove("/tmp", &test_err));
    CHECK_FAILS(RAMET_NOT_FOUND, "no store", ramet_memory_remove("memory://none", &test_err));
}

static void a_write_that_may_have_landed_is_never_called_anothers(void **state) {
    (void)state;
    rt_storage *storage = open_behaving("mine://doubt", (behaviour){.lost_replies = 1});
    CHECK_OK(put_text(storage, "a", RT_PUT_CLAIM));
    CHECK_FAILS(RAMET_EXISTS, "mine://doubt/a", put_text(storage, "a", RT_PUT_CLAIM));
    service = (behaviour){.lost_replies = 1};
    CHECK_FAILS(RAMET_IN_DOUBT, "b", put_text(storage, "b", RT_PUT_CLAIM));
    service = (behaviour){.lost_replies = 1, .refusals = 1};
    CHECK_FAILS(RAMET_IN_DOUBT, "c", put_text(storage, "c", RT_PUT_CLAIM));
    service = (behaviour){.lost_replies = 2};
    CHECK_OK(put_text(storage, "d", RT_PUT_REPLACE));
    service = (behaviour){.refusals = 1};
    CHECK_FAILS(RAMET_IO, "no reason", put_text(storage, "e", RT_PUT_CLAIM));
    rt_unref(storage);
    assert_int_equal(bytes_at("mine://doubt"), 4 * strlen("text"));
}

static void broken_promises_are_noticed(void **state) {
    (void)state;
    rt_storage *storage = open_behaving("mine://broken", (behaviour){.ignores_conditions = true});
    CHECK_FAILS(RAMET_UNSUPPORTED, "does not honour", put_text(storage, "a", RT_PUT_CLAIM));
    CHECK_OK(put_text(storage, "a", RT_PUT_REPLACE));
    service = (behaviour){.reads_short = true, .lists_twice = true};
    rt_buffer bytes;
    CHECK_FAILS(RAMET_IO, "not the range", storage->ops->get(storage, "a", &bytes, &test_err));
    CHECK_FAILS(RAMET_UNSUPPORTED, "out of order",
                storage->ops->list(storage, "", NULL, 0, count_entry, &(uint64_t){0}, &test_err));
    rt_unref(storage);
}

static void an_upload_is_kept_only_if_it_is_finished(void **state) {
    (void)state;
    enum { BYTES = (8 << 20) + 3 };
    void *zeros = rt_calloc(1, BYTES);
    for (int finish = 0; finish < 2; finish++) {
        rt_storage *storage = open_behaving("mine://upload", (behaviour){0});
        rt_sink *sink = NULL;
        CHECK_OK(storage->ops->create(storage, "a", &sink, &test_err));
        CHECK_OK(sink->ops->write(sink, zeros, BYTES, &test_err));
        assert_int_equal(service.uploads, 1);
        if (finish) CHECK_OK(sink->ops->finish(sink, &test_err));
        rt_unref(sink);
        rt_unref(storage);
        assert_int_equal(service.uploads, 0);
        assert_int_equal(bytes_at("mine://upload"), finish ? BYTES : 0);
    }
    rt_free(zeros);
}

static ramet_status make_and_remove(void *uri) {
    ramet_store *store = NULL;
    ramet_status status = ramet_store_open(uri, NULL, &store, &test_err);
    if (status == RAMET_OK) status = ramet_store_fork(store, "trial", NULL, NULL, &test_err);
    ramet_store_close(store);
    while (ramet_memory_remove(uri, NULL) == RAMET_NO_MEMORY) continue;
    return status;
}

static ramet_status register_one(void *scheme) {
    ramet_storage_plugin plugin = whole_plugin();
    return ramet_storage_register(scheme, &plugin, &test_err);
}

static void failed_allocations_leak_nothing(void **state) {
    (void)state;
    test_sweep_allocations(register_one, "swept");
    test_sweep_allocations(make_and_remove, "memory://sweep");
    assert_int_equal(bytes_at("memory://sweep"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_plugins_and_locations_are_refused),
        cmocka_unit_test(a_write_that_may_have_landed_is_never_called_anothers),
        cmocka_unit_test(broken_promises_are_noticed),
        cmocka_unit_test(an_upload_is_kept_only_if_it_is_finished),
        cmocka_unit_test(failed_allocations_leak_nothing),
    };
    ramet_storage_plugin plugin = whole_plugin();
    if (ramet_storage_register("mine", &plugin, NULL) != RAMET_OK) return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
