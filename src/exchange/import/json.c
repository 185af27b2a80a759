/* Rows from JSON: objects one after another, or in arrays, however they are spread over lines.
 *
 * Jansson cannot serve here. It wants a whole document in memory, and rounds or refuses long
 * numbers, which must stay as they were written. */
#include "exchange/import/text.h"
#include "exchange/scalars.h"

#include <ctype.h>

#include <utf8proc.h>

typedef struct {
    rt_row_reader base; /* Its position is the line where the last row starts. */
    rt_text input;
    rt_arena *arena;
    uint64_t line;
    uint64_t row_start;
    size_t row_values;
    bool in_array;
    rt_buf token;
    RT_VEC(ramet_value) stack; /* The items of the arrays and objects that are still open. */
} json;

static int peek_token(json *j) {
    for (;;) {
        int byte = rt_text_peek(&j->input);
        if (byte != ' ' && byte != '\t' && byte != '\r' && byte != '\n') return byte;
        j->input.at++;
        if (byte == '\r') rt_text_accept(&j->input, '\n');
        j->line += byte == '\r' || byte == '\n';
    }
}

static bool accept_token(json *j, int byte) {
    return peek_token(j) == byte && rt_text_accept(&j->input, byte);
}

static ramet_status unexpected(json *j, const char *wanted, ramet_error *err) {
    if (rt_text_peek(&j->input) == RT_TEXT_END)
        return rt_fail(err, RAMET_INVALID, "the JSON ends where %s should follow", wanted);
    int len = 0;
    while (len < 20 && j->input.at + len < j->input.end && !strchr("\r\n", j->input.at[len])) len++;
    return rt_fail(err, RAMET_INVALID, "not valid JSON: expected %s before `%.*s`", wanted,
                   (int)rt_whole_chars(j->input.at, (size_t)len), j->input.at);
}

static ramet_status check_size(const json *j, ramet_error *err) {
    if (rt_text_offset(&j->input) - j->row_start <= RT_MAX_ROW_BYTES &&
        j->row_values <= RT_MAX_ROW_VALUES)
        return RAMET_OK;
    return rt_fail(err, RAMET_INVALID, "one row is longer than %d MiB, or has more than %d values",
                   RT_MAX_ROW_BYTES >> 20, RT_MAX_ROW_VALUES);
}

/* The four digits after "\u", or -1. */
static int32_t read_hex(json *j) {
    int32_t unit = 0;
    for (int i = 0; i < 4; i++) {
        int byte = rt_text_peek(&j->input);
        if (!isxdigit(byte)) return -1;
        unit = unit * 16 + (rt_is_digit(byte) ? byte - '0' : tolower(byte) - 'a' + 10);
        j->input.at++;
    }
    return unit;
}

static ramet_status read_escape(json *j, ramet_error *err) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (!rt_text_accept(&j->input, 'u')) {
        const char *letter = memchr(letters, rt_text_peek(&j->input), sizeof letters - 1);
        if (!letter) return unexpected(j, "a second backslash", err);
        j->input.at++;
        rt_put_u8(&j->token, meanings[letter - letters]);
        return RAMET_OK;
    }
    int32_t point = read_hex(j);
    if (point < 0) return unexpected(j, "four hexadecimal digits", err);
    if (point >= 0xd800 && point < 0xe000) {
        int32_t low =
            rt_text_accept(&j->input, '\\') && rt_text_accept(&j->input, 'u') ? read_hex(j) : -1;
        if (point >= 0xdc00 || low < 0xdc00 || low >= 0xe000) {
            return rt_fail(err, RAMET_INVALID, "\\u%04x is only half of a character",
                           (unsigned)point);
        }
        point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00);
    }
    uint8_t *room = rt_buf_room(&j->token, 4);
    if (!room) return rt_no_memory(err);
    j->token.len += (size_t)utf8proc_encode_char(point, room);
    return RAMET_OK;
}

static ramet_status keep_token(json *j, ramet_value_kind kind, ramet_value *out, ramet_error *err) {
    const char *copy = j->token.failed ? NULL : rt_arena_copy(j->arena, rt_buf_bytes(&j->token));
    *out = rt_bytes_value(kind, copy, j->token.len);
    return copy ? RAMET_OK : rt_no_memory(err);
}

/* From after the opening quote. */
static ramet_status read_string(json *j, ramet_value *out, ramet_error *err) {
    rt_text *input = &j->input;
    ramet_status status = RAMET_OK;
    for (j->token.len = 0; status == RAMET_OK && !rt_text_accept(input, '"');) {
        const char *at = input->at;
        while (at < input->end && *at != '"' && *at != '\\' && *at != '\n' && *at != '\r') at++;
        if (at > input->at) {
            rt_put(&j->token, input->at, (size_t)(at - input->at));
            input->at = at;
        } else if (rt_text_accept(input, '\\')) {
            status = read_escape(j, err);
        } else {
            return rt_fail(err, RAMET_INVALID, "a JSON string is not closed on its line");
        }
        if (status == RAMET_OK) status = check_size(j, err);
    }
    return status == RAMET_OK ? keep_token(j, RT_VALUE_QUOTED, out, err) : status;
}

