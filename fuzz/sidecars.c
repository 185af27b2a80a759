/* Key, secondary and text indexes, and blob lists. An input is a byte for the kind, a u16 for the
 * length of the footer, and the file. */
#include <stdio.h>

#include "arrow/value.h"
#include "index/keys.h"
#include "index/sections.h"
#include "index/text.h"
#include "support/harness.h"
#include "support/sim_storage.h"

#define ROOT "/store"

enum { ROWS = 1500, PROBES = 4 };
typedef enum { ASCENDING, SCATTERED, BTREE, TEXT, PAYLOADS, SPAN, KIND_COUNT } sidecar_kind;

static const rt_file_kind FILE_KINDS[] = {RT_FILE_KEYS, RT_FILE_KEYS,     RT_FILE_SECONDARY,
                                          RT_FILE_TEXT, RT_FILE_PAYLOADS, RT_FILE_SPAN};

static sim_storage *sim;
static rt_bases *bases;
static rt_column *ascending;
static rt_keys probes;

static void path_of(const rt_file_ref *ref, char path[128]) {
    (void)snprintf(path, 128, ROOT "/%s", rt_file_path_of(ref->kind, ref->id).text);
}

static ramet_value value_of(sidecar_kind kind, size_t row, rt_arena *arena) {
    static const char *const TEXTS[] = {"red cat", "a cat, a dog", "", "\xe6\x9d\xb1\xe4\xba\xac"};
    size_t number = kind == ASCENDING ? row * 3 : row * 7919 % ROWS * 3;
    if (kind <= BTREE) return (ramet_value){.kind = RAMET_VALUE_INT, .as.integer = (int64_t)number};
    rt_bytes text = rt_str(TEXTS[row % RT_COUNT(TEXTS)]);
    if (kind == TEXT)
        return (ramet_value){.kind = RAMET_VALUE_STRING, .as.bytes = {text.data, text.len}};
    uint64_t *digest = rt_arena_alloc(arena, 2, sizeof *digest);
    *digest = row;
    const ramet_value fields[] = {
        {RAMET_VALUE_INT, "kind", .as.integer = 1 + (int64_t)(row % 3)},
        {RAMET_VALUE_BINARY, "base", .as.bytes = {&bases->own, sizeof(rt_id)}},
        {RAMET_VALUE_STRING, "path", .as.bytes = {row % 2 ? "a.blob" : "b.blob", 6}},
        {RAMET_VALUE_INT, "position", .as.integer = (int64_t)number},
        {RAMET_VALUE_INT, "size", .as.integer = 3},
        {RAMET_VALUE_BINARY, "digest", .as.bytes = {digest, sizeof(rt_digest)}},
        {RAMET_VALUE_BINARY, "data", .as.bytes = {"", 0}}};
    const void *items = rt_arena_copy(arena, (rt_bytes){(const uint8_t *)fields, sizeof fields});
    return (ramet_value){.kind = RAMET_VALUE_STRUCT, .as.list = {items, RT_COUNT(fields)}};
}

static rt_column *column_of(sidecar_kind kind, size_t rows) {
    rt_arena arena = {0};
    ramet_value *values = rt_arena_alloc(&arena, rows, sizeof *values);
    const ramet_value **pointers = rt_arena_alloc(&arena, rows, sizeof *pointers);
    for (size_t row = 0; row < rows; row++) {
        values[row] = value_of(kind, row, &arena);
        pointers[row] = &values[row];
    }
    rt_field field = {.name = "x",
                      .type = kind == PAYLOADS ? rt_descriptor_type()
                                               : rt_type_of(kind == TEXT ? RT_STRING : RT_INT32)};
    rt_column *column;
    CHECK_OK(rt_column_from_values(&field, pointers, rows, &column, NULL, &test_err));
    rt_arena_release(&arena);
    return column;
}

