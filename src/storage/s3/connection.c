#include "storage/s3/connection.h"

#include "base/lock.h"
#include "base/quota.h"

/* Besides its socket, libcurl gives each connection a pair with which to wake it. */
enum { DESCRIPTORS_EACH = 3, MIN_CONNECTIONS = 4 };

static struct {
    rt_lock lock;             /* Its condition says that one was returned or closed. */
    rt_connection *idle;      /* The most recently used first. */
    size_t count;             /* With those that are taken. */
    rt_connection *inherited; /* The parent's. They stay reachable, and are never touched. */
} pool;

static void forget_connections(rt_lock *lock) {
    (void)lock;
    while (pool.idle) {
        rt_connection *first = pool.idle;
        pool.idle = first->next;
        first->next = pool.inherited;
        pool.inherited = first;
    }
    pool.count = 0;
}

static void init_pool(void) { rt_lock_init(&pool.lock, forget_connections); }

static void lock_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_pool);
    rt_lock_take(&pool.lock);
}

static void destroy(rt_connection *connection) {
    if (!connection) return;
    rt_tls_enter();
    curl_easy_cleanup(connection->curl);
    curl_multi_cleanup(connection->multi);
    rt_tls_leave();
    rt_free(connection);
}

static void give_back_room(size_t count) {
    lock_pool();
    pool.count -= count;
    rt_lock_wake(&pool.lock);
    rt_lock_drop(&pool.lock);
}

static rt_connection *create(void) {
    rt_connection *connection = rt_calloc(1, sizeof *connection);
    if (!connection) return NULL;
    rt_tls_enter();
    connection->multi = curl_multi_init();
    connection->curl = curl_easy_init();
    rt_tls_leave();
    if (connection->multi && connection->curl) return connection;
    destroy(connection);
    return NULL;
}

/* Gives an idle connection on that route; or NULL, with room for a new one; or if the budget has no
 * room, the one that has been idle longest. */
static rt_connection *claim(uint64_t route, size_t budget) {
    for (;; rt_lock_wait(&pool.lock)) {
        rt_connection **at = &pool.idle;
        while (*at && (*at)->route != route && (*at)->next) at = &(*at)->next;
        rt_connection *found = *at;
        if (found && (found->route == route || pool.count >= budget)) {
            *at = found->next;
            return found;
        }
        if (pool.count < budget) {
            pool.count++;
            return NULL;
        }
    }
}

rt_connection *rt_connection_take(const rt_s3_settings *settings) {
    size_t budget = rt_descriptor_budget() / DESCRIPTORS_EACH;
    lock_pool();
    rt_connection *taken = claim(settings->route, RT_MAX(budget, MIN_CONNECTIONS));
    rt_lock_drop(&pool.lock);
    if (!taken || taken->route != settings->route) {
        destroy(taken);
        taken = create();
    }
    if (!taken) {
        give_back_room(1);
        return NULL;
    }
    taken->owner = settings;
    taken->route = settings->route;
    return taken;
}

void rt_connection_return(rt_connection *connection) {
    lock_pool();
    connection->next = pool.idle;
    pool.idle = connection;
    rt_lock_wake(&pool.lock);
    rt_lock_drop(&pool.lock);
}

void rt_connections_close(const rt_s3_settings *settings) {
    rt_connection *closing = NULL;
    lock_pool();
    for (rt_connection **at = &pool.idle; *at;) {
        rt_connection *connection = *at;
        if (connection->owner != settings) {
            at = &connection->next;
            continue;
        }
        *at = connection->next;
        connection->next = closing;
        closing = connection;
    }
    rt_lock_drop(&pool.lock);
    while (closing) {
        rt_connection *first = closing;
        closing = first->next;
        destroy(first);
        give_back_room(1);
    }
}
