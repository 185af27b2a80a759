/* memory://, a plug-in whose objects lie in one skip list under their whole URIs. They last until
 * they are removed, whether or not a handle is open. */
#include "storage/memory/objects.h"

#include "base/cache.h"
#include "storage/counters.h"
#include "storage/watch.h"

enum { LEVELS = 16 };

typedef rt_memory_node node;

static struct {
    rt_lock lock;
    node *first[LEVELS];
} objects;

typedef struct {
    char *root;             /* Ends in "/". */
    node *_Atomic identity; /* Of the store that was opened here, if any. */
} place;

static void init_objects(void) { rt_lock_init(&objects.lock, NULL); }

rt_lock *rt_memory_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_objects);
    rt_lock_take(&objects.lock);
    return &objects.lock;
}

/* Gives the first node that is not before `name`, and the links that lead there. */
static node *seek(const char *name, node **links[LEVELS]) {
    node **row = objects.first;
    for (size_t level = LEVELS; level-- > 0;) {
        while (row[level] && strcmp(row[level]->name, name) < 0) row = row[level]->next;
        links[level] = &row[level];
    }
    return row[0];
}

static node *find(const char *name, node **links[LEVELS]) {
    node *found = seek(name, links);
    return found && strcmp(found->name, name) == 0 ? found : NULL;
}

/* Gives the list's reference. */
static node *unlink_node(node *item, node **links[LEVELS]) {
    for (size_t level = 0; item && level < item->height; level++) *links[level] = item->next[level];
    if (item) item->removed = true;
    return item;
}

static void destroy_node(void *object) {
    node *item = object;
    rt_buffer_release(&item->body);
    rt_free(item->name);
}

static bool is_within(const node *item, const char *folder) {
    return item && strncmp(item->name, folder, strlen(folder)) == 0;
}

static void note_identity(place *at, const char *key, node *item) {
    if (strcmp(key, RT_STORAGE_IDENTITY_KEY) == 0 && !at->identity) at->identity = rt_ref(item);
}

ramet_status rt_memory_check(const void *handle, bool writing, ramet_error *err) {
    const node *identity = ((const place *)handle)->identity;
    if (identity && identity->wiped) return rt_storage_replaced("it", err);
    if (!identity || !writing || identity->generation == rt_fork_generation()) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID,
                   "the store is in the memory of the parent process, which would never see this "
                   "change; the child of a fork() can only read it");
}

static ramet_status open_place(void *context, const char *uri, const char *const *options,
                               void **out, uint64_t *server, ramet_error *err) {
    (void)context;
    (void)options;
    *server = 0;
    place *at = rt_calloc(1, sizeof *at);
    if (!at || !(at->root = rt_format("%s/", uri))) {
        rt_free(at);
        return rt_no_memory(err);
    }
    *out = at;
    return RAMET_OK;
}

static void close_place(void *handle) {
    place *at = handle;
    rt_unref(at->identity);
    rt_free(at->root);
    rt_free(at);
}

