#include "import/tar.h"

#include "common/scalars.h"

#include <stdlib.h>

enum { BLOCK = 512, MAX_EXTENSION_BYTES = 1 << 20, MAX_DEFLATE_RATIO = 1032 };
/* Where the fields of a header lie. */
enum {
    NAME_LEN = 100,
    SIZE_AT = 124,
    SIZE_LEN = 12,
    SUM_AT = 148,
    SUM_LEN = 8,
    TYPE_AT = 156,
    MAGIC_AT = 257,
    PREFIX_AT = 345,
    PREFIX_LEN = 155
};

static ramet_status read_exactly(cli_tar *tar, void *dst, size_t len, ramet_error *err) {
    size_t got = 0;
    ramet_status status = cli_stream_read(&tar->stream, dst, len, &got, err);
    if (status != RAMET_OK || got == len) return status;
    return cli_fail(err, RAMET_INVALID, "the tar archive is cut short");
}

ramet_status cli_tar_read(cli_tar *tar, void *dst, ramet_error *err) {
    tar->unread -= tar->size;
    return read_exactly(tar, dst, (size_t)tar->size, err);
}

static ramet_status skip_unread(cli_tar *tar, ramet_error *err) {
    char waste[16 * BLOCK];
    ramet_status status = RAMET_OK;
    while (status == RAMET_OK && tar->unread > 0) {
        size_t len = tar->unread < sizeof waste ? (size_t)tar->unread : sizeof waste;
        status = read_exactly(tar, waste, len, err);
        tar->unread -= len;
    }
    return status;
}

/* An octal field. GNU's binary sizes start at 8 GiB, and come out as too large. */
static uint64_t parse_octal(const char *field, size_t len) {
    if (*field & 0x80) return UINT64_C(1) << 62;
    char digits[SIZE_LEN + 1] = {0};
    memcpy(digits, field, len);
    return strtoull(digits, NULL, 8) & ((UINT64_C(1) << 36) - 1);
}

static bool checksum_holds(const char *header) {
    uint64_t sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += i >= SUM_AT && i < SUM_AT + SUM_LEN ? ' ' : (uint8_t)header[i];
    return sum == parse_octal(header + SUM_AT, SUM_LEN);
}

/* Each record is "<its length> <key>=<value>\n". */
static ramet_status apply_pax(cli_tar *tar, const char *records, size_t len, ramet_error *err) {
    for (const char *end = records + len; records < end && *records;) {
        char *space;
        uint64_t length = strtoull(records, &space, 10);
        if (*space != ' ' || length > (uint64_t)(end - records) || records + length < space + 2) {
            return cli_fail(err, RAMET_INVALID, "a pax header of the tar archive is damaged");
        }
        records += length;
        cli_span record = {space + 1, records - 1};
        if (cli_eat(&record, "GNU.sparse."))
            return cli_fail(err, RAMET_UNSUPPORTED, "the tar archive holds a sparse file");
        if (!cli_eat(&record, "path=")) continue;
        tar->name.len = 0;
        cli_add(&tar->name, record.at, cli_span_len(record));
    }
    return RAMET_OK;
}

/* An entry that describes the next one. */
static ramet_status read_extension(cli_tar *tar, char type, ramet_error *err) {
    if (tar->size > MAX_EXTENSION_BYTES)
        return cli_fail(err, RAMET_INVALID, "a tar header is longer than 1 MiB");
    char *body = cli_alloc((size_t)tar->size + 1, 1);
    ramet_status status = cli_tar_read(tar, body, err);
    if (status == RAMET_OK && type == 'x') status = apply_pax(tar, body, (size_t)tar->size, err);
    if (type == 'L') {
        tar->name.len = 0;
        cli_adds(&tar->name, body);
    }
    free(body);
    return status;
}

static void name_from_header(cli_tar *tar, const char *header) {
    if (memcmp(header + MAGIC_AT, "ustar", 6) == 0 && header[PREFIX_AT]) {
        cli_addf(&tar->name, "%.*s/", PREFIX_LEN, header + PREFIX_AT);
    }
    cli_addf(&tar->name, "%.*s", NAME_LEN, header);
}

/* Reads on to the end, which checks a gzip trailer and finds an archive that was appended. */
static ramet_status read_header(cli_tar *tar, char *header, ramet_error *err) {
    static const char zeros[BLOCK];
    ramet_status status = skip_unread(tar, err);
    if (status == RAMET_OK) status = read_exactly(tar, header, BLOCK, err);
    while (status == RAMET_OK && !tar->ended && memcmp(header, zeros, BLOCK) == 0) {
        size_t got = 0;
        status = cli_stream_read(&tar->stream, header, BLOCK, &got, err);
        tar->ended = got < BLOCK;
    }
    if (status != RAMET_OK || tar->ended || checksum_holds(header)) return status;
    return cli_fail(err, RAMET_INVALID, "this is not a tar archive, or a header in it is damaged");
}

ramet_status cli_tar_next(cli_tar *tar, ramet_error *err) {
    for (tar->name.len = 0;;) {
        char header[BLOCK];
        ramet_status status = read_header(tar, header, err);
        if (status != RAMET_OK || tar->ended) return status;
        char type = header[TYPE_AT];
        tar->size = parse_octal(header + SIZE_AT, SIZE_LEN);
        tar->unread = (tar->size + BLOCK - 1) / BLOCK * BLOCK;
        /* Callers allocate by this size, so it must be one that the archive could hold. */
        if (tar->size / (gzdirect(tar->stream.file) ? 1 : MAX_DEFLATE_RATIO) > tar->stream.size) {
            return cli_fail(err, RAMET_INVALID,
                            "the tar archive is cut short: a file in it is larger than the whole");
        }
        if (type == '0' || type == '\0' || type == '7') {
            if (tar->name.len == 0) name_from_header(tar, header);
            return RAMET_OK;
        }
        if (type == 'S')
            return cli_fail(err, RAMET_UNSUPPORTED, "the tar archive holds a sparse file");
        if (type == 'L' || type == 'x') {
            status = read_extension(tar, type, err);
            if (status != RAMET_OK) return status;
        } else if (type != 'K') {
            tar->links += type == '1' || type == '2';
            tar->name.len = 0;
        }
    }
}

void cli_tar_close(cli_tar *tar) {
    cli_stream_close(&tar->stream);
    cli_text_free(&tar->name);
}
