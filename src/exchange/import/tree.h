/* Files by name: a folder on a disk, a prefix on S3, or the members of a zip archive. */
#ifndef RT_EXCHANGE_IMPORT_TREE_H
#define RT_EXCHANGE_IMPORT_TREE_H

#include "exchange/support.h"
#include "storage/storage.h"

/* Bytes that can be opened any number of times. It borrows its members. */
typedef struct {
    rt_storage *storage; /* NULL for a local file. */
    const char *path;
    bool partial; /* They are only `size` bytes of the file, from `position` on. */
    uint64_t position;
    uint64_t size;
} rt_place;

/* `label` becomes the file's name. */
ramet_status rt_place_open(const rt_place *place, const char *label, rt_file **out,
                           ramet_error *err);
/* Reads the `size` bytes that it was found to have. */
ramet_status rt_place_read(const rt_place *place, void *dst, ramet_error *err);

/* A temporary file without a name, which is gone with the process however that ends. All zero is
 * one that is not made yet. */
typedef struct {
    int fd;
    char path[32];
    uint64_t size;
} rt_spool;

ramet_status rt_spool_write(rt_spool *spool, const void *src, size_t len, ramet_error *err);
/* What was written from `position` on. */
rt_place rt_spool_place(const rt_spool *spool, uint64_t position);
void rt_spool_close(rt_spool *spool);

typedef struct {
    const char *name; /* Its path within the tree. */
    rt_place place;
    bool has_mtime;
    int64_t mtime_us;
} rt_tree_file;

typedef RT_VEC(rt_tree_file) rt_tree_files;

/* It borrows its members. */
typedef struct {
    const char *label;
    const char *folder;        /* NULL unless it is on a disk, where nothing is listed ahead. */
    const rt_tree_file *files; /* Otherwise these, in the byte order of their names... */
    size_t count;
    size_t skip;         /* ...which all start with this many bytes that do not count. */
    const char *pattern; /* If not NULL, a walk gives only the files that match this glob. */
} rt_tree;

/* Sorts the files, and copies them to the arena. */
ramet_status rt_tree_of(const char *label, rt_tree_files *files, rt_arena *arena, rt_tree *out,
                        ramet_error *err);
/* The subfolder in which the file `name` lies. */
ramet_status rt_tree_around(const rt_tree *tree, const char *name, rt_arena *arena, rt_tree *out,
                            ramet_error *err);
/* Spells a name as a walk would, in place. False if it leaves the tree. */
bool rt_tidy_name(char *name);
/* Whether there is a file of that name. */
bool rt_tree_has(const rt_tree *tree, const char *name);
/* The regular file that `name` means. On a disk it must lie under the folder, or under one of
 * `allowed`, which may be NULL. */
ramet_status rt_tree_find(const rt_tree *tree, const char *name, const rt_names *allowed,
                          rt_arena *arena, rt_tree_file *out, ramet_error *err);

/* Goes through the files in the byte order of their names. Of a folder on a disk, it lists only the
 * subfolders on the way to the current file. It starts zeroed but for the first four members. */
typedef struct {
    const rt_tree *tree;
    bool follow_links;
    const char *store; /* A folder to leave out, or NULL. */
    rt_notes *notes; /* For what is skipped. With NULL, it is not checked that files can be read. */

    bool started;
    size_t next;
    struct rt_listing *open;
    rt_buf path;
    size_t root_len;
    uint64_t store_device, store_inode;
    uint64_t links, specials, empty_folders;
} rt_tree_walk;

/* The file is valid until the next call. At the end it has no name. */
ramet_status rt_tree_walk_next(rt_tree_walk *walk, rt_tree_file *out, ramet_error *err);
void rt_tree_walk_close(rt_tree_walk *walk);

/* Unpacks a zip archive into the spool, and lists what it holds. */
ramet_status rt_zip_unpack(rt_file *file, rt_spool *spool, rt_arena *arena, rt_notes *notes,
                           rt_tree *out, ramet_error *err);

#endif
