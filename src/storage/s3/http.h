/* One HTTP exchange, over connections that are kept alive. Redirects are never followed. */
#ifndef RT_STORAGE_S3_HTTP_H
#define RT_STORAGE_S3_HTTP_H

#include "storage/s3/settings.h"

typedef struct {
    const char *method;
    const char *url;
    rt_bytes headers; /* As rt_s3_sign() gives them. */
    rt_bytes body;
    const rt_range *range; /* Where the bytes of a range request go, or NULL. */
} rt_http_request;

typedef enum {
    RT_HTTP_ANSWERED,    /* A whole reply came. */
    RT_HTTP_UNREACHABLE, /* No connection was made. */
    RT_HTTP_UNTRUSTED,   /* The server's certificate did not pass. */
    RT_HTTP_BROKEN,      /* The reply is missing or cut short. */
    RT_HTTP_NO_MEMORY
} rt_http_outcome;

/* All zero is empty. */
typedef struct {
    rt_http_outcome outcome;
    unsigned sends; /* libcurl sends again by itself if a kept connection turns out to be dead. */
    long status;
    bool range_filled;    /* With all that the object has of it. */
    uint64_t object_size; /* If so. */
    rt_buffer body;       /* What did not go to the range. */
    char etag[256];
    char region[64];
    char problem[256]; /* Unless it was answered. */
} rt_http_reply;

/* The caller releases the body of `reply`, whatever the outcome. */
void rt_http_send(const rt_s3_settings *settings, const rt_http_request *request,
                  rt_http_reply *reply);

#endif
