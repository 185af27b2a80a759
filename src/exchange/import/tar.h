/* The regular files of a tar archive, in order. A hard link counts as a copy of its target. */
#ifndef RT_EXCHANGE_IMPORT_TAR_H
#define RT_EXCHANGE_IMPORT_TAR_H

#include "exchange/import/unpack.h"

/* It starts zeroed but for the first three members, and must not be moved. */
typedef struct {
    const rt_place *place;
    const char *label;
    bool shown; /* As for rt_unpacker_open(). */

    /* The current file. It has no name at the end. */
    const char *name;
    uint64_t size;
    const char *target;      /* Of a hard link. */
    uint64_t symbolic_links; /* How many were passed over. */

    rt_unpacker *stream;
    struct archive *archive;
    ramet_status status; /* Of a read that it asked for. */
    ramet_error error;
    /* From the first hard link on: the content of each, in order. */
    rt_spool spool;
    RT_VEC(rt_place) linked;
    size_t links;
} rt_tar;

ramet_status rt_tar_next(rt_tar *tar, ramet_error *err);
/* Appends the current file's content. */
ramet_status rt_tar_read(rt_tar *tar, rt_buf *out, ramet_error *err);
void rt_tar_close(rt_tar *tar);

#endif
