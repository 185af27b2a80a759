#include "exchange/import/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    rt_file file;
    rt_file *whole;
    uint64_t position;
    uint64_t size;
    char name[];
} file_part;

static ramet_status part_read(rt_file *file, uint64_t offset, size_t len, void *dst,
                              ramet_error *err) {
    const file_part *part = (file_part *)file;
    if (offset > part->size || len > part->size - offset)
        return rt_file_cut_off(file, offset, len, err);
    return len ? part->whole->ops->read(part->whole, part->position + offset, len, dst, err)
               : RAMET_OK;
}

static ramet_status part_size(rt_file *file, uint64_t *size, ramet_error *err) {
    (void)err;
    *size = ((file_part *)file)->size;
    return RAMET_OK;
}

static void destroy_part(void *object) { rt_unref(((file_part *)object)->whole); }

ramet_status rt_place_open(const rt_place *place, const char *label, rt_file **out,
                           ramet_error *err) {
    static const struct rt_file_ops ops = {.read = part_read, .size = part_size};
    file_part *part = rt_object_new(sizeof *part + strlen(label) + 1, destroy_part);
    if (!part) return rt_no_memory(err);
    rt_storage *storage = place->storage;
    stpcpy(part->name, label);
    part->file.name = part->name;
    part->file.ops = &ops;
    part->file.remote = storage && storage->remote;
    part->position = place->position;
    part->size = place->size;
    ramet_status status = storage ? storage->ops->open(storage, place->path, &part->whole, err)
                                  : rt_local_file(place->path, &part->whole, err);
    if (status == RAMET_OK && !place->partial)
        status = part->whole->ops->size(part->whole, &part->size, err);
    if (status == RAMET_OK) *out = rt_ref(part);
    rt_unref(part);
    return status;
}

ramet_status rt_place_read(const rt_place *place, void *dst, ramet_error *err) {
    rt_file *file = NULL;
    uint64_t size = 0;
    ramet_status status = rt_place_open(place, place->path, &file, err);
    if (status == RAMET_OK) status = part_size(file, &size, err);
    if (status == RAMET_OK && size != place->size)
        status = rt_fail(err, RAMET_INVALID, "%s changed while it was read", place->path);
    if (status == RAMET_OK) status = part_read(file, 0, size, dst, err);
    rt_unref(file);
    return status;
}

ramet_status rt_spool_write(rt_spool *spool, const void *src, size_t len, ramet_error *err) {
    if (!spool->path[0]) {
        const char *folder = getenv("TMPDIR");
        if (!folder || !*folder) folder = "/var/tmp";
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/ramet-XXXXXX", folder);
        spool->fd = mkostemp(path, O_CLOEXEC);
        if (spool->fd < 0) return rt_fail_path(err, "make a temporary file in", folder);
        unlink(path);
        (void)snprintf(spool->path, sizeof spool->path, "/proc/self/fd/%d", spool->fd);
    }
    spool->size += len;
    return rt_write_all(spool->fd, src, len, "the temporary copy in TMPDIR", err);
}

rt_place rt_spool_place(const rt_spool *spool, uint64_t position) {
    return (rt_place){NULL, spool->path, true, position, spool->size - position};
}

void rt_spool_close(rt_spool *spool) {
    if (spool->path[0]) close(spool->fd);
    *spool = (rt_spool){0};
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const rt_tree_file *)left)->name, ((const rt_tree_file *)right)->name);
}

ramet_status rt_tree_of(const char *label, rt_tree_files *files, rt_arena *arena, rt_tree *out,
                        ramet_error *err) {
    rt_tree_file *copy = rt_arena_alloc(arena, files->count, sizeof *copy);
    if (!copy) return rt_no_memory(err);
    rt_copy(copy, files->items, files->count * sizeof *copy);
    qsort(copy, files->count, sizeof *copy, by_name);
    for (size_t i = 1; i < files->count; i++) {
        if (by_name(&copy[i - 1], &copy[i]) != 0) continue;
        return rt_fail(err, RAMET_INVALID, "%s holds two files named \"%s\"", label, copy[i].name);
    }
    *out = (rt_tree){.label = label, .files = copy, .count = files->count};
    return RAMET_OK;
}

/* How many files come before those whose names start with `len` bytes of `name`, or with `through`
 * before those that follow them. */
