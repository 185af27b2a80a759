/* A disk and an S3 in memory, with faults. With one thread, a seed replays everything exactly.
 *
 * While a sim exists, rt_storage_open() gives "s3://..." its S3 and any other URI its disk. A
 * file's path is that URI, a slash and its key, so one sim holds any number of stores.
 *
 * The disk promises only what POSIX does. A power cut keeps or drops each unsynced sector and each
 * unsynced name by itself, and may tear a sector. A failed sync loses track of the unsynced
 * sectors, as Linux does: they read back, and no later sync saves them. Each file that is open then
 * learns of it at its next sync. Folders are not modelled.
 */
#ifndef RT_TEST_SIM_STORAGE_H
#define RT_TEST_SIM_STORAGE_H

#include "storage/disk.h"

typedef enum {
    SIM_OPEN, /* On the disk only, as are the next four. */
    SIM_LOCK,
    SIM_SYNC,
    SIM_SYNC_FOLDER,
    SIM_RENAME,
    SIM_READ,  /* On S3, a GET or a HEAD. */
    SIM_WRITE, /* On S3, a PUT. */
    SIM_LIST,
    SIM_REMOVE,
    SIM_OP_COUNT
} sim_op;

typedef enum {
    SIM_NO_FAULT,
    SIM_FAIL, /* The operation fails. A write may be partly done, and a PUT may have landed. */
    SIM_LOSE_REPLY, /* A PUT on S3 lands, and is sent again as the next operation. */
    SIM_KILL,       /* The calling process dies before the operation, or partway through a write. */
    SIM_KILL_AFTER, /* It dies with the operation done. */
    SIM_POWER_CUT   /* The power fails before the operation. */
} sim_fault;

/* Runs before each operation, apart from those that it makes itself. Other threads wait
 * meanwhile, so a hook that uses other handles needs rt_env.single_threaded. */
typedef sim_fault (*sim_hook_fn)(void *context, sim_op op, const char *path);

/* Tests read and set these between calls, or in the hook. */
typedef struct {
    int process; /* Storage that is opened from now on belongs to this process. */
    sim_hook_fn hook;
    /* For clients that take turns on one thread: others may run now, before an operation, or must,
     * because this one is `blocked` on a lock. */
    void (*yield)(void *context, bool blocked);
    void (*changed)(void *context, const char *path); /* After a write, a PUT or a rename. */
    void *hook_context;                               /* For all three. */
    uint64_t capacity; /* Bytes that the disk holds; 0 for no limit. */

    uint64_t operations;
    uint64_t counts[SIM_OP_COUNT];
    uint64_t bytes_read;
    uint64_t bytes_written;

    /* Sabotage, to prove that a test notices. */
    bool ignore_log_syncs;
    bool ignore_folder_syncs;
    bool markers_delete; /* Writing an expired log file's marker removes the file instead. */
} sim_storage;

/* Sets rt_env.open_storage until sim_free(). Handles may be closed after that. */
sim_storage *sim_new(uint64_t seed);
void sim_free(sim_storage *sim);
void sim_reset_counts(sim_storage *sim);

/* Gives `fault` to the operation after the next `successes`, once. */
void sim_schedule(sim_storage *sim, uint64_t successes, sim_fault fault);
/* Stops that, and says whether it happened. */
bool sim_fault_happened(sim_storage *sim);

/* Drops the locks of the storage that `process` has open, fails all its later operations, and cuts
 * it off from shared pages. Storage that the process opens afterwards works. A dead handle can
 * still answer from memory, so tests should only close it. */
void sim_kill(sim_storage *sim, int process);
/* Kills every process, loses some of what is unsynced, and leaves old or random shared pages. */
void sim_power_cut(sim_storage *sim);

/* These are no operations: they are not counted, never fail, and what they change is durable. */

/* A file's bytes, valid until it changes. Their `data` is NULL if there is no such file. */
rt_bytes sim_get(sim_storage *sim, const char *path);
/* Bytes whose `data` is NULL remove the file. Files that are open keep their old bytes. */
void sim_set(sim_storage *sim, const char *path, rt_bytes bytes);
void sim_flip(sim_storage *sim, const char *path, uint64_t bit);
/* The path of file number `index` among those that start with `prefix`, in order, or NULL. */
const char *sim_path(sim_storage *sim, const char *prefix, size_t index);
/* Copies every file under the URI `from`, as a sync tool would. */
void sim_copy(sim_storage *sim, const char *from, const char *to);

#endif
