/* The local back end, and that the simulated ones keep the same promises. */
#include <errno.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <jansson.h>

#include "storage/counters.h"
#include "support/check.h"
#include "support/memory_file.h"
#include "support/sim_storage.h"

typedef struct {
    char text[1024];
} path_text;

static path_text under(const char *folder, const char *name) {
    path_text path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static rt_storage *open_storage(const char *uri) {
    rt_storage *storage = NULL;
    CHECK_OK(rt_storage_open(uri, NULL, &storage, &test_err));
    return storage;
}

static ramet_status put(rt_storage *storage, const char *key, const char *text) {
    return storage->ops->put(storage, key, rt_str(text), RT_PUT_NEW, &test_err);
}

static void check_holds(const rt_storage *written, const char *key, rt_bytes wanted) {
    rt_storage *storage = open_storage(written->uri);
    rt_buffer got = {0};
    CHECK_OK(storage->ops->get(storage, key, &got, &test_err));
    CHECK(rt_bytes_equal((rt_bytes){got.data, got.len}, wanted));
    rt_buffer_release(&got);
    rt_unref(storage);
}

static ramet_status describe(void *context, const rt_entry *entry, ramet_error *err) {
    rt_put_format(context, "%s:%" PRIu64 " ", entry->key, entry->size);
    return rt_buf_status(context, err);
}

static void check_lists(rt_storage *storage, const char *folder, const char *after, size_t limit,
                        const char *wanted) {
    rt_buf text = {0};
    CHECK_OK(storage->ops->list(storage, folder, after, limit, describe, &text, &test_err));
    assert_string_equal(rt_buf_text(&text), wanted);
    rt_buf_release(&text);
}

/* Runs `check` on a folder that does not exist yet, in memory, on a simulated disk and a simulated
 * S3. */
static void on_each_back_end(const char *folder, void (*check)(rt_storage *storage)) {
    path_text local = under(folder, "new/store");
    const char *uris[] = {local.text, "memory://store", "/store", "s3://bucket/store"};
    for (size_t i = 0; i < RT_COUNT(uris); i++) {
        sim_storage *sim = i > 1 ? sim_new(i - 1) : NULL;
        rt_storage *storage = open_storage(uris[i]);
        check(storage);
        rt_unref(storage);
        if (sim) sim_free(sim);
    }
    ramet_memory_remove("memory://store", NULL);
}

static void check_objects(rt_storage *storage) {
    rt_buffer bytes;
    CHECK_FAILS(RAMET_NOT_FOUND, "a/b", storage->ops->get(storage, "a/b", &bytes, &test_err));
    CHECK_OK(put(storage, "a/b", "one"));
    CHECK_FAILS(RAMET_EXISTS, "a/b", put(storage, "a/b", "two"));
    check_holds(storage, "a/b", rt_str("one"));
    CHECK_OK(storage->ops->put(storage, "a/b", rt_str(""), RT_PUT_REPLACE, &test_err));
    check_holds(storage, "a/b", rt_str(""));
    check_lists(storage, "", NULL, 0, "a/b:0 ");
    CHECK_OK(storage->ops->remove(storage, (const char *[]){"no/such", "a/b"}, 2, &test_err));
    check_lists(storage, "", NULL, 0, "");
}

static void objects_are_put_replaced_and_removed(void **state) {
    on_each_back_end(*state, check_objects);
}

static void check_order(rt_storage *storage) {
    check_lists(storage, "", NULL, 0, "");
    static const char *const keys[] = {"a0", "a/z/1", "a.b", "a/b", "é", ".hidden"};
    for (size_t i = 0; i < RT_COUNT(keys); i++) CHECK_OK(put(storage, keys[i], "x"));
    check_lists(storage, "", NULL, 0, ".hidden:1 a.b:1 a/b:1 a/z/1:1 a0:1 é:1 ");
    check_lists(storage, "", "a/b", 2, "a/z/1:1 a0:1 ");
    check_lists(storage, "", "a/zz", 1, "a0:1 ");
    check_lists(storage, "a/", "a", 0, "a/b:1 a/z/1:1 ");
    check_lists(storage, "absent/", NULL, 0, "");
}

static void listings_are_in_byte_order(void **state) { on_each_back_end(*state, check_order); }

static void check_sinks(rt_storage *storage) {
    enum { TOTAL = 5 << 20 };
    uint8_t *bytes = rt_malloc(TOTAL);
    CHECK(bytes);
    uint64_t rng = 1;
    for (size_t at = 0; at < TOTAL; at += 8) rt_store64(bytes + at, test_random(&rng));
    rt_sink *sink = NULL;
    CHECK_OK(storage->ops->create(storage, "data/x", &sink, &test_err));
    for (size_t i = 0; sink->size < TOTAL; i++) {
        size_t len = i == 40 ? 3 << 20 : test_below(&rng, i % 20 ? 40000 : 200000);
        CHECK_OK(
            sink->ops->write(sink, bytes + sink->size, RT_MIN(len, TOTAL - sink->size), &test_err));
    }
    CHECK_OK(sink->ops->finish(sink, &test_err));
    rt_unref(sink);
    check_holds(storage, "data/x", (rt_bytes){bytes, TOTAL});

    CHECK_OK(storage->ops->create(storage, "data/dropped", &sink, &test_err));
    CHECK_OK(sink->ops->write(sink, bytes, 100000, &test_err));
    rt_unref(sink);
    check_lists(storage, "", NULL, 0, "data/x:5242880 ");

    rt_file *file = NULL;
    uint64_t size = 0;
    uint8_t got[4][16];
    CHECK_OK(storage->ops->open(storage, "data/x", &file, &test_err));
    CHECK_OK(file->ops->size(file, &size, &test_err));
    assert_int_equal(size, TOTAL);
    rt_range ranges[] = {
        {0, 16, got[0]}, {8, 16, got[1]}, {99, 0, got[2]}, {TOTAL - 16, 16, got[3]}};
    CHECK_OK(rt_file_read_ranges(file, ranges, 4, &test_err));
    for (size_t i = 0; i < 4; i++) CHECK(!memcmp(got[i], bytes + ranges[i].offset, ranges[i].len));
    ranges[3].offset++;
    CHECK_FAILS(RAMET_CORRUPT, "data/x", rt_file_read_ranges(file, ranges, 4, &test_err));
    ranges[3].offset = UINT64_MAX - 3;
    CHECK_FAILS(RAMET_CORRUPT, "data/x", rt_file_read_ranges(file, ranges, 4, &test_err));
    rt_unref(file);
    rt_free(bytes);
}

static void sinks_keep_finished_objects_only(void **state) {
    on_each_back_end(*state, check_sinks);
}

static void close_remote_ranges_share_a_request(void **state) {
    (void)state;
    static uint8_t bytes[2 << 20];
    sim_storage *sim = sim_new(1);
    sim_set(sim, "s3://b/x", (rt_bytes){bytes, sizeof bytes});
    rt_storage *storage = open_storage("s3://b");
    rt_file *file = NULL;
    CHECK_OK(storage->ops->open(storage, "x", &file, &test_err));
    uint8_t got[3];
    rt_range ranges[] = {{0, 1, got}, {9000, 1, got + 1}, {1 << 20, 1, got + 2}};
    CHECK_OK(rt_file_read_ranges(file, ranges, 3, &test_err));
    assert_int_equal(sim->operations, 2);
    rt_unref(file);
    rt_unref(storage);
    sim_free(sim);
}

static void check_resolves(const char *uri, const char *wanted) {
    rt_storage *storage = open_storage(uri);
    assert_string_equal(storage->uri, wanted);
    rt_unref(storage);
}

static void every_spelling_of_a_path_gives_one_uri(void **state) {
    char *folder = realpath(*state, NULL);
    char *before = getcwd(NULL, 0);
    CHECK(folder && before && chdir(folder) == 0);
    CHECK(mkdir("real", 0777) == 0 && symlink("real", "link") == 0);
    path_text wanted = under(folder, "real/a b/c");
    check_resolves("link//a b/./c/", wanted.text);
    check_resolves("absent/../link/a b/c", wanted.text);
    char uri[1100];
    snprintf(uri, sizeof uri, "file://localhost%s/link/a%%20b/c", folder);
    check_resolves(uri, wanted.text);
    check_resolves("file:///", "/");
    check_resolves(".", folder);
    CHECK(access("real/a b", F_OK) != 0 && chdir(before) == 0);
    free(folder);
    free(before);

    rt_storage *storage = NULL;
    CHECK_FAILS(RAMET_UNSUPPORTED, "gs://", rt_storage_open("gs://b", NULL, &storage, &test_err));
    CHECK_FAILS(RAMET_INVALID, "absolute", rt_storage_open("file://x", NULL, &storage, &test_err));
    CHECK_FAILS(RAMET_INVALID, "empty", rt_storage_open("", NULL, &storage, &test_err));
}

static void odd_files_and_keys_are_refused_or_passed_by(void **state) {
    rt_storage *storage = open_storage(*state);
    CHECK_OK(put(storage, "real/..x", "abc"));
    CHECK_FAILS(RAMET_INVALID, "outside", put(storage, "real/../../x", ""));
    CHECK_FAILS(RAMET_INVALID, "Not a directory", put(storage, "real/..x/y", ""));
    CHECK(symlink("real", under(*state, "folder").text) == 0);
    CHECK(symlink("real/..x", under(*state, "file").text) == 0);
    CHECK(symlink("nowhere", under(*state, "dangling").text) == 0);
    check_lists(storage, "", NULL, 0, "file:3 real/..x:3 ");
    rt_file *file = NULL;
    CHECK(mkfifo(under(*state, "pipe").text, 0600) == 0);
    CHECK_FAILS(RAMET_INVALID, "regular", storage->ops->open(storage, "pipe", &file, &test_err));
    CHECK_FAILS(RAMET_INVALID, "regular", rt_local_file(*state, &file, &test_err));
    rt_sink *sink = NULL;
    CHECK_FAILS(RAMET_EXISTS, "..x", storage->ops->create(storage, "real/..x", &sink, &test_err));
    check_holds(storage, "real/..x", rt_str("abc"));
    assert_true(rt_storage_is_temporary("a/0123456789abcdef0123456789abcdef.tmp", NULL));
    assert_false(rt_storage_is_temporary("a/notes.tmp", NULL));
    rt_unref(storage);
}

static void a_link_shares_the_file(void **state) {
    rt_storage *storage = open_storage(*state);
    CHECK_OK(put(storage, "source", "abc"));
    path_text source = under(*state, "source");
    CHECK_OK(storage->ops->link(storage, source.text, "_blobs/a/b", &test_err));
    CHECK_FAILS(RAMET_EXISTS, "a/b",
                storage->ops->link(storage, source.text, "_blobs/a/b", &test_err));
    CHECK_FAILS(RAMET_NOT_FOUND, "absent",
                storage->ops->link(storage, under(*state, "absent").text, "c", &test_err));
    struct stat info;
    CHECK(stat(source.text, &info) == 0 && info.st_nlink == 2);
    check_holds(storage, "_blobs/a/b", rt_str("abc"));
    rt_unref(storage);
}

static void a_write_that_does_not_fit_leaves_nothing(void **state) {
    static const uint8_t bytes[200000];
    rt_storage *storage = open_storage(*state);
    rt_sink *sink = NULL;
    CHECK_OK(storage->ops->create(storage, "x", &sink, &test_err));
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, before.rlim_max}) == 0);
    ramet_status written = sink->ops->write(sink, bytes, sizeof bytes, NULL);
    ramet_status stored =
        storage->ops->put(storage, "y", (rt_bytes){bytes, sizeof bytes}, RT_PUT_NEW, &test_err);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    assert_int_equal(written, RAMET_IO);
    CHECK_FAILS(RAMET_IO, "File too large", stored);
    CHECK_FAILS(RAMET_IO, "earlier write", sink->ops->finish(sink, &test_err));
    rt_unref(sink);
    check_lists(storage, "", NULL, 0, "");
    rt_unref(storage);
}

