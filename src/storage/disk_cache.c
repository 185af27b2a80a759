#include "storage/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/env.h"
#include "base/text.h"
#include "storage/local/local.h"

#define SUFFIX ".block"
#define LEDGER "ramet-cache.lock"

enum {
    BLOCK = RT_DISK_CACHE_BLOCK_BYTES,
    PIECE = 16 << 10,  /* A hit reads and checks only the pieces that it needs. */
    FETCH_BLOCKS = 16, /* The most that one fetch asks for. */
    DISK_UNIT = 4096,  /* Files are charged in multiples of this. */
    LOCK_POLL_US = 200,
    LOCK_WAIT_US = 2000000 /* A stopped process must not hold up the others for ever. */
};

struct rt_disk_cache {
    rt_object object;
    uint64_t budget;
    char folder[];
};

/* A block's file is this, then its bytes. The checksums are seeded with the block's id. */
typedef struct {
    uint64_t checksum; /* Of the rest of the header. */
    uint64_t object_size;
    uint64_t pieces[BLOCK / PIECE];
} header;

typedef struct {
    char text[2 * sizeof(rt_digest) + sizeof SUFFIX];
} file_name;

typedef struct {
    uint64_t offset; /* In the object. */
    uint64_t seed;
    file_name name;
} block;

static block block_at(rt_digest object, uint64_t offset) {
    uint64_t identity[] = {object.low, object.high, offset / BLOCK};
    rt_digest id = rt_hash128(identity, sizeof identity);
    block found = {.offset = offset / BLOCK * BLOCK, .seed = id.low};
    rt_hex_encode(&id, sizeof id, found.name.text);
    memcpy(found.name.text + 2 * sizeof id, SUFFIX, sizeof SUFFIX);
    return found;
}

/* The folder is found by name each time, so it may be deleted while in use. */
static rt_path path_of(const rt_disk_cache *cache, const char *name) {
    rt_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", cache->folder, name);
    return path;
}

static uint64_t header_checksum(const header *head, const block *b) {
    return rt_hash64(&head->object_size, sizeof *head - sizeof head->checksum, b->seed);
}

static size_t block_len(const block *b, uint64_t object_size) {
    return object_size > b->offset ? RT_MIN(object_size - b->offset, BLOCK) : 0;
}

/* ---- Reading ---- */

/* Reads the bytes `first..end` of a block. Whole pieces go straight to `dst`. */
static bool read_pieces(int fd, const header *head, const block *b, size_t first, size_t end,
                        uint8_t *dst) {
    uint8_t edge[PIECE];
    size_t len = block_len(b, head->object_size);
    end = RT_MIN(end, len);
    for (size_t at = first; at < end;) {
        size_t start = at / PIECE * PIECE;
        bool whole = at == start && end - at >= PIECE;
        size_t count = whole ? (end - at) / PIECE * PIECE : RT_MIN(PIECE, len - start);
        uint8_t *into = whole ? dst + (at - first) : edge;
        if (pread(fd, into, count, (off_t)(sizeof *head + start)) != (ssize_t)count) return false;
        for (size_t done = 0; done < count; done += PIECE) {
            if (rt_hash64(into + done, RT_MIN(PIECE, count - done), b->seed) !=
                head->pieces[(start + done) / PIECE])
                return false;
        }
        size_t next = RT_MIN(start + count, end);
        if (!whole) memcpy(dst + (at - first), edge + (at - start), next - at);
        at = next;
    }
    return true;
}

