/* The memory behind rt_buffer. */
#include "base/memory.h"

enum { ALIGNMENT = 64 };

typedef struct {
    rt_object object;
    size_t capacity;
} block;

/* Its address tells our blocks from other owners. */
static void destroy_block(void *object) { ((block *)object)->capacity = 0; }

static ramet_status allocate(size_t len, size_t capacity, rt_buffer *out, ramet_error *err) {
    const size_t overhead = sizeof(block) + ALIGNMENT + RT_BUFFER_PADDING;
    block *owner = capacity > SIZE_MAX - overhead ? NULL : rt_malloc(capacity + overhead);
    if (!owner) return rt_fail(err, RAMET_NO_MEMORY, "out of memory for %zu bytes", len);
    atomic_init(&owner->object.refs, 1);
    owner->object.destroy = destroy_block;
    owner->capacity = capacity;
    uint8_t *data = (uint8_t *)(owner + 1);
    *out = (rt_buffer){data + (-(uintptr_t)data & (ALIGNMENT - 1)), len, owner};
    return RAMET_OK;
}

ramet_status rt_buffer_new(size_t len, rt_buffer *out, ramet_error *err) {
    return allocate(len, len, out, err);
}

ramet_status rt_buffer_zeroed(size_t len, rt_buffer *out, ramet_error *err) {
    ramet_status status = rt_buffer_new(len, out, err);
    if (status == RAMET_OK) memset(out->data, 0, len);
    return status;
}

ramet_status rt_buffer_resize(rt_buffer *buffer, size_t len, ramet_error *err) {
    const block *owner = buffer->owner;
    if (owner && len <= owner->capacity) {
        buffer->len = len;
        return RAMET_OK;
    }
    rt_buffer grown;
    ramet_status status =
        allocate(len, owner ? RT_MAX(len, owner->capacity * 2) : len, &grown, err);
    if (status != RAMET_OK) return status;
    rt_copy(grown.data, buffer->data, buffer->len);
    rt_unref(owner);
    *buffer = grown;
    return RAMET_OK;
}

size_t rt_buffer_footprint(const rt_buffer *buffer) {
    const block *owner = buffer->owner;
    if (!owner || owner->object.destroy != destroy_block) return buffer->len;
    return owner->capacity + sizeof(block) + ALIGNMENT + RT_BUFFER_PADDING;
}