/* Runs in a child that may read the store and not write it. */
static bool can_only_read(rt_storage *storage) {
    const uid_t nobody = 65534;
    if (geteuid() == 0 && setuid(nobody) != 0) return false;
    rt_disk_file *file = NULL;
    rt_disk_lock *lock = NULL;
    char byte = 0;
    return storage->disk->open(storage, "log", true, &file, NULL) == RAMET_OK &&
           file->ops->read(file, 1, 1, &byte, NULL) == RAMET_OK && byte == 'b' &&
           file->ops->sync(file, NULL) == RAMET_OK &&
           storage->disk->sync_name(storage, "log", NULL) == RAMET_OK &&
           file->ops->write(file, 0, rt_str("x"), NULL) == RAMET_IO &&
           storage->disk->open_lock(storage, "lock", true, &lock, NULL) == RAMET_OK &&
           *(char *)lock->page == 7 && lock->ops->take(lock, 0, NULL) == RAMET_IO &&
           storage->disk->open_lock(storage, "other", true, &lock, NULL) == RAMET_IO &&
           put(storage, "new", "") == RAMET_IO && strstr(test_err.message, "Permission denied");
}

static void a_folder_without_write_access_still_reads(void **state) {
    rt_storage *storage = open_storage(*state);
    rt_disk_lock *lock = NULL;
    rt_sink *sink = NULL;
    CHECK_OK(put(storage, "log", "abc"));
    CHECK_OK(storage->ops->create(storage, "parents", &sink, &test_err));
    CHECK_OK(storage->disk->open_lock(storage, "lock", true, &lock, &test_err));
    *(char *)lock->page = 7;
    CHECK(chmod(under(*state, "log").text, 0444) == 0);
    CHECK(chmod(under(*state, "lock").text, 0444) == 0 && chmod(*state, 0555) == 0);
    pid_t child = fork();
    if (child == 0) {
        rt_unref(sink); /* The parent's file must stay. */
        _exit(!can_only_read(storage));
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && chmod(*state, 0700) == 0);
    assert_int_equal(status, 0);
    CHECK_OK(sink->ops->finish(sink, &test_err));
    check_holds(storage, "parents", rt_str(""));
    rt_unref(sink);
    rt_unref(lock);
    rt_unref(storage);
}

