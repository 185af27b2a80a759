/* Ruling out, for a whole column at once, the rows that cannot hold a pattern's literal text. */
#ifndef RT_EXPR_SIEVE_H
#define RT_EXPR_SIEVE_H

#include "expr/node.h"

/* Whether the node looks for constant text in its source, with LIKE, ILIKE or a function. */
bool rt_sieve_supports(const rt_node *node);
/* Clears bits of `mask` whose rows, if they are valid, surely fail the node. Those that are left
 * may pass. `text` has the layout of bytes. The time is linear in the column's bytes. */
void rt_sieve(const rt_node *node, const rt_column *text, uint64_t *mask);

#endif
