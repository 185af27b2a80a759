/* The walk of tree.h. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exchange/import/tree.h"

typedef struct {
    /* A folder's name ends in a slash, which makes names sort as whole paths do. */
    const char *name;
    bool is_folder;
    uint64_t size;
    int64_t mtime_us;
} entry;

struct rt_listing {
    struct rt_listing *parent;
    rt_arena names;
    RT_VEC(entry) entries;
    size_t next;
    size_t path_len;
};

static bool is_store(const rt_tree_walk *walk, const struct stat *info) {
    return info->st_dev == walk->store_device && info->st_ino == walk->store_inode;
}

static ramet_status refuse_name(const char *folder, const char *name, ramet_error *err) {
    rt_error_set(err, "the name %s", folder);
    for (size_t len = strlen(name), valid; len > 0; name += valid, len -= valid) {
        valid = rt_whole_chars(name, len);
        rt_error_append(err, "%.*s", (int)valid, name);
        if (valid < len) rt_error_append(err, "\\x%02x", (uint8_t)name[valid++]);
    }
    rt_error_append(err, " is not UTF-8; rename it, for instance with convmv");
    return RAMET_INVALID;
}

static ramet_status add_entry(rt_tree_walk *walk, int folder, const char *name, ramet_error *err) {
    struct stat info, target;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return rt_fail_path(err, "examine", name);
    if (S_ISLNK(info.st_mode) && walk->follow_links && fstatat(folder, name, &target, 0) == 0 &&
        S_ISREG(target.st_mode)) {
        info = target;
    }
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) {
        ++*(S_ISLNK(info.st_mode) ? &walk->links : &walk->specials);
        return RAMET_OK;
    }
    if (is_store(walk, &info)) return RAMET_OK;
    const char *within = (const char *)walk->path.data + walk->root_len;
    struct rt_listing *list = walk->open;
    if (walk->notes && faccessat(folder, name, R_OK, AT_EACCESS) != 0) {
        int cause = errno;
        const char *path = rt_join_path(&list->names, within, name);
        errno = cause;
        return rt_fail_path(err, "read", path ? path : name);
    }
    size_t len = strlen(name);
    if (rt_whole_chars(name, len) < len) return refuse_name(within, name, err);
    char *copy = rt_arena_alloc(&list->names, len + 2, 1);
    if (!copy) return rt_no_memory(err);
    *stpcpy(copy, name) = S_ISDIR(info.st_mode) ? '/' : '\0';
    entry found = {copy, S_ISDIR(info.st_mode), (uint64_t)info.st_size,
                   (int64_t)info.st_mtim.tv_sec * 1000000 + info.st_mtim.tv_nsec / 1000};
    return rt_vec_push(&list->entries, found) ? RAMET_OK : rt_no_memory(err);
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const entry *)left)->name, ((const entry *)right)->name);
}

/* Lists the folder at the walk's path. */
static ramet_status descend(rt_tree_walk *walk, ramet_error *err) {
    const char *path = rt_buf_text(&walk->path);
    struct rt_listing *list = walk->path.failed ? NULL : rt_calloc(1, sizeof *list);
    if (!list) return rt_no_memory(err);
    *list = (struct rt_listing){.parent = walk->open, .path_len = walk->path.len};
    walk->open = list;
    DIR *folder = opendir(path);
    if (!folder) return rt_fail_path(err, "list", path);
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK) {
        errno = 0;
        const struct dirent *found = readdir(folder);
        if (!found && errno) status = rt_fail_path(err, "list", path);
        if (!found) break;
        if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0) continue;
        status = add_entry(walk, dirfd(folder), found->d_name, err);
    }
    closedir(folder);
    if (list->entries.count)
        qsort(list->entries.items, list->entries.count, sizeof(entry), by_name);
    walk->empty_folders += list->entries.count == 0 && list->parent;
    return status;
}

static void ascend(rt_tree_walk *walk) {
    struct rt_listing *list = walk->open;
    walk->open = list->parent;
    rt_arena_release(&list->names);
    rt_free(list->entries.items);
    rt_free(list);
}