static int collect(void *context, const void *src, size_t len) {
    if (len > 10) return ENOSPC;
    rt_put(context, src, len);
    return 0;
}

static void footers_are_checked(void **state) {
    (void)state;
    rt_buf written = {0};
    rt_sink *sink = NULL;
    CHECK_OK(rt_callback_sink(collect, &written, &sink, &test_err));
    CHECK_OK(sink->ops->write(sink, "bodyfoot", 8, &test_err));
    CHECK_FAILS(RAMET_IO, "No space", sink->ops->write(sink, "much too long", 13, &test_err));
    CHECK_OK(sink->ops->finish(sink, &test_err));
    rt_file *file = NULL;
    CHECK_OK(
        test_memory_file(&(rt_buffer){written.data, sink->size, NULL}, "mem", &file, &test_err));
    rt_fingerprint fingerprint = {0, 4, rt_hash128("foot", 4)};
    rt_buffer footer = {0};
    CHECK_FAILS(RAMET_CORRUPT, "longer",
                rt_file_read_footer(file, &fingerprint, &footer, &test_err));
    CHECK_OK(file->ops->size(file, &fingerprint.size, &test_err));
    CHECK_OK(rt_file_read_footer(file, &fingerprint, &footer, &test_err));
    assert_memory_equal(footer.data, "foot", 4);
    rt_buffer_release(&footer);
    fingerprint.size = 7;
    CHECK_FAILS(RAMET_CORRUPT, "checksum",
                rt_file_read_footer(file, &fingerprint, &footer, &test_err));
    fingerprint.size = 9;
    CHECK_FAILS(RAMET_CORRUPT, "mem ends",
                rt_file_read_footer(file, &fingerprint, &footer, &test_err));
    rt_unref(file);
    rt_unref(sink);
    rt_buf_release(&written);
}