static ramet_status name_of(const place *at, const char *key, bool writing, char **out,
                            ramet_error *err) {
    ramet_status status = rt_memory_check(at, writing, err);
    if (status != RAMET_OK) return status;
    *out = rt_format("%s%s", at->root, key);
    return *out ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_memory_find(void *handle, const char *key, node **out, rt_buffer *body,
                            ramet_error *err) {
    char *name = NULL;
    ramet_status status = name_of(handle, key, false, &name, err);
    if (status != RAMET_OK) return status;
    node **links[LEVELS];
    rt_memory_lock();
    node *found = *out = rt_ref(find(name, links));
    if (found) *body = rt_buffer_slice(&found->body, 0, found->body.len);
    note_identity(handle, key, found);
    rt_lock_drop(&objects.lock);
    rt_free(name);
    return found ? RAMET_OK : rt_fail(err, RAMET_NOT_FOUND, "it does not exist");
}

static ramet_status read_object(void *handle, const char *key, uint64_t offset, uint64_t len,
                                ramet_write_fn write, void *to, uint64_t *size, ramet_error *err) {
    node *found = NULL;
    rt_buffer body = {0};
    ramet_status status = rt_memory_find(handle, key, &found, &body, err);
    if (status != RAMET_OK) return status;
    *size = body.len;
    rt_lock *lock = rt_io_classify(key) == RT_IO_LOG ? rt_memory_lock() : NULL;
    if (offset < body.len && write(to, body.data + offset, RT_MIN(len, body.len - offset)) != 0)
        status = RAMET_IO;
    if (lock) rt_lock_drop(lock);
    rt_buffer_release(&body);
    rt_unref(found);
    return status;
}

/* Takes `name`. A quarter of each level reaches the next. */
static node *new_node(char *name, const void *body, size_t len) {
    uint64_t chance = rt_hash64(name, strlen(name), 0) | UINT64_C(1) << 2 * (LEVELS - 1);
    size_t height = 1 + (size_t)__builtin_ctzll(chance) / 2;
    node *item = rt_object_new(sizeof *item + height * sizeof(node *), destroy_node);
    if (!item || rt_buffer_new(len, &item->body, NULL) != RAMET_OK) {
        rt_unref(item);
        rt_free(name);
        return NULL;
    }
    rt_copy(item->body.data, body, len);
    item->generation = rt_fork_generation();
    item->name = name;
    item->height = height;
    return item;
}

static ramet_status insert(place *handle, const char *key, const void *body, size_t len,
                           bool if_absent, ramet_error *err) {
    char *name = NULL;
    ramet_status status = name_of(handle, key, false, &name, err);
    if (status != RAMET_OK) return status;
    node *item = new_node(name, body, len);
    if (!item) return rt_no_memory(err);
    node **links[LEVELS];
    rt_memory_lock();
    node *found = find(item->name, links);
    if (!found) {
        for (size_t level = 0; level < item->height; level++) {
            item->next[level] = *links[level];
            *links[level] = item;
        }
        note_identity(handle, key, item);
    } else if (!if_absent) {
        rt_buffer old = found->body;
        found->body = item->body;
        item->body = old;
    }
    rt_lock_drop(&objects.lock);
    if (found) rt_unref(item);
    return found && if_absent ? rt_fail(err, RAMET_EXISTS, "it exists already") : RAMET_OK;
}

static ramet_status put_object(void *handle, const char *key, const void *body, size_t len,
                               bool if_absent, ramet_error *err) {
    ramet_status status = rt_memory_check(handle, true, err);
    return status == RAMET_OK ? insert(handle, key, body, len, if_absent, err) : status;
}

ramet_status rt_memory_ensure(void *handle, const char *key, rt_bytes body, ramet_error *err) {
    ramet_status status = insert(handle, key, body.data, body.len, true, err);
    return status == RAMET_EXISTS ? RAMET_OK : status;
}

/* Each step seeks afresh, as `visit` may change the list. */
static ramet_status list_objects(void *handle, const char *folder, const char *after,
                                 ramet_storage_visit_fn visit, void *context, ramet_error *err) {
    const place *at = handle;
    char *prefix = NULL;
    char *start = NULL;
    ramet_status status = name_of(at, folder, false, &prefix, err);
    if (status == RAMET_OK)
        status = name_of(at, strcmp(after, folder) > 0 ? after : folder, false, &start, err);
    node *last = NULL;
    for (bool more = status == RAMET_OK; more;) {
        node **links[LEVELS];
        rt_memory_lock();
        node *item = seek(last ? last->name : start, links);
        if (item && last && strcmp(item->name, last->name) == 0) item = item->next[0];
        item = is_within(item, prefix) ? rt_ref(item) : NULL;
        uint64_t size = item ? item->body.len : 0;
        rt_lock_drop(&objects.lock);
        rt_unref(last);
        last = item;
        more = item && visit(context, item->name + strlen(at->root), size);
    }
    rt_unref(last);
    rt_free(prefix);
    rt_free(start);
    return status;
}

static ramet_status remove_objects(void *handle, const char *const *keys, size_t count,
                                   ramet_error *err) {
    for (size_t i = 0; i < count; i++) {
        char *name = NULL;
        ramet_status status = name_of(handle, keys[i], true, &name, err);
        if (status != RAMET_OK) return status;
        node **links[LEVELS];
        rt_memory_lock();
        node *removed = unlink_node(find(name, links), links);
        rt_lock_drop(&objects.lock);
        rt_unref(removed);
        rt_free(name);
    }
    return RAMET_OK;
}

const ramet_storage_plugin rt_memory_plugin = {.size = sizeof rt_memory_plugin,
                                               .open = open_place,
                                               .close = close_place,
                                               .read = read_object,
                                               .put = put_object,
                                               .list = list_objects,
                                               .remove = remove_objects};

/* All at once, so that no handle sees half a store. The nodes are freed after the lock. */
static bool wipe(const char *folder) {
    node **links[LEVELS];
    node *removed = NULL;
    rt_memory_lock();
    for (node *item; is_within(item = seek(folder, links), folder); removed = item) {
        unlink_node(item, links)->wiped = true;
        item->next[0] = removed;
    }
    rt_lock_drop(&objects.lock);
    bool any = removed;
    for (node *next; removed; removed = next) {
        next = removed->next[0];
        rt_unref(removed);
    }
    return any;
}

ramet_status rt_memory_remove(const char *uri, ramet_error *err) {
    if (!uri || strncmp(uri, "memory://", strlen("memory://")) != 0)
        return rt_fail(err, RAMET_INVALID, "that takes a location of the form memory://name");
    rt_storage *storage = NULL;
    ramet_status status = rt_plugin_open(&rt_memory_plugin, uri, NULL, &storage, err);
    if (status != RAMET_OK) return status;
    char *folder = rt_format("%s/", storage->uri);
    rt_unref(storage);
    if (!folder) return rt_no_memory(err);
    bool found = wipe(folder);
    rt_cache_clear(rt_file_cache()); /* A copy of the store may come here, with the same files. */
    rt_free(folder);
    return found ? RAMET_OK : rt_fail(err, RAMET_NOT_FOUND, "there is no store at %s", uri);
}
