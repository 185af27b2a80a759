/* New objects on S3. One that fits into a part is a single PUT. A larger one is a multipart upload,
 * whose parts fill a ring of buffers and are sent while the next ones fill. */
#include "storage/s3/client.h"
#include "storage/s3/sign.h"

enum { RING_PARTS = 5, EQUAL_PARTS = 5000, PARTS_PER_SIZE = 500, MAX_PARTS = 10000 };
#define MAX_PART_BYTES ((size_t)5 << 30)

typedef struct upload upload;

typedef struct {
    rt_task task;
    upload *upload;
    rt_buf bytes;
    size_t number; /* From 1; 0 unless it is being sent. */
    ramet_status status;
    ramet_error error;
    rt_s3_reply reply;
} part;

struct upload {
    rt_sink sink;
    rt_s3 *s3;
    char *key;
    uint64_t generation;
    char *id_query; /* "uploadId=...", while there is an upload to complete or abort. */
    rt_buf manifest;
    size_t sent;
    bool closed; /* Finished, or failed. */
    part ring[RING_PARTS];
};

/* Some services take only parts of one size. So parts grow only in an upload that might otherwise
 * run out of them, and then fast enough for S3's 10,000 to reach 5 TB. */
size_t rt_s3_part_bytes(const rt_s3_settings *settings, size_t index) {
    if (index < EQUAL_PARTS || settings->equal_parts) return settings->part_bytes;
    return RT_MIN(settings->part_bytes << (1 + (index - EQUAL_PARTS) / PARTS_PER_SIZE),
                  MAX_PART_BYTES);
}

static part *filling(upload *u) { return &u->ring[u->sent % RING_PARTS]; }

static void send_part(rt_task *task) {
    part *p = (part *)task;
    const upload *u = p->upload;
    char *query = rt_format("partNumber=%zu&%s", p->number, u->id_query);
    rt_s3_request request = {"write", "PUT", u->key, query, .body = rt_buf_bytes(&p->bytes)};
    p->status = query ? rt_s3_call(u->s3, &request, &p->reply, &p->error) : rt_no_memory(&p->error);
    rt_free(query);
}

/* Waits for a part, if it is being sent, and frees its place. Parts are collected in order. */
static ramet_status collect(upload *u, part *p, ramet_error *err) {
    if (!p->number) return RAMET_OK;
    rt_task_wait(&p->task);
    rt_put_format(&u->manifest, "<Part><PartNumber>%zu</PartNumber>", p->number);
    rt_xml_put(&u->manifest, "ETag", p->reply.http.etag);
    rt_put_format(&u->manifest, "</Part>");
    p->number = p->bytes.len = 0;
    if (p->status == RAMET_OK) return RAMET_OK;
    return rt_fail(err, p->status == RAMET_NOT_FOUND ? RAMET_IO : p->status, "%s",
                   p->error.message);
}

static ramet_status begin_multipart(upload *u, ramet_error *err) {
    rt_s3_reply reply = {0};
    rt_s3_request request = {
        "write",        "POST", u->key, "uploads=", .root = "InitiateMultipartUploadResult",
        .creates = true};
    ramet_status status = rt_s3_call(u->s3, &request, &reply, err);
    rt_buf query = {0};
    rt_put_format(&query, "uploadId=");
    rt_s3_put_encoded(&query, rt_xml_text(&reply.xml, "UploadId"), false);
    rt_put_u8(&query, 0);
    rt_s3_reply_release(&reply);
    if (status == RAMET_OK) status = rt_buf_status(&query, err);
    if (status != RAMET_OK) rt_buf_release(&query);
    u->id_query = status == RAMET_OK ? (char *)query.data : NULL;
    rt_put_format(&u->manifest, "<CompleteMultipartUpload>");
    return status;
}

/* Starts sending the part that was filling, and makes the next one ready. */
static ramet_status advance(upload *u, ramet_error *err) {
    if (u->sent == MAX_PARTS)
        return rt_fail(err, RAMET_INVALID,
                       "%s/%s does not fit into 10,000 parts; raise the storage option part_size",
                       u->s3->storage.uri, u->key);
    ramet_status status = u->sent ? RAMET_OK : begin_multipart(u, err);
    if (status != RAMET_OK) return status;
    part *p = filling(u);
    p->task = (rt_task){.run = send_part};
    p->upload = u;
    p->number = ++u->sent;
    rt_task_start(&p->task, RT_POOL_IO);
    return collect(u, filling(u), err);
}

static ramet_status check_open(const upload *u, ramet_error *err) {
    if (!u->closed && (!u->sent || u->generation == rt_fork_generation())) return RAMET_OK;
    return rt_fail(err, RAMET_IO, "the upload of %s/%s has ended, or belongs to the parent process",
                   u->s3->storage.uri, u->key);
}