/* Fills the part of `range` that lies in the block. False on a miss. */
static bool read_block(const rt_disk_cache *cache, const block *b, rt_range range, uint64_t *size) {
    int fd = open(path_of(cache, b->name.text).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    uint64_t first = RT_MAX(range.offset, b->offset);
    header head;
    bool hit = pread(fd, &head, sizeof head, 0) == sizeof head &&
               head.checksum == header_checksum(&head, b) &&
               read_pieces(fd, &head, b, first - b->offset, range.offset + range.len - b->offset,
                           (uint8_t *)range.dst + (first - range.offset));
    if (hit) {
        *size = head.object_size;
        futimens(fd, NULL); /* Eviction goes by this time. */
    }
    close(fd);
    return hit;
}

/* ---- Writing ---- */

typedef struct {
    int64_t used_ns;
    uint64_t charge;
    file_name name;
} resident;

static uint64_t charge_of(uint64_t bytes) {
    return (bytes + DISK_UNIT - 1) / DISK_UNIT * DISK_UNIT;
}

static int compare_age(const void *a, const void *b) {
    int64_t left = ((const resident *)a)->used_ns;
    int64_t right = ((const resident *)b)->used_ns;
    return (left > right) - (left < right);
}

/* Nothing else in the folder is counted or deleted. */
static bool is_block_name(const char *name) {
    rt_digest id;
    return strlen(name) == sizeof(file_name) - 1 && rt_hex_decode(name, &id, sizeof id) &&
           strcmp(name + 2 * sizeof id, SUFFIX) == 0;
}

/* Counts the folder afresh, deleting the least recently used blocks down to `target` bytes. */
static bool evict(const rt_disk_cache *cache, uint64_t target, uint64_t *used) {
    DIR *folder = opendir(cache->folder);
    if (!folder) return false;
    RT_VEC(resident) all = {0};
    bool counted = true;
    *used = 0;
    for (const struct dirent *entry; counted && (entry = readdir(folder));) {
        struct stat info;
        if (!is_block_name(entry->d_name) ||
            fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        resident found = {.used_ns = info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec,
                          .charge = charge_of((uint64_t)info.st_size)};
        memcpy(found.name.text, entry->d_name, sizeof found.name.text);
        *used += found.charge;
        counted = rt_vec_push(&all, found);
    }
    if (all.count) qsort(all.items, all.count, sizeof *all.items, compare_age);
    for (size_t i = 0; counted && i<all.count && * used> target; i++) {
        if (unlinkat(dirfd(folder), all.items[i].name.text, 0) == 0) *used -= all.items[i].charge;
    }
    rt_free(all.items);
    closedir(folder);
    return counted;
}

/* The ledger holds the bytes in use, and their complement as a check. It is raised before a block
 * is written, so it can only be too high, and each eviction sets it right. */
static bool reserve(const rt_disk_cache *cache, int ledger, uint64_t charge) {
    uint64_t count[2];
    uint64_t room = cache->budget - charge;
    bool known = pread(ledger, count, sizeof count, 0) == sizeof count && count[0] == ~count[1];
    /* Freeing a tenth more than is needed spreads the cost of the count over many writes. */
    if ((!known || count[0] > room) && !evict(cache, room - room / 10, &count[0])) return false;
    if (count[0] > room) return false;
    count[0] += charge;
    count[1] = ~count[0];
    return pwrite(ledger, count, sizeof count, 0) == sizeof count;
}

static int open_ledger(const rt_disk_cache *cache) {
    rt_path path = path_of(cache, LEDGER);
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != ENOENT || !rt_local_make_parents(path.text)) return fd;
    return open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static bool lock_ledger(int ledger) {
    for (int64_t deadline = rt_env.steady_us() + LOCK_WAIT_US;
         flock(ledger, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK || rt_env.steady_us() > deadline) return false;
        rt_env.sleep_us(LOCK_POLL_US);
    }
    return true;
}

/* Writes in place. A rival that has the same block writes the same bytes, so its readers lose
 * nothing, and a damaged block is mended. */
static void write_block(const rt_disk_cache *cache, int ledger, const block *b, const header *head,
                        const uint8_t *bytes) {
    size_t len = block_len(b, head->object_size);
    rt_path path = path_of(cache, b->name.text);
    struct stat info;
    bool charged = lstat(path.text, &info) == 0 && (size_t)info.st_size >= sizeof *head + len;
    if (!charged && !reserve(cache, ledger, charge_of(sizeof *head + len))) return;
    int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0) return;
    struct iovec parts[] = {{(void *)head, sizeof *head}, {(void *)bytes, len}};
    if (writev(fd, parts, RT_COUNT(parts)) != (ssize_t)(sizeof *head + len)) unlink(path.text);
    close(fd);
}

static void keep_block(const rt_disk_cache *cache, const block *b, const uint8_t *bytes,
                       uint64_t object_size) {
    size_t len = block_len(b, object_size);
    if (charge_of(sizeof(header) + len) > cache->budget) return;
    header head = {.object_size = object_size};
    for (size_t at = 0; at < len; at += PIECE)
        head.pieces[at / PIECE] = rt_hash64(bytes + at, RT_MIN(PIECE, len - at), b->seed);
    head.checksum = header_checksum(&head, b);
    int ledger = open_ledger(cache);
    if (ledger < 0) return;
    if (lock_ledger(ledger)) {
        write_block(cache, ledger, b, &head, bytes);
        /* Closing would not be enough if a fork() had copied the descriptor meanwhile. */
        flock(ledger, LOCK_UN);
    }
    close(ledger);
}

/* ---- Both ---- */

typedef struct {
    const rt_disk_cache *cache;
    rt_digest name;
    rt_range range;
    rt_fetch_fn fetch;
    void *context;
    uint64_t size; /* UINT64_MAX until it is known. */
} reading;

/* Fetches the block at `*offset` and the absent ones after it in one call, and moves past them. */
static ramet_status fetch_blocks(reading *r, uint64_t *offset, ramet_error *err) {
    uint64_t end = r->range.offset + r->range.len;
    rt_range blocks = {*offset, BLOCK, NULL};
    while (blocks.len < FETCH_BLOCKS * BLOCK && *offset + blocks.len < end) {
        block next = block_at(r->name, *offset + blocks.len);
        if (access(path_of(r->cache, next.name.text).text, F_OK) == 0) break;
        blocks.len += BLOCK;
    }
    uint8_t *bytes = blocks.dst = rt_malloc(blocks.len);
    if (!bytes) return rt_no_memory(err);
    ramet_status status = r->fetch(r->context, blocks, &r->size, err);
    uint64_t fetched_end = RT_MIN(*offset + blocks.len, r->size);
    /* An empty object has one block, which remembers its size. */
    for (uint64_t at = *offset; status == RAMET_OK && at < RT_MAX(fetched_end, 1); at += BLOCK) {
        block b = block_at(r->name, at);
        keep_block(r->cache, &b, bytes + (at - *offset), r->size);
    }
    uint64_t first = RT_MAX(r->range.offset, *offset);
    if (status == RAMET_OK && first < fetched_end) {
        memcpy((uint8_t *)r->range.dst + (first - r->range.offset), bytes + (first - *offset),
               RT_MIN(end, fetched_end) - first);
    }
    *offset += blocks.len;
    rt_free(bytes);
    return status;
}

ramet_status rt_disk_cache_read(rt_disk_cache *cache, rt_digest name, rt_range range,
                                rt_fetch_fn fetch, void *context, uint64_t *size,
                                ramet_error *err) {
    reading r = {cache, name, range, fetch, context, UINT64_MAX};
    for (uint64_t offset = range.offset / BLOCK * BLOCK;
         offset < RT_MIN(range.offset + range.len, r.size);) {
        block b = block_at(name, offset);
        if (read_block(cache, &b, range, &r.size)) {
            offset += BLOCK;
            continue;
        }
        ramet_status status = fetch_blocks(&r, &offset, err);
        if (status != RAMET_OK) return status;
    }
    *size = r.size;
    return RAMET_OK;
}

ramet_status rt_disk_cache_open(const char *folder, uint64_t budget, rt_disk_cache **out,
                                ramet_error *err) {
    /* The path is made absolute, since the process may change its directory. */
    char base[PATH_MAX] = "";
    if (folder[0] != '/' && !getcwd(base, sizeof base))
        return rt_local_fail("find the disk cache", folder, err);
    size_t bytes = strlen(base) + strlen(folder) + 2;
    if (!folder[0] || bytes + sizeof(file_name) >= PATH_MAX)
        return rt_fail(err, RAMET_INVALID, "the path of the disk cache is empty or too long");
    rt_disk_cache *cache = rt_object_new(sizeof *cache + bytes, NULL);
    if (!cache) return rt_no_memory(err);
    cache->budget = budget;
    stpcpy(stpcpy(stpcpy(cache->folder, base), base[0] ? "/" : ""), folder);
    int ledger = open_ledger(cache);
    if (ledger < 0) {
        ramet_status status = rt_local_fail("use the disk cache", folder, err);
        rt_unref(cache);
        return status;
    }
    close(ledger);
    *out = cache;
    return RAMET_OK;
}

/* It leaves the ledger too high, which the next eviction sets right. */
ramet_status rt_disk_cache_clear(const char *folder, ramet_error *err) {
    rt_disk_cache *cache = NULL;
    uint64_t used = 0;
    ramet_status status = rt_disk_cache_open(folder, 0, &cache, err);
    if (cache && (!evict(cache, 0, &used) || used > 0))
        status = rt_local_fail("empty the disk cache", folder, err);
    rt_unref(cache);
    return status;
}