static rt_sidecar build_sections(rt_column *column, rt_staging *staging) {
    enum { SECTION_KEYS = 400 };
    rt_keys keys = {0};
    rt_sections_writer writer;
    rt_sidecar sidecar;
    CHECK_OK(rt_keys_add(&keys, &column, 1, &test_err));
    CHECK_OK(rt_sections_start(&writer, staging, 2, &test_err));
    for (size_t row = 0; row < column->length; row++) {
        if (row % SECTION_KEYS == 0) CHECK_OK(rt_sorted_filter(&writer.entries, 8, &test_err));
        CHECK_OK(rt_sorted_add_row(&writer.entries, rt_keys_at(&keys, row), row, &test_err));
        if ((row + 1) % SECTION_KEYS == 0 || row + 1 == column->length)
            CHECK_OK(rt_sections_cut(&writer, &test_err));
    }
    CHECK_OK(rt_sections_finish(&writer, (rt_bytes){0}, &sidecar, &test_err));
    rt_sections_release(&writer);
    rt_keys_release(&keys);
    return sidecar;
}

static rt_sidecar build(sidecar_kind kind, rt_column *column, rt_staging *staging) {
    rt_sidecar sidecar;
    if (kind == SPAN) return build_sections(column, staging);
    if (kind <= SCATTERED) {
        rt_key_builder *builder;
        rt_key_index index;
        CHECK_OK(rt_key_builder_new(1, &builder, &test_err));
        CHECK_OK(rt_key_builder_add(builder, &column, &test_err));
        CHECK_OK(rt_key_builder_finish(builder, staging, NULL, NULL, &index, &test_err));
        CHECK(index.has_sidecar);
        sidecar = index.sidecar;
        rt_key_index_release(&index);
        rt_unref(builder);
        return sidecar;
    }
    rt_index_builder *builder;
    bool written;
    CHECK_OK((kind == BTREE  ? rt_secondary_builder_new
              : kind == TEXT ? rt_text_builder_new
                             : rt_payloads_builder_new)(&builder, &test_err));
    CHECK_OK(builder->add(builder, column, &test_err));
    CHECK_OK(builder->finish(builder, staging, &sidecar, &written, &test_err));
    CHECK(written);
    rt_unref(builder);
    return sidecar;
}

static void seed_sidecar(sidecar_kind kind, size_t rows) {
    rt_column *column = column_of(kind == SPAN ? ASCENDING : kind, rows);
    rt_staging staging = rt_staging_start(bases);
    rt_file_ref ref = build(kind, column, &staging).file;
    char path[128];
    path_of(&ref, path);
    rt_buf seed = {0};
    rt_put_u8(&seed, kind);
    rt_put(&seed, &ref.fingerprint.footer_bytes, sizeof(uint16_t));
    rt_put(&seed, sim_get(sim, path).data, ref.fingerprint.size);
    fuzz_seed(&seed);
    rt_staging_discard(&staging);
    rt_unref(column);
}

void fuzz_setup(void) {
    sim = sim_new(1);
    rt_storage *storage;
    CHECK_OK(rt_storage_open(ROOT, NULL, &storage, &test_err));
    CHECK_OK(rt_bases_new(rt_id_random(), storage, NULL, NULL, &bases, &test_err));
    rt_unref(storage);
    for (sidecar_kind kind = ASCENDING; kind < KIND_COUNT; kind++) {
        if (kind != ASCENDING) seed_sidecar(kind, 20);
        seed_sidecar(kind, kind == PAYLOADS ? ROWS / 4 : ROWS);
    }
    ascending = column_of(ASCENDING, ROWS);
    for (size_t i = 0; i < PROBES; i++) {
        rt_key_put_row(ascending, i * (ROWS - 1) / (PROBES - 1), true, &probes.bytes);
        CHECK_OK(rt_keys_close(&probes, &test_err));
    }
}

static ramet_status read_keys(void *context, uint64_t first, size_t count, rt_column **columns,
                              ramet_error *err) {
    (void)context;
    CHECK(first <= ROWS && count <= ROWS - first);
    return rt_column_slice(ascending, first, count, columns, err);
}

