/* Makes a table, writes a row with a payload, and reads it back. */
#include <stdio.h>

#include <ramet.h>

/* Ramet only borrows a schema, so this one can be static. */
static void keep(struct ArrowSchema *schema) { (void)schema; }

static struct ArrowSchema id = {.format = "l", .name = "id", .release = keep};
static struct ArrowSchema photo = {.format = "z", .name = "photo", .release = keep};
static struct ArrowSchema *columns[] = {&id, &photo};
static struct ArrowSchema schema = {
    .format = "+s", .n_children = 2, .children = columns, .release = keep};

static ramet_status open_pets(ramet_store *store, ramet_table **table, ramet_error *err) {
    const char *key = "id";
    ramet_blob_column blob = {.column = "photo"};
    ramet_status status =
        ramet_store_create_table(store, "pets", &schema,
                                 RAMET_OPTIONS(ramet_table_options, .key = &key, .key_count = 1,
                                               .blobs = &blob, .blob_count = 1),
                                 NULL, NULL, err);
    if (status != RAMET_OK && status != RAMET_EXISTS) return status;
    return ramet_table_open(store, "pets", table, err);
}

int main(int argc, char **argv) {
    ramet_value cells[] = {{RAMET_VALUE_INT, "id", .as.integer = 7},
                           {RAMET_VALUE_BINARY, "photo", .as.bytes = {"whiskers", 8}}};
    ramet_value row = {RAMET_VALUE_STRUCT, .as.list = {cells, 2}};
    ramet_error err;
    ramet_store *store = NULL;
    ramet_table *table = NULL;
    ramet_blob *blob = NULL;
    ramet_commit commit;
    char bytes[9] = "";

    ramet_status status = ramet_store_open(argc > 1 ? argv[1] : "pets.ramet", NULL, &store, &err);
    if (status == RAMET_OK) status = open_pets(store, &table, &err);
    if (status == RAMET_OK)
        status = ramet_table_write_rows(table, RAMET_UPSERT, &row, 1, NULL, &commit, &err);
    if (status == RAMET_OK)
        status = ramet_table_open_blobs(table, &cells[0], 1, "photo", &blob, &err);
    if (status == RAMET_OK) status = ramet_blob_read(blob, 0, bytes, 8, &err);
    if (status == RAMET_OK) {
        printf("version %llu: %s\n", (unsigned long long)commit.version, bytes);
    } else {
        fprintf(stderr, "%s\n", err.message);
    }
    ramet_blob_close(blob);
    ramet_table_close(table);
    ramet_store_close(store);
    return status != RAMET_OK;
}
