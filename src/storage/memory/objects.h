/* The objects of memory://, shared by its two files. */
#ifndef RT_STORAGE_MEMORY_OBJECTS_H
#define RT_STORAGE_MEMORY_OBJECTS_H

#include "base/lock.h"
#include "storage/plugin.h"

typedef struct rt_memory_node {
    rt_object object;
    /* The lock guards these, and the bytes of a log's files. No other bytes ever change. */
    rt_buffer body;
    bool removed;
    bool held;           /* As a lock file. */
    uint64_t generation; /* Of the process that made it. */
    atomic_bool wiped;   /* By rt_memory_remove(). */
    char *name;
    size_t height;
    struct rt_memory_node *next[];
} rt_memory_node;

/* Takes the one lock of all objects, and gives it. */
rt_lock *rt_memory_lock(void);

/* Gives a reference to an object, and one to the bytes that it has now. */
ramet_status rt_memory_find(void *handle, const char *key, rt_memory_node **out, rt_buffer *body,
                            ramet_error *err);
/* Adds an object unless there is one, also in a child that may only read. */
ramet_status rt_memory_ensure(void *handle, const char *key, rt_bytes body, ramet_error *err);
/* Fails if the place's store was removed, or if `writing` and it is the parent process's. */
ramet_status rt_memory_check(const void *handle, bool writing, ramet_error *err);

#endif
