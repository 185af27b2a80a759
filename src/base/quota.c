#include "base/quota.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 4096 };

/* The first or second number of a file, or 0: "max" and -1 stand for no limit. */
static uint64_t read_number(const char *folder, const char *name, bool second) {
    char path[PATH_MAX];
    char line[64];
    bool fits = (size_t)snprintf(path, sizeof path, "%s/%s", folder, name) < sizeof path;
    FILE *file = fits ? fopen(path, "re") : NULL;
    if (!file) return 0;
    const char *text = fgets(line, sizeof line, file);
    (void)fclose(file);
    if (text && second) text = strchr(text, ' ');
    long long number = text ? strtoll(text, NULL, 10) : 0;
    return number > 0 ? (uint64_t)number : 0;
}

static void lower(uint64_t *quota, uint64_t limit) {
    if (limit && limit < *quota) *quota = limit;
}

static uint64_t cores_of(uint64_t time, uint64_t period) {
    return period ? (time + period - 1) / period : 0;
}

static void read_group(const char *folder, rt_quota *quota) {
    lower(&quota->cores,
          cores_of(read_number(folder, "cpu.max", false), read_number(folder, "cpu.max", true)));
    lower(&quota->cores, cores_of(read_number(folder, "cpu.cfs_quota_us", false),
                                  read_number(folder, "cpu.cfs_period_us", false)));
    lower(&quota->memory_bytes, read_number(folder, "memory.max", false));
    lower(&quota->memory_bytes, read_number(folder, "memory.high", false));
    lower(&quota->memory_bytes, read_number(folder, "memory.limit_in_bytes", false));
}

/* The limits of every ancestor hold too. In a container the mount's top may be the group itself,
 * and the folders that `group` names are then absent. */
static void read_hierarchy(const char *root, const char *mount, char *group, rt_quota *quota) {
    for (char *end = strchr(group, 0); end; end = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *end = 0;
        if ((size_t)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, mount, group) <
            sizeof folder)
            read_group(folder, quota);
    }
}

rt_quota rt_cgroup_quota(const char *root) {
    rt_quota quota = {UINT64_MAX, UINT64_MAX};
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file) return quota;
    /* Each line is "number:controllers:group". Version 2 names no controller. */
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        for (char *name; group && (name = strsep(&controllers, ","));) {
            if (!*name || strcmp(name, "cpu") == 0 || strcmp(name, "memory") == 0)
                read_hierarchy(root, name, strdupa(group), &quota);
        }
    }
    (void)fclose(file);
    return quota;
}

static uint64_t soft_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static rt_quota process_quota;

static void find_quota(void) {
    rt_quota *quota = &process_quota;
    cpu_set_t cores;
    *quota = rt_cgroup_quota("");
    lower(&quota->cores, sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1);
    lower(&quota->memory_bytes,
          (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
    lower(&quota->memory_bytes, soft_limit(RLIMIT_AS));
    lower(&quota->memory_bytes, soft_limit(RLIMIT_DATA));
}

rt_quota rt_process_quota(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_quota);
    return process_quota;
}

size_t rt_descriptor_budget(void) {
    uint64_t share = soft_limit(RLIMIT_NOFILE) / 4;
    return RT_MIN(share, MAX_DESCRIPTORS);
}
