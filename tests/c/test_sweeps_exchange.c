/* Failures in the calls that read, import and export datasets. */
#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/codec.h"
#include "support/sweep.h"

static const char *folder;

/* Valid until two more calls. */
static const char *path_of(const char *name) {
    static char paths[3][4096];
    static size_t next;
    char *path = paths[next++ % RT_COUNT(paths)];
    (void)snprintf(path, sizeof paths[0], "%s/%s", folder, name);
    return path;
}

static FILE *create(const char *name) {
    char *path = (char *)path_of(name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    FILE *file = fopen(path, "wb");
    CHECK(file);
    return file;
}

static void put_file(const char *name, const char *content) {
    FILE *file = create(name);
    CHECK(fputs(content, file) >= 0 && fclose(file) == 0);
}

/* `members` are names and contents in turn. A content that starts with '>' is a hard link. */
static void put_archive(const char *name, const char *const *members) {
    struct archive *archive = archive_write_new();
    CHECK(archive_write_set_format_filter_by_ext(archive, name) == ARCHIVE_OK);
    CHECK(archive_write_open_filename(archive, path_of(name)) == ARCHIVE_OK);
    for (; *members; members += 2) {
        struct archive_entry *entry = archive_entry_new();
        size_t len = *members[1] == '>' ? 0 : strlen(members[1]);
        archive_entry_set_pathname(entry, members[0]);
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, (la_int64_t)len);
        if (*members[1] == '>') archive_entry_set_hardlink(entry, members[1] + 1);
        CHECK(archive_write_header(archive, entry) == ARCHIVE_OK);
        CHECK(archive_write_data(archive, members[1], len) == (la_ssize_t)len);
        archive_entry_free(entry);
    }
    CHECK(archive_write_free(archive) == ARCHIVE_OK);
}

static int write_to(void *file, const void *src, size_t len) {
    return fwrite(src, 1, len, file) == len ? 0 : 1;
}

static void put_parquet(const char *name, const char *json_lines) {
    put_file("rows.jsonl", json_lines);
    struct ArrowArrayStream rows;
    CHECK_OK(ramet_file_read_with(path_of("rows.jsonl"), NULL, &rows, &test_err));
    FILE *file = create(name);
    CHECK_OK(ramet_file_write(&rows, RAMET_FORMAT_PARQUET, write_to, file, &test_err));
    CHECK(fclose(file) == 0);
}

static void make_inputs(const char *root) {
    folder = root;
    put_file("a.csv", "Title\n\nn;caf\xe9;day;file\n1,5;\"x\"\"\";31.01.2024;a.csv\nNA;y;;\n");
    put_file("b.jsonl", "{\"_id\":{\"$oid\":\"a\"},\"l\":[{\"w\":1}],\"m\":{\"k\":1},\"d\":1.5}\n"
                        "{\"_id\":{\"$oid\":\"b\"},\"t\":[1],\"b\":\"AA==\"}\n");
    put_file("media/train/cat/a.png", "A");
    put_file("media/train/b.png", "B");
    put_file("media/train/metadata.csv", "file_name,size\ncat/a.png,big\n");
    put_file("edits.jsonl", "{\"id\":1,\"x\":7,\"new\":1.5}\n{\"id\":9,\"s\":\"text\"}\n");
    put_parquet("shards/year=2023/train-0.parquet", "{\"n\":1,\"s\":{\"a\":1}}");
    put_parquet("shards/year=2024/test-0.parquet", "{\"n\":1.5,\"s\":{\"b\":true},\"t\":\"x\"}");
    const char *const members[] = {"a.jpg", "J", "a.cls", "3", "b.jpg", ">a.jpg", NULL};
    put_archive("c.tar.gz", members);
    put_archive("c.tar.xz", members);
    put_archive("d.zip", (const char *[]){"a.jpg", "J", "a.txt", "text", NULL});
}

static ramet_status read_source(sample_session *session, const char *name,
                                const ramet_source_options *options) {
    ramet_source *source = NULL;
    struct ArrowArrayStream rows;
    char *notes = NULL;
    const char *path = path_of(name);
    ramet_status status = ramet_source_open(&path, 1, options, &source, &test_err);
    if (status == RAMET_OK) status = ramet_source_check(source, NULL, &test_err);
    if (status == RAMET_OK) status = ramet_source_notes(source, &notes, &test_err);
    status = sample_digest_text(session, status, &notes);
    if (status == RAMET_OK) status = ramet_source_read(source, &rows, &test_err);
    ramet_source_close(source);
    return sample_digest_rows(session, status, &rows);
}

static ramet_status read_csv(sample_session *session) {
    return read_source(
        session, "a.csv",
        RAMET_OPTIONS(ramet_source_options, .blobs = (const char *[]){"file"}, .blob_count = 1));
}

static ramet_status read_json(sample_session *session) {
    return read_source(
        session, "b.json*",
        RAMET_OPTIONS(ramet_source_options,
                      .schema = "m:map<string,int8>,d:decimal(5,2),t:string,b:binary"));
}

