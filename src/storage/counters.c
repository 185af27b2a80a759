#include "storage/counters.h"

#include <stdio.h>

#include "base/json.h"
#include "storage/storage.h"

enum { READS, READ_BYTES, WRITES, WRITE_BYTES, MEASURE_COUNT };

static _Atomic uint64_t transfers[RT_IO_CLASS_COUNT][MEASURE_COUNT];
static _Atomic uint64_t events[RT_IO_EVENT_COUNT];

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

rt_io_class rt_io_classify(const char *key) {
    if (starts_with(key, "data/") || starts_with(key, "published/")) return RT_IO_DATA;
    if (starts_with(key, "index/")) return RT_IO_INDEX;
    if (starts_with(key, "refs/") || starts_with(key, "past/") || starts_with(key, "deleting/") ||
        strcmp(key, "unfinished-clone") == 0 || strcmp(key, "reserve") == 0 ||
        strcmp(key, RT_STORAGE_IDENTITY_KEY) == 0 || strcmp(key, RT_STORAGE_PROBE_KEY) == 0)
        return RT_IO_LOG;
    if (!starts_with(key, "branches/")) return RT_IO_BLOB;
    return strstr(key, "/log/") ? RT_IO_LOG : RT_IO_CHECKPOINT;
}

static void add(_Atomic uint64_t *counter, uint64_t amount) {
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void rt_io_count_read(rt_io_class kind, uint64_t bytes) {
    add(&transfers[kind][READS], 1);
    add(&transfers[kind][READ_BYTES], bytes);
}

void rt_io_count_write(rt_io_class kind, uint64_t bytes) {
    add(&transfers[kind][WRITES], 1);
    add(&transfers[kind][WRITE_BYTES], bytes);
}

void rt_io_count(rt_io_event event) { add(&events[event], 1); }

void rt_io_report(rt_buf *json) {
    static const char *const classes[] = {"data", "index", "blob", "log", "checkpoint"};
    static const char *const measures[] = {"reads", "read_bytes", "writes", "write_bytes"};
    static const char *const event_names[] = {"syncs", "lists", "deletes", "requests"};
    rt_json_open(json, NULL, '{');
    for (size_t measure = 0; measure < MEASURE_COUNT; measure++) {
        uint64_t total = 0;
        for (size_t kind = 0; kind < RT_IO_CLASS_COUNT; kind++) {
            char name[32];
            snprintf(name, sizeof name, "%s_%s", classes[kind], measures[measure]);
            uint64_t value = transfers[kind][measure];
            rt_json_uint(json, name, value);
            total += value;
        }
        rt_json_uint(json, measures[measure], total);
    }
    for (size_t i = 0; i < RT_IO_EVENT_COUNT; i++) rt_json_uint(json, event_names[i], events[i]);
    rt_json_close(json, '}');
}
