/* Failures in the calls that change no store, and a check that the sweeps leave no call out. */
#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>

#include "base/codec.h"
#include "support/sweep.h"

static void every_read_path(void **state) {
    (void)state;
    sweep(SAMPLE_READS);
}

static ramet_status open_again(sample_session *session) {
    ramet_store *store;
    ramet_status status =
        ramet_store_open(ramet_store_uri(session->store), NULL, &store, &test_err);
    if (status != RAMET_OK) return status;
    sample_digest_value(session, &(ramet_value){.name = ramet_store_branch_name(store)});
    ramet_store_close(store);
    return RAMET_OK;
}

static int go_on(void *context, const char *stage, uint64_t done, uint64_t total) {
    (void)context;
    (void)stage;
    (void)done;
    (void)total;
    return 0;
}

static ramet_status ask_the_process(sample_session *session) {
    char *cache = NULL;
    char *io = NULL;
    sample_digest_value(session, &(ramet_value){.name = ramet_version()});
    sample_digest_value(session, &(ramet_value){.name = ramet_status_name(RAMET_IO)});
    ramet_set_progress(go_on, NULL);
    ramet_set_cache_size(64 << 20);
    ramet_status status = ramet_cache_stats(&cache, &test_err);
    if (status == RAMET_OK) status = ramet_io_stats(&io, &test_err);
    ramet_free(cache);
    ramet_free(io);
    return status;
}

static void prepare_row(sample_session *session) {
    session->schema = test_schema("+s(id=l! s=u e=+l(f))");
    session->value = sample_value(session, "[1, \"text\", [1, 2]]");
}

static ramet_status build(sample_session *session) {
    ramet_builder *builder = NULL;
    struct ArrowArray batch;
    ramet_status status = ramet_builder_open(&session->schema, &builder, &test_err);
    if (status == RAMET_OK) status = ramet_builder_add(builder, &session->value, &test_err);
    if (status == RAMET_OK) status = ramet_builder_batch(builder, &batch, &test_err);
    if (status == RAMET_OK) {
        session->digest = (uint64_t)batch.length;
        batch.release(&batch);
    }
    ramet_builder_close(builder);
    return status;
}

static void calls_around_a_store(void **state) {
    (void)state;
    sweep((sample_operation[]){{"open", open_again, NULL},
                               {"the process", ask_the_process, NULL},
                               {"a builder", build, prepare_row},
                               {NULL, NULL, NULL}});
}

static ramet_format file_format;
static char file_path[4096];

static int write_to(void *file, const void *src, size_t len) {
    return fwrite(src, 1, len, file) == len ? 0 : EIO;
}

static ramet_status export_to(sample_session *session, ramet_write_fn write, void *context) {
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_scan(session->table, NULL, &rows, &test_err);
    return status == RAMET_OK ? ramet_file_write(&rows, file_format, write, context, &test_err)
                              : status;
}

static ramet_status write_and_read_a_file(sample_session *session) {
    FILE *file = fopen(file_path, "wb");
    CHECK(file);
    ramet_status status = export_to(session, write_to, file);
    CHECK(fclose(file) == 0);
    struct ArrowArrayStream rows;
    if (status == RAMET_OK) status = ramet_file_read(file_path, &rows, &test_err);
    return sample_digest_rows(session, status, &rows);
}

static int write_while_room(void *writes_left, const void *src, size_t len) {
    (void)src;
    (void)len;
    return (*(int64_t *)writes_left)-- == 0 ? ENOSPC : 0;
}

static void fail_each_write(void) {
    sample store = sample_make(SAMPLE_ON_DISK);
    sim_storage *sim = sample_load(&store);
    sample_session session;
    CHECK_OK(sample_open(&session, store.uri, true));
    for (int64_t successes = 0, left = -1; left < 0; successes++) {
        left = successes;
        ramet_status status = export_to(&session, write_while_room, &left);
        assert_int_equal(status, left < 0 ? RAMET_IO : RAMET_OK);
    }
    sample_close(&session);
    sim_free(sim);
    sample_release(&store);
}

static void plain_files(void **state) {
    (void)snprintf(file_path, sizeof file_path, "%s/file", (const char *)*state);
    for (file_format = RAMET_FORMAT_PARQUET; file_format <= RAMET_FORMAT_ARROW_STREAM;
         file_format++) {
        sweep((sample_operation[]){{"a plain file", write_and_read_a_file, NULL},
                                   {NULL, NULL, NULL}});
        fail_each_write();
    }
}

static void append_file(const char *path, rt_buf *text) {
    FILE *file = fopen(path, "r");
    if (!file) fail_msg("cannot open %s; run this from the project's root", path);
    for (int c; (c = fgetc(file)) != EOF;) rt_put_u8(text, (uint8_t)c);
    CHECK(fclose(file) == 0);
}

static bool is_in_name(char c) { return c == '_' || isalnum((unsigned char)c); }

static bool mentions(const char *text, const char *name, size_t len) {
    for (const char *at = text; (at = strstr(at, "ramet_")); at++) {
        if (strncmp(at, name, len) == 0 && !is_in_name(at[len])) return true;
    }
    return false;
}

static void no_public_function_is_left_out(void **state) {
    (void)state;
    glob_t files;
    CHECK(glob("tests/c/{test_sweeps_*,test_plugin,support/sample_reads}.c", GLOB_BRACE, NULL,
               &files) == 0);
    rt_buf header = {0};
    rt_buf sources = {0};
    append_file("include/ramet.h", &header);
    for (size_t i = 0; i < files.gl_pathc; i++) append_file(files.gl_pathv[i], &sources);
    globfree(&files);
    /* Every read goes through the digests that end this file; what precedes them is set-up. */
    rt_buf shared = {0};
    append_file("tests/c/support/sample.c", &shared);
    rt_put_format(&sources, "%s", strstr(rt_buf_text(&shared), "static void digest_bytes"));
    const char *swept = rt_buf_text(&sources);
    size_t functions = 0;
    for (const char *at = rt_buf_text(&header); (at = strstr(at, "\nRAMET_API ")); functions++) {
        const char *end = at = strchr(at, '(');
        const char *name = end;
        while (is_in_name(name[-1])) name--;
        if (!mentions(swept, name, (size_t)(end - name)))
            fail_msg("no sweep calls %.*s", (int)(end - name), name);
    }
    print_message("%zu functions\n", functions);
    assert_true(functions > 80);
    rt_buf_release(&header);
    rt_buf_release(&sources);
    rt_buf_release(&shared);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_public_function_is_left_out), cmocka_unit_test(every_read_path),
        cmocka_unit_test(calls_around_a_store), FOLDER_TEST(plain_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