static int64_t counter(const char *name) {
    rt_buf text = {0};
    rt_io_report(&text);
    json_t *report = json_loads(rt_buf_text(&text), 0, NULL);
    CHECK(json_is_integer(json_object_get(report, name)));
    int64_t value = json_integer_value(json_object_get(report, name));
    json_decref(report);
    rt_buf_release(&text);
    return value;
}

static void io_is_counted_by_folder(void **state) {
    static const char *const cases[][2] = {{"data/x", "data_write_bytes"},
                                           {"index/x", "index_write_bytes"},
                                           {"photo.jpg", "blob_write_bytes"},
                                           {"refs/x", "log_write_bytes"},
                                           {"branches/b/log/x", "log_write_bytes"},
                                           {"branches/b/checkpoints/x", "checkpoint_write_bytes"},
                                           {"y", "write_bytes"}};
    rt_storage *storage = open_storage(*state);
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        int64_t before = counter(cases[i][1]);
        CHECK_OK(put(storage, cases[i][0], "abc"));
        assert_int_equal(counter(cases[i][1]), before + 3);
    }
    int64_t syncs = counter("syncs");
    CHECK_OK(put(storage, "data/y", ""));
    assert_int_equal(counter("syncs"), syncs + 2);
    CHECK_OK(put(storage, "a/b/c", ""));
    assert_int_equal(counter("syncs"), syncs + 2 + 4); /* The file, a/b, a and the root. */
    rt_unref(storage);
}

