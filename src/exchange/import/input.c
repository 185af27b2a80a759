/* Tells what a source is: a file, a pipe, a folder, a glob, or one of those on S3. */
#include "exchange/import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/env.h"
#include "exchange/import/unpack.h"
#include "exchange/scalars.h"

enum { HEAD_BYTES = 512, TAR_MAGIC_AT = 257 };

static const char WILDCARDS[] = "*?[";

static bool starts_like_json(rt_chars head) {
    /* Passes over byte-order marks and the zeros of wide encodings too. */
    while (head.at < head.end && strchr(" \t\r\n\x1e\xef\xbb\xbf\xfe\xff[", *head.at)) head.at++;
    return rt_eat(&head, "{");
}

static rt_input_format format_by_content(const char *label, rt_chars head) {
    bool binary = memchr(head.at, 0, rt_chars_len(head)) != NULL;
    if (binary && rt_eat(&head, "PAR1")) return RT_FROM_PARQUET;
    if (binary && (rt_eat(&head, "ARROW1") || rt_eat(&head, "\xff\xff\xff\xff")))
        return RT_FROM_ARROW;
    if (binary && rt_chars_len(head) == HEAD_BYTES &&
        memcmp(head.at + TAR_MAGIC_AT, "ustar", 5) == 0) {
        return RT_FROM_TAR;
    }
    int named = rt_format_by_name(label);
    if (named >= 0) return (rt_input_format)named;
    return starts_like_json(head) ? RT_FROM_JSON : RT_FROM_CSV;
}

static ramet_status read_head(const rt_input *input, char *bytes, size_t *got, ramet_error *err) {
    rt_unpacker *stream = NULL;
    ramet_status status = rt_unpacker_open(&input->place, input->label, true, &stream, err);
    if (status != RAMET_OK) return status;
    status = rt_unpacker_read(stream, bytes, HEAD_BYTES, got, err);
    if (status != RAMET_OK) rt_error_prefix(err, "%s", input->label);
    rt_unref(stream);
    return status;
}

/* A zip archive is a folder, unless all that it holds is one file of rows. */
static ramet_status add_zip(rt_inputs *inputs, rt_input input, ramet_error *err) {
    if (input.place.path == inputs->spool.path && input.name) {
        return rt_fail(err, RAMET_UNSUPPORTED, "%s is a zip archive within another; unpack it",
                       input.label);
    }
    rt_file *file = NULL;
    rt_tree tree;
    ramet_status status = rt_place_open(&input.place, input.label, &file, err);
    if (status == RAMET_OK)
        status = rt_zip_unpack(file, &inputs->spool, &inputs->arena, inputs->notes, &tree, err);
    rt_unref(file);
    if (status != RAMET_OK) return status;
    bool one_table = tree.count == 1 && inputs->format < RT_FROM_TAR &&
                     (inputs->format >= 0 || rt_format_by_name(tree.files[0].name) >= 0);
    if (!one_table) return rt_inputs_add_tree(inputs, &tree, err);
    input.label = rt_join_path(&inputs->arena, input.label, tree.files[0].name);
    input.place = tree.files[0].place;
    if (!input.name) input.name = tree.files[0].name;
    return input.label ? rt_inputs_add_file(inputs, input, err) : rt_no_memory(err);
}

ramet_status rt_inputs_add_file(rt_inputs *inputs, rt_input input, ramet_error *err) {
    input.format = (rt_input_format)inputs->format;
    /* Shards that were chosen by their extension need no look. */
    if (inputs->format < 0 || !input.name || rt_format_by_name(input.label) < 0) {
        char bytes[HEAD_BYTES];
        size_t got = 0;
        ramet_status status = read_head(&input, bytes, &got, err);
        if (status != RAMET_OK) return status;
        rt_chars head = {bytes, bytes + got};
        if (rt_eat(&head, "PK\3\4") || rt_eat(&head, "PK\5\6")) return add_zip(inputs, input, err);
        if (rt_eat(&head, "\xd0\xcf\x11\xe0"))
            return rt_fail(err, RAMET_UNSUPPORTED, "%s is a workbook; save it as CSV", input.label);
        if (inputs->format < 0) input.format = format_by_content(input.label, head);
    }
    if (input.format >= RT_FROM_FOLDER) {
        return rt_fail(err, RAMET_BAD_OPTION, "%s is not a folder, which does not fit --format",
                       input.label);
    }
    return rt_vec_push(&inputs->found, input) ? RAMET_OK : rt_no_memory(err);
}

