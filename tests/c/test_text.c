/* The UTF-8 check, against utf8proc. */
#include <utf8proc.h>

#include "base/text.h"
#include "support/check.h"

static size_t decoded_prefix(rt_bytes text) {
    size_t at = 0;
    utf8proc_int32_t code;
    for (utf8proc_ssize_t len; at < text.len; at += (size_t)len) {
        len = utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.len - at), &code);
        if (len < 0) break;
    }
    return at;
}

static void test_the_prefix_ends_where_decoding_does(void **state) {
    (void)state;
    static const uint8_t EDGES[] = {'a',  0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc1,
                                    0xc2, 0xe0, 0xe1, 0xed, 0xf0, 0xf4, 0xf5, 0};
    static const size_t STARTS[] = {0, 2, 254, 258};
    uint8_t text[270];
    for (size_t i = 0; i < RT_COUNT(STARTS); i++) {
        size_t start = STARTS[i];
        memset(text, 'a', sizeof text);
        text[0] = 0xc3;
        text[1] = 0xa9;
        for (unsigned bytes = 0; bytes<1 << 16; bytes += start> 2 ? 7 : 1) {
            for (size_t j = 0; j < 4; j++) text[start + j] = EDGES[bytes >> 4 * j & 15];
            rt_bytes sample = {text, start + 3 + bytes % 3};
            assert_int_equal(rt_utf8_prefix(sample), decoded_prefix(sample));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_the_prefix_ends_where_decoding_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