static ramet_status sink_write(rt_sink *sink, const void *src, size_t len, ramet_error *err) {
    upload *u = (upload *)sink;
    ramet_status status = check_open(u, err);
    if (status != RAMET_OK) return status;
    u->generation = rt_fork_generation();
    for (size_t done = 0; done < len && status == RAMET_OK;) {
        rt_buf *bytes = &filling(u)->bytes;
        size_t room = rt_s3_part_bytes(&u->s3->settings, u->sent) - bytes->len;
        size_t step = RT_MIN(room, len - done);
        /* After the first part the size is known, so the buffer need not grow by steps. */
        if (u->sent) rt_buf_room(bytes, room);
        rt_put(bytes, (const uint8_t *)src + done, step);
        done += step;
        status = rt_buf_status(bytes, err);
        if (status == RAMET_OK && done < len) status = advance(u, err);
    }
    u->closed = status != RAMET_OK;
    if (status == RAMET_OK) sink->size += len;
    return status;
}

static ramet_status complete_multipart(upload *u, ramet_error *err) {
    ramet_status status = advance(u, err);
    for (size_t i = 0; i < RING_PARTS && status == RAMET_OK; i++)
        status = collect(u, &u->ring[(u->sent + i) % RING_PARTS], err);
    rt_put_format(&u->manifest, "</CompleteMultipartUpload>");
    if (status == RAMET_OK) status = rt_buf_status(&u->manifest, err);
    if (status != RAMET_OK) return status;
    rt_s3_request request = {"write",
                             "POST",
                             u->key,
                             u->id_query,
                             rt_buf_bytes(&u->manifest),
                             .root = "CompleteMultipartUploadResult"};
    status = rt_s3_call(u->s3, &request, NULL, err);
    if (status == RAMET_IO && u->sent > EQUAL_PARTS)
        rt_error_append(err,
                        "; if the service needs equal parts, raise the storage option part_size");
    /* An attempt whose reply was lost may have completed the upload, which is then unknown. */
    if (status == RAMET_NOT_FOUND) {
        uint64_t size = 0;
        bool landed = rt_s3_fetch(&u->s3->storage, u->key, (rt_range){0, 1, &(uint8_t){0}}, &size,
                                  NULL) == RAMET_OK &&
                      size == u->sink.size;
        status = landed
                     ? RAMET_OK
                     : rt_fail(err, RAMET_IO, "cannot write %s/%s: the server has lost the upload",
                               u->s3->storage.uri, u->key);
    }
    if (status == RAMET_OK) {
        rt_free(u->id_query);
        u->id_query = NULL;
    }
    return status;
}

static ramet_status sink_finish(rt_sink *sink, ramet_error *err) {
    upload *u = (upload *)sink;
    ramet_status status = check_open(u, err);
    if (status != RAMET_OK) return status;
    u->closed = true;
    status =
        u->sent
            ? complete_multipart(u, err)
            : rt_s3_call(u->s3,
                         &(rt_s3_request){"write", "PUT", u->key,
                                          .body = rt_buf_bytes(&u->ring->bytes), .creates = true},
                         NULL, err);
    if (status != RAMET_OK) return status;
    rt_io_count_write(rt_io_classify(u->key), sink->size);
    for (size_t i = 0; i < RING_PARTS; i++) rt_buf_release(&u->ring[i].bytes);
    return RAMET_OK;
}

static void destroy_upload(void *object) {
    upload *u = object;
    for (size_t i = 0; i < RING_PARTS; i++) {
        if (rt_task_cancel(&u->ring[i].task)) rt_s3_reply_release(&u->ring[i].reply);
        rt_buf_release(&u->ring[i].bytes);
    }
    if (u->id_query && u->generation == rt_fork_generation()) {
        rt_s3_call(u->s3,
                   &(rt_s3_request){"abort", "DELETE", u->key, u->id_query, .best_effort = true},
                   NULL, NULL);
    }
    rt_buf_release(&u->manifest);
    rt_free(u->id_query);
    rt_free(u->key);
    rt_unref(u->s3);
}

ramet_status rt_s3_create(rt_storage *storage, const char *key, rt_sink **out, ramet_error *err) {
    static const struct rt_sink_ops ops = {sink_write, sink_finish};
    ramet_status status = rt_storage_check_key(storage, key, err);
    if (status == RAMET_OK) status = rt_watch_before_write(storage, err);
    if (status != RAMET_OK) return status;
    upload *u = rt_object_new(sizeof *u, destroy_upload);
    if (!u || !(u->key = rt_strdup(key))) {
        rt_unref(u);
        return rt_no_memory(err);
    }
    u->sink.ops = &ops;
    u->s3 = rt_ref(storage);
    *out = &u->sink;
    return RAMET_OK;
}
