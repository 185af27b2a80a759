#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/env.h"

void *rt_realloc(void *memory, size_t size) {
    return size > PTRDIFF_MAX / 2 ? NULL : rt_env.allocate(memory, size ? size : 1);
}

void *rt_malloc(size_t size) { return rt_realloc(NULL, size); }

void *rt_malloc_array(size_t count, size_t size) {
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : rt_malloc(total);
}

void *rt_calloc(size_t count, size_t size) {
    void *memory = rt_malloc_array(count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void rt_free(void *memory) {
    if (memory) rt_env.release(memory);
}

void *rt_memdup(const void *src, size_t len) {
    void *copy = rt_malloc(len);
    if (copy) rt_copy(copy, src, len);
    return copy;
}

char *rt_strndup(const char *text, size_t len) {
    char *copy = rt_malloc(len + 1);
    if (!copy) return NULL;
    rt_copy(copy, text, len);
    copy[len] = '\0';
    return copy;
}

char *rt_strdup(const char *text) { return rt_strndup(text, strlen(text)); }

char *rt_format(const char *format, ...) {
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = len < 0 ? NULL : rt_malloc((size_t)len + 1);
    if (!text) return NULL;
    va_start(args, format);
    (void)vsnprintf(text, (size_t)len + 1, format, args);
    va_end(args);
    return text;
}

bool rt_reserve(void *array, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) return true;
    size_t grown = RT_MAX(needed, *capacity + *capacity / 2 + 4);
    size_t total;
    if (__builtin_mul_overflow(grown, item_size, &total)) return false;
    uint8_t *items;
    memcpy(&items, array, sizeof items);
    items = rt_realloc(items, total);
    if (!items) return false;
    memset(items + *capacity * item_size, 0, total - *capacity * item_size);
    memcpy(array, &items, sizeof items);
    *capacity = grown;
    return true;
}

void *rt_object_new(size_t size, void (*destroy)(void *object)) {
    rt_object *object = rt_calloc(1, size);
    if (!object) return NULL;
    atomic_init(&object->refs, 1);
    object->destroy = destroy;
    return object;
}

void rt_unref(const void *object) {
    rt_object *header = (rt_object *)object;
    if (!header || atomic_fetch_sub_explicit(&header->refs, 1, memory_order_acq_rel) != 1) return;
    if (header->destroy) header->destroy(header);
    rt_free(header);
}

void rt_unref_array(void *objects, size_t count) {
    for (size_t i = 0; objects && i < count; i++) {
        void *object;
        memcpy(&object, (char *)objects + i * sizeof object, sizeof object);
        rt_unref(object);
    }
    rt_free(objects);
}

struct rt_arena_block {
    struct rt_arena_block *next;
    size_t size;
};

void *rt_arena_alloc(rt_arena *arena, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX) return NULL;
    total = (total + 16) & ~(size_t)15;
    if (total > arena->left) {
        size_t grown = arena->blocks ? RT_MIN(arena->blocks->size * 2, (size_t)1 << 20) : 992;
        size_t room = RT_MAX(total, grown);
        struct rt_arena_block *block = rt_malloc(sizeof *block + room);
        if (!block) return NULL;
        *block = (struct rt_arena_block){arena->blocks, room};
        *arena = (rt_arena){block, (uint8_t *)(block + 1), room};
    }
    void *memory = arena->next;
    arena->next += total;
    arena->left -= total;
    return memset(memory, 0, total);
}

char *rt_arena_copy(rt_arena *arena, rt_bytes bytes) {
    char *copy = rt_arena_alloc(arena, bytes.len + 1, 1);
    if (copy) rt_copy(copy, bytes.data, bytes.len);
    return copy;
}

void rt_arena_release(rt_arena *arena) {
    while (arena->blocks) {
        struct rt_arena_block *next = arena->blocks->next;
        rt_free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (rt_arena){0};
}
