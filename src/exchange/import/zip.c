/* A zip archive as a tree. Its members are unpacked once, since each is read at least twice. */
#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <stdio.h>

#include "base/env.h"
#include "exchange/import/tree.h"

enum { BLOCK_BYTES = 1 << 20 };

typedef struct {
    rt_file *file;
    uint64_t size;
    uint64_t position;
    uint8_t *packed;
    uint8_t *plain;
    ramet_status status; /* Of a read that failed. */
    ramet_error *err;
    struct archive *archive;
    rt_spool *spool;
    rt_arena *arena;
    rt_tree_files files;
    uint64_t links;
} unzipping;

static la_ssize_t read_block(struct archive *archive, void *context, const void **block) {
    (void)archive;
    unzipping *job = context;
    size_t len = RT_MIN(job->size - job->position, BLOCK_BYTES);
    job->status = rt_progress("unpacking", job->position, job->size, job->err);
    if (job->status == RAMET_OK)
        job->status = job->file->ops->read(job->file, job->position, len, job->packed, job->err);
    job->position += len;
    *block = job->packed;
    return job->status == RAMET_OK ? (la_ssize_t)len : ARCHIVE_FATAL;
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence) {
    (void)archive;
    unzipping *job = context;
    uint64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? job->position : job->size;
    if (from + (uint64_t)offset > job->size) return ARCHIVE_FATAL;
    job->position = from + (uint64_t)offset;
    return (la_int64_t)job->position;
}

static ramet_status failure(const unzipping *job) {
    if (job->status != RAMET_OK) return job->status;
    const char *cause = archive_error_string(job->archive);
    return rt_fail(job->err, RAMET_INVALID,
                   "%s is a zip archive or a workbook that cannot be read: %s", job->file->name,
                   cause ? cause : "it is damaged");
}

static ramet_status unpack_member(unzipping *job, struct archive_entry *entry) {
    const char *given = archive_entry_pathname(entry);
    const char *label = job->file->name;
    if (!given || !rt_utf8_valid(rt_str(given)))
        return rt_fail(job->err, RAMET_INVALID, "a name in %s is not UTF-8; unpack it", label);
    if (rt_is_word(given, "[Content_Types].xml|META-INF/manifest.xml"))
        return rt_fail(job->err, RAMET_UNSUPPORTED, "%s is a workbook; save it as CSV", label);
    job->links += archive_entry_filetype(entry) == AE_IFLNK;
    /* The Finder keeps its own notes on each file in that folder. */
    if (archive_entry_filetype(entry) != AE_IFREG || strncmp(given, "__MACOSX/", 9) == 0)
        return RAMET_OK;
    char *name = rt_copy_chars(job->arena, given, strlen(given));
    if (!name) return rt_no_memory(job->err);
    if (!rt_tidy_name(name) || !*name)
        return rt_fail(job->err, RAMET_INVALID, "%s: \"%s\" is no path inside it", label, given);
    uint64_t position = job->spool->size;
    for (la_ssize_t got = 1; got > 0;) {
        got = archive_read_data(job->archive, job->plain, BLOCK_BYTES);
        if (got < 0) return failure(job);
        ramet_status status = rt_spool_write(job->spool, job->plain, (size_t)got, job->err);
        if (status != RAMET_OK) return status;
    }
    rt_tree_file file = {name, rt_spool_place(job->spool, position),
                         archive_entry_mtime_is_set(entry),
                         (int64_t)archive_entry_mtime(entry) * 1000000};
    return rt_vec_push(&job->files, file) ? RAMET_OK : rt_no_memory(job->err);
}

static ramet_status unpack_all(unzipping *job) {
    archive_read_support_format_zip_seekable(job->archive);
    archive_read_set_seek_callback(job->archive, seek);
    if (archive_read_open(job->archive, job, NULL, read_block, NULL) != ARCHIVE_OK)
        return failure(job);
    for (;;) {
        struct archive_entry *entry;
        int code = archive_read_next_header(job->archive, &entry);
        if (code == ARCHIVE_EOF) return RAMET_OK;
        ramet_status status = code == ARCHIVE_OK ? unpack_member(job, entry) : failure(job);
        if (status != RAMET_OK) return status;
    }
}

ramet_status rt_zip_unpack(rt_file *file, rt_spool *spool, rt_arena *arena, rt_notes *notes,
                           rt_tree *out, ramet_error *err) {
    unzipping job = {.file = file,
                     .packed = rt_malloc(BLOCK_BYTES),
                     .plain = rt_malloc(BLOCK_BYTES),
                     .err = err,
                     .archive = archive_read_new(),
                     .spool = spool,
                     .arena = arena};
    const char *label = rt_arena_copy(arena, rt_str(file->name));
    ramet_status status = job.packed && job.plain && job.archive && label
                              ? file->ops->size(file, &job.size, err)
                              : rt_no_memory(err);
    /* libarchive gives names in the encoding of the thread's locale. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    if (status == RAMET_OK) status = unpack_all(&job);
    uselocale(before);
    if (utf8) freelocale(utf8);
    if (status == RAMET_OK) status = rt_tree_of(label, &job.files, arena, out, err);
    if (job.links) {
        rt_note(notes, "%s: skipped %" PRIu64 " symbolic link%s", file->name, job.links,
                rt_plural(job.links));
    }
    archive_read_free(job.archive);
    rt_free(job.files.items);
    rt_free(job.plain);
    rt_free(job.packed);
    return status;
}
