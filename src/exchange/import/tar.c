#include "exchange/import/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#include "base/map.h"

enum { BLOCK = 512 };

static la_ssize_t read_block(struct archive *archive, void *context, const void **block) {
    (void)archive;
    rt_tar *tar = context;
    rt_bytes bytes = {0};
    if (tar->status == RAMET_OK) tar->status = rt_unpacker_next(tar->stream, &bytes, &tar->error);
    *block = bytes.data;
    return tar->status == RAMET_OK ? (la_ssize_t)bytes.len : ARCHIVE_FATAL;
}

static la_int64_t skip_bytes(struct archive *archive, void *context, la_int64_t len) {
    (void)archive;
    return (la_int64_t)rt_unpacker_skip(((rt_tar *)context)->stream, (uint64_t)len);
}

static bool says(const rt_tar *tar, const char *words) {
    const char *message = archive_error_string(tar->archive);
    return message && strcasestr(message, words);
}

static ramet_status cut_short(ramet_error *err) {
    return rt_fail(err, RAMET_INVALID, "the tar archive is cut short");
}

static ramet_status failure(const rt_tar *tar, ramet_error *err) {
    if (tar->status != RAMET_OK) return rt_fail(err, tar->status, "%s", tar->error.message);
    if (says(tar, "truncated")) return cut_short(err);
    return rt_fail(err, RAMET_INVALID, "this is not a tar archive, or a header in it is damaged");
}

static ramet_status start(rt_tar *tar, ramet_error *err) {
    ramet_status status = rt_unpacker_open(tar->place, tar->label, tar->shown, &tar->stream, err);
    if (status != RAMET_OK) return status;
    tar->archive = archive_read_new();
    if (!tar->archive) return rt_no_memory(err);
    archive_read_support_format_tar(tar->archive);
    /* Reading on to the end checks the compression, and finds an archive that was appended. */
    archive_read_set_format_option(tar->archive, "tar", "read_concatenated_archives", "1");
    int code = archive_read_open2(tar->archive, tar, NULL, read_block, skip_bytes, NULL);
    return code == ARCHIVE_OK ? RAMET_OK : failure(tar, err);
}

/* Gives NULL at the end. */
static ramet_status read_header(rt_tar *tar, struct archive_entry **entry, ramet_error *err) {
    if (tar->name && archive_read_data_skip(tar->archive) != ARCHIVE_OK) return failure(tar, err);
    la_int64_t before = archive_filter_bytes(tar->archive, 0);
    /* In this locale libarchive leaves the bytes of a name as they are, and says that it did. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    locale_t own = uselocale(plain);
    int code = archive_read_next_header(tar->archive, entry);
    uselocale(own);
    if (plain) freelocale(plain);
    if (code == ARCHIVE_OK || (code == ARCHIVE_WARN && says(tar, "converted"))) return RAMET_OK;
    *entry = NULL;
    if (code != ARCHIVE_EOF || tar->status != RAMET_OK) return failure(tar, err);
    /* It takes a missing block of zeros for the end too. */
    return archive_filter_bytes(tar->archive, 0) - before >= BLOCK ? RAMET_OK : cut_short(err);
}

/* As rt_tar_next(), but a hard link has no content. */
static ramet_status next_file(rt_tar *tar, ramet_error *err) {
    ramet_status status = tar->archive ? RAMET_OK : start(tar, err);
    struct archive_entry *entry = NULL;
    while (status == RAMET_OK) {
        status = read_header(tar, &entry, err);
        tar->name = NULL;
        if (status != RAMET_OK || !entry) return status;
        tar->name = archive_entry_pathname(entry);
        if (!tar->name) return failure(tar, err);
        tar->size = (uint64_t)archive_entry_size(entry);
        tar->target = tar->size == 0 ? archive_entry_hardlink(entry) : NULL;
        if (tar->target || archive_entry_filetype(entry) == AE_IFREG) break;
        tar->symbolic_links += archive_entry_filetype(entry) == AE_IFLNK;
    }
    if (status != RAMET_OK) return status;
    if (archive_entry_sparse_count(entry) > 0)
        return rt_fail(err, RAMET_UNSUPPORTED, "the tar archive holds a sparse file");
    if (tar->size <= rt_unpacker_bound(tar->stream)) return RAMET_OK;
    return rt_fail(err, RAMET_INVALID,
                   "the tar archive is cut short: a file in it is larger than the whole");
}

