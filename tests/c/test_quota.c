/* Reading cgroups' limits, from a made-up /proc and /sys. */
#include "base/quota.h"
#include "storage/storage.h"
#include "support/check.h"

/* `files` is a path, its text, and so on. */
static void expect_quota(const char *root, const char *const *files, uint64_t cores,
                         uint64_t memory_bytes) {
    rt_storage *folder = NULL;
    CHECK_OK(rt_storage_open(root, NULL, &folder, &test_err));
    for (; *files; files += 2)
        CHECK_OK(folder->ops->put(folder, files[0], rt_str(files[1]), RT_PUT_REPLACE, &test_err));
    rt_unref(folder);
    rt_quota quota = rt_cgroup_quota(root);
    assert_int_equal(quota.cores, cores);
    assert_int_equal(quota.memory_bytes, memory_bytes);
}

#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define GROUPS "sys/fs/cgroup/"

static void version_2_takes_the_least_of_all_ancestors(void **state) {
    expect_quota(*state, FILES(NULL), UINT64_MAX, UINT64_MAX);
    expect_quota(*state,
                 FILES("proc/self/cgroup", "0::/pods/mine\n", GROUPS "pods/mine/cpu.max",
                       "max 100000\n", GROUPS "pods/mine/memory.max", "max\n",
                       GROUPS "pods/other/memory.max", "1\n"),
                 UINT64_MAX, UINT64_MAX);
    expect_quota(
        *state,
        FILES(GROUPS "pods/mine/cpu.max", "250000 100000\n", GROUPS "pods/memory.max", "9000\n"), 3,
        9000);
    expect_quota(*state,
                 FILES(GROUPS "cpu.max", "5000 100000\n", GROUPS "pods/mine/memory.high", "800\n"),
                 1, 800);
}

static void version_1_is_found_at_the_top_of_a_containers_mount(void **state) {
    expect_quota(*state,
                 FILES("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\nodd\n",
                       GROUPS "cpu/cpu.cfs_quota_us", "-1\n", GROUPS "cpu/cpu.cfs_period_us",
                       "100000\n", GROUPS "memory/memory.limit_in_bytes", "4096\n"),
                 UINT64_MAX, 4096);
    expect_quota(*state, FILES(GROUPS "cpu/cpu.cfs_quota_us", "200000\n"), 2, 4096);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(version_2_takes_the_least_of_all_ancestors),
        FOLDER_TEST(version_1_is_found_at_the_top_of_a_containers_mount),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
