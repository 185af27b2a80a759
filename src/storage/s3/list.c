/* Listing objects on S3, a page at a time. */
#include <ctype.h>
#include <stdlib.h>

#include "storage/s3/client.h"
#include "storage/s3/sign.h"

enum { PAGE_KEYS = 1000 };

typedef struct {
    rt_s3 *s3;
    const char *folder;
    const char *after;
    /* MinIO can end a listing early if it starts inside a nested folder. So the server is asked to
     * skip only to a name in the listed folder itself, and any other skipping is done here. */
    bool server_skips;
    size_t left;
    rt_list_fn visit;
    void *context;
    rt_buf last; /* The name of the latest object. */
} listing;

static void put_key_parameter(rt_buf *query, const char *name, const listing *l, const char *key) {
    rt_put_format(query, "&%s=", name);
    rt_s3_put_encoded(query, l->s3->settings.prefix, false);
    rt_s3_put_encoded(query, key, false);
}

/* Replaces `page` by the one that follows it, or by the first if it is empty. */
static ramet_status next_page(const listing *l, rt_s3_reply *page, ramet_error *err) {
    const char *token = rt_xml_text(&page->xml, "NextContinuationToken");
    rt_buf query = {0};
    if (token[0]) {
        rt_put_format(&query, "continuation-token=");
        rt_s3_put_encoded(&query, token, false);
        rt_put_u8(&query, '&');
    }
    size_t keys = l->after && !l->server_skips ? PAGE_KEYS : RT_MIN(l->left, PAGE_KEYS);
    rt_put_format(&query, "encoding-type=url&list-type=2&max-keys=%zu", keys);
    put_key_parameter(&query, "prefix", l, l->folder);
    if (l->server_skips && !token[0]) put_key_parameter(&query, "start-after", l, l->after);
    rt_s3_request request = {"list", "GET", .query = rt_buf_text(&query),
                             .root = "ListBucketResult"};
    ramet_status status = query.failed ? rt_no_memory(err) : rt_s3_call(l->s3, &request, page, err);
    rt_io_count(RT_IO_LIST);
    rt_buf_release(&query);
    return status;
}

/* In place. A space comes as "+". */
static void url_decode(char *text) {
    char *end = text;
    for (; *text; text++, end++) {
        if (text[0] == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2])) {
            *end = (char)strtoul((char[]){text[1], text[2], 0}, NULL, 16);
            text += 2;
        } else {
            *end = *text == '+' ? ' ' : *text;
        }
    }
    *end = '\0';
}

static ramet_status visit_object(listing *l, const char *name, uint64_t size, ramet_error *err) {
    const char *prefix = l->s3->settings.prefix;
    if (strncmp(name, prefix, strlen(prefix)) != 0 ||
        strncmp(name + strlen(prefix), l->folder, strlen(l->folder)) != 0) {
        return rt_fail(err, RAMET_IO, "cannot list %s/%s: the server named an object outside it",
                       l->s3->storage.uri, l->folder);
    }
    rt_entry entry = {name + strlen(prefix), size};
    /* Consoles and sync tools make empty objects that stand for folders. */
    if (!entry.key[0] || name[strlen(name) - 1] == '/') return RAMET_OK;
    if (l->after && strcmp(entry.key, l->after) <= 0) return RAMET_OK;
    l->left--;
    return l->visit(l->context, &entry, err);
}

/* Decodes the page's names. Their order is checked before any is visited: finding the end of a log,
 * or the newest checkpoint, depends on it. */
static ramet_status check_page(listing *l, const rt_xml *xml, ramet_error *err) {
    bool encoded = strcmp(rt_xml_text(xml, "EncodingType"), "url") == 0;
    for (size_t i = 0; i < xml->elements.count; i++) {
        char *name = xml->elements.items[i].text;
        if (strcmp(xml->elements.items[i].name, "Key") != 0) continue;
        if (encoded) url_decode(name);
        if (rt_bytes_compare(rt_str(name), rt_buf_bytes(&l->last)) < 0) {
            return rt_fail(err, RAMET_UNSUPPORTED,
                           "cannot use %s: the service lists objects out of order, as directory "
                           "buckets do; use a general purpose bucket",
                           l->s3->storage.uri);
        }
        l->last.len = 0;
        rt_put(&l->last, name, strlen(name));
    }
    return rt_buf_status(&l->last, err);
}

static ramet_status visit_page(listing *l, const rt_xml *xml, ramet_error *err) {
    const char *name = "";
    uint64_t size = 0;
    ramet_status status = check_page(l, xml, err);
    for (size_t i = 0; i < xml->elements.count && l->left && status == RAMET_OK; i++) {
        const rt_xml_element *element = &xml->elements.items[i];
        if (strcmp(element->name, "Key") == 0) {
            name = element->text;
        } else if (strcmp(element->name, "Size") == 0) {
            size = strtoull(element->text, NULL, 10);
        } else if (strcmp(element->name, "Contents") == 0) {
            status = visit_object(l, name, size, err);
        }
    }
    return status;
}

ramet_status rt_s3_list(rt_storage *storage, const char *folder, const char *after, size_t limit,
                        rt_list_fn visit, void *context, ramet_error *err) {
    if (!rt_path_sound(folder)) return rt_storage_check_key(storage, folder, err);
    size_t len = strlen(folder);
    bool server_skips =
        after && strncmp(after, folder, len) == 0 && after[len] && !strchr(after + len, '/');
    listing l = {(rt_s3 *)storage,         folder, after,   server_skips,
                 limit ? limit : SIZE_MAX, visit,  context, {0}};
    rt_s3_reply page = {0};
    ramet_status status = RAMET_OK;
    for (uint64_t last_token = rt_hash64("", 0, 0); status == RAMET_OK;) {
        status = next_page(&l, &page, err);
        if (status == RAMET_OK) status = visit_page(&l, &page.xml, err);
        if (status != RAMET_OK || !l.left ||
            strcmp(rt_xml_text(&page.xml, "IsTruncated"), "true") != 0)
            break;
        const char *token = rt_xml_text(&page.xml, "NextContinuationToken");
        uint64_t hash = rt_hash64(token, strlen(token), 0);
        if (!token[0] || hash == last_token)
            status =
                rt_fail(err, RAMET_IO,
                        "cannot list %s/%s: the server does not say where the next page starts",
                        storage->uri, folder);
        last_token = hash;
    }
    rt_s3_reply_release(&page);
    rt_buf_release(&l.last);
    return status;
}