/* The content goes to `buf` unless that is NULL, and then to `spool`. */
static ramet_status copy_content(rt_tar *tar, rt_buf *buf, rt_spool *spool, ramet_error *err) {
    for (uint64_t done = 0;;) {
        const void *data = NULL;
        size_t len = 0;
        la_int64_t offset;
        int code = archive_read_data_block(tar->archive, &data, &len, &offset);
        if (code == ARCHIVE_EOF && done == tar->size) return RAMET_OK;
        if (code != ARCHIVE_OK) return failure(tar, err);
        if (buf) rt_put(buf, data, len);
        ramet_status status = buf ? rt_buf_status(buf, err) : rt_spool_write(spool, data, len, err);
        if (status != RAMET_OK) return status;
        done += len;
    }
}

static ramet_status find_targets(rt_tar *pass, rt_map *targets, ramet_error *err) {
    for (;;) {
        ramet_status status = next_file(pass, err);
        if (status != RAMET_OK || !pass->name) return status;
        if (pass->target && !rt_map_insert(targets, rt_str(pass->target), NULL))
            return rt_no_memory(err);
    }
}

/* Each target's number becomes its position in `places`, plus one. */
static ramet_status spool_targets(rt_tar *tar, rt_tar *pass, rt_map *targets, ramet_error *err) {
    RT_VEC(rt_place) places = {0};
    ramet_status status;
    while ((status = next_file(pass, err)) == RAMET_OK && pass->name) {
        uint64_t *own = rt_map_find(targets, rt_str(pass->name));
        const uint64_t *known = pass->target ? rt_map_find(targets, rt_str(pass->target)) : NULL;
        uint64_t number = known ? *known : 0;
        uint64_t position = tar->spool.size;
        if (pass->target && (number == 0 || !places.items)) {
            status = rt_fail(err, RAMET_INVALID, "%s is a hard link to %s, which is not before it",
                             pass->name, pass->target);
        } else if (pass->target) {
            if (!rt_vec_push(&tar->linked, places.items[number - 1])) status = rt_no_memory(err);
        } else if (own) {
            status = copy_content(pass, NULL, &tar->spool, err);
            if (!rt_vec_push(&places, rt_spool_place(&tar->spool, position)))
                status = rt_no_memory(err);
            number = places.count;
        }
        if (status != RAMET_OK) break;
        if (own) *own = number;
    }
    rt_free(places.items);
    return status;
}

/* A compressed archive cannot be read backwards, so two more passes copy what the links need. */
static ramet_status resolve_links(rt_tar *tar, ramet_error *err) {
    rt_map targets = {0};
    rt_tar pass = {.place = tar->place, .label = tar->label, .shown = true};
    ramet_status status = find_targets(&pass, &targets, err);
    rt_tar_close(&pass);
    pass = (rt_tar){.place = tar->place, .label = tar->label, .shown = true};
    if (status == RAMET_OK) status = spool_targets(tar, &pass, &targets, err);
    rt_tar_close(&pass);
    rt_map_release(&targets);
    return status;
}

ramet_status rt_tar_next(rt_tar *tar, ramet_error *err) {
    ramet_status status = next_file(tar, err);
    if (status != RAMET_OK || !tar->name || !tar->target) return status;
    if (tar->links == 0) status = resolve_links(tar, err);
    if (status != RAMET_OK) return status;
    if (tar->links == tar->linked.count)
        return rt_fail(err, RAMET_INVALID, "the tar archive changed while it was read");
    tar->size = tar->linked.items[tar->links++].size;
    return RAMET_OK;
}

ramet_status rt_tar_read(rt_tar *tar, rt_buf *out, ramet_error *err) {
    if (!tar->target) return copy_content(tar, out, NULL, err);
    if (tar->size == 0) return RAMET_OK;
    uint8_t *room = rt_buf_room(out, tar->size);
    if (!room) return rt_no_memory(err);
    out->len += tar->size;
    return rt_place_read(&tar->linked.items[tar->links - 1], room, err);
}

void rt_tar_close(rt_tar *tar) {
    if (tar->archive) archive_read_free(tar->archive);
    rt_unref(tar->stream);
    rt_spool_close(&tar->spool);
    rt_free(tar->linked.items);
}
