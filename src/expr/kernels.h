/* Tests of whole columns against constants. */
#ifndef RT_EXPR_KERNELS_H
#define RT_EXPR_KERNELS_H

#include "expr/node.h"

enum { RT_FEW_SPANS = 8 }; /* Up to this many are tested one by one; more are looked up. */

static inline size_t rt_mask_words(size_t bits) { return (bits + 63) / 64; }

/* Word `index` of a bitmap of `bits` bits, which need not be padded. */
static inline uint64_t rt_mask_word(const uint8_t *bitmap, size_t bits, size_t index) {
    if (bits - 64 * index >= 64) return rt_load64(bitmap + 8 * index);
    uint64_t word = 0;
    memcpy(&word, bitmap + 8 * index, rt_bit_bytes(bits) - 8 * index);
    return word;
}

/* Sets the bits of the zeroed `hits` for the rows whose value lies in the node's spans. The bits of
 * nulls, and the spare ones, are unspecified. False, with `hits` in any state, if there is no
 * kernel for the column. */
bool rt_kernel_within(const rt_node *node, const rt_column *column, uint64_t *hits);
/* Narrows a mask over valid rows of a dictionary column to those whose entry has 1 in `kept`, which
 * has a byte for each. */
void rt_kernel_entries(const rt_column *column, const uint8_t *kept, uint64_t *mask);

#endif
