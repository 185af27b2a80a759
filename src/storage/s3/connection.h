/* The process's connections, kept alive between requests. All stores share one budget, which
 * follows `ulimit -n`. The child of a fork() forgets them without closing them, as a TLS farewell
 * would end them for the parent too. */
#ifndef RT_STORAGE_S3_CONNECTION_H
#define RT_STORAGE_S3_CONNECTION_H

#include "storage/s3/settings.h"

typedef struct rt_connection {
    struct rt_connection *next;
    const rt_s3_settings *owner; /* Its latest user. */
    uint64_t route;              /* Where it leads, and whom it trusts. */
    CURLM *multi;                /* Holds the socket. */
    CURL *curl;
} rt_connection;

/* Waits if the whole budget is in use. NULL if memory or descriptors ran out. */
rt_connection *rt_connection_take(const rt_s3_settings *settings);
void rt_connection_return(rt_connection *connection);
/* Closes the connections that `settings` were the last to use. None of those may be taken. */
void rt_connections_close(const rt_s3_settings *settings);

#endif
