/* Allocation, reference counts and arenas. Every allocator here returns NULL on failure. */
#ifndef RT_BASE_MEMORY_H
#define RT_BASE_MEMORY_H

#include <stdatomic.h>
#include <string.h>

#include "base/error.h"

/* Borrowed bytes. */
typedef struct {
    const uint8_t *data;
    size_t len;
} rt_bytes;

static inline rt_bytes rt_str(const char *text) {
    return (rt_bytes){(const uint8_t *)text, strlen(text)};
}

/* Orders as memcmp() does, with a prefix first. */
static inline int rt_bytes_compare(rt_bytes a, rt_bytes b) {
    int order = a.len && b.len ? memcmp(a.data, b.data, RT_MIN(a.len, b.len)) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static inline bool rt_bytes_equal(rt_bytes a, rt_bytes b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

/* memcpy() that allows NULL with a length of 0. */
static inline void rt_copy(void *dst, const void *src, size_t len) {
    if (len) memcpy(dst, src, len);
}

/* A size of 0 gives a valid pointer. Products are checked for overflow. */
void *rt_malloc(size_t size);
void *rt_malloc_array(size_t count, size_t size);
void *rt_calloc(size_t count, size_t size);
void *rt_realloc(void *memory, size_t size);
void rt_free(void *memory);
void *rt_memdup(const void *src, size_t len);
char *rt_strdup(const char *text);
char *rt_strndup(const char *text, size_t len);
char *rt_format(const char *format, ...) RT_PRINTF(1, 2);

/* Makes room for `needed` items in the array whose pointer is at `array`. New room is zeroed. */
bool rt_reserve(void *array, size_t *capacity, size_t needed, size_t item_size);

/* A growable array: `RT_VEC(int) numbers = {0};`. Free `items` with rt_free(). */
#define RT_VEC(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }
#define rt_vec_reserve(vec, needed)                                                                \
    ((needed) <= (vec)->capacity ||                                                                \
     rt_reserve(&(vec)->items, &(vec)->capacity, (needed), sizeof *(vec)->items))
/* False if memory ran out; the item is then not evaluated. */
#define rt_vec_push(vec, ...)                                                                      \
    (rt_vec_reserve(vec, (vec)->count + 1) && ((vec)->items[(vec)->count++] = (__VA_ARGS__), true))

/* The first member of anything that is shared by reference count. */
typedef struct {
    atomic_size_t refs;
    void (*destroy)(
        void *object); /* Releases the members; the object is then freed. May be NULL. */
} rt_object;

/* A zeroed object with one reference. */
void *rt_object_new(size_t size, void (*destroy)(void *object));

/* Both accept NULL. Shared objects are immutable or guard themselves, so const does not matter. */
static inline void *rt_ref(const void *object) {
    if (object) atomic_fetch_add_explicit(&((rt_object *)object)->refs, 1, memory_order_relaxed);
    return (void *)object;
}
void rt_unref(const void *object);
/* Drops `count` references from an array of object pointers, and frees the array. */
void rt_unref_array(void *objects, size_t count);

/* Shared bytes: a range of memory, and the object that keeps it alive. All zero is empty. */
typedef struct {
    uint8_t *data;
    size_t len;
    void *owner;
} rt_buffer;

enum { RT_BUFFER_PADDING = 64 };

/* Uninitialised, aligned to 64 bytes, with RT_BUFFER_PADDING spare bytes after `len`. */
ramet_status rt_buffer_new(size_t len, rt_buffer *out, ramet_error *err);
ramet_status rt_buffer_zeroed(size_t len, rt_buffer *out, ramet_error *err);
/* Changes the length of an unshared buffer from rt_buffer_new(), or of an empty one, keeping its
 * bytes. Growth is amortised. */
ramet_status rt_buffer_resize(rt_buffer *buffer, size_t len, ramet_error *err);
/* The size of the allocation behind a buffer from rt_buffer_new(); `len` for any other. */
size_t rt_buffer_footprint(const rt_buffer *buffer);

static inline rt_buffer rt_buffer_slice(const rt_buffer *buffer, size_t offset, size_t len) {
    return (rt_buffer){offset ? buffer->data + offset : buffer->data, len, rt_ref(buffer->owner)};
}

static inline void rt_buffer_release(rt_buffer *buffer) {
    rt_unref(buffer->owner);
    *buffer = (rt_buffer){0};
}

/* Many small allocations that end together. All zero is an empty arena. */
typedef struct {
    struct rt_arena_block *blocks;
    uint8_t *next;
    size_t left;
} rt_arena;

/* Zeroed, and aligned to 16 bytes. */
void *rt_arena_alloc(rt_arena *arena, size_t count, size_t size);
/* A copy with a terminating zero. */
char *rt_arena_copy(rt_arena *arena, rt_bytes bytes);
void rt_arena_release(rt_arena *arena);

#endif
