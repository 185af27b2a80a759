/* Makes typed nodes. The first failure is remembered: a function then returns NULL, and passes on a
 * NULL among its arguments, so a run of calls needs one check. `at` is an offset in the filter. */
#ifndef RT_EXPR_BUILD_H
#define RT_EXPR_BUILD_H

#include "expr/node.h"

typedef struct {
    rt_compiled *filter;
    const char *text;
    bool is_value;    /* It is no filter, and will be evaluated strictly. */
    int64_t now_us;   /* Or 0, until it is asked for. */
    rt_node *columns; /* Linked by `sibling`, the newest first. */
    ramet_status status;
    ramet_error *err;
} rt_build;

/* ---- build.c: nodes, constants and names ---- */

void rt_build_fail(rt_build *build, size_t at, const char *format, ...) RT_PRINTF(3, 4);
void rt_build_out_of_memory(rt_build *build);
void rt_build_too_deep(rt_build *build, size_t at);
/* Zeroed memory that lasts as long as the filter. */
void *rt_build_alloc(rt_build *build, size_t count, size_t size);

/* A node over a copy of `args`. Set its details, then pass it to rt_build_finish(). */
rt_node *rt_build_node(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *const *args,
                       size_t count);
/* Folds the node if its arguments are constant. */
rt_node *rt_build_finish(rt_build *build, rt_node *node);
/* Both steps at once. */
rt_node *rt_build_unary(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *arg);
rt_node *rt_build_binary(rt_build *build, size_t at, rt_op op, rt_kind kind, rt_node *a,
                         rt_node *b);
/* Copies the value's bytes. */
rt_node *rt_build_constant(rt_build *build, size_t at, rt_datum value);
/* With `lenient`, as TRY_CAST. */
rt_node *rt_build_cast(rt_build *build, size_t at, rt_node *node, rt_sql_type to, bool lenient);
rt_node *rt_build_parameter(rt_build *build, size_t at, const ramet_value *value);
/* A column, or a field of `parent`. A name that is not `quoted` may differ in case. */
rt_node *rt_build_column(rt_build *build, size_t at, const char *name, bool quoted);
rt_node *rt_build_field(rt_build *build, size_t at, rt_node *parent, const char *name, bool quoted);
/* Whether the schema has a column of that name, in any case. */
bool rt_build_has_column(const rt_build *build, rt_bytes name);
/* Numbers the inputs, once all nodes are made. */
void rt_build_inputs(rt_build *build);
/* Takes a reference, which the filter keeps. */
void rt_build_keep(rt_build *build, const void *object);
/* Gives a node the type of values that are stored as `type`. */
void rt_node_set_type(rt_node *node, const rt_type *type);

static inline bool rt_node_is_constant(const rt_node *node) { return node->op == RT_OP_CONSTANT; }

/* ---- unify.c ---- */

typedef enum { RT_TO_COMPARE, RT_TO_CHOOSE } rt_meeting;

/* Brings the nodes to one kind, by converting constants and JSON. The result only describes that
 * kind, as does that of the next, which is for the items of a list: neither is ever evaluated. */
rt_node *rt_build_unify(rt_build *build, size_t at, rt_node **nodes, size_t count,
                        rt_meeting purpose);
rt_node *rt_build_item_of(rt_build *build, size_t at, rt_node *list);
/* The node as a boolean, which it must be. */
rt_node *rt_build_truth(rt_build *build, size_t at, rt_node *node);

static inline void rt_node_set_like(rt_node *node, const rt_node *model) {
    node->sql = model->sql;
    node->type = model->type;
    node->item = model->item;
}

/* ---- conditions.c ---- */

/* rt_build_truth(), in a form that statistics and indexes can use. */
rt_node *rt_build_condition(rt_build *build, size_t at, rt_node *node);
rt_node *rt_build_not(rt_build *build, size_t at, rt_node *node);
/* `orders` are the rt_order bits that make it true. */
rt_node *rt_build_compare(rt_build *build, size_t at, size_t orders, rt_node *a, rt_node *b);
rt_node *rt_build_same(rt_build *build, size_t at, rt_node *a, rt_node *b);
rt_node *rt_build_between(rt_build *build, size_t at, rt_node *value, rt_node *low, rt_node *high);
/* Whether `list` holds `value`. With `nulls_count`, a null item makes a miss unknown. */
rt_node *rt_build_member(rt_build *build, size_t at, rt_node *value, rt_node *list,
                         bool nulls_count);
/* Whether `list` has all, or else any, of the items of `wanted`. */
rt_node *rt_build_has_items(rt_build *build, size_t at, rt_node *list, rt_node *wanted, bool all);
/* Whether text starts with a constant. */
rt_node *rt_build_prefix(rt_build *build, size_t at, rt_node *text, rt_bytes prefix);

/* ---- functions.c ---- */

/* `b` is ignored for RT_OP_NEGATE. */
rt_node *rt_build_arithmetic(rt_build *build, size_t at, rt_op op, rt_node *a, rt_node *b);
rt_node *rt_build_concat(rt_build *build, size_t at, rt_node *a, rt_node *b);
/* `args` are as RT_OP_CASE has them. */
rt_node *rt_build_case(rt_build *build, size_t at, rt_node **args, size_t count, bool has_subject);
rt_node *rt_build_interval(rt_build *build, size_t at, rt_node *count,
                           const rt_interval_unit *unit);
rt_node *rt_build_subscript(rt_build *build, size_t at, rt_node *nested, rt_node *key);
rt_node *rt_build_like(rt_build *build, size_t at, rt_node *text, rt_node *pattern, int escape,
                       bool ignore_case);
rt_node *rt_build_json(rt_build *build, size_t at, rt_op op, rt_node *text, const rt_node *path);
rt_node *rt_build_call(rt_build *build, size_t at, const char *name, rt_node **args, size_t count);

#endif
