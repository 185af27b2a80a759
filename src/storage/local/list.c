/* Lists a folder tree in the byte order of whole keys, as S3 does. A folder sorts as its name and a
 * slash, which gives that order one level at a time. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/local/local.h"

typedef struct {
    rt_storage *storage;
    const char *after;
    size_t left;
    rt_list_fn visit;
    void *context;
} listing;

typedef RT_VEC(char *) key_list;

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool is_folder(DIR *dir, const struct dirent *entry) {
    struct stat info;
    if (entry->d_type != DT_UNKNOWN) return entry->d_type == DT_DIR;
    return fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(info.st_mode);
}

/* What file systems and desktops keep at the top of a volume, often for root's eyes only. */
static bool belongs_to_volume(const char *name) {
    static const char *const patterns[] = {
        "lost+found", ".snapshot",  ".snapshots",      ".zfs",         ".Trash-*",
        ".Trashes",   ".fseventsd", ".Spotlight-V100", "$RECYCLE.BIN", "System Volume Information"};
    for (size_t i = 0; i < RT_COUNT(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0) return true;
    }
    return false;
}

/* The keys directly in `folder` that come after the listing's start, or lead to ones that may. */
static ramet_status read_keys(const listing *job, const char *folder, DIR *dir, key_list *keys,
                              ramet_error *err) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) return errno ? rt_local_fail("list", folder, err) : RAMET_OK;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        bool nested = is_folder(dir, entry);
        if (nested && !*folder && belongs_to_volume(entry->d_name)) continue;
        char *key = rt_format("%s%s%s", folder, entry->d_name, nested ? "/" : "");
        if (!key) return rt_no_memory(err);
        if (nested ? strncmp(key, job->after, strlen(key)) < 0 : strcmp(key, job->after) <= 0) {
            rt_free(key);
        } else if (!rt_vec_push(keys, key)) {
            rt_free(key);
            return rt_no_memory(err);
        }
    }
}

static ramet_status visit_file(listing *job, DIR *dir, const char *name, const char *key,
                               ramet_error *err) {
    struct stat info;
    if (fstatat(dirfd(dir), name, &info, 0) != 0) {
        return errno == ENOENT || errno == ELOOP ? RAMET_OK : rt_local_fail("examine", key, err);
    }
    if (S_ISDIR(info.st_mode)) return RAMET_OK; /* A symbolic link to a folder. */
    job->left--;
    return job->visit(job->context, &(rt_entry){key, (uint64_t)info.st_size}, err);
}

static ramet_status open_folder(const listing *job, const char *folder, DIR **out,
                                ramet_error *err) {
    rt_path path;
    ramet_status status = rt_local_path(job->storage, folder, &path, err);
    if (status != RAMET_OK) return status;
    int fd = rt_local_open_descriptor(path.text, O_RDONLY | O_DIRECTORY);
    if (fd < 0) return errno == ENOENT ? RAMET_OK : rt_local_fail("list", path.text, err);
    if ((*out = fdopendir(fd))) return RAMET_OK;
    close(fd);
    return rt_no_memory(err);
}

static ramet_status walk(listing *job, const char *folder, ramet_error *err) {
    DIR *dir = NULL;
    ramet_status status = open_folder(job, folder, &dir, err);
    if (!dir) return status;
    key_list keys = {0};
    status = read_keys(job, folder, dir, &keys, err);
    if (keys.count) qsort(keys.items, keys.count, sizeof *keys.items, compare_keys);
    for (size_t i = 0; i < keys.count; i++) {
        char *key = keys.items[i];
        if (status == RAMET_OK && job->left > 0) {
            status = key[strlen(key) - 1] == '/'
                         ? walk(job, key, err)
                         : visit_file(job, dir, key + strlen(folder), key, err);
        }
        rt_free(key);
    }
    rt_free(keys.items);
    closedir(dir);
    return status;
}

ramet_status rt_local_list(rt_storage *storage, const char *folder, const char *after, size_t limit,
                           rt_list_fn visit, void *context, ramet_error *err) {
    rt_io_count(RT_IO_LIST);
    listing job = {storage, after ? after : "", limit ? limit : SIZE_MAX, visit, context};
    ramet_status status = rt_local_check_place(storage, err);
    return status == RAMET_OK ? walk(&job, folder, err) : status;
}
