/* CSV, TSV, JSON and JSON Lines, through type inference. The first byte picks the format and the
 * options. */
#include "support/imports.h"

enum { FORMAT_MASK = 3, HEADER = 4, SEMICOLON = 8 };

static const struct {
    uint8_t mode;
    const char *text;
} SEEDS[] = {
    {CLI_FROM_CSV, "id,name,price,day,ok\n1,\"a \"\"b\"\"\nc\",1.5,2024-01-31,true\n2,,NaN,,no\n"},
    {CLI_FROM_CSV, "\xef\xbb\xbfsep=;\r\nn;when\r\n1.234,5;31.01.2024 12:30\r\n-2,5;1.2.24\r\n"},
    {CLI_FROM_CSV | HEADER, "Report\n# note\na,a,\n007,1e400,\"1,000\"\n9223372036854775808,NA,\n"},
    {CLI_FROM_CSV | SEMICOLON, "caf\xe9;t\nx;2024-01-31T12:00:00.123456789+02:00\n"},
    {CLI_FROM_TSV, "a\tb\n1/31/2024 1:30 PM\t-inf\n12/1/2024\t3\n"},
    {CLI_FROM_JSON,
     "[{\"a\":1,\"b\":[1.5,null],\"c\":{\"d\":\"\\u00e9\\ud83c\\udf31\"}},{\"a\":2e3}]"},
    {CLI_FROM_JSON, "{\"data\":[{\"t\":\"2024-01-31T12:00:00Z\",\"x\":[[true],[]],\"y\":{}}]}"},
    {CLI_FROM_JSONL,
     "{\"a\":18446744073709551615,\"b\":\"x\"}\n\n{\"a\":null,\"b\":[{\"c\":NaN}]}\n"},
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
    fuzz_import(rt_get(&in, in.len), mode & FORMAT_MASK,
                (cli_reader_options){.delimiter = mode & SEMICOLON ? ';' : '\0',
                                     .set_header = mode & HEADER,
                                     .header_line = mode >> 4});
}
