#include "expr/lexer.h"

#include "expr/strings.h"

static bool in_word(char letter) {
    uint8_t byte = (uint8_t)letter;
    return (uint8_t)((byte | 0x20) - 'a') < 26 || byte == '_' || byte >= 0x80 || rt_is_digit(byte);
}

/* Stops at a comment that is never closed. */
static const char *skip_blanks(const char *at) {
    for (;;) {
        const char *close = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
        if (close) {
            at = close + 2;
        } else if (at[0] == '-' && at[1] == '-') {
            at += strcspn(at, "\n");
        } else if (rt_is_space((uint8_t)*at)) {
            at++;
        } else {
            return at;
        }
    }
}

/* A quote is escaped by doubling it. Returns 0 if the text is not closed. */
static size_t quoted_length(const char *start) {
    const char *at = start;
    do {
        at = strchr(at + 1, *start);
        if (!at) return 0;
    } while (*++at == *start);
    return (size_t)(at - start);
}

/* Letters that follow belong to the number, so that "1x" is refused as one. */
static size_t number_length(const char *start) {
    size_t len = 1;
    while (in_word(start[len]) || start[len] == '.' ||
           ((start[len] == '-' || start[len] == '+') && (start[len - 1] | 0x20) == 'e')) {
        len++;
    }
    return len;
}

static size_t symbol_length(const char *start) {
    static const char *const symbols[] = {"->>", "->", "::", "<=", ">=", "<>", "!=", "==", "||"};
    for (size_t i = 0; i < RT_COUNT(symbols); i++) {
        size_t len = strlen(symbols[i]);
        if (symbols[i][0] == start[0] && strncmp(start, symbols[i], len) == 0) return len;
    }
    return 1;
}

rt_token rt_token_at(const char *text, size_t at) {
    const char *start = skip_blanks(text + at);
    rt_token_kind kind = RT_TOKEN_END;
    size_t len = 0;
    bool hex = (start[0] | 0x20) == 'x' && start[1] == '\'';
    if (hex || *start == '\'' || *start == '"') {
        kind = hex ? RT_TOKEN_HEX : *start == '"' ? RT_TOKEN_NAME : RT_TOKEN_STRING;
        len = quoted_length(start + hex) + hex;
        if (len == hex) kind = RT_TOKEN_UNCLOSED;
    } else if (start[0] == '/' && start[1] == '*') {
        kind = RT_TOKEN_UNCLOSED;
    } else if (rt_is_digit((uint8_t)start[start[0] == '.'])) {
        kind = RT_TOKEN_NUMBER;
        len = number_length(start);
    } else if (in_word(*start)) {
        kind = RT_TOKEN_WORD;
        while (in_word(start[len])) len++;
    } else if (*start) {
        kind = RT_TOKEN_SYMBOL;
        len = symbol_length(start);
    }
    return (rt_token){kind, (size_t)(start - text), {(const uint8_t *)start, len}};
}

size_t rt_token_content(const rt_token *token, char *dst) {
    rt_bytes text = token->text;
    if (token->kind == RT_TOKEN_WORD) {
        memcpy(dst, text.data, text.len);
        return text.len;
    }
    uint8_t quote = text.data[text.len - 1];
    size_t len = 0;
    for (size_t i = token->kind == RT_TOKEN_HEX ? 2 : 1; i + 1 < text.len; i++) {
        dst[len++] = (char)text.data[i];
        i += text.data[i] == quote;
    }
    return len;
}
