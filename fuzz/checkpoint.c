/* A checkpoint without its final digest, after a byte of which one value in eight asks to write
 * too. The log's last records are replayed onto it. */
#include "support/store.h"

static const char *newest;

void fuzz_setup(void) {
    size_t count;
    const fuzz_file *files = fuzz_store_make(&count);
    for (size_t i = 0; i < count && !newest; i++) {
        if (!strstr(files[i].path, "/checkpoints/")) continue;
        newest = files[i].path;
        for (uint8_t mode = 0; mode < 2; mode++) {
            fuzz_seed_mode(mode,
                           (rt_bytes){files[i].bytes.data, files[i].bytes.len - sizeof(rt_digest)});
        }
    }
    CHECK(newest);
}

void fuzz_one(rt_bytes input) {
    rt_in in = rt_in_of(input);
    bool write = rt_get_u8(&in) % 8 == 0;
    rt_digest digest = rt_hash128(in.data, in.len);
    rt_buf file = {0};
    rt_put(&file, in.data, in.len);
    rt_put(&file, &digest, sizeof digest);
    sim_storage *sim = fuzz_store_copy("/checkpoints/");
    sim_set(sim, newest, rt_buf_bytes(&file));
    rt_buf_release(&file);
    fuzz_store_use(sim, write, false);
}
