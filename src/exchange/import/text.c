#include "exchange/import/text.h"

enum { CHUNK_BYTES = 1 << 16, MAX_CHARACTER_BYTES = 4 };

static size_t chunk_bytes(const rt_text *input) {
    return RT_MAX(CHUNK_BYTES, RT_MIN(input->window, input->offset));
}

/* Tops up the undecoded bytes. */
static void read_raw(rt_text *input) {
    rt_buf *raw = &input->raw;
    raw->len -= input->raw_used;
    if (raw->len) memmove(raw->data, raw->data + input->raw_used, raw->len);
    input->raw_used = 0;
    size_t got = 0, wanted = chunk_bytes(input) - raw->len;
    if (!rt_buf_room(raw, wanted)) {
        input->status = rt_no_memory(&input->error);
        return;
    }
    input->status =
        rt_unpacker_read(input->stream, raw->data + raw->len, wanted, &got, &input->error);
    raw->len += got;
    input->raw_ended = got < wanted;
}

static void use_encoding(rt_text *input, const char *encoding) {
    input->encoding = encoding;
    if (rt_word_index(encoding, strlen(encoding), "utf-8|utf8") >= 0) return;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter != (iconv_t)-1) {
        input->converter = converter;
        return;
    }
    input->status = rt_fail(&input->error, RAMET_BAD_OPTION,
                            "unknown encoding \"%s\"; \"iconv -l\" lists them", encoding);
}

/* Text starts with ASCII nearly always, so zero bytes tell wide encodings even without a mark. */
static const char *wide_encoding(const rt_buf *raw) {
    if (raw->len < 2) return NULL;
    const uint8_t *b = (const uint8_t *)raw->data;
    bool little = (b[0] == 0xff && b[1] == 0xfe) || (b[0] && !b[1]);
    if (raw->len >= 4 && little && !b[2] && !b[3]) return "UTF-32LE";
    if (raw->len >= 4 && !b[0] && !b[1] && b[3]) return "UTF-32BE";
    if (little) return "UTF-16LE";
    return (b[0] == 0xfe && b[1] == 0xff) || (!b[0] && b[1]) ? "UTF-16BE" : NULL;
}

bool rt_text_accept_mark(rt_text *input) {
    /* What is decoded always ends with a whole character. */
    if (rt_text_peek(input) != 0xef || memcmp(input->at, "\ufeff", 3) != 0) return false;
    input->at += 3;
    return true;
}

ramet_status rt_text_open(rt_text *input, const rt_input *source, const rt_reading *options,
                          ramet_error *err) {
    *input = (rt_text){.at = "", .label = source->label, .notes = options->notes};
    input->end = input->at;
    ramet_status status = rt_unpacker_open(&source->place, source->label, options->notes != NULL,
                                           &input->stream, err);
    if (status != RAMET_OK) return status;

    read_raw(input);
    const char *encoding = options->encoding ? options->encoding : wide_encoding(&input->raw);
    input->encoding_known = encoding != NULL;
    use_encoding(input, encoding ? encoding : "UTF-8");
    while (rt_text_accept_mark(input)) continue;
    return RAMET_OK;
}

static bool is_ascii(const char *bytes, size_t len) {
    uint8_t bits = 0;
    for (size_t i = 0; i < len; i++) bits |= (uint8_t)bytes[i];
    return bits < 0x80;
}

static void pass_utf8(rt_text *input, const char *bytes, size_t len) {
    bool ascii = is_ascii(bytes, len);
    size_t valid = ascii ? len : rt_whole_chars(bytes, len);
    if (!ascii && !is_ascii(bytes, valid)) input->seen_utf8 = true;
    input->at = bytes;
    input->end = bytes + valid;
    input->raw_used += valid;
}

/* The bytes before the first character that is well-formed UTF-8 beyond ASCII. Letters of
 * Windows-1252 hardly ever fall into that pattern, so it means that the guess is wrong. */
static size_t before_utf8(const char *bytes, size_t len) {
    for (size_t i = 0; i < len; i++) {
        size_t window = len - i < MAX_CHARACTER_BYTES ? len - i : MAX_CHARACTER_BYTES;
        if ((uint8_t)bytes[i] >= 0xc2 && rt_whole_chars(bytes + i, window) > 0) return i;
    }
    return len;
}

static void convert(rt_text *input, char *bytes, size_t len) {
    if (!input->encoding_known) len = before_utf8(bytes, len);
    size_t room = chunk_bytes(input), left = len;
    char *start = (char *)rt_buf_room(&input->decoded, room), *end = start;
    if (!start) {
        input->status = rt_no_memory(&input->error);
        return;
    }
    iconv(input->converter, &bytes, &left, &end, &room);
    input->at = start;
    input->end = end;
    input->raw_used += len - left;
}

static void handle_bad_bytes(rt_text *input) {
    if (input->encoding_known) {
        input->status = rt_fail(&input->error, RAMET_INVALID,
                                "this is not %s text; pass the right --encoding", input->encoding);
    } else if (input->converter || input->seen_utf8) {
        input->status = rt_fail(&input->error, RAMET_INVALID,
                                "the text is neither all UTF-8 nor all Windows-1252; pass "
                                "--encoding, or save it as UTF-8");
    } else {
        use_encoding(input, "WINDOWS-1252");
        rt_note(input->notes,
                "%s is not UTF-8, so it is read as Windows-1252; --encoding sets another",
                input->label);
    }
}

bool rt_text_fill(rt_text *input) {
    while (input->status == RAMET_OK && input->at == input->end) {
        if (!input->raw_ended && input->raw.len - input->raw_used < CHUNK_BYTES / 2)
            read_raw(input);
        size_t used = input->raw_used, len = input->raw.len - used;
        if (len == 0 || input->status != RAMET_OK) return false;
        if (input->converter) {
            convert(input, (char *)input->raw.data + used, len);
        } else {
            pass_utf8(input, (char *)input->raw.data + used, len);
        }
        input->offset += (uint64_t)(input->end - input->at);
        if (input->status == RAMET_OK && input->raw_used == used) handle_bad_bytes(input);
    }
    return input->at < input->end;
}

ramet_status rt_text_check(const rt_text *input, ramet_status status, ramet_error *err) {
    if (input->status == RAMET_OK) return status;
    return rt_fail(err, input->status, "%s", input->error.message);
}

void rt_text_close(rt_text *input) {
    rt_unref(input->stream);
    if (input->converter) iconv_close(input->converter);
    rt_buf_release(&input->raw);
    rt_buf_release(&input->decoded);
    *input = (rt_text){0};
}