/* Python writes NaN and Infinity, so they pass as numbers. */
static ramet_status read_word(json *j, ramet_value *out, ramet_error *err) {
    j->token.len = 0;
    for (int byte;
         (byte = rt_text_peek(&j->input)) > 0 && (isalnum(byte) || strchr("+-.", byte));) {
        if (j->token.len > 4096) break;
        rt_put_u8(&j->token, (uint8_t)*j->input.at++);
    }
    const char *word = rt_buf_text(&j->token), *end;
    if (j->token.failed) return rt_no_memory(err);
    if (j->token.len == 0) return unexpected(j, "a value", err);
    bool truth = strcmp(word, "true") == 0;
    if (truth || strcmp(word, "false") == 0) {
        *out = (ramet_value){RAMET_VALUE_BOOL, .as.boolean = truth};
    } else if (strcmp(word, "null") == 0) {
        *out = (ramet_value){0};
    } else {
        rt_numeral number;
        if (!rt_spelled_number((rt_chars){word, word + j->token.len}, '.', &number)) {
            (void)rt_read_real(word, &end);
            if (*end || strpbrk(word, "xX"))
                return rt_fail(err, RAMET_INVALID,
                               "not valid JSON: `%.40s` is no value; text needs double quotes",
                               word);
        }
        return keep_token(j, RAMET_VALUE_DECIMAL, out, err);
    }
    return RAMET_OK;
}

static ramet_status read_value(json *j, int depth, ramet_value *out, ramet_error *err);

static ramet_status read_member(json *j, int depth, ramet_value *out, ramet_error *err) {
    ramet_value name = {0};
    if (!accept_token(j, '"')) return unexpected(j, "a name in double quotes", err);
    ramet_status status = read_string(j, &name, err);
    if (status != RAMET_OK) return status;
    if (memchr(rt_value_chars(&name).at, 0, name.as.bytes.len))
        return rt_fail(err, RAMET_INVALID, "a name holds \\u0000");
    if (!accept_token(j, ':')) return unexpected(j, "a colon", err);
    status = read_value(j, depth, out, err);
    out->name = name.as.bytes.data;
    return status;
}

/* From after the opening bracket. A comma may follow the last item. */
static ramet_status read_items(json *j, bool is_object, int depth, ramet_value *out,
                               ramet_error *err) {
    if (depth > RT_MAX_INPUT_DEPTH)
        return rt_fail(err, RAMET_INVALID, "values are nested more than %d deep",
                       RT_MAX_INPUT_DEPTH);
    size_t first = j->stack.count;
    int closing = is_object ? '}' : ']';
    while (!accept_token(j, closing)) {
        ramet_value item = {0};
        j->row_values++;
        ramet_status status = check_size(j, err);
        if (status == RAMET_OK)
            status = (is_object ? read_member : read_value)(j, depth, &item, err);
        if (status != RAMET_OK) return status;
        if (!rt_vec_push(&j->stack, item)) return rt_no_memory(err);
        if (!accept_token(j, ',') && peek_token(j) != closing)
            return unexpected(j, is_object ? "a comma or }" : "a comma or ]", err);
    }
    size_t count = j->stack.count - first;
    ramet_value *items = rt_arena_alloc(j->arena, count, sizeof *items);
    if (!items) return rt_no_memory(err);
    if (count) memcpy(items, j->stack.items + first, count * sizeof *items);
    j->stack.count = first;
    *out = rt_list_value(is_object ? RAMET_VALUE_STRUCT : RAMET_VALUE_LIST, items, count);
    return RAMET_OK;
}

static ramet_status read_value(json *j, int depth, ramet_value *out, ramet_error *err) {
    if (accept_token(j, '"')) return read_string(j, out, err);
    if (accept_token(j, '{')) return read_items(j, true, depth + 1, out, err);
    if (accept_token(j, '[')) return read_items(j, false, depth + 1, out, err);
    return read_word(j, out, err);
}

/* Consumes whatever may lie between two rows, which includes the record separator of RFC 7464 and
 * the end-of-file mark of DOS. */
static void skip_to_row(json *j) {
    for (;;) {
        if (accept_token(j, j->in_array ? ']' : '[')) {
            j->in_array = !j->in_array;
        } else if (!accept_token(j, ',') && !accept_token(j, 0x1e) && !accept_token(j, 0x1a) &&
                   !rt_text_accept_mark(&j->input)) {
            return;
        }
    }
}

static ramet_status json_next(rt_row_reader *reader, rt_arena *arena, ramet_value *row,
                              ramet_error *err) {
    json *j = (json *)reader;
    skip_to_row(j);
    j->arena = arena;
    j->row_start = rt_text_offset(&j->input);
    j->row_values = 0;
    reader->position = j->line;
    *row = (ramet_value){0};
    ramet_status status = RAMET_OK;
    if (peek_token(j) == '{') {
        status = read_value(j, 0, row, err);
    } else if (peek_token(j) != RT_TEXT_END || j->in_array) {
        status = unexpected(j, "an object, one for each row,", err);
    }
    status = rt_text_check(&j->input, status, err);
    if (status != RAMET_OK && rt_text_peek(&j->input) != RT_TEXT_END) reader->position = j->line;
    return status;
}

static void release(void *object) {
    json *j = object;
    rt_text_close(&j->input);
    rt_buf_release(&j->token);
    rt_free(j->stack.items);
}

ramet_status rt_json_rows_open(const rt_input *source, const rt_reading *options,
                               rt_row_reader **out, ramet_error *err) {
    json *j = rt_object_new(sizeof *j, release);
    if (!j) return rt_no_memory(err);
    j->base.next = json_next;
    j->base.label = source->label;
    j->base.unit = "line";
    j->line = 1;
    return rt_rows_opened(&j->base, rt_text_open(&j->input, source, options, err), out);
}

ramet_status rt_json_rows_parse(const char *text, size_t len, rt_arena *arena, ramet_value *out,
                                ramet_error *err) {
    json j = {.input = rt_text_of(text, len), .arena = arena};
    ramet_status status = read_value(&j, 0, out, err);
    if (status == RAMET_OK && peek_token(&j) != RT_TEXT_END)
        status = unexpected(&j, "the end", err);
    release(&j);
    return status;
}
