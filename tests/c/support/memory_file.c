#include "support/memory_file.h"

typedef struct {
    rt_file file;
    rt_buffer bytes;
    char name[];
} memory_file;

static ramet_status memory_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                                ramet_error *err) {
    const rt_buffer *bytes = &((memory_file *)file)->bytes;
    if (offset > bytes->len || len > bytes->len - offset)
        return rt_file_cut_off(file, offset, len, err);
    if (len) memcpy(dst, bytes->data + offset, len);
    return RAMET_OK;
}

static ramet_status memory_size(rt_file *file, uint64_t *size, ramet_error *err) {
    (void)err;
    *size = ((memory_file *)file)->bytes.len;
    return RAMET_OK;
}

static void memory_destroy(void *object) { rt_buffer_release(&((memory_file *)object)->bytes); }

ramet_status test_memory_file(const rt_buffer *bytes, const char *name, rt_file **out,
                              ramet_error *err) {
    static const struct rt_file_ops ops = {memory_read, memory_size};
    size_t name_bytes = strlen(name) + 1;
    memory_file *self = rt_object_new(sizeof *self + name_bytes, memory_destroy);
    if (!self) return rt_no_memory(err);
    self->file.ops = &ops;
    self->file.name = memcpy(self->name, name, name_bytes);
    self->bytes = rt_buffer_slice(bytes, 0, bytes->len);
    *out = &self->file;
    return RAMET_OK;
}
