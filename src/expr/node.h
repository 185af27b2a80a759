/* A compiled expression: a typed tree, no deeper than RT_MAX_FILTER_DEPTH. Constants are folded,
 * apart from lists. A column, or a field of one, has one node however often it is named. */
#ifndef RT_EXPR_NODE_H
#define RT_EXPR_NODE_H

#include <math.h>

#include "base/map.h"
#include "expr/expr.h"
#include "expr/json.h"
#include "expr/regex.h"
#include "expr/span.h"
#include "expr/times.h"

typedef enum {
    RT_OP_CONSTANT,
    RT_OP_COLUMN, /* `index` is the input. */
    /* These look at null arguments. */
    RT_OP_LIST, /* Written out or bound. Its items may be converted until it has its `item`. */
    RT_OP_AND,
    RT_OP_OR,
    RT_OP_IS_NULL,
    RT_OP_IS_TRUE,
    RT_OP_SAME, /* IS NOT DISTINCT FROM. */
    RT_OP_IN,   /* The first argument among the others, whose nulls count if `index` is set. */
    RT_OP_BETWEEN,
    RT_OP_HAS, /* A list and a value. */
    RT_OP_ANY, /* The same, but null items count, and a null list is empty. `spans` has a constant.
                */
    RT_OP_COALESCE,
    RT_OP_CASE, /* With `index`, a subject; then pairs of a test and a result; then the ELSE. */
    RT_OP_HASH,
    /* From here on there are one or two arguments, and a null among them gives null. */
    RT_OP_NOT,
    RT_OP_COMPARE,    /* `index` holds the rt_order bits that make it true. */
    RT_OP_WITHIN,     /* `spans` */
    RT_OP_HAS_WITHIN, /* Some item of a list is in `spans`. */
    RT_OP_HAS_ANY,
    RT_OP_HAS_ALL,
    RT_OP_FIELD, /* `index` is the child. */
    RT_OP_ITEM,
    RT_OP_LOOKUP,
    RT_OP_CAST, /* With `index`, what does not fit is null even in a strict session. */
    RT_OP_ADD,
    RT_OP_SUBTRACT,
    RT_OP_MULTIPLY,
    RT_OP_DIVIDE,
    RT_OP_REMAINDER,
    RT_OP_NEGATE,
    RT_OP_ABS,
    RT_OP_ROUND,
    RT_OP_TIME_SUM,       /* With `index`, the difference. */
    RT_OP_INTERVAL_SCALE, /* With `index`, the quotient. */
    RT_OP_INTERVAL,       /* `unit` */
    RT_OP_CONCAT,
    RT_OP_REGEX, /* `regex` */
    RT_OP_ISNAN,
    RT_OP_LENGTH,
    RT_OP_LOWER,
    RT_OP_UPPER,
    RT_OP_LIKE, /* `escape` */
    RT_OP_STARTS_WITH,
    RT_OP_ENDS_WITH,
    RT_OP_CONTAINS,
    RT_OP_JSON_CONTAINS,
    RT_OP_JSON_EXTRACT, /* This and the next two have `path`. */
    RT_OP_JSON_TEXT,
    RT_OP_JSON_TYPE
} rt_op;

typedef enum { RT_LESS = 1, RT_EQUAL = 2, RT_GREATER = 4 } rt_order;

typedef struct rt_node rt_node;

struct rt_node {
    rt_op op;
    rt_sql_type sql;
    const rt_type *type; /* Of a value that comes straight from a column; never a dictionary. */
    rt_node *item;       /* For any other list, a node that stands for its items. */
    int depth;
    rt_node **args;
    size_t arg_count;
    const rt_node *source; /* The only column that it reads, if there is just one. */
    size_t index;
    size_t scratch; /* Which buffer holds its result, if that is text, a blob or a list. */
    union {
        rt_datum value;
        int escape;
        struct {
            rt_spans spans;
            rt_map *points; /* The stored bytes of a long list of points, or NULL. */
        };
        struct {
            const rt_json_step *steps;
            size_t count;
        } path;
        const rt_interval_unit *unit;
        const rt_regex *regex;
        struct {
            const rt_type *declared; /* Of a column. It may be a dictionary. */
            size_t uses; /* It is no input if it was only named on the way to a field. */
            rt_node *sibling;
        };
    };
};

static inline bool rt_node_is_column(const rt_node *node) { return node->op == RT_OP_COLUMN; }

typedef struct {
    rt_expr head;
    const rt_type *schema;
    const rt_node *root;
    RT_VEC(const rt_node *) terms;
    rt_arena arena;
    RT_VEC(rt_expr_input) inputs;
    const rt_type **input_types;
    RT_VEC(rt_map *) maps;
    RT_VEC(const void *) objects; /* Types and patterns that its nodes borrow. */
    size_t scratch_count;
} rt_compiled;

/* Completes a filter that has its root and its inputs. False if memory ran out. */
bool rt_find_terms(rt_compiled *filter);

/* What one thread needs to evaluate nodes. */
typedef struct {
    rt_buf *scratch; /* A failed allocation shows in these. */
    size_t scratch_count;
    rt_matcher *matcher;
    bool strict;         /* What has no answer is a failure, and not just null. */
    ramet_status status; /* The first failure. */
    ramet_error *err;
} rt_session;

/* End it whatever the result. That gives its first failure. */
ramet_status rt_session_start(rt_session *session, size_t scratch_count, bool strict,
                              ramet_error *err);
ramet_status rt_session_end(rt_session *session);

/* Where a node finds its row. */
typedef struct {
    rt_column *const *columns;
    /* If set, this column reads `stand_in` instead, or is null without one. */
    const rt_node *source;
    const rt_column *stand_in;
    size_t row;
    rt_session *session;
} rt_row;

static inline double rt_real_arithmetic(rt_op op, double a, double b) {
    switch (op) {
    case RT_OP_ADD: return a + b;
    case RT_OP_SUBTRACT: return a - b;
    case RT_OP_MULTIPLY: return a * b;
    case RT_OP_DIVIDE: return a / b;
    default: return fmod(a, b);
    }
}

/* The result lasts until the node is next evaluated. */
void rt_node_value(const rt_node *node, const rt_row *row, rt_datum *out);

#endif