static ramet_status add_pipe(rt_inputs *inputs, int fd, const char *label, ramet_error *err) {
    uint64_t position = inputs->spool.size;
    char chunk[1 << 16];
    for (ssize_t got = 1; got != 0;) {
        got = read(fd, chunk, sizeof chunk);
        if (got < 0 && errno != EINTR) return rt_fail_path(err, "read", label);
        ramet_status status = rt_spool_write(&inputs->spool, chunk, (size_t)RT_MAX(got, 0), err);
        if (status == RAMET_OK)
            status = rt_progress("receiving bytes", inputs->spool.size - position, 0, err);
        if (status != RAMET_OK) return status;
    }
    rt_input input = {.label = label,
                      .place = rt_spool_place(&inputs->spool, position),
                      .tree = {.label = ".", .folder = "."}};
    return rt_inputs_add_file(inputs, input, err);
}

/* `name` is that of rt_input. */
static ramet_status add_existing(rt_inputs *inputs, const char *path, const char *name,
                                 ramet_error *err) {
    struct stat info;
    if (stat(path, &info) != 0) return rt_fail_path(err, "open", path);
    if (S_ISDIR(info.st_mode))
        return rt_inputs_add_tree(inputs, &(rt_tree){.label = path, .folder = path}, err);
    if (S_ISREG(info.st_mode)) {
        if (eaccess(path, R_OK) != 0) return rt_fail_path(err, "open", path);
        size_t len = (size_t)(rt_base_name(path) - path);
        const char *folder = len ? rt_copy_chars(&inputs->arena, path, len) : ".";
        rt_input input = {.label = path,
                          .place.path = path,
                          .tree = {.label = folder, .folder = folder},
                          .name = name};
        return folder ? rt_inputs_add_file(inputs, input, err) : rt_no_memory(err);
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return rt_fail_path(err, "open", path);
    ramet_status status = add_pipe(inputs, fd, path, err);
    close(fd);
    return status;
}

/* The length of the folders that lead to the first wildcard, or to the last part. */
static size_t fixed_part(const char *path) {
    const char *slash = memrchr(path, '/', strcspn(path, WILDCARDS));
    return slash ? (size_t)(slash + 1 - path) : 0;
}

static ramet_status add_glob(rt_inputs *inputs, const char *pattern, ramet_error *err) {
    size_t fixed = fixed_part(pattern);
    if (strstr(pattern, "**") || inputs->format == RT_FROM_FOLDER) {
        const char *label = rt_copy_chars(&inputs->arena, pattern, fixed);
        if (!label) return rt_no_memory(err);
        rt_tree tree = {.label = label, .folder = fixed ? label : ".", .pattern = pattern + fixed};
        return rt_inputs_add_tree(inputs, &tree, err);
    }
    glob_t matches;
    int code = glob(pattern, GLOB_NOSORT, NULL, &matches);
    if (code == GLOB_NOSPACE) return rt_no_memory(err);
    if (code != 0) return rt_fail(err, RAMET_NOT_FOUND, "nothing matches %s", pattern);
    /* Sorted as a tree is, the order does not depend on the locale. */
    rt_tree_files files = {0};
    rt_tree sorted = {0};
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < matches.gl_pathc && status == RAMET_OK; i++) {
        const char *path = rt_arena_copy(&inputs->arena, rt_str(matches.gl_pathv[i]));
        if (!path || !rt_vec_push(&files, (rt_tree_file){.name = path})) status = rt_no_memory(err);
    }
    globfree(&matches);
    if (status == RAMET_OK) status = rt_tree_of(pattern, &files, &inputs->arena, &sorted, err);
    rt_free(files.items);
    for (size_t i = 0; i < sorted.count && status == RAMET_OK; i++) {
        const char *path = sorted.files[i].name;
        status = add_existing(inputs, path, path + RT_MIN(fixed, strlen(path)), err);
    }
    return status;
}

static ramet_status open_bucket(rt_inputs *inputs, const char *uri, size_t len, rt_storage **out,
                                ramet_error *err) {
    for (size_t i = 0; i < inputs->buckets.count; i++) {
        *out = inputs->buckets.items[i];
        if (strlen((*out)->uri) == len && memcmp((*out)->uri, uri, len) == 0) return RAMET_OK;
    }
    const char *bucket = rt_copy_chars(&inputs->arena, uri, len);
    if (!bucket || !rt_vec_reserve(&inputs->buckets, inputs->buckets.count + 1))
        return rt_no_memory(err);
    ramet_status status = rt_storage_open(bucket, inputs->config, out, err);
    if (status == RAMET_OK) inputs->buckets.items[inputs->buckets.count++] = *out;
    return status;
}