static ramet_status read_media(sample_session *session) {
    return read_source(
        session, "media",
        RAMET_OPTIONS(ramet_source_options, .format = "media", .label_folders = true));
}

static ramet_status read_shards(sample_session *session) {
    return read_source(session, "shards", RAMET_OPTIONS(ramet_source_options, .format = "parquet"));
}

static ramet_status read_tars(sample_session *session) {
    return read_source(session, "**/c.tar.*", NULL);
}

static ramet_status read_zip(sample_session *session) {
    struct ArrowArrayStream rows;
    ramet_status status = ramet_file_read_with(
        path_of("d.zip"), RAMET_OPTIONS(ramet_source_options, .format = "tar"), &rows, &test_err);
    return sample_digest_rows(session, status, &rows);
}

static ramet_status use_words(sample_session *session) {
    struct ArrowSchema schema = {0};
    ramet_value *value = NULL;
    char *text = NULL;
    size_t len;
    ramet_status status = ramet_schema_parse("a:list<float32>,b:date", &schema, &test_err);
    if (status == RAMET_OK)
        status =
            ramet_value_parse("{\"a\":[0.1],\"b\":\"2024-01-31\"}", &schema, &value, &test_err);
    if (status == RAMET_OK) status = ramet_value_text(value, &schema, &text, &len, &test_err);
    ramet_value_free(value);
    if (schema.release) schema.release(&schema);
    return sample_digest_text(session, status, &text);
}

static void reading(void **state) {
    make_inputs(*state);
    sweep((sample_operation[]){{"CSV", read_csv, NULL},
                               {"JSON", read_json, NULL},
                               {"a media folder", read_media, NULL},
                               {"shards", read_shards, NULL},
                               {"tar", read_tars, NULL},
                               {"zip", read_zip, NULL},
                               {"words", use_words, NULL},
                               {NULL, NULL, NULL}});
}

static ramet_status import(sample_session *session, const char *table, const char *name,
                           const ramet_import_options *options) {
    ramet_source *source = NULL;
    const char *path = path_of(name);
    ramet_status status = ramet_source_open(&path, 1, NULL, &source, &test_err);
    if (status == RAMET_OK) {
        status =
            ramet_store_import(session->store, table, source, options,
                               RAMET_OPTIONS(ramet_write_options, .evolve = true), NULL, &test_err);
    }
    ramet_source_close(source);
    return status;
}

static ramet_status import_folder(sample_session *session) {
    return import(session, "files", "media/train/cat", NULL);
}

static ramet_status import_edits(sample_session *session) {
    return import(session, "t", "edits.jsonl",
                  RAMET_OPTIONS(ramet_import_options, .mode = RAMET_UPSERT));
}

static ramet_status sync_edits(sample_session *session) {
    return import(session, "t", "edits.jsonl", RAMET_OPTIONS(ramet_import_options, .sync = true));
}

static void importing(void **state) {
    make_inputs(*state);
    sweep((sample_operation[]){{"a new table", import_folder, NULL},
                               {"uneven rows", import_edits, NULL},
                               {"a sync", sync_edits, NULL},
                               {NULL, NULL, NULL}});
}

static ramet_status export(sample_session *session, const char *format, const char *columns) {
    char *report = NULL;
    const char *names[] = {"id", columns};
    ramet_status status = ramet_table_export(
        session->table, path_of("out/"),
        RAMET_OPTIONS(ramet_read_options, .columns = names, .column_count = 2, .where = "id = 4"),
        RAMET_OPTIONS(ramet_export_options, .format = format), &report, &test_err);
    return sample_digest_text(session, status, &report);
}

static void remove_shards(sample_session *session) {
    (void)session;
    unlink(path_of("out/part-00000.tar"));
}

static ramet_status export_tar(sample_session *session) { return export(session, "tar", "v"); }
static ramet_status export_media(sample_session *session) { return export(session, "media", "v"); }

static int add_to_digest(void *session, const void *src, size_t len) {
    sample_digest_value(session, &(ramet_value){RAMET_VALUE_BINARY, .as.bytes = {src, len}});
    return 0;
}

static ramet_status write_csv(sample_session *session) {
    struct ArrowArrayStream rows;
    ramet_status status = ramet_table_scan(session->table, NULL, &rows, &test_err);
    if (status != RAMET_OK) return status;
    return ramet_file_write_with(&rows,
                                 RAMET_OPTIONS(ramet_export_options, .format = "csv",
                                               .write = add_to_digest, .context = session),
                                 &test_err);
}

static void exporting(void **state) {
    folder = *state;
    sweep((sample_operation[]){{"a WebDataset", export_tar, remove_shards},
                               {"a media folder", export_media, NULL},
                               {"CSV", write_csv, NULL},
                               {NULL, NULL, NULL}});
}

int main(void) {
    const struct CMUnitTest tests[] = {FOLDER_TEST(reading), FOLDER_TEST(importing),
                                       FOLDER_TEST(exporting)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