static void use_keys(const rt_sidecar *sidecar, rt_key_order order) {
    rt_key_index index = {order, rt_keys_at(&probes, 0), rt_keys_at(&probes, PROBES - 1), true,
                          *sidecar};
    rt_key_source source = {bases, &index, ROWS, 1, read_keys, NULL};
    uint32_t rows[PROBES];
    if (rt_keys_find_one(&source, rt_keys_at(&probes, 1), rows, &test_err) == RAMET_OK)
        CHECK(rows[0] < ROWS || rows[0] == RT_NO_ROW);
    if (rt_keys_find(&source, &probes, (uint32_t[]){3, 0, 2, 1}, PROBES, rows, &test_err) !=
        RAMET_OK)
        return;
    for (size_t i = 0; i < PROBES; i++) CHECK(rows[i] < ROWS || rows[i] == RT_NO_ROW);
}

static void use_btree(const rt_sidecar *sidecar) {
    const rt_key_range ranges[] = {{.high = rt_keys_at(&probes, 1)},
                                   {.low = rt_keys_at(&probes, 2), .no_high = true}};
    uint8_t mask[(ROWS + 7) / 8] = {0};
    bool complete;
    (void)rt_secondary_search(bases, sidecar, ranges, 2, ROWS, ROWS, mask, &complete, &test_err);
}

static void use_text(const rt_sidecar *sidecar, uint64_t rows) {
    const rt_text_index index = {bases, sidecar, rows, false};
    rt_lengths *lengths;
    if (rt_text_lengths(&index, &lengths, &test_err) != RAMET_OK) return;
    rt_matches *found = NULL;
    const rt_term term = {.word = rt_str("cat"), .forms.folded = rt_str("cat"), .typos = 1};
    if (rt_text_matches(&index, lengths, &term, &found, &test_err) == RAMET_OK) {
        for (size_t i = 0; i < found->count; i++) {
            CHECK(found->items[i].row < rows && found->items[i].frequency > 0);
            CHECK(i == 0 || found->items[i - 1].row < found->items[i].row);
        }
    }
    rt_unref(found);
    rt_unref(lengths);
}

static ramet_status visit(void *context, const rt_descriptor *blob, uint64_t row,
                          ramet_error *err) {
    (void)context;
    (void)row;
    (void)err;
    CHECK(rt_path_is_canonical(blob->path));
    return RAMET_OK;
}

static ramet_status offer(void *context, const rt_descriptor *blob, bool *done, ramet_error *err) {
    *done = false;
    return visit(context, blob, 0, err);
}

static void use_payloads(const rt_sidecar *sidecar) {
    bool done = false;
    (void)rt_payloads_find(bases, sidecar, (rt_digest){3, 0}, offer, NULL, &done, &test_err);
    (void)rt_payloads_each(bases, sidecar, visit, NULL, &test_err);
    (void)rt_payloads_objects(bases, sidecar, visit, NULL, &test_err);
}

void fuzz_one(rt_bytes input) {
    rt_in in = rt_in_of(input);
    uint8_t mode = rt_get_u8(&in);
    uint16_t footer_bytes;
    rt_get_into(&in, &footer_bytes, sizeof footer_bytes);
    if (in.failed || footer_bytes > in.len) return;
    sidecar_kind kind = mode % KIND_COUNT;
    rt_fingerprint fingerprint = {in.len, footer_bytes,
                                  rt_hash128(in.data + in.len - footer_bytes, footer_bytes)};
    rt_sidecar sidecar = {
        {.kind = FILE_KINDS[kind], .base = bases->own, .fingerprint = fingerprint},
        .first_row = mode / KIND_COUNT};
    char path[128];
    path_of(&sidecar.file, path);
    sim_set(sim, path, (rt_bytes){in.data, in.len});
    if (kind == ASCENDING) use_keys(&sidecar, RT_KEYS_ASCENDING);
    if (kind == SCATTERED || kind == SPAN) use_keys(&sidecar, RT_KEYS_SCATTERED);
    if (kind == BTREE) use_btree(&sidecar);
    if (kind == TEXT) use_text(&sidecar, 10), use_text(&sidecar, ROWS);
    if (kind == PAYLOADS) use_payloads(&sidecar);
    (void)rt_sidecar_check(bases, &sidecar, &test_err);
}
