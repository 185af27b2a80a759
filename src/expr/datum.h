/* The values that filters compute with. Every stored type maps onto one of a few kinds, without
 * loss: all integers are 128 bits wide, and all times count nanoseconds. */
#ifndef RT_EXPR_DATUM_H
#define RT_EXPR_DATUM_H

#include "arrow/scalar.h"
#include "arrow/value.h"

typedef enum {
    RT_KIND_NULL,
    /* Numbers. Of two that meet, the earlier kind is converted to the later. */
    RT_KIND_BOOL,
    RT_KIND_INT,
    RT_KIND_DECIMAL,
    RT_KIND_FLOAT,
    RT_KIND_DOUBLE,
    RT_KIND_TEXT,
    RT_KIND_JSON,
    RT_KIND_BLOB,
    RT_KIND_DATE,
    RT_KIND_TIMESTAMP,
    RT_KIND_TIME,
    RT_KIND_INTERVAL,
    RT_KIND_LIST,
    RT_KIND_STRUCT,
    RT_KIND_MAP
} rt_kind;

#define RT_SECOND_NS INT64_C(1000000000)
#define RT_DAY_NS (86400 * RT_SECOND_NS)

static inline int64_t rt_unit_ns(ramet_time_unit unit) {
    return rt_per_second(RAMET_NANOSECOND - unit);
}

static inline bool rt_kind_is_number(rt_kind kind) {
    return kind >= RT_KIND_BOOL && kind <= RT_KIND_DOUBLE;
}
static inline bool rt_kind_is_real(rt_kind kind) {
    return kind == RT_KIND_FLOAT || kind == RT_KIND_DOUBLE;
}
static inline bool rt_kind_is_text(rt_kind kind) {
    return kind == RT_KIND_TEXT || kind == RT_KIND_JSON;
}
static inline bool rt_kind_is_bytes(rt_kind kind) {
    return kind >= RT_KIND_TEXT && kind <= RT_KIND_BLOB;
}
static inline bool rt_kind_is_instant(rt_kind kind) {
    return kind == RT_KIND_DATE || kind == RT_KIND_TIMESTAMP;
}
static inline bool rt_kind_is_nested(rt_kind kind) { return kind >= RT_KIND_LIST; }
/* With its article: "an integer". */
const char *rt_kind_name(rt_kind kind);

/* Borrows what it points to. */
typedef struct rt_datum {
    rt_kind kind;
    int32_t months; /* Of an interval, in whose `integer` each counts as 30 days. */
    union {
        rt_wide integer; /* Booleans and times too. */
        rt_exact exact;
        double real;
        rt_bytes bytes;
        struct {
            const rt_column *column;
            size_t row;
            const struct rt_datum *items; /* Of a list that is in no column. */
            size_t count;
        } nested;
    };
} rt_datum;

static inline void rt_datum_set(rt_datum *datum, rt_kind kind, rt_wide integer) {
    datum->kind = kind;
    datum->months = 0;
    datum->integer = integer;
}

/* A kind, and the limits that a cast to it applies. Zero is no limit. */
typedef struct {
    rt_kind kind;
    int32_t bits; /* Integers. */
    bool is_unsigned;
    int32_t precision; /* Decimals. */
    int32_t scale;
    int64_t tick_ns; /* Times. */
    bool zoned;
    bool uuid;    /* A blob that is written as one. */
    bool json;    /* Text of a column that is declared to hold JSON. */
    int32_t size; /* Blobs. */
} rt_sql_type;

static inline const char *rt_sql_name(const rt_sql_type *type) {
    return type->kind == RT_KIND_BLOB && type->uuid ? "a UUID" : rt_kind_name(type->kind);
}

/* The type of a dictionary's entries, or `type` itself. */
const rt_type *rt_plain_type(const rt_type *type);
rt_sql_type rt_sql_type_of(const rt_type *type);

/* The stored number of a valid row of an integer or time column. */
rt_wide rt_stored_integer(const rt_column *column, size_t row);
void rt_datum_read(const rt_column *column, size_t row, rt_datum *out);
/* Each of those is true, and counts as 1, if it is not 0. */
static inline bool rt_items_are_bool8(const rt_type *list) {
    return list && list->child_count && list->children[0].type->extension == RT_EXTENSION_BOOL8;
}
/* How many items a list has, or entries a map; and one of those items, or the key of an entry. */
size_t rt_datum_count(const rt_datum *nested);
void rt_datum_item(const rt_datum *nested, size_t index, rt_datum *out);
/* False for nested values, payloads and malformed ones. */
bool rt_datum_of_value(const ramet_value *value, rt_datum *out);

/* Converts a number to a later kind of number. Does nothing otherwise. */
void rt_datum_promote(rt_datum *datum, rt_kind kind);
/* Orders two values of kinds that compare, neither of them null. In lists, null is greatest. */
int rt_datum_compare(const rt_datum *a, const rt_datum *b);

/* Rounded down. */
static inline rt_wide rt_wide_quotient(rt_wide value, int64_t divisor) {
    return divisor == 1 ? value : value / divisor - (value % divisor < 0);
}

#endif
