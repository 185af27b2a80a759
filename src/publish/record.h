/* What the store remembers of one published snapshot: the files that it needs, and enough about
 * them for a later one to use them again. */
#ifndef RT_PUBLISH_RECORD_H
#define RT_PUBLISH_RECORD_H

#include "publish/pins.h"

/* Every published file that may hold a value of a row lies under this, by table. */
#define RT_PUBLISHED_FOLDER "published/"

enum { RT_PUBLISHED_NAME_BYTES = 100 };

typedef struct {
    char text[sizeof RT_PUBLISHED_FOLDER + 17 + RT_PUBLISHED_NAME_BYTES];
} rt_published_key;

/* With "" for a name, the table's folder. */
rt_published_key rt_published_key_of(uint64_t table, const char *name);

/* These numbers are stored. */
typedef enum {
    RT_PUBLISHED_SEGMENT,
    RT_PUBLISHED_COPY,
    RT_PUBLISHED_DELETES,
    RT_PUBLISHED_MANIFEST,
    RT_PUBLISHED_KINDS
} rt_published_kind;

/* All of it is borrowed. */
typedef struct {
    rt_published_kind kind;
    const char *name; /* In the table's folder; for a segment, its absolute location. */
    uint64_t rows;
    rt_fingerprint fingerprint; /* The "footer" of a manifest is all of it. */
    rt_digest source;           /* Of what a copy or a delete file was made from. */
    uint64_t snapshot;          /* The snapshot that added it, and its sequence number. */
    uint64_t sequence;
    rt_bytes column_ids; /* Of a copy: a u64 for each column. */
    rt_bytes omitted;    /* Of a copy of a segment: the bitmap of the rows that it lacks. */
} rt_published_file;

/* All zero is empty, and stands for one that cannot be read. */
typedef struct {
    uint64_t snapshot;
    const char *root;  /* Where the store lay. */
    rt_bytes bindings; /* For each base, its id and the hash of its location. */
    RT_VEC(rt_published_file) files;
    rt_bytes metadata; /* Iceberg's JSON. */
    rt_buffer bytes;
    rt_arena arena;
} rt_published_record;

void rt_published_record_release(rt_published_record *record);
void rt_published_records_free(rt_published_record *records, size_t count);

rt_published_key rt_published_record_key(const rt_publication_pin *pin);
void rt_published_record_encode(const rt_published_record *record, rt_buf *out);
/* Gives a record for each pin. That of a draft, or one that is gone or damaged, is empty. */
ramet_status rt_published_records_load(rt_storage *storage, const rt_publication_pin *pins,
                                       size_t count, rt_published_record **out, ramet_error *err);

void rt_published_bindings_encode(const rt_bases *bases, rt_buf *out);
/* Whether the locations in a record's files are still those of `bases`. */
bool rt_published_record_is_in_place(const rt_published_record *record, const rt_bases *bases);

#endif
