#include "base/cache.h"

#include "base/lock.h"
#include "base/quota.h"

typedef enum { PROBATION, PROTECTED, LOADING, QUEUE_COUNT } queue;

typedef struct entry {
    rt_cache_key key;
    struct entry *chain; /* The next in its bucket, or among the evicted. */
    struct entry *older;
    struct entry *newer;
    void *object;
    size_t bytes;
    queue in;
    bool used; /* Hit since it last moved. A hit only sets this, which keeps hits cheap. */
} entry;

enum { FIXED_BUCKETS = 1024 };

struct rt_cache {
    rt_lock lock;
    _Atomic uint64_t budget;
    uint64_t max_entries;
    entry **buckets;
    size_t bucket_count;
    entry queues[QUEUE_COUNT]; /* Ring heads. Their `bytes` are the queues' totals. */
    rt_cache_counts counts;
    entry *fixed_buckets[FIXED_BUCKETS];
};

struct rt_caches {
    rt_cache content;
    rt_cache files;
};

static rt_caches own_caches;
static rt_caches *caches = &own_caches;
static pthread_once_t caches_once = PTHREAD_ONCE_INIT;

static entry **bucket_of(rt_cache *cache, rt_cache_key key) {
    uint64_t hash = (key.digest.low + key.first) * 0x9e3779b97f4a7c15U >> 32;
    return &cache->buckets[hash & (cache->bucket_count - 1)];
}

static entry **slot_of(rt_cache *cache, rt_cache_key key) {
    entry **slot = bucket_of(cache, key);
    while (*slot && memcmp(&(*slot)->key, &key, sizeof key) != 0) slot = &(*slot)->chain;
    return slot;
}

static void enqueue(rt_cache *cache, entry *item, queue in) {
    entry *head = &cache->queues[in];
    item->in = in;
    item->used = false;
    item->newer = head;
    item->older = head->older;
    item->older->newer = head->older = item;
    head->bytes += item->bytes;
}

static void dequeue(rt_cache *cache, entry *item) {
    item->older->newer = item->newer;
    item->newer->older = item->older;
    cache->queues[item->in].bytes -= item->bytes;
}

static void remove_entry(rt_cache *cache, entry *item) {
    dequeue(cache, item);
    *slot_of(cache, item->key) = item->chain;
    cache->counts.entries--;
}

static void forget_loads(rt_lock *lock) {
    rt_cache *cache = (rt_cache *)lock;
    entry *head = &cache->queues[LOADING];
    while (head->newer != head) {
        entry *item = head->newer;
        remove_entry(cache, item);
        rt_free(item);
    }
}

static void init_cache(rt_cache *cache, uint64_t budget, uint64_t max_entries) {
    cache->budget = budget;
    cache->max_entries = max_entries;
    cache->buckets = cache->fixed_buckets;
    cache->bucket_count = FIXED_BUCKETS;
    for (size_t i = 0; i < QUEUE_COUNT; i++) {
        cache->queues[i].older = cache->queues[i].newer = &cache->queues[i];
    }
    rt_lock_init(&cache->lock, forget_loads);
}

static void init_caches(rt_caches *pair) {
    uint64_t memory = rt_process_quota().memory_bytes;
    init_cache(&pair->content, RT_MIN(memory / 8, (uint64_t)1 << 30), UINT64_MAX);
    /* Closing a store goes through these entries, so they are few. */
    init_cache(&pair->files, RT_MIN(memory / 32, (uint64_t)64 << 20), 8192);
}

static void init_own_caches(void) { init_caches(&own_caches); }

rt_caches *rt_caches_new(void) {
    rt_caches *pair = rt_calloc(1, sizeof *pair);
    if (pair) init_caches(pair);
    return pair;
}

void rt_caches_use(rt_caches *pair) { caches = pair ? pair : &own_caches; }

void rt_caches_free(rt_caches *pair) {
    rt_cache_clear(&pair->content);
    rt_cache_clear(&pair->files);
    rt_lock_destroy(&pair->content.lock);
    rt_lock_destroy(&pair->files.lock);
    rt_free(pair);
}

rt_cache *rt_content_cache(void) {
    pthread_once(&caches_once, init_own_caches);
    return &caches->content;
}

rt_cache *rt_file_cache(void) {
    pthread_once(&caches_once, init_own_caches);
    return &caches->files;
}

/* Without memory for more buckets, chains just get longer. */
static void rehash(rt_cache *cache, size_t count) {
    entry **buckets =
        count == FIXED_BUCKETS ? cache->fixed_buckets : rt_calloc(count, sizeof(entry *));
    if (!buckets) return;
    if (cache->buckets != cache->fixed_buckets) rt_free(cache->buckets);
    memset(cache->fixed_buckets, 0, sizeof cache->fixed_buckets);
    cache->buckets = buckets;
    cache->bucket_count = count;
    for (entry *head = cache->queues; head < cache->queues + QUEUE_COUNT; head++) {
        for (entry *item = head->newer; item != head; item = item->newer) {
            item->chain = NULL;
            *slot_of(cache, item->key) = item;
        }
    }
}

static void evict(rt_cache *cache, entry *item, entry **victims) {
    remove_entry(cache, item);
    item->chain = *victims;
    *victims = item;
}

static void free_victims(entry *victims) {
    while (victims) {
        entry *item = victims;
        victims = item->chain;
        rt_unref(item->object);
        rt_free(item);
    }
}