static ramet_status start(rt_tree_walk *walk, ramet_error *err) {
    const char *folder = walk->tree->folder;
    walk->started = true;
    rt_put_format(&walk->path, "%s%s", folder, rt_ends_with(folder, "/") ? "" : "/");
    walk->root_len = walk->path.len;
    struct stat info;
    if (!walk->store || stat(walk->store, &info) != 0) return descend(walk, err);
    walk->store_device = info.st_dev;
    walk->store_inode = info.st_ino;
    if (stat(folder, &info) == 0 && is_store(walk, &info))
        return rt_fail(err, RAMET_INVALID, "%s is the store itself", walk->tree->label);
    return descend(walk, err);
}

static void note_skipped(const rt_tree_walk *walk, uint64_t count, const char *what,
                         const char *remark) {
    if (count == 0) return;
    rt_note(walk->notes, "%s: skipped %" PRIu64 " %s%s%s", walk->tree->label, count, what,
            rt_plural(count), remark);
}

static ramet_status next_file(rt_tree_walk *walk, rt_tree_file *out, ramet_error *err) {
    const rt_tree *tree = walk->tree;
    *out = (rt_tree_file){0};
    if (!tree->folder) {
        if (walk->next == tree->count) return RAMET_OK;
        *out = tree->files[walk->next++];
        out->name += tree->skip;
        return RAMET_OK;
    }
    ramet_status status = walk->started ? RAMET_OK : start(walk, err);
    while (status == RAMET_OK && walk->open) {
        if (walk->open->next == walk->open->entries.count) {
            ascend(walk);
            continue;
        }
        const entry *found = &walk->open->entries.items[walk->open->next++];
        walk->path.len = walk->open->path_len;
        rt_put_chars(&walk->path, found->name);
        if (found->is_folder) {
            status = descend(walk, err);
            continue;
        }
        const char *path = rt_buf_text(&walk->path);
        if (walk->path.failed) return rt_no_memory(err);
        *out = (rt_tree_file){
            path + walk->root_len, {.path = path, .size = found->size}, true, found->mtime_us};
        return RAMET_OK;
    }
    if (status != RAMET_OK) return status;
    note_skipped(walk, walk->links, "symbolic link",
                 "; --follow-links takes those that lead to files");
    note_skipped(walk, walk->specials, "special file", "");
    note_skipped(walk, walk->empty_folders, "empty folder", "");
    walk->links = walk->specials = walk->empty_folders = 0;
    return RAMET_OK;
}

/* As fnmatch() on each part. A part of two stars stands for any number of folders. */
static bool matches(const char *pattern, const char *name) {
    /* Where to try again, with one more folder for the last two stars. */
    const char *after_stars = NULL, *resume = NULL;
    for (;;) {
        size_t len = strcspn(pattern, "/"), name_len = strcspn(name, "/");
        if (len == 2 && memcmp(pattern, "**", 2) == 0) {
            pattern = after_stars = pattern[2] ? pattern + 3 : "*";
            resume = name;
            continue;
        }
        char part[PATH_MAX] = "", name_part[PATH_MAX] = "";
        strncat(part, pattern, RT_MIN(len, PATH_MAX - 1));
        strncat(name_part, name, RT_MIN(name_len, PATH_MAX - 1));
        if (pattern[len] == name[name_len] && fnmatch(part, name_part, FNM_PERIOD) == 0) {
            if (!pattern[len]) return true;
            pattern += len + 1;
            name += name_len + 1;
            continue;
        }
        if (!resume || *resume == '.' || !strchr(resume, '/')) return false;
        pattern = after_stars;
        name = resume = strchr(resume, '/') + 1;
    }
}

ramet_status rt_tree_walk_next(rt_tree_walk *walk, rt_tree_file *out, ramet_error *err) {
    const char *pattern = walk->tree->pattern;
    ramet_status status;
    do {
        status = next_file(walk, out, err);
    } while (status == RAMET_OK && out->name && pattern && !matches(pattern, out->name));
    return status;
}

void rt_tree_walk_close(rt_tree_walk *walk) {
    while (walk->open) ascend(walk);
    rt_buf_release(&walk->path);
}
