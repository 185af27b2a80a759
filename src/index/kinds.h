/* What an index is: a record of kind, path and parameters, which a column keeps.
 *
 * A store may hold records that only a newer build can serve. They are carried along untouched, and
 * their sidecars are neither read nor built, which is safe because rows that no sidecar covers are
 * always searched directly. */
#ifndef RT_INDEX_KINDS_H
#define RT_INDEX_KINDS_H

#include "index/index.h"

enum { RT_MAX_COLUMN_INDEXES = 256 };

/* A column has at most one of each kind and path. */
typedef struct {
    uint8_t kind;        /* A ramet_index_kind, or a newer one. */
    rt_bytes path;       /* Field names as rt_put_string() writes them; empty for the column. */
    rt_bytes parameters; /* The kind's own; empty for its defaults. */
} rt_index;

typedef struct {
    const char *name;
    rt_file_kind file;
    bool (*supports)(const rt_type *type);
    const char *rule; /* Why another type is refused. */
    /* NULL if its files are not written with each segment, but for many together. */
    ramet_status (*builder_new)(rt_index_builder **out, ramet_error *err);
    bool (*knows)(rt_bytes parameters); /* NULL if it has none. */
} rt_index_kind;

/* Whether it is a list of floats, int8 or uint8. */
bool rt_holds_vectors(const rt_type *type);

/* A vector index has one byte of parameters. */
static inline ramet_metric rt_index_metric(const rt_index *index) {
    return (ramet_metric)index->parameters.data[0];
}

/* NULL if this build has no such kind. */
const rt_index_kind *rt_index_kind_of(unsigned kind);
/* The kind of an index that this build can read and build; otherwise NULL. */
const rt_index_kind *rt_index_served(const rt_index *index);

/* How a segment names an index's sidecar, beside the column. */
typedef struct {
    rt_file_kind kind;
    uint64_t variant; /* Of the whole record; 0 for a plain btree or text index. */
} rt_sidecar_name;

rt_sidecar_name rt_index_sidecar(const rt_index *index);

/* The indexes of a column, by kind and then path. Immutable and shared. NULL is the empty list, and
 * no other list is empty. */
typedef struct {
    rt_object object;
    size_t count;
    rt_index items[];
} rt_indexes;

static inline size_t rt_indexes_count(const rt_indexes *list) { return list ? list->count : 0; }

/* The one with the kind and path of `like`, or NULL. */
const rt_index *rt_indexes_find(const rt_indexes *list, const rt_index *like);
/* Whether it has that very record, parameters included. */
bool rt_indexes_have(const rt_indexes *list, const rt_index *index);
bool rt_indexes_equal(const rt_indexes *a, const rt_indexes *b);
/* Each replaces the reference in `list`, unless it fails. The first needs the kind and path of
 * `index` to be absent, and the second present. */
ramet_status rt_indexes_add(const rt_indexes **list, const rt_index *index, ramet_error *err);
ramet_status rt_indexes_remove(const rt_indexes **list, const rt_index *index, ramet_error *err);

/* Whether its stored form needs RT_CAN_INDEX_RECORDS. */
bool rt_indexes_need_records(const rt_indexes *list);
void rt_indexes_encode(const rt_indexes *list, rt_buf *out);
/* Fails `in` on a malformed list. */
ramet_status rt_indexes_decode(rt_in *in, const rt_indexes **out, ramet_error *err);

#endif
