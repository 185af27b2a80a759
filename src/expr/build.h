/* Makes typed nodes. The first failure is remembered: a function then returns NULL, and passes on a
 * NULL among its arguments, so a run of calls needs one check. `at` is an offset in the filter. */
#ifndef RT_EXPR_BUILD_H
#define RT_EXPR_BUILD_H

#include "expr/node.h"

typedef struct {
    rt_compiled *filter;
    const char *text;
    rt_node *columns; /* The paths that are columns, linked by `sibling`. */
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
rt_node *rt_build_cast(rt_build *build, size_t at, rt_node *node, rt_sql_type to);
rt_node *rt_build_parameter(rt_build *build, size_t at, const ramet_value *value);
/* A column, or a field of `parent`. A name that is not `quoted` may differ in case. */
rt_node *rt_build_column(rt_build *build, size_t at, const char *name, bool quoted);
rt_node *rt_build_field(rt_build *build, size_t at, rt_node *parent, const char *name, bool quoted);
/* Gives a node the type of values that are stored as `type`. */
void rt_node_set_type(rt_node *node, const rt_type *type);

static inline bool rt_node_is_constant(const rt_node *node) { return node->op == RT_OP_CONSTANT; }

/* ---- conditions.c ---- */

/* Makes the nodes comparable with each other and with `stored`, which may be NULL, by converting
 * constants and JSON. Returns false on failure. */
bool rt_build_unify(rt_build *build, size_t at, rt_node **nodes, size_t count,
                    const rt_type *stored, rt_kind *common);
/* The node as a condition, which it must be. */
rt_node *rt_build_condition(rt_build *build, size_t at, rt_node *node);
rt_node *rt_build_not(rt_build *build, size_t at, rt_node *node);
/* `orders` are the rt_order bits that make it true. */
rt_node *rt_build_compare(rt_build *build, size_t at, size_t orders, rt_node *a, rt_node *b);
rt_node *rt_build_same(rt_build *build, size_t at, rt_node *a, rt_node *b);
rt_node *rt_build_between(rt_build *build, size_t at, rt_node *value, rt_node *low, rt_node *high);
/* Whether `list` holds `value`. With `nulls_count`, a null item makes a miss unknown. */
rt_node *rt_build_member(rt_build *build, size_t at, rt_node *value, rt_node *list,
                         bool nulls_count);
/* Whether text starts with a constant. */
rt_node *rt_build_prefix(rt_build *build, size_t at, rt_node *text, rt_bytes prefix);

/* ---- functions.c ---- */

/* `b` is ignored for RT_OP_NEGATE. */
rt_node *rt_build_arithmetic(rt_build *build, size_t at, rt_op op, rt_node *a, rt_node *b);
rt_node *rt_build_subscript(rt_build *build, size_t at, rt_node *nested, rt_node *key);
rt_node *rt_build_like(rt_build *build, size_t at, rt_node *text, rt_node *pattern, int escape,
                       bool ignore_case);
rt_node *rt_build_json(rt_build *build, size_t at, rt_op op, rt_node *text, const rt_node *path);
rt_node *rt_build_call(rt_build *build, size_t at, const char *name, rt_node **args, size_t count);

#endif