static size_t count_before(const rt_tree *tree, const char *name, size_t len, bool through) {
    size_t low = 0;
    for (size_t high = tree->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(tree->files[middle].name + tree->skip, name, len) < (through ? 1 : 0)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static const rt_tree_file *find_listed(const rt_tree *tree, const char *name) {
    size_t index = count_before(tree, name, strlen(name) + 1, false);
    bool found = index < tree->count && strcmp(tree->files[index].name + tree->skip, name) == 0;
    return found ? &tree->files[index] : NULL;
}

ramet_status rt_tree_around(const rt_tree *tree, const char *name, rt_arena *arena, rt_tree *out,
                            ramet_error *err) {
    size_t len = (size_t)(rt_base_name(name) - name);
    const char *part = rt_copy_chars(arena, name, len);
    const char *label = part ? rt_join_path(arena, tree->label, part) : NULL;
    const char *folder = label && tree->folder ? rt_join_path(arena, tree->folder, part) : NULL;
    if (!label || (tree->folder && !folder)) return rt_no_memory(err);
    size_t first = count_before(tree, name, len, false);
    *out = (rt_tree){label,
                     folder,
                     first ? tree->files + first : tree->files,
                     count_before(tree, name, len, true) - first,
                     tree->skip + len,
                     NULL};
    return RAMET_OK;
}

bool rt_tidy_name(char *name) {
    if (*name == '/') return false;
    char *end = name;
    for (const char *at = name; *at;) {
        size_t len = strcspn(at, "/\\");
        const char *next = at + len + (at[len] != '\0');
        int special = rt_word_index(at, len, "..|.|");
        if (special == 0) return false;
        if (special < 0 && end > name) *end++ = '/';
        if (special < 0) end = (char *)memmove(end, at, len) + len;
        at = next;
    }
    *end = '\0';
    return true;
}

bool rt_tree_has(const rt_tree *tree, const char *name) {
    if (!tree->folder) return find_listed(tree, name) != NULL;
    char path[PATH_MAX];
    struct stat info;
    (void)snprintf(path, sizeof path, "%s/%s", tree->folder, name);
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

static ramet_status find_on_disk(const char *folder, const char *name, const rt_names *allowed,
                                 rt_arena *arena, rt_tree_file *out, ramet_error *err) {
    const char *path = *name == '/' ? name : rt_join_path(arena, folder, name);
    if (!path) return rt_no_memory(err);
    char real[PATH_MAX];
    struct stat info;
    if (!realpath(path, real) || stat(real, &info) != 0 || eaccess(real, R_OK) != 0)
        return rt_fail_path(err, "open", path);
    if (!S_ISREG(info.st_mode))
        return rt_fail(err, RAMET_INVALID, "%s is not a regular file", path);
    /* A list from a stranger must not pull the user's private files into a store. */
    bool inside = rt_lies_under(real, folder);
    for (size_t i = 0; !inside && allowed && i < allowed->count; i++)
        inside = rt_lies_under(real, allowed->items[i]);
    if (!inside) {
        return rt_fail(err, RAMET_INVALID,
                       "%s lies outside the input's folder; allow that with --allow-external "
                       "FOLDER, or in a media folder with --follow-links",
                       real);
    }
    *out = (rt_tree_file){
        name,
        {.path = rt_copy_chars(arena, real, strlen(real)), .size = (uint64_t)info.st_size},
        true,
        (int64_t)info.st_mtim.tv_sec * 1000000 + info.st_mtim.tv_nsec / 1000};
    return out->place.path ? RAMET_OK : rt_no_memory(err);
}

ramet_status rt_tree_find(const rt_tree *tree, const char *name, const rt_names *allowed,
                          rt_arena *arena, rt_tree_file *out, ramet_error *err) {
    if (tree->folder) return find_on_disk(tree->folder, name, allowed, arena, out, err);
    char *tidy = rt_copy_chars(arena, name, strlen(name));
    if (!tidy) return rt_no_memory(err);
    if (!rt_tidy_name(tidy))
        return rt_fail(err, RAMET_INVALID, "%s lies outside %s", name, tree->label);
    const rt_tree_file *found = find_listed(tree, tidy);
    if (!found) return rt_fail(err, RAMET_NOT_FOUND, "there is no %s in %s", name, tree->label);
    *out = *found;
    out->name = name;
    return RAMET_OK;
}
