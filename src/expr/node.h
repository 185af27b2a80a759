/* A compiled filter: a typed tree, no deeper than RT_MAX_FILTER_DEPTH. Constants are folded. A
 * *path* is a column or a struct field of a path; each has one node, however often it is named. */
#ifndef RT_EXPR_NODE_H
#define RT_EXPR_NODE_H

#include <math.h>

#include "base/map.h"
#include "expr/expr.h"
#include "expr/json.h"
#include "expr/span.h"

typedef enum {
    RT_OP_CONSTANT,
    RT_OP_COLUMN, /* `index` is the input. */
    RT_OP_LIST,   /* Written out or bound. It is taken apart before evaluation. */
    /* These look at null arguments. */
    RT_OP_AND,
    RT_OP_OR,
    RT_OP_IS_NULL,
    RT_OP_IS_TRUE,
    RT_OP_SAME, /* IS NOT DISTINCT FROM. */
    RT_OP_IN,   /* The first argument among the others, whose nulls count if `index` is set. */
    RT_OP_BETWEEN,
    RT_OP_HAS, /* A list and a value. `spans` holds the value if it is constant. */
    RT_OP_ANY, /* The same, but null items count, and a null list is empty. */
    RT_OP_COALESCE,
    /* From here on there are one or two arguments, and a null among them gives null. */
    RT_OP_NOT,
    RT_OP_COMPARE, /* `index` holds the rt_order bits that make it true. */
    RT_OP_WITHIN,  /* `spans` */
    RT_OP_FIELD,   /* `index` is the child. */
    RT_OP_ITEM,
    RT_OP_LOOKUP,
    RT_OP_CAST,
    RT_OP_ADD,
    RT_OP_SUBTRACT,
    RT_OP_MULTIPLY,
    RT_OP_DIVIDE,
    RT_OP_REMAINDER,
    RT_OP_NEGATE,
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
    int depth;
    rt_node **args;
    size_t arg_count;
    const rt_node *source; /* The only path that it reads, if there is just one. */
    size_t index;
    size_t scratch; /* Which buffer holds its result, if that is text or a blob. */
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
        struct {
            rt_node *fields; /* Of a path: those of its fields that are paths already. */
            rt_node *sibling;
        };
    };
};

static inline bool rt_node_is_path(const rt_node *node) { return node->source == node; }

typedef struct {
    rt_expr head;
    const rt_type *schema;
    const rt_node *root;
    rt_arena arena;
    RT_VEC(rt_expr_input) inputs;
    RT_VEC(rt_map *) maps;
    size_t scratch_count;
} rt_compiled;

/* Where a node finds its row. */
typedef struct {
    rt_column *const *columns;
    /* If set, this path reads `stand_in` instead, or is null without one. */
    const rt_node *source;
    const rt_column *stand_in;
    size_t row;
    rt_buf *scratch; /* A failed allocation shows in these. */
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
