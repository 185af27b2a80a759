/* Rows from JSON: objects one after another, or in arrays, however they are spread over lines.
 *
 * Jansson cannot serve here. It wants a whole document in memory, and rounds or refuses long
 * numbers, which must stay as they were written. */
#include "common/scalars.h"
#include "import/input.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

typedef struct {
    cli_reader base; /* Its position is the line where the last row starts. */
    cli_input input;
    cli_arena *arena;
    uint64_t line;
    uint64_t row_start;
    size_t row_values;
    bool in_array;
    cli_text token;
    ramet_value *stack; /* The items of the arrays and objects that are still open. */
    size_t stack_count;
    size_t stack_capacity;
} json;

static int peek_token(json *j) {
    for (;;) {
        int byte = cli_peek(&j->input);
        if (byte != ' ' && byte != '\t' && byte != '\r' && byte != '\n') return byte;
        j->input.at++;
        if (byte == '\r') cli_accept(&j->input, '\n');
        j->line += byte == '\r' || byte == '\n';
    }
}

static bool accept_token(json *j, int byte) {
    return peek_token(j) == byte && cli_accept(&j->input, byte);
}

static ramet_status unexpected(json *j, const char *wanted, ramet_error *err) {
    if (cli_peek(&j->input) == CLI_END)
        return cli_fail(err, RAMET_INVALID, "the JSON ends where %s should follow", wanted);
    int len = 0;
    while (len < 20 && j->input.at + len < j->input.end && !strchr("\r\n", j->input.at[len])) len++;
    return cli_fail(err, RAMET_INVALID, "not valid JSON: expected %s before `%.*s`", wanted,
                    (int)cli_utf8_prefix(j->input.at, (size_t)len), j->input.at);
}

static ramet_status check_size(const json *j, ramet_error *err) {
    if (cli_input_offset(&j->input) - j->row_start <= CLI_MAX_ROW_BYTES &&
        j->row_values <= CLI_MAX_ROW_VALUES)
        return RAMET_OK;
    return cli_fail(err, RAMET_INVALID, "one row is longer than %d MiB, or has more than %d values",
                    CLI_MAX_ROW_BYTES >> 20, CLI_MAX_ROW_VALUES);
}

/* The four digits after "\u", or -1. */
static int32_t read_hex(json *j) {
    int32_t unit = 0;
    for (int i = 0; i < 4; i++) {
        int byte = cli_peek(&j->input);
        if (!isxdigit(byte)) return -1;
        unit = unit * 16 + (cli_is_digit(byte) ? byte - '0' : tolower(byte) - 'a' + 10);
        j->input.at++;
    }
    return unit;
}

static ramet_status read_escape(json *j, ramet_error *err) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (!cli_accept(&j->input, 'u')) {
        const char *letter = memchr(letters, cli_peek(&j->input), sizeof letters - 1);
        if (!letter) return unexpected(j, "a second backslash", err);
        j->input.at++;
        cli_addc(&j->token, meanings[letter - letters]);
        return RAMET_OK;
    }
    int32_t point = read_hex(j);
    if (point < 0) return unexpected(j, "four hexadecimal digits", err);
    if (point >= 0xd800 && point < 0xe000) {
        int32_t low = cli_accept(&j->input, '\\') && cli_accept(&j->input, 'u') ? read_hex(j) : -1;
        if (point >= 0xdc00 || low < 0xdc00 || low >= 0xe000) {
            return cli_fail(err, RAMET_INVALID, "\\u%04x is only half of a character",
                            (unsigned)point);
        }
        point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00);
    }
    uint8_t *room = (uint8_t *)cli_text_room(&j->token, 4);
    j->token.len += (size_t)utf8proc_encode_char(point, room);
    return RAMET_OK;
}

/* From after the opening quote. */
static ramet_status read_string(json *j, ramet_value *out, ramet_error *err) {
    cli_input *input = &j->input;
    ramet_status status = RAMET_OK;
    for (j->token.len = 0; status == RAMET_OK && !cli_accept(input, '"');) {
        const char *at = input->at;
        while (at < input->end && *at != '"' && *at != '\\' && *at != '\n' && *at != '\r') at++;
        if (at > input->at) {
            cli_add(&j->token, input->at, (size_t)(at - input->at));
            input->at = at;
        } else if (cli_accept(input, '\\')) {
            status = read_escape(j, err);
        } else {
            return cli_fail(err, RAMET_INVALID, "a JSON string is not closed on its line");
        }
        if (status == RAMET_OK) status = check_size(j, err);
    }
    *out = cli_bytes_value(CLI_VALUE_QUOTED, cli_copy(j->arena, j->token.data, j->token.len),
                           j->token.len);
    return status;
}

