/* CSV, TSV, JSON and JSON Lines, through type inference. The first byte picks the format and the
 * options. */
#include "support/imports.h"

enum { CSV, TSV, JSON, JSONL };
enum { FORMAT_MASK = 3, HEADER = 4, SEMICOLON = 8, ESCAPE = 16, NO_QUOTE = 32, LINE_SHIFT = 6 };

static const struct {
    uint8_t mode;
    const char *text;
} SEEDS[] = {
    {CSV, "id,name,price,day,ok\n1,\"a \"\"b\"\"\nc\",1.5,2024-01-31,true\n2,,NaN,,no\n"},
    {CSV, "\xef\xbb\xbfsep=;\r\nn;when\r\n1.234,5;31.01.2024 12:30\r\n-2,5;1.2.24\r\n"},
    {CSV | HEADER, "Report\n# note\na,a,\n007,1e400,\"1,000\"\n9223372036854775808,NA,\n"},
    {CSV | SEMICOLON, "caf\xe9;t\nx;2024-01-31T12:00:00.123456789+02:00\n"},
    {CSV | ESCAPE, "a,b\n\"x\\\"y\",3.10\n\"\\\\\",649686000000001631.440\n"},
    {TSV | NO_QUOTE, "a\tb\n\"x\t1\ny\"\t2\n"},
    {TSV, "a\tb\n1/31/2024 1:30 PM\t-inf\n12/1/2024\t3\n"},
    {JSON, "[{\"a\":1,\"b\":[1.5,null],\"c\":{\"d\":\"\\u00e9\\ud83c\\udf31\"}},{\"a\":2e3}]"},
    {JSON, "{\"data\":[{\"t\":\"2024-01-31T12:00:00Z\",\"x\":[[true],[]],\"y\":{}}]}"},
    {JSONL, "{\"a\":18446744073709551615,\"b\":\"x\"}\n\n{\"a\":null,\"b\":[{\"c\":NaN}]}\n"},
};

void fuzz_setup(void) {
    for (size_t i = 0; i < RT_COUNT(SEEDS); i++) {
        fuzz_seed_mode(SEEDS[i].mode, rt_str(SEEDS[i].text));
        rt_buf wide = {0};
        rt_put(&wide, (uint8_t[]){SEEDS[i].mode, 0xff, 0xfe}, 3);
        for (const char *at = SEEDS[i].text; *at; at++) rt_put(&wide, (char[]){*at, 0}, 2);
        fuzz_seed(&wide);
    }
}

void fuzz_one(rt_bytes input) {
    rt_in in = rt_in_of(input);
    uint8_t mode = rt_get_u8(&in);
    static const char *const FORMATS[] = {"csv", "tsv", "json", "jsonl"};
    fuzz_import(rt_get(&in, in.len),
                RAMET_OPTIONS(ramet_source_options, .format = FORMATS[mode & FORMAT_MASK],
                              .delimiter = mode & SEMICOLON ? ";" : NULL,
                              .escape = mode & ESCAPE ? "\\" : NULL,
                              .quote = mode & NO_QUOTE ? "none" : NULL, .set_header = mode & HEADER,
                              .header_line = mode >> LINE_SHIFT));
}
