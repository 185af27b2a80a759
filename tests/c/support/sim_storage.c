/* A sim's files and faults. Its memory comes from the C library, so allocation sweeps pass it by.
 */
#include <stdio.h>
#include <stdlib.h>

#include "support/check.h"
#include "support/sim_storage_world.h"

#include "base/env.h"

enum { SECTOR = 512 };

static sim_world *current;

static void *resize(void *memory, size_t old_size, size_t size) {
    uint8_t *bytes = realloc(memory, size);
    if (!bytes) abort();
    memset(bytes + old_size, 0, size - old_size);
    return bytes;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

sim_inode *sim_inode_new(void) {
    sim_inode *inode = sim_inode_ref(resize(NULL, 0, sizeof *inode));
    sim_inode_write(inode, 0, rt_str(""));
    return inode;
}

sim_inode *sim_inode_ref(sim_inode *inode) {
    if (inode) inode->refs++;
    return inode;
}

void sim_inode_unref(sim_inode *inode) {
    if (!inode || --inode->refs > 0) return;
    free(inode->bytes);
    free(inode->saved);
    free(inode->dirty);
    free(inode);
}

void sim_inode_write(sim_inode *inode, uint64_t offset, rt_bytes bytes) {
    size_t end = offset + bytes.len;
    if (end >= inode->capacity) {
        size_t capacity = RT_MAX(2 * inode->capacity, (end / SECTOR + 1) * SECTOR);
        inode->bytes = resize(inode->bytes, inode->capacity, capacity);
        inode->saved = resize(inode->saved, inode->capacity, capacity);
        inode->dirty = resize(inode->dirty, inode->capacity / SECTOR, capacity / SECTOR);
        inode->capacity = capacity;
    }
    rt_copy(inode->bytes + offset, bytes.data, bytes.len);
    for (size_t i = offset / SECTOR; bytes.len && i * SECTOR < end; i++) inode->dirty[i] = true;
    inode->size = RT_MAX(inode->size, end);
}

/* Saves `eighths` / 8 of the dirty sectors, and calls them all clean. */
static void write_back(sim_world *world, sim_inode *inode, uint64_t eighths) {
    size_t sectors = inode->capacity / SECTOR;
    for (bool *dirty = inode->dirty;
         (dirty = memchr(dirty, true, sectors - (size_t)(dirty - inode->dirty)));) {
        *dirty = false;
        size_t len = SECTOR;
        if (eighths < 8) {
            if (test_below(&world->rng, 8) >= eighths) continue;
            if (test_below(&world->rng, 4) == 0) len = test_below(&world->rng, SECTOR);
        }
        size_t at = (size_t)(dirty - inode->dirty) * SECTOR;
        memcpy(inode->saved + at, inode->bytes + at, len);
    }
}

void sim_inode_sync(sim_world *world, sim_inode *inode, bool fails) {
    write_back(world, inode, fails ? test_below(&world->rng, 8) : 8);
    inode->failed_syncs += fails;
    if (!fails) inode->saved_size = inode->size;
}

size_t sim_name_index(const sim_world *world, const char *path) {
    size_t low = 0;
    for (size_t high = world->name_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(world->names[middle].path, path) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool is_at(const sim_world *world, size_t index, const char *path) {
    return index < world->name_count && strcmp(world->names[index].path, path) == 0;
}

sim_inode *sim_lookup(const sim_world *world, const char *path) {
    size_t index = sim_name_index(world, path);
    return is_at(world, index, path) ? world->names[index].inode : NULL;
}

static void assign(sim_inode **slot, sim_inode *inode) {
    sim_inode *old = *slot;
    *slot = sim_inode_ref(inode);
    sim_inode_unref(old);
}

void sim_bind(sim_world *world, const char *path, sim_inode *inode, bool durable) {
    size_t index = sim_name_index(world, path);
    if (!is_at(world, index, path)) {
        size_t bytes = world->name_count * sizeof(sim_name);
        world->names = resize(world->names, bytes, bytes + sizeof(sim_name));
        sim_name *at = world->names + index;
        memmove(at + 1, at, (world->name_count++ - index) * sizeof *at);
        *at = (sim_name){.path = strdup(path)};
    }
    sim_name *name = &world->names[index];
    assign(&name->inode, inode);
    if (durable) assign(&name->saved, inode);
    if (!name->inode && !name->saved) {
        free(name->path);
        memmove(name, name + 1, (--world->name_count - index) * sizeof *name);
    }
}

void sim_sync_folder(sim_world *world, const char *path) {
    if (world->settings.ignore_folder_syncs) return;
    size_t len = (size_t)(strrchr(path, '/') - path) + 1;
    char *folder = strndup(path, len);
    for (size_t i = sim_name_index(world, folder);
         i < world->name_count && starts_with(world->names[i].path, folder); i++) {
        sim_name *name = &world->names[i];
        if (!strchr(name->path + len, '/')) assign(&name->saved, name->inode);
    }
    free(folder);
}

bool sim_has_room(const sim_world *world, size_t extra) {
    if (!world->settings.capacity || !extra) return true;
    for (size_t i = 0; i < world->name_count; i++) {
        const sim_name *name = &world->names[i];
        if (name->inode && !starts_with(name->path, "s3://")) extra += name->inode->size;
    }
    return extra <= world->settings.capacity;
}

static sim_world *enter(sim_storage *sim) {
    sim_world *world = (sim_world *)sim;
    pthread_mutex_lock(&world->mutex);
    return world;
}

static void leave(sim_world *world) { pthread_mutex_unlock(&world->mutex); }

static void kill_client(sim_world *world, sim_client *client) {
    if (client->dead) return;
    client->dead = true;
    for (sim_lock *lock = world->locks; lock; lock = lock->next) {
        if (lock->client != client) continue;
        if (lock->inode->holder == lock) lock->inode->holder = NULL;
        lock->lock.page = memcpy(lock->dead_page, lock->inode->bytes, RT_DISK_PAGE_BYTES);
    }
}

void sim_kill(sim_storage *sim, int process) {
    sim_world *world = enter(sim);
    for (sim_client *client = world->clients; client; client = client->next) {
        if (client->process == process) kill_client(world, client);
    }
    leave(world);
}

/* Each word is as it was at the last power cut, up to date, a plausible number, or noise. */
static void scramble_page(sim_world *world, sim_inode *inode) {
    uint64_t usual = test_below(&world->rng, 5);
    for (size_t at = 0; at < RT_DISK_PAGE_BYTES; at += sizeof(uint64_t)) {
        uint64_t choices[] = {rt_load64(inode->saved + at), rt_load64(inode->bytes + at),
                              test_below(&world->rng, 64), test_random(&world->rng)};
        rt_store64(inode->saved + at, choices[usual < 4 ? usual : test_below(&world->rng, 4)]);
    }
}

static void lose_unsynced(sim_world *world, sim_inode *inode, uint64_t eighths) {
    write_back(world, inode, eighths);
    if (eighths < 8) {
        inode->size =
            inode->saved_size + test_below(&world->rng, inode->size - inode->saved_size + 1);
    }
    inode->saved_size = inode->size;
    memset(inode->saved + inode->size, 0, inode->capacity - inode->size);
    if (inode->shared_page) scramble_page(world, inode);
    memcpy(inode->bytes, inode->saved, inode->capacity);
}

void sim_power_cut(sim_storage *sim) {
    sim_world *world = enter(sim);
    for (sim_client *client = world->clients; client; client = client->next) {
        kill_client(world, client);
    }
    static const uint64_t luck[] = {0, 0, 2, 4, 7, 8};
    uint64_t eighths = luck[test_below(&world->rng, RT_COUNT(luck))];
    for (size_t i = 0; i < world->name_count; i++) {
        sim_name *name = &world->names[i];
        if (name->inode != name->saved) {
            assign(&name->inode, test_below(&world->rng, 8) < eighths ? name->inode : name->saved);
            assign(&name->saved, name->inode);
        }
        if (name->inode && !starts_with(name->path, "s3://")) {
            lose_unsynced(world, name->inode, eighths);
        }
    }
    leave(world);
}

sim_fault sim_next_fault(sim_world *world, sim_op op, const char *path) {
    sim_storage *sim = &world->settings;
    sim->operations++;
    sim->counts[op]++;
    sim_fault fault = SIM_NO_FAULT;
    if (sim->hook && !world->in_hook) {
        world->in_hook = true;
        fault = sim->hook(sim->hook_context, op, path);
        world->in_hook = false;
    }
    if (world->scheduled && world->successes-- == 0) {
        fault = world->scheduled;
        world->scheduled = SIM_NO_FAULT;
        world->happened = true;
    }
    if (fault == SIM_POWER_CUT) sim_power_cut(sim);
    return fault;
}

void sim_schedule(sim_storage *sim, uint64_t successes, sim_fault fault) {
    sim_world *world = enter(sim);
    world->scheduled = fault;
    world->successes = successes;
    world->happened = false;
    leave(world);
}

bool sim_fault_happened(sim_storage *sim) {
    sim_world *world = enter(sim);
    bool happened = world->happened;
    world->scheduled = SIM_NO_FAULT;
    leave(world);
    return happened;
}

void sim_reset_counts(sim_storage *sim) {
    sim->operations = sim->bytes_read = sim->bytes_written = 0;
    memset(sim->counts, 0, sizeof sim->counts);
}

rt_bytes sim_get(sim_storage *sim, const char *path) {
    sim_world *world = enter(sim);
    const sim_inode *inode = sim_lookup(world, path);
    rt_bytes bytes = inode ? (rt_bytes){inode->bytes, inode->size} : (rt_bytes){0};
    leave(world);
    return bytes;
}

void sim_set(sim_storage *sim, const char *path, rt_bytes bytes) {
    sim_world *world = enter(sim);
    sim_inode *inode = bytes.data ? sim_inode_new() : NULL;
    if (inode) {
        sim_inode_write(inode, 0, bytes);
        sim_inode_sync(world, inode, false);
    }
    sim_bind(world, path, inode, true);
    sim_inode_unref(inode);
    leave(world);
}

void sim_flip(sim_storage *sim, const char *path, uint64_t bit) {
    sim_world *world = enter(sim);
    sim_inode *inode = sim_lookup(world, path);
    if (!inode || bit / 8 >= inode->size) abort();
    inode->bytes[bit / 8] ^= 1 << bit % 8;
    inode->saved[bit / 8] ^= 1 << bit % 8;
    leave(world);
}

const char *sim_path(sim_storage *sim, const char *prefix, size_t index) {
    sim_world *world = enter(sim);
    const char *path = NULL;
    for (size_t i = sim_name_index(world, prefix);
         !path && i < world->name_count && starts_with(world->names[i].path, prefix); i++) {
        if (world->names[i].inode && index-- == 0) path = world->names[i].path;
    }
    leave(world);
    return path;
}

void sim_copy(sim_storage *sim, const char *from, const char *to) {
    char prefix[1024];
    snprintf(prefix, sizeof prefix, "%s/", from);
    const char *path;
    for (size_t i = 0; (path = sim_path(sim, prefix, i)); i++) {
        char target[2048];
        snprintf(target, sizeof target, "%s%s", to, path + strlen(from));
        sim_set(sim, target, sim_get(sim, path));
    }
}

static ramet_status open_storage(const char *uri, const rt_storage_config *config, rt_storage **out,
                                 ramet_error *err) {
    (void)config;
    sim_world *world = enter(&current->settings);
    ramet_status status = sim_open_client(world, uri, out, err);
    leave(world);
    return status;
}

sim_storage *sim_new(uint64_t seed) {
    current = resize(NULL, 0, sizeof *current);
    current->refs = 1;
    current->rng = seed;
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&current->mutex, &recursive);
    rt_env.open_storage = open_storage;
    return &current->settings;
}

void sim_world_unref(sim_world *world) {
    if (--world->refs > 0) return;
    for (size_t i = 0; i < world->name_count; i++) {
        free(world->names[i].path);
        sim_inode_unref(world->names[i].inode);
        sim_inode_unref(world->names[i].saved);
    }
    free(world->names);
    pthread_mutex_destroy(&world->mutex);
    free(world);
}

void sim_free(sim_storage *sim) {
    sim_world *world = (sim_world *)sim;
    if (current == world) {
        current = NULL;
        rt_env.open_storage = NULL;
    }
    *sim = (sim_storage){0};
    sim_world_unref(world);
}
