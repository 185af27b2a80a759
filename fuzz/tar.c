/* A tar archive, read as a WebDataset. The checksum of each header is repaired. */
#include <stdio.h>

#include "support/imports.h"

enum { BLOCK = 512, SIZE_AT = 124, SUM_AT = 148, TYPE_AT = 156, MAGIC_AT = 257, PREFIX_AT = 345 };

static void add_member(rt_buf *tar, char type, const char *prefix, const char *name,
                       const char *content) {
    char header[BLOCK] = {[TYPE_AT] = type};
    size_t len = strlen(content);
    (void)snprintf(header, SIZE_AT, "%s", name);
    (void)snprintf(header + SIZE_AT, SUM_AT - SIZE_AT, "%011zo", len);
    (void)snprintf(header + MAGIC_AT, PREFIX_AT - MAGIC_AT, "ustar%c00", 0);
    (void)snprintf(header + PREFIX_AT, BLOCK - PREFIX_AT, "%s", prefix);
    rt_put(tar, header, BLOCK);
    rt_put(tar, content, len);
    rt_put_zeros(tar, -len % BLOCK);
}

static void end_seed(rt_buf *tar) {
    rt_put_zeros(tar, BLOCK);
    fuzz_seed(tar);
}

void fuzz_setup(void) {
    rt_buf tar = {0};
    add_member(&tar, '0', "", "a.txt", "hello");
    add_member(&tar, '0', "", "a.cls", "3");
    add_member(&tar, '0', "", "b.json", "{\"n\": [1, 2.5], \"t\": \"2024-01-31\"}");
    end_seed(&tar);
    add_member(&tar, '5', "", "./folder/", "");
    add_member(&tar, '0', "folder", "a.seg.jpg", "\xff\xd8\xff");
    add_member(&tar, '2', "", "link.jpg", "");
    end_seed(&tar);
    add_member(&tar, 'L', "", "././@LongLink", "a/long/name.txt");
    add_member(&tar, '0', "", "short", "text");
    end_seed(&tar);
    add_member(&tar, 'g', "", "global", "13 comment=x\n");
    add_member(&tar, 'x', "", "pax", "16 path=b/c.bin\n10 size=4\n");
    add_member(&tar, '0', "", "short", "1234");
    end_seed(&tar);
}

static void repair(uint8_t *header) {
    memset(header + SUM_AT, ' ', TYPE_AT - SUM_AT);
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++) sum += header[i];
    (void)snprintf((char *)header + SUM_AT, TYPE_AT - SUM_AT, "%06o", sum);
}

void fuzz_one(rt_bytes input) {
    uint8_t *tar = rt_memdup(input.data, input.len);
    for (size_t at = 0; at + BLOCK <= input.len; at += BLOCK) {
        if (tar[at + MAGIC_AT] == 'u') repair(tar + at);
    }
    fuzz_import((rt_bytes){tar, input.len}, RAMET_OPTIONS(ramet_source_options, .format = "tar"));
    rt_free(tar);
}
