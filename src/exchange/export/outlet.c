#include "exchange/export/outlet.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arrow/calendar.h"
#include "base/env.h"

struct rt_outlet {
    rt_object object;
    char *label; /* Empty, or with a slash at its end. */
    int root;
    rt_storage *bucket;
    const char *prefix; /* The end of `label`. */
};

static void destroy_outlet(void *object) {
    rt_outlet *outlet = object;
    if (outlet->root >= 0) close(outlet->root);
    rt_unref(outlet->bucket);
    rt_free(outlet->label);
}

static ramet_status open_bucket(rt_outlet *outlet, const rt_storage_config *config,
                                ramet_error *err) {
    char *slash = strchr(strstr(outlet->label, "://") + 3, '/');
    if (!slash) return rt_fail(err, RAMET_INVALID, "%s names no bucket", outlet->label);
    outlet->prefix = slash + 1;
    *slash = '\0';
    ramet_status status = rt_storage_open(outlet->label, config, &outlet->bucket, err);
    *slash = '/';
    return status;
}

static ramet_status open_folder(rt_outlet *outlet, const char *folder, bool make,
                                ramet_error *err) {
    if (make && mkdir(folder, 0777) != 0 && errno != EEXIST)
        return rt_fail_path(err, "make the folder", folder);
    outlet->root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return outlet->root < 0 ? rt_fail_path(err, "write in", folder) : RAMET_OK;
}

ramet_status rt_outlet_open(const char *folder, const rt_storage_config *config, bool make,
                            rt_outlet **out, ramet_error *err) {
    rt_outlet *outlet = rt_object_new(sizeof *outlet, destroy_outlet);
    if (!outlet) return rt_no_memory(err);
    outlet->root = -1;
    outlet->label = rt_format("%s%s", folder, !*folder || rt_ends_with(folder, "/") ? "" : "/");
    ramet_status status = !outlet->label ? rt_no_memory(err)
                          : !rt_path_on_disk(folder)
                              ? open_bucket(outlet, config, err)
                              : open_folder(outlet, *folder ? folder : ".", make, err);
    if (status == RAMET_OK) *out = rt_ref(outlet);
    rt_unref(outlet);
    return status;
}

bool rt_stays_inside(const char *name, size_t len) {
    if (strlen(name) != len) return false;
    for (;;) {
        size_t part = strcspn(name, "/");
        if (rt_word_index(name, part, "|.|..") >= 0) return false;
        if (!name[part]) return true;
        name += part + 1;
    }
}

typedef struct {
    rt_sink base;
    int folder;
    int fd;
    bool durable;
    struct timespec mtime;
    char hidden[48]; /* Empty unless there is a file of that name. */
    char *path;
    char *name; /* The last part of `path`. */
} local_file;

static ramet_status file_write(rt_sink *sink, const void *src, size_t len, ramet_error *err) {
    const local_file *file = (local_file *)sink;
    sink->size += len;
    return rt_write_all(file->fd, src, len, file->path, err);
}

