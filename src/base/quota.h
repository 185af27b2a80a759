/* What this process may use of the machine. Pools and budgets are sized by it. */
#ifndef RT_BASE_QUOTA_H
#define RT_BASE_QUOTA_H

#include "base/error.h"

typedef struct {
    uint64_t cores; /* Rounded up. */
    uint64_t memory_bytes;
} rt_quota;

/* The least of what the machine has, and of what affinity, `ulimit` and cgroups allow, as they were
 * at the first call. */
rt_quota rt_process_quota(void);
/* What cgroups of version 1 or 2 allow, going by the /proc and /sys under `root`; UINT64_MAX where
 * they set no limit. */
rt_quota rt_cgroup_quota(const char *root);

/* How many descriptors one kind of cache may hold: a quarter of what `ulimit -n` allows now. */
size_t rt_descriptor_budget(void);

#endif
