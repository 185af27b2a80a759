#include "index/kinds.h"

#include "base/limits.h"
#include "index/language.h"
#include "index/tokens.h"

bool rt_holds_vectors(const rt_type *type) {
    if (type->id != RT_FIXED_LIST && type->id != RT_LIST && type->id != RT_LARGE_LIST) return false;
    const rt_type *item = type->children[0].type;
    return rt_is_float(item->id) || item->id == RT_INT8 || item->id == RT_UINT8;
}

static bool holds_short_vectors(const rt_type *type) {
    return rt_holds_vectors(type) &&
           (type->id != RT_FIXED_LIST || type->size <= RT_MAX_INDEX_DIMENSIONS);
}

static bool is_metric(rt_bytes parameters) {
    return parameters.len == 1 && parameters.data[0] <= RAMET_METRIC_DOT;
}

static const rt_index_kind KINDS[] = {
    [RAMET_INDEX_BTREE] = {"btree", RT_FILE_SECONDARY, rt_secondary_supports,
                           "its values have no order", rt_secondary_builder_new, NULL},
    [RAMET_INDEX_TEXT] = {"text", RT_FILE_TEXT, rt_holds_text,
                          "that takes a string type, or lists of one", rt_text_builder_new,
                          rt_language_known},
    [RAMET_INDEX_VECTOR] = {"vector", RT_FILE_INDEX, holds_short_vectors,
                            "that takes lists of up to 8,192 floats, int8 or uint8", NULL,
                            is_metric},
};

const rt_index_kind *rt_index_kind_of(unsigned kind) {
    return kind < RT_COUNT(KINDS) ? &KINDS[kind] : NULL;
}

/* Such an index is stored as one bit. */
static bool is_plain(const rt_index *index) {
    return index->kind <= RAMET_INDEX_TEXT && index->path.len == 0 && index->parameters.len == 0;
}

const rt_index_kind *rt_index_served(const rt_index *index) {
    const rt_index_kind *kind = rt_index_kind_of(index->kind);
    return kind && (kind->knows ? kind->knows(index->parameters) : index->parameters.len == 0)
               ? kind
               : NULL;
}

rt_sidecar_name rt_index_sidecar(const rt_index *index) {
    if (is_plain(index)) return (rt_sidecar_name){KINDS[index->kind].file, 0};
    uint64_t of_path = rt_hash64(index->path.data, index->path.len, index->kind);
    return (rt_sidecar_name){RT_FILE_INDEX,
                             rt_hash64(index->parameters.data, index->parameters.len, of_path) | 1};
}

static int compare(const rt_index *a, const rt_index *b) {
    return a->kind != b->kind ? a->kind - b->kind : rt_bytes_compare(a->path, b->path);
}

const rt_index *rt_indexes_find(const rt_indexes *list, const rt_index *like) {
    for (size_t i = 0; i < rt_indexes_count(list); i++) {
        if (compare(&list->items[i], like) == 0) return &list->items[i];
    }
    return NULL;
}

bool rt_indexes_have(const rt_indexes *list, const rt_index *index) {
    const rt_index *found = rt_indexes_find(list, index);
    return found && rt_bytes_equal(found->parameters, index->parameters);
}

bool rt_indexes_equal(const rt_indexes *a, const rt_indexes *b) {
    for (size_t i = 0; i < rt_indexes_count(a); i++) {
        if (!rt_indexes_have(b, &a->items[i])) return false;
    }
    return rt_indexes_count(a) == rt_indexes_count(b);
}

static rt_bytes copy_to(uint8_t **room, rt_bytes bytes) {
    rt_copy(*room, bytes.data, bytes.len);
    *room += bytes.len;
    return (rt_bytes){*room - bytes.len, bytes.len};
}