static ramet_status file_finish(rt_sink *sink, ramet_error *err) {
    local_file *file = (local_file *)sink;
    /* A private file stays private when it is replaced. */
    struct stat old;
    if (fstatat(file->folder, file->name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
        fchmod(file->fd, old.st_mode & 0777);
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, file->mtime};
    if (futimens(file->fd, times) != 0) return rt_fail_path(err, "set the time of", file->path);
    if (file->durable && fsync(file->fd) != 0) return rt_fail_path(err, "write", file->path);
    int closed = close(file->fd);
    file->fd = -1;
    if (closed != 0 || renameat(file->folder, file->hidden, file->folder, file->name) != 0)
        return rt_fail_path(err, "write", file->path);
    file->hidden[0] = '\0';
    return RAMET_OK;
}

static void destroy_file(void *object) {
    local_file *file = object;
    if (file->fd >= 0) close(file->fd);
    if (file->hidden[0]) unlinkat(file->folder, file->hidden, 0);
    if (file->folder >= 0) close(file->folder);
    rt_free(file->path);
}

/* Opens the folders that lead to the file, making them as needed, and leaves its last part. */
static ramet_status enter_folders(local_file *file, ramet_error *err) {
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    for (char *slash; (slash = strchr(file->name, '/')); file->name = slash + 1) {
        *slash = '\0';
        int inner = openat(file->folder, file->name, flags);
        if (inner < 0 && errno == ENOENT &&
            (mkdirat(file->folder, file->name, 0777) == 0 || errno == EEXIST)) {
            inner = openat(file->folder, file->name, flags);
        }
        if (inner < 0 && errno == ENOTDIR) {
            return rt_fail(err, RAMET_INVALID,
                           "%s is a file or a symbolic link, where a folder is needed", file->path);
        }
        if (inner < 0) return rt_fail_path(err, "make the folder", file->path);
        *slash = '/';
        close(file->folder);
        file->folder = inner;
    }
    return RAMET_OK;
}

static ramet_status start_file(local_file *file, const rt_outlet *outlet, ramet_error *err) {
    file->name = file->path + strlen(outlet->label);
    file->folder = fcntl(outlet->root, F_DUPFD_CLOEXEC, 0);
    ramet_status status =
        file->folder < 0 ? rt_fail_path(err, "write", file->path) : enter_folders(file, err);
    if (status != RAMET_OK) return status;
    (void)snprintf(file->hidden, sizeof file->hidden, ".ramet-%016" PRIx64 ".tmp", rt_random64());
    file->fd = openat(file->folder, file->hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->fd >= 0) return RAMET_OK;
    file->hidden[0] = '\0';
    return rt_fail_path(err, "write", file->path);
}

static struct timespec time_of(const ramet_value *mtime) {
    if (!mtime || mtime->kind != RAMET_VALUE_TIMESTAMP)
        return (struct timespec){.tv_nsec = UTIME_OMIT};
    int64_t units = rt_per_second(mtime->as.time.unit), count = mtime->as.time.count;
    int64_t fraction = (count % units + units) % units;
    return (struct timespec){rt_floor_divide(count, units), fraction * (1000000000 / units)};
}

ramet_status rt_outlet_create(rt_outlet *outlet, const char *name, rt_file_traits traits,
                              rt_sink **out, ramet_error *err) {
    static const struct rt_sink_ops ops = {.write = file_write, .finish = file_finish};
    char *path = rt_format("%s%s", outlet->bucket ? outlet->prefix : outlet->label, name);
    local_file *file = path && !outlet->bucket ? rt_object_new(sizeof *file, destroy_file) : NULL;
    if (!file) {
        ramet_status status = path && outlet->bucket
                                  ? outlet->bucket->ops->create(outlet->bucket, path, out, err)
                                  : rt_no_memory(err);
        rt_free(path);
        return status;
    }
    file->base.ops = &ops;
    file->fd = -1;
    file->durable = traits.durable;
    file->mtime = time_of(traits.mtime);
    file->path = path;
    ramet_status status = start_file(file, outlet, err);
    if (status == RAMET_OK) *out = rt_ref(file);
    rt_unref(file);
    return status;
}

void rt_outlet_remove(rt_outlet *outlet, const char *name) {
    if (!outlet->bucket) {
        unlinkat(outlet->root, name, 0);
        return;
    }
    char key[2048];
    (void)snprintf(key, sizeof key, "%s%s", outlet->prefix, name);
    (void)outlet->bucket->ops->remove(outlet->bucket, (const char *[]){key}, 1, NULL);
}

typedef struct {
    const rt_outlet *outlet;
    const char *pattern;
} refusing;

static ramet_status refuse_name(const refusing *job, const char *name, ramet_error *err) {
    if (fnmatch(job->pattern, name, FNM_PATHNAME) != 0) return RAMET_OK;
    return rt_fail(
        err, RAMET_EXISTS,
        "%s%s is there already, and readers would mix old and new shards; remove the old "
        "ones, or export to another folder",
        job->outlet->label, name);
}

static ramet_status refuse_object(void *context, const rt_entry *entry, ramet_error *err) {
    const refusing *job = context;
    return refuse_name(job, entry->key + strlen(job->outlet->prefix), err);
}

ramet_status rt_outlet_refuse(rt_outlet *outlet, const char *pattern, ramet_error *err) {
    refusing job = {outlet, pattern};
    rt_storage *bucket = outlet->bucket;
    if (bucket) return bucket->ops->list(bucket, outlet->prefix, NULL, 0, refuse_object, &job, err);
    DIR *folder = opendir(outlet->label);
    if (!folder) return rt_fail_path(err, "list", outlet->label);
    ramet_status status = RAMET_OK;
    for (const struct dirent *entry; status == RAMET_OK && (entry = readdir(folder));)
        status = refuse_name(&job, entry->d_name, err);
    closedir(folder);
    return status;
}