/* Evicts down to `budget`, drops the lock, and only then frees the victims. */
static void trim_and_unlock(rt_cache *cache, uint64_t budget) {
    entry *probation = &cache->queues[PROBATION];
    entry *protected = &cache->queues[PROTECTED];
    entry *victims = NULL;
    for (;;) {
        uint64_t bytes = probation->bytes + protected->bytes;
        if (bytes == 0 || (bytes <= budget && cache->counts.entries <= cache->max_entries)) break;
        entry *item = probation->bytes > protected->bytes / 4 ? probation->newer : protected->newer;
        if (item->used) {
            dequeue(cache, item);
            enqueue(cache, item, PROTECTED);
        } else {
            evict(cache, item, &victims);
        }
    }
    if (cache->counts.entries == 0 && cache->bucket_count > FIXED_BUCKETS) {
        rehash(cache, FIXED_BUCKETS);
    }
    rt_lock_drop(&cache->lock);
    free_victims(victims);
}

static void *hit(rt_cache *cache, entry *item, bool again) {
    if (!again) item->used = true;
    cache->counts.hits++;
    return rt_ref(item->object);
}

void *rt_cache_find(rt_cache *cache, rt_cache_key key, bool again) {
    if (cache->budget == 0) return NULL;
    rt_lock_take(&cache->lock);
    entry *item = *slot_of(cache, key);
    void *object = item && item->in != LOADING ? hit(cache, item, again) : NULL;
    rt_lock_drop(&cache->lock);
    return object;
}

void rt_cache_find_many(rt_cache *cache, const rt_cache_key *keys, size_t count, void **objects) {
    rt_lock_take(&cache->lock);
    for (size_t i = 0; i < count; i++) {
        const entry *head = *bucket_of(cache, keys[i]);
        if (head) __builtin_prefetch(&head->used);
        __builtin_prefetch(head);
    }
    for (size_t i = 0; i < count; i++) {
        entry *item = objects[i] = *slot_of(cache, keys[i]);
        if (item) __builtin_prefetch(item->object, 1);
    }
    for (size_t i = 0; i < count; i++) {
        entry *item = objects[i];
        objects[i] = item && item->in != LOADING ? hit(cache, item, false) : NULL;
    }
    rt_lock_drop(&cache->lock);
}

bool rt_cache_has(rt_cache *cache, rt_cache_key key) {
    rt_lock_take(&cache->lock);
    bool found = *slot_of(cache, key);
    rt_lock_drop(&cache->lock);
    return found;
}

ramet_status rt_cache_get(rt_cache *cache, rt_cache_key key, rt_cache_load_fn load, void *context,
                          void **object, ramet_error *err) {
    rt_lock_take(&cache->lock);
    entry *item;
    while ((item = *slot_of(cache, key)) && item->in == LOADING) rt_lock_wait(&cache->lock);
    if (item) {
        *object = hit(cache, item, false);
        rt_lock_drop(&cache->lock);
        return RAMET_OK;
    }
    cache->counts.misses++;
    /* Without an entry the load still serves its caller. */
    item = cache->budget ? rt_calloc(1, sizeof *item) : NULL;
    if (item) {
        if (++cache->counts.entries > cache->bucket_count) rehash(cache, cache->bucket_count * 2);
        item->key = key;
        *slot_of(cache, key) = item;
        enqueue(cache, item, LOADING);
    }
    rt_lock_drop(&cache->lock);

    size_t bytes = 0;
    ramet_status status = load(context, object, &bytes, err);
    if (!item) return status;

    rt_lock_take(&cache->lock);
    if (status == RAMET_OK && bytes + sizeof *item <= cache->budget) {
        dequeue(cache, item);
        item->object = rt_ref(*object);
        item->bytes = bytes + sizeof *item;
        enqueue(cache, item, PROBATION);
    } else {
        remove_entry(cache, item);
        rt_free(item);
    }
    rt_lock_wake(&cache->lock);
    trim_and_unlock(cache, cache->budget);
    return status;
}

void rt_cache_recharge(rt_cache *cache, rt_cache_key key, size_t bytes) {
    rt_lock_take(&cache->lock);
    entry *item = *slot_of(cache, key);
    if (item && item->in != LOADING) {
        cache->queues[item->in].bytes += bytes + sizeof *item - item->bytes;
        item->bytes = bytes + sizeof *item;
    }
    trim_and_unlock(cache, cache->budget);
}

void rt_cache_set_budget(rt_cache *cache, uint64_t bytes) {
    rt_lock_take(&cache->lock);
    cache->budget = bytes;
    trim_and_unlock(cache, bytes);
}

uint64_t rt_cache_budget(const rt_cache *cache) { return cache->budget; }

void rt_cache_clear(rt_cache *cache) {
    rt_lock_take(&cache->lock);
    trim_and_unlock(cache, 0);
}

void rt_cache_forget(rt_cache *cache, uint64_t first) {
    entry *victims = NULL;
    rt_lock_take(&cache->lock);
    for (entry *head = cache->queues; head < cache->queues + LOADING; head++) {
        for (entry *item = head->newer; item != head; item = item->newer) {
            if (item->key.first == first) evict(cache, item, &victims);
        }
    }
    rt_lock_drop(&cache->lock);
    free_victims(victims);
}

rt_cache_counts rt_cache_count(rt_cache *cache) {
    rt_lock_take(&cache->lock);
    rt_cache_counts counts = cache->counts;
    counts.bytes = cache->queues[PROBATION].bytes + cache->queues[PROTECTED].bytes;
    rt_lock_drop(&cache->lock);
    return counts;
}