/* Python writes NaN and Infinity, so they pass as numbers. */
static ramet_status read_word(json *j, ramet_value *out, ramet_error *err) {
    j->token.len = 0;
    for (int byte; (byte = cli_peek(&j->input)) > 0 && (isalnum(byte) || strchr("+-.", byte));) {
        if (j->token.len > 4096) break;
        cli_addc(&j->token, *j->input.at++);
    }
    if (j->token.len == 0) return unexpected(j, "a value", err);
    char *word = cli_str(&j->token), *end;
    bool truth = strcmp(word, "true") == 0;
    if (truth || strcmp(word, "false") == 0) {
        *out = (ramet_value){RAMET_VALUE_BOOL, .as.boolean = truth};
    } else if (strcmp(word, "null") == 0) {
        *out = (ramet_value){0};
    } else {
        cli_number number;
        if (!cli_parse_number((cli_span){word, word + j->token.len}, '.', &number)) {
            (void)strtod(word, &end);
            if (*end || strpbrk(word, "xX"))
                return cli_fail(err, RAMET_INVALID,
                                "not valid JSON: `%.40s` is no value; text needs double quotes",
                                word);
        }
        *out = cli_bytes_value(RAMET_VALUE_DECIMAL, cli_copy(j->arena, word, j->token.len),
                               j->token.len);
    }
    return RAMET_OK;
}

static ramet_status read_value(json *j, int depth, ramet_value *out, ramet_error *err);

static ramet_status read_member(json *j, int depth, ramet_value *out, ramet_error *err) {
    ramet_value name = {0};
    if (!accept_token(j, '"')) return unexpected(j, "a name in double quotes", err);
    ramet_status status = read_string(j, &name, err);
    if (status != RAMET_OK) return status;
    if (memchr(cli_value_span(&name).at, 0, name.as.bytes.len))
        return cli_fail(err, RAMET_INVALID, "a name holds \\u0000");
    if (!accept_token(j, ':')) return unexpected(j, "a colon", err);
    status = read_value(j, depth, out, err);
    out->name = name.as.bytes.data;
    return status;
}

/* From after the opening bracket. A comma may follow the last item. */
static ramet_status read_items(json *j, bool is_object, int depth, ramet_value *out,
                               ramet_error *err) {
    if (depth > CLI_MAX_DEPTH)
        return cli_fail(err, RAMET_INVALID, "values are nested more than %d deep", CLI_MAX_DEPTH);
    size_t first = j->stack_count;
    int closing = is_object ? '}' : ']';
    while (!accept_token(j, closing)) {
        ramet_value item = {0};
        j->row_values++;
        ramet_status status = check_size(j, err);
        if (status == RAMET_OK)
            status = (is_object ? read_member : read_value)(j, depth, &item, err);
        if (status != RAMET_OK) return status;
        if (j->stack_count == j->stack_capacity) {
            j->stack_capacity = 2 * j->stack_capacity + 16;
            j->stack = cli_resize(j->stack, j->stack_capacity, sizeof *j->stack);
        }
        j->stack[j->stack_count++] = item;
        if (!accept_token(j, ',') && peek_token(j) != closing)
            return unexpected(j, is_object ? "a comma or }" : "a comma or ]", err);
    }
    size_t count = j->stack_count - first;
    ramet_value *items = cli_take(j->arena, count, sizeof *items);
    if (count) memcpy(items, j->stack + first, count * sizeof *items);
    j->stack_count = first;
    *out = cli_list_value(is_object ? RAMET_VALUE_STRUCT : RAMET_VALUE_LIST, items, count);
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
                   !cli_accept_mark(&j->input)) {
            return;
        }
    }
}

static ramet_status json_next(cli_reader *reader, cli_arena *arena, ramet_value *row,
                              ramet_error *err) {
    json *j = (json *)reader;
    skip_to_row(j);
    j->arena = arena;
    j->row_start = cli_input_offset(&j->input);
    j->row_values = 0;
    reader->position = j->line;
    *row = (ramet_value){0};
    ramet_status status = RAMET_OK;
    if (peek_token(j) == '{') {
        status = read_value(j, 0, row, err);
    } else if (peek_token(j) != CLI_END || j->in_array) {
        status = unexpected(j, "an object, one for each row,", err);
    }
    status = cli_input_check(&j->input, status, err);
    if (status != RAMET_OK && cli_peek(&j->input) != CLI_END) reader->position = j->line;
    return status;
}

static void json_close(cli_reader *reader) {
    json *j = (json *)reader;
    cli_input_close(&j->input);
    cli_text_free(&j->token);
    free(j->stack);
    free(j);
}

static json *json_new(const char *label) {
    json *j = cli_alloc(1, sizeof *j);
    j->base = (cli_reader){.next = json_next, .close = json_close, .label = label, .unit = "line"};
    j->line = 1;
    return j;
}

ramet_status cli_json_open(const cli_source *source, const cli_reader_options *options,
                           cli_reader **out, ramet_error *err) {
    json *j = json_new(source->label);
    ramet_status status = cli_input_open(&j->input, source, options, err);
    if (status == RAMET_OK) *out = &j->base;
    if (status != RAMET_OK) json_close(&j->base);
    return status;
}

ramet_status cli_json_parse(const char *text, size_t len, cli_arena *arena, ramet_value *out,
                            ramet_error *err) {
    json *j = json_new(NULL);
    j->input = cli_input_of(text, len);
    j->arena = arena;
    ramet_status status = read_value(j, 0, out, err);
    if (status == RAMET_OK && peek_token(j) != CLI_END) status = unexpected(j, "the end", err);
    json_close(&j->base);
    return status;
}
