/* Splits a filter into tokens. */
#ifndef RT_EXPR_LEXER_H
#define RT_EXPR_LEXER_H

#include "base/memory.h"

typedef enum {
    RT_TOKEN_END,
    RT_TOKEN_WORD,
    RT_TOKEN_NAME,   /* "In double quotes" */
    RT_TOKEN_STRING, /* 'In single quotes' */
    RT_TOKEN_HEX,    /* x'00ff' */
    RT_TOKEN_NUMBER,
    RT_TOKEN_SYMBOL,
    RT_TOKEN_UNCLOSED /* A quote or a comment without its end. */
} rt_token_kind;

typedef struct {
    rt_token_kind kind;
    size_t at;
    rt_bytes text; /* As written. */
} rt_token;

/* The first token from offset `at` of the terminated `text`, after spaces and comments. */
rt_token rt_token_at(const char *text, size_t at);
/* Writes a token without its quotes, in no more bytes than it has. Returns their count. */
size_t rt_token_content(const rt_token *token, char *dst);

#endif