typedef struct {
    rt_arena *arena;
    rt_storage *bucket;
    rt_tree_files files;
} listing;

static ramet_status list_object(void *context, const rt_entry *entry, ramet_error *err) {
    listing *list = context;
    const char *key = rt_arena_copy(list->arena, rt_str(entry->key));
    rt_tree_file file = {.name = key, .place = {list->bucket, key, true, 0, entry->size}};
    if (!key || !rt_vec_push(&list->files, file)) return rt_no_memory(err);
    return rt_progress("listing", list->files.count, 0, err);
}

/* The folder that the first `len` bytes of `key` name. */
static ramet_status list_folder(rt_inputs *inputs, rt_storage *bucket, const char *key, size_t len,
                                rt_tree *out, ramet_error *err) {
    rt_arena *arena = &inputs->arena;
    const char *part = rt_copy_chars(arena, key, len);
    const char *folder = part ? rt_join_path(arena, part, "") : NULL;
    const char *label = folder ? rt_join_path(arena, bucket->uri, folder) : NULL;
    if (!label) return rt_no_memory(err);
    listing list = {.arena = arena, .bucket = bucket};
    ramet_status status = bucket->ops->list(bucket, folder, NULL, 0, list_object, &list, err);
    if (status == RAMET_OK) status = rt_tree_of(label, &list.files, arena, out, err);
    out->skip = strlen(folder);
    rt_free(list.files.items);
    return status;
}

static ramet_status add_remote(rt_inputs *inputs, const char *uri, ramet_error *err) {
    const char *end = strchrnul(strstr(uri, "://") + 3, '/'), *key = end + (*end == '/');
    rt_storage *bucket = NULL;
    ramet_status status = open_bucket(inputs, uri, (size_t)(end - uri), &bucket, err);
    if (status != RAMET_OK) return status;
    rt_input input = {.label = uri, .place = {.storage = bucket, .path = key}, .tree.label = uri};
    rt_file *file = NULL;
    status = *rt_base_name(key) ? rt_place_open(&input.place, uri, &file, err) : RAMET_NOT_FOUND;
    if (status == RAMET_OK) status = file->ops->size(file, &input.place.size, err);
    rt_unref(file);
    if (status == RAMET_OK) {
        input.place.partial = true;
        if (inputs->names_files) {
            size_t len = (size_t)(rt_base_name(key) - key);
            status = list_folder(inputs, bucket, key, len, &input.tree, err);
        }
        return status == RAMET_OK ? rt_inputs_add_file(inputs, input, err) : status;
    }
    if (status != RAMET_NOT_FOUND) return status;
    bool is_glob = strpbrk(key, WILDCARDS) != NULL;
    size_t len = is_glob ? fixed_part(key) : strlen(key);
    rt_tree tree = {0};
    status = list_folder(inputs, bucket, key, len, &tree, err);
    if (status != RAMET_OK) return status;
    if (tree.count == 0) return rt_fail(err, RAMET_NOT_FOUND, "there is nothing at %s", uri);
    if (is_glob) tree.pattern = key + len;
    return rt_inputs_add_tree(inputs, &tree, err);
}

ramet_status rt_inputs_add(rt_inputs *inputs, const char *source, ramet_error *err) {
    source = rt_arena_copy(&inputs->arena, rt_str(source));
    if (!source) return rt_no_memory(err);
    if (strcmp(source, "-") == 0) return add_pipe(inputs, STDIN_FILENO, "standard input", err);
    if (!rt_path_on_disk(source)) return add_remote(inputs, source, err);
    source = rt_path_on_disk(source);
    if (strpbrk(source, WILDCARDS) && access(source, F_OK) != 0)
        return add_glob(inputs, source, err);
    return add_existing(inputs, source, NULL, err);
}

void rt_inputs_release(rt_inputs *inputs) {
    rt_unref_array(inputs->buckets.items, inputs->buckets.count);
    rt_spool_close(&inputs->spool);
    rt_arena_release(&inputs->arena);
    rt_free(inputs->found.items);
}
