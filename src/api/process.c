/* Calls that concern the whole process. */
#include "api/handles.h"
#include "base/cache.h"
#include "base/env.h"
#include "base/json.h"
#include "storage/counters.h"
#include "storage/plugin.h"

const char *ramet_version(void) { return RAMET_VERSION; }

const char *ramet_status_name(ramet_status status) {
    static const char *const NAMES[] = {[RAMET_OK] = "ok",
                                        [RAMET_NOT_FOUND] = "not found",
                                        [RAMET_EXISTS] = "exists",
                                        [RAMET_INVALID] = "invalid",
                                        [RAMET_CONFLICT] = "conflict",
                                        [RAMET_CORRUPT] = "corrupt",
                                        [RAMET_EXPIRED] = "expired",
                                        [RAMET_UNSUPPORTED] = "unsupported",
                                        [RAMET_IO] = "I/O error",
                                        [RAMET_IN_DOUBT] = "in doubt",
                                        [RAMET_NO_MEMORY] = "out of memory",
                                        [RAMET_CANCELLED] = "cancelled",
                                        [RAMET_BAD_OPTION] = "bad option"};
    return (size_t)status < RT_COUNT(NAMES) ? NAMES[status] : "unknown";
}

void ramet_free(void *memory) { rt_free(memory); }

ramet_status ramet_storage_register(const char *scheme, const ramet_storage_plugin *plugin,
                                    ramet_error *err) {
    ramet_storage_plugin given;
    ramet_status status = rt_options(plugin, &given, err);
    return status == RAMET_OK ? rt_plugin_register(scheme, &given, err) : status;
}

ramet_status ramet_memory_remove(const char *uri, ramet_error *err) {
    return rt_memory_remove(uri, err);
}

void ramet_set_cache_size(uint64_t bytes) { rt_cache_set_budget(rt_content_cache(), bytes); }

ramet_status ramet_cache_stats(char **report, ramet_error *err) {
    rt_cache_counts counts = rt_cache_count(rt_content_cache());
    rt_buf json = {0};
    rt_json_open(&json, NULL, '{');
    rt_json_uint(&json, "bytes", counts.bytes);
    rt_json_uint(&json, "entries", counts.entries);
    rt_json_uint(&json, "hits", counts.hits);
    rt_json_uint(&json, "misses", counts.misses);
    rt_json_uint(&json, "budget", rt_cache_budget(rt_content_cache()));
    rt_json_close(&json, '}');
    return rt_json_finish(&json, report, err);
}

ramet_status ramet_io_stats(char **report, ramet_error *err) {
    rt_buf json = {0};
    rt_io_report(&json);
    return rt_json_finish(&json, report, err);
}

void ramet_set_progress(ramet_progress_fn progress, void *context) {
    rt_progress_set(progress, context);
}
