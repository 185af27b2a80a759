/* The course of publishing a snapshot.
 *
 * 1. Pin a draft. It keeps the state, and every file that is written from here on.
 * 2. Choose and write the data and delete files. The caller adds the manifests.
 * 3. Write the record, and in one change of the catalog pin the snapshot and remove all drafts of
 *    its location. So of publishers that overlap one commits, and the others start again.
 * 4. Put its metadata file and the hint in the location. Whoever then finds a newer snapshot does
 *    the same for that one, so a slow publisher leaves no stale hint.
 * 5. Unpin the snapshots that are no longer kept, and sweep.
 *
 * A publisher may stop anywhere: readers have the snapshot before or the new one, and the next
 * publisher does what is left. */
#ifndef RT_PUBLISH_PUBLICATION_H
#define RT_PUBLISH_PUBLICATION_H

#include "publish/location.h"
#include "publish/parts.h"
#include "publish/sweep.h"

struct ramet_publication {
    rt_object object;
    rt_repo *repo;
    const rt_snapshot *state;
    rt_site site;
    rt_outline outline;
    rt_parts parts;
    rt_publication_pin pin;
    rt_published_record record;
    rt_buf bindings;
    rt_refs *refs;                /* With the draft. */
    rt_publication_pins others;   /* The snapshots of this location, and then of this table. */
    rt_published_record *records; /* Of those. */
    size_t earlier;               /* How many of them are of this location. */
    size_t kept;                  /* How many of those stay. */
    uint64_t bytes_written;
    uint64_t generation; /* Only the process that began it may give it up. */
    bool drafted;
    bool in_doubt; /* The record that pins it may have been written. */
    bool committed;
};

/* Checks the request, and writes nothing. Dropping the result gives up what is not committed. */
ramet_status rt_publication_new(rt_repo *repo, const rt_snapshot *state, const rt_table *table,
                                const char *branch, const ramet_publish_options *options,
                                ramet_publication **out, ramet_error *err);
/* Steps 1 and 2. With `is_head`, it is RAMET_CONFLICT if a later state has been published. */
ramet_status rt_publication_begin(ramet_publication *job, const ramet_publish_options *options,
                                  bool is_head, ramet_error *err);
/* What ramet_table_publish() reports. */
ramet_status rt_publication_plan(const ramet_publication *job, const char *branch, char **report,
                                 ramet_error *err);
ramet_status rt_publication_add(ramet_publication *job, const char *name, rt_bytes content,
                                ramet_error *err);
/* Steps 3, 4 and 5. */
ramet_status rt_publication_commit(ramet_publication *job, rt_bytes metadata, ramet_error *err);
ramet_status rt_publication_show(const ramet_publication *job, rt_bytes metadata, ramet_error *err);
ramet_status rt_publication_trim(ramet_publication *job, ramet_error *err);

/* Ends the publication at a location, and adds to the counts. RAMET_NOT_FOUND if there is none. */
ramet_status rt_unpublish(rt_repo *repo, const rt_site *site, size_t *pins, rt_swept *swept,
                          ramet_error *err);

#endif
