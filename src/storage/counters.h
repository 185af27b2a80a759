/* The process's I/O counters, which the back ends keep. */
#ifndef RT_STORAGE_COUNTERS_H
#define RT_STORAGE_COUNTERS_H

#include "base/codec.h"

typedef enum {
    RT_IO_DATA,
    RT_IO_INDEX,
    RT_IO_BLOB, /* Also any key outside a store's own folders: external and adopted objects. */
    RT_IO_LOG,
    RT_IO_CHECKPOINT,
    RT_IO_CLASS_COUNT
} rt_io_class;

typedef enum { RT_IO_SYNC, RT_IO_LIST, RT_IO_DELETE, RT_IO_REQUEST, RT_IO_EVENT_COUNT } rt_io_event;

rt_io_class rt_io_classify(const char *key);
void rt_io_count_read(rt_io_class kind, uint64_t bytes);
void rt_io_count_write(rt_io_class kind, uint64_t bytes);
void rt_io_count(rt_io_event event);
/* The object that ramet_io_stats() gives. */
void rt_io_report(rt_buf *json);

#endif
