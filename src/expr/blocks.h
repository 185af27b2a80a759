/* Arithmetic and comparisons between columns, 64 rows at a time in machine numbers. This is only a
 * faster way to the answers of rt_node_value(), and it declines what it cannot do exactly. */
#ifndef RT_EXPR_BLOCKS_H
#define RT_EXPR_BLOCKS_H

#include "expr/node.h"

/* Whether the node is a test of plain number columns and constants. A null in any of those columns
 * makes it unknown. */
bool rt_block_supports(const rt_node *node, rt_column *const *columns);
/* Clears the bits of `word` whose rows, from `first`, are unknown or lack that truth. `first` is a
 * multiple of 64. False, leaving `word` alone, if a value is too large or a divisor is zero. */
bool rt_block_keep(const rt_node *node, rt_column *const *columns, size_t first, bool truth,
                   uint64_t *word);

#endif
