/* The state of a sim, which its back end works on. Every function here needs the mutex held. */
#ifndef RT_TEST_SIM_STORAGE_WORLD_H
#define RT_TEST_SIM_STORAGE_WORLD_H

#include <pthread.h>

#include "support/sim_storage.h"

typedef struct sim_client sim_client;
typedef struct sim_lock sim_lock;

typedef struct {
    size_t refs;
    uint8_t *bytes; /* What reads see. */
    uint8_t *saved; /* What is on the medium. */
    bool *dirty;    /* For each sector. */
    size_t size;
    size_t saved_size;
    size_t capacity;
    uint64_t failed_syncs;
    bool shared_page;
    const sim_lock *holder;
} sim_inode;

typedef struct {
    char *path;
    sim_inode *inode; /* Either may be NULL. */
    sim_inode *saved;
} sim_name;

typedef struct {
    sim_storage settings;
    atomic_size_t refs;
    pthread_mutex_t mutex; /* Recursive, for the hook's sake. */
    uint64_t rng;
    sim_name *names; /* Sorted. */
    size_t name_count;
    sim_client *clients;
    sim_lock *locks;
    bool in_hook;
    sim_fault scheduled;
    uint64_t successes;
    bool happened;
} sim_world;

struct sim_client {
    rt_storage storage;
    sim_world *world;
    sim_client *next;
    int process;
    bool dead;
    char uri[];
};

struct sim_lock {
    rt_disk_lock lock;
    sim_client *client;
    sim_lock *next;
    sim_inode *inode;
    pthread_t thread; /* That took it. */
    _Alignas(16) uint8_t dead_page[RT_DISK_PAGE_BYTES];
    char path[];
};

/* A new client of `world`. */
ramet_status sim_open_client(sim_world *world, const char *uri, rt_storage **out, ramet_error *err);
/* Must be called without the mutex. */
void sim_world_unref(sim_world *world);
/* Counts an operation and decides its fault. Only SIM_POWER_CUT has been carried out on return. */
sim_fault sim_next_fault(sim_world *world, sim_op op, const char *path);

sim_inode *sim_inode_new(void);
sim_inode *sim_inode_ref(sim_inode *inode);
void sim_inode_unref(sim_inode *inode);
void sim_inode_write(sim_inode *inode, uint64_t offset, rt_bytes bytes);
/* A sync that `fails` saves only some sectors. */
void sim_inode_sync(sim_world *world, sim_inode *inode, bool fails);

/* The index of the first name that is not before `path`. */
size_t sim_name_index(const sim_world *world, const char *path);
sim_inode *sim_lookup(const sim_world *world, const char *path);
/* Points a name at `inode`, or removes it if that is NULL. */
void sim_bind(sim_world *world, const char *path, sim_inode *inode, bool durable);
/* Saves the names in the folder that holds `path`. */
void sim_sync_folder(sim_world *world, const char *path);
bool sim_has_room(const sim_world *world, size_t extra);

#endif