/* Puts a copy of `items` in place of `list`, from which they may borrow. */
static ramet_status replace(const rt_indexes **list, const rt_index *items, size_t count,
                            ramet_error *err) {
    size_t bytes = sizeof(rt_indexes) + count * sizeof *items;
    for (size_t i = 0; i < count; i++) bytes += items[i].path.len + items[i].parameters.len;
    rt_indexes *copy = count ? rt_object_new(bytes, NULL) : NULL;
    if (count && !copy) return rt_no_memory(err);
    uint8_t *room = copy ? (uint8_t *)&copy->items[count] : NULL;
    for (size_t i = 0; i < count; i++) {
        rt_index *index = &copy->items[copy->count++];
        index->kind = items[i].kind;
        index->path = copy_to(&room, items[i].path);
        index->parameters = copy_to(&room, items[i].parameters);
    }
    rt_unref(*list);
    *list = copy;
    return RAMET_OK;
}

ramet_status rt_indexes_add(const rt_indexes **list, const rt_index *index, ramet_error *err) {
    size_t count = rt_indexes_count(*list);
    if (count == RT_MAX_COLUMN_INDEXES) {
        return rt_fail(err, RAMET_INVALID, "a column has at most %d indexes",
                       RT_MAX_COLUMN_INDEXES);
    }
    rt_index items[RT_MAX_COLUMN_INDEXES];
    size_t place = 0;
    for (size_t i = 0; i < count; i++) {
        bool before = compare(&(*list)->items[i], index) < 0;
        items[i + !before] = (*list)->items[i];
        place += before;
    }
    items[place] = *index;
    return replace(list, items, count + 1, err);
}

ramet_status rt_indexes_remove(const rt_indexes **list, const rt_index *index, ramet_error *err) {
    rt_index items[RT_MAX_COLUMN_INDEXES];
    size_t count = 0;
    for (size_t i = 0; i < rt_indexes_count(*list); i++) {
        if (compare(&(*list)->items[i], index) != 0) items[count++] = (*list)->items[i];
    }
    return replace(list, items, count, err);
}

/* The stored byte has a bit for each plain kind, or else only this one, and then records follow. */
enum { RECORDS = 4 };

bool rt_indexes_need_records(const rt_indexes *list) {
    for (size_t i = 0; i < rt_indexes_count(list); i++) {
        if (!is_plain(&list->items[i])) return true;
    }
    return false;
}

void rt_indexes_encode(const rt_indexes *list, rt_buf *out) {
    if (!rt_indexes_need_records(list)) {
        uint8_t bits = 0;
        for (size_t i = 0; i < rt_indexes_count(list); i++) bits |= 1U << list->items[i].kind;
        rt_put_u8(out, bits);
        return;
    }
    rt_put_u8(out, RECORDS);
    rt_put_varint(out, list->count);
    for (size_t i = 0; i < list->count; i++) {
        rt_put_u8(out, list->items[i].kind);
        rt_put_bytes(out, list->items[i].path);
        rt_put_bytes(out, list->items[i].parameters);
    }
}

ramet_status rt_indexes_decode(rt_in *in, const rt_indexes **out, ramet_error *err) {
    rt_index items[RT_MAX_COLUMN_INDEXES];
    uint8_t bits = rt_get_u8(in);
    size_t count = bits == RECORDS ? rt_get_count(in, 3) : 0;
    if (bits > RECORDS || count > RT_MAX_COLUMN_INDEXES) rt_in_fail(in);
    for (size_t i = 0; i < count && !in->failed; i++) {
        items[i].kind = rt_get_u8(in);
        items[i].path = rt_get_bytes(in);
        items[i].parameters = rt_get_bytes(in);
        if (i > 0 && compare(&items[i - 1], &items[i]) >= 0) rt_in_fail(in);
    }
    *out = NULL;
    if (in->failed) return RAMET_OK;
    for (unsigned kind = 0; kind <= RAMET_INDEX_TEXT; kind++) {
        if (bits >> kind & 1) items[count++] = (rt_index){.kind = (uint8_t)kind};
    }
    return replace(out, items, count, err);
}
