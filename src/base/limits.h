/* Limits on input. Past one, input is refused before anything is allocated for it. */
#ifndef RT_BASE_LIMITS_H
#define RT_BASE_LIMITS_H

enum {
    RT_MAX_NESTING = 64,            /* Levels of a type or a value. */
    RT_MAX_FIELDS = 100000,         /* Fields of a schema, nested ones included. */
    RT_MAX_COLUMNS = 10000,         /* Columns of a table. */
    RT_MAX_KEY_COLUMNS = 16,        /* Columns of a key. */
    RT_MAX_KEY_BYTES = 8192,        /* One encoded key. */
    RT_MAX_NAME_BYTES = 1024,       /* A table, column, branch or tag name. */
    RT_MAX_FILTER_BYTES = 1 << 20,  /* The text of a filter. */
    RT_MAX_FILTER_DEPTH = 200,      /* Levels of parentheses and operators in a filter. */
    RT_MAX_INDEX_DIMENSIONS = 8192, /* Of a vector in an index. */
    RT_MAX_ROW_ITEMS = 1 << 28,     /* List items in one row of an imported column. */
    RT_MAX_PAGE_BYTES = 0x7fffffff  /* One decompressed page or buffer. */
};

#endif
