/* Back ends behind ramet_storage_plugin: those that a program registers, and memory://. */
#ifndef RT_STORAGE_PLUGIN_H
#define RT_STORAGE_PLUGIN_H

#include "storage/disk.h"

ramet_status rt_plugin_register(const char *scheme, const ramet_storage_plugin *plugin,
                                ramet_error *err);
/* NULL if there is none for that scheme. */
const ramet_storage_plugin *rt_plugin_find(rt_bytes scheme);
ramet_status rt_plugin_open(const ramet_storage_plugin *plugin, const char *uri,
                            const rt_storage_config *config, rt_storage **out, ramet_error *err);

/* What the plug-in's `open` gave. */
void *rt_plugin_place(const rt_storage *storage);

extern const ramet_storage_plugin rt_memory_plugin;
extern const struct rt_disk_ops rt_memory_disk;
/* Frees every object under a memory:// location. */
ramet_status rt_memory_remove(const char *uri, ramet_error *err);

#endif