static void count_release(void *context) { ++*(int *)context; }

static ramet_status configure(void *context) {
    (void)context;
    int releases = 0;
    rt_storage_config *config = NULL;
    ramet_status status = rt_storage_config_new(
        RAMET_OPTIONS(ramet_open_options, .storage_options = (const char *[]){"a", "b", NULL},
                      .disk_cache = "c", .credentials_context = &releases,
                      .credentials_release = count_release),
        &config, &test_err);
    if (status == RAMET_OK) assert_string_equal(config->options[1], "b");
    rt_unref(config);
    assert_int_equal(releases, 1);
    return status;
}

static ramet_status use_a_folder(void *context) {
    rt_storage *storage = NULL;
    rt_sink *sink = NULL;
    rt_disk_lock *lock = NULL;
    rt_disk_file *file = NULL;
    rt_buffer bytes = {0};
    rt_buf text = {0};
    ramet_error *err = &test_err;
    ramet_status status = rt_storage_open(context, NULL, &storage, err);
    if (!status) status = storage->ops->put(storage, "a/x", rt_str("abc"), RT_PUT_REPLACE, err);
    if (!status) status = storage->ops->get(storage, "a/x", &bytes, err);
    if (!status) status = storage->ops->create(storage, "a/y", &sink, err);
    if (!status) status = sink->ops->write(sink, "abc", 3, err);
    if (!status) status = storage->disk->open(storage, "a/x", true, &file, err);
    if (!status) status = storage->disk->open_lock(storage, "a/lock", true, &lock, err);
    if (!status) status = storage->ops->list(storage, "", NULL, 0, describe, &text, err);
    rt_buf_release(&text);
    rt_buffer_release(&bytes);
    rt_unref(file);
    rt_unref(lock);
    rt_unref(sink);
    rt_unref(storage);
    return status;
}

static void *take_a_draft(void *pattern) {
    for (bool taken = false; !taken;) {
        glob_t found;
        taken = glob(pattern, 0, NULL, &found) == 0 && unlink(found.gl_pathv[0]) == 0;
        globfree(&found);
    }
    return NULL;
}

static void a_put_outlasts_a_cleanup_of_its_draft(void **state) {
    static const uint8_t zeros[4 << 20];
    const rt_bytes body = {zeros, sizeof zeros};
    rt_storage *storage = open_storage(*state);
    path_text pattern = under(*state, "a/*.tmp");
    pthread_t cleanup;
    CHECK(pthread_create(&cleanup, NULL, take_a_draft, pattern.text) == 0);
    do {
        CHECK_OK(storage->ops->put(storage, "a/x", body, RT_PUT_REPLACE, &test_err));
    } while (pthread_tryjoin_np(cleanup, NULL) != 0);
    check_holds(storage, "a/x", body);
    rt_unref(storage);
}

static void failed_allocations_leak_nothing(void **state) {
    test_sweep_allocations(configure, NULL);
    test_sweep_allocations(use_a_folder, *state);
    rt_storage *storage = open_storage(*state);
    check_lists(storage, "", NULL, 0, "a/lock:4096 a/x:3 ");
    rt_unref(storage);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(objects_are_put_replaced_and_removed),
        FOLDER_TEST(listings_are_in_byte_order),
        FOLDER_TEST(sinks_keep_finished_objects_only),
        cmocka_unit_test(close_remote_ranges_share_a_request),
        FOLDER_TEST(every_spelling_of_a_path_gives_one_uri),
        FOLDER_TEST(odd_files_and_keys_are_refused_or_passed_by),
        FOLDER_TEST(a_link_shares_the_file),
        FOLDER_TEST(a_put_outlasts_a_cleanup_of_its_draft),
        FOLDER_TEST(a_write_that_does_not_fit_leaves_nothing),
        FOLDER_TEST(a_folder_without_write_access_still_reads),
        cmocka_unit_test(footers_are_checked),
        FOLDER_TEST(io_is_counted_by_folder),
        FOLDER_TEST(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
