/* Evaluates a filter on whole columns by narrowing a mask. Each step keeps the rows for which a
 * node is true, or those for which it is false. Unknown is neither, so three-valued logic needs one
 * mask, and the costly steps look only at the rows that are still in it. */
#include "expr/blocks.h"
#include "expr/kernels.h"
#include "expr/sieve.h"

typedef struct {
    rt_row row;
    size_t words;
    bool failed; /* Memory ran out. */
} evaluation;

static void keep(evaluation *run, const rt_node *node, bool truth, uint64_t *mask);

static uint64_t *new_mask(evaluation *run, size_t words, const uint64_t *content) {
    uint64_t *mask = content ? rt_memdup(content, words * 8) : rt_calloc(words, 8);
    run->failed |= !mask;
    return mask;
}

void rt_mask_fill(uint64_t *mask, size_t length) {
    memset(mask, 0xff, length / 64 * 8);
    if (length % 64) mask[length / 64] = (UINT64_C(1) << length % 64) - 1;
}

static bool is_empty(const uint64_t *mask, size_t words) {
    for (size_t i = 0; i < words; i++) {
        if (mask[i]) return false;
    }
    return true;
}

static bool row_is(const rt_node *node, const rt_row *row, bool truth) {
    rt_datum value;
    rt_node_value(node, row, &value);
    return value.kind != RT_KIND_NULL && value.integer == truth;
}

static void keep_rows(const rt_node *node, rt_row row, bool truth, uint64_t *mask, size_t words) {
    bool blocks = row.columns && rt_block_supports(node, row.columns);
    for (size_t i = 0; i < words; i++) {
        if (blocks && mask[i] && rt_block_keep(node, row.columns, 64 * i, truth, &mask[i]))
            continue;
        for (uint64_t rest = mask[i]; rest && row.session->status == RAMET_OK; rest &= rest - 1) {
            row.row = 64 * i + (size_t)__builtin_ctzll(rest);
            mask[i] ^= row_is(node, &row, truth) ? 0 : rest & -rest;
        }
    }
}

static bool any_bit(const uint64_t *bits, size_t first, size_t count) {
    for (size_t i = first; i < first + count; i++) {
        if (bits[i / 64] >> i % 64 & 1) return true;
    }
    return false;
}

static void drop_nulls(const rt_column *column, uint64_t *mask) {
    for (size_t i = 0; column->null_count && i < rt_mask_words(column->length); i++) {
        const uint8_t *validity = column->validity.data;
        mask[i] &= validity ? rt_mask_word(validity, column->length, i) : 0;
    }
}

/* Tests the items of all the lists at once. */
static bool test_lists(evaluation *run, const rt_node *node, const rt_column *lists,
                       uint64_t *hits) {
    if (lists->type->id == RT_DICTIONARY) return false;
    const rt_column *items = lists->children[0];
    uint64_t *found = new_mask(run, rt_mask_words(items->length), NULL);
    bool tested = found && rt_kernel_within(node, items, found);
    if (tested) drop_nulls(items, found);
    for (size_t row = 0; tested && row < lists->length; row++) {
        size_t first = rt_column_start(lists, row);
        size_t count = rt_column_start(lists, row + 1) - first;
        hits[row / 64] |= (uint64_t)any_bit(found, first, count) << row % 64;
    }
    rt_free(found);
    return tested;
}

static bool keep_by_kernel(evaluation *run, const rt_node *node, const rt_column *values,
                           bool truth, uint64_t *mask) {
    if ((node->op != RT_OP_WITHIN && node->op != RT_OP_HAS_WITHIN) ||
        node->args[0] != node->source) {
        return false;
    }
    size_t words = rt_mask_words(values->length);
    uint64_t *hits = new_mask(run, words, NULL);
    bool tested = hits && (node->op == RT_OP_HAS_WITHIN ? test_lists(run, node, values, hits)
                                                        : rt_kernel_within(node, values, hits));
    for (size_t i = 0; tested && i < words; i++) mask[i] &= truth ? hits[i] : ~hits[i];
    rt_free(hits);
    return tested;
}

/* Tests only the rows that the sieve leaves in doubt. */
static void keep_by_sieve(evaluation *run, const rt_node *node, rt_row each, bool truth,
                          uint64_t *mask) {
    size_t words = rt_mask_words(each.stand_in->length);
    uint64_t *hits = new_mask(run, words, mask);
    if (!hits) return;
    rt_sieve(node, each.stand_in, hits);
    keep_rows(node, each, true, hits, words);
    for (size_t i = 0; i < words; i++) mask[i] &= truth ? hits[i] : ~hits[i];
    rt_free(hits);
}

/* Narrows a mask over valid rows of `values`, which stand for the node's source. */
static void keep_values(evaluation *run, const rt_node *node, const rt_column *values, bool truth,
                        uint64_t *mask) {
    size_t words = rt_mask_words(values->length);
    if (is_empty(mask, words) || keep_by_kernel(run, node, values, truth, mask)) return;
    const rt_row each = {.source = node->source, .stand_in = values, .session = run->row.session};
    if (values->type->layout == RT_LAYOUT_BYTES && rt_sieve_supports(node)) {
        keep_by_sieve(run, node, each, truth, mask);
        return;
    }
    if (values->type->id != RT_DICTIONARY || values->children[0]->length > values->length ||
        each.session->status != RAMET_OK) {
        keep_rows(node, each, truth, mask, words);
        return;
    }
    const rt_column *entries = values->children[0];
    uint64_t *kept = new_mask(run, rt_mask_words(entries->length), NULL);
    if (!kept) return;
    rt_mask_fill(kept, entries->length);
    drop_nulls(entries, kept);
    keep_values(run, node, entries, truth, kept);
    if (each.session->status == RAMET_INVALID) { /* Perhaps on an entry that no row uses. */
        rt_free(kept);
        each.session->status = RAMET_OK;
        keep_rows(node, each, truth, mask, words);
        return;
    }
    uint8_t *flags = rt_malloc(entries->length);
    for (size_t i = 0; flags && i < entries->length; i++) flags[i] = kept[i / 64] >> i % 64 & 1;
    if (flags) rt_kernel_entries(values, flags, mask);
    run->failed |= !flags;
    rt_free(flags);
    rt_free(kept);
}

/* A test that reads one column has one answer for all the rows where that is null. */
static void keep_by_source(evaluation *run, const rt_node *node, bool truth, uint64_t *mask) {
    rt_row null_row = {.source = node->source, .session = run->row.session};
    uint64_t *nulls = row_is(node, &null_row, truth) ? new_mask(run, run->words, mask) : NULL;
    const rt_column *values = run->row.columns[node->source->index];
    drop_nulls(values, mask);
    for (size_t i = 0; nulls && i < run->words; i++) nulls[i] &= ~mask[i];
    if (node->op != RT_OP_IS_NULL || node->args[0] != node->source) {
        keep_values(run, node, values, truth, mask);
    } else if (truth) {
        memset(mask, 0, run->words * 8);
    }
    for (size_t i = 0; nulls && i < run->words; i++) mask[i] |= nulls[i];
    rt_free(nulls);
}

/* Drops the rows for which the node has that truth. `trial` is room for a mask. */
static void drop(evaluation *run, const rt_node *node, bool truth, uint64_t *mask,
                 uint64_t *trial) {
    memcpy(trial, mask, run->words * 8);
    keep(run, node, truth, trial);
    for (size_t i = 0; i < run->words; i++) mask[i] &= ~trial[i];
}

/* Keeps the rows for which some argument has that truth, or those for which none has. */
static void keep_some(evaluation *run, const rt_node *node, bool truth, bool some, uint64_t *mask) {
    uint64_t *rest = new_mask(run, run->words, mask);
    uint64_t *trial = new_mask(run, run->words, NULL);
    if (rest && trial) {
        for (size_t i = 0; i < node->arg_count; i++) drop(run, node->args[i], truth, rest, trial);
        for (size_t i = 0; i < run->words; i++) mask[i] &= some ? ~rest[i] : rest[i];
    }
    rt_free(trial);
    rt_free(rest);
}

static void keep(evaluation *run, const rt_node *node, bool truth, uint64_t *mask) {
    if (run->failed || is_empty(mask, run->words)) return;
    if (node->op == RT_OP_NOT) {
        keep(run, node->args[0], !truth, mask);
    } else if (node->op == RT_OP_IS_TRUE) {
        keep_some(run, node, true, truth, mask);
    } else if (node->op == (truth ? RT_OP_AND : RT_OP_OR)) {
        for (size_t i = 0; i < node->arg_count; i++) keep(run, node->args[i], truth, mask);
    } else if (node->op == RT_OP_AND || node->op == RT_OP_OR) {
        keep_some(run, node, truth, true, mask);
    } else if (node->op == RT_OP_CONSTANT) {
        if (!row_is(node, &run->row, truth)) memset(mask, 0, run->words * 8);
    } else if (node->source && !rt_block_supports(node, run->row.columns)) {
        keep_by_source(run, node, truth, mask);
    } else {
        keep_rows(node, run->row, truth, mask, run->words);
    }
}

ramet_status rt_expr_narrow(const rt_expr *expr, size_t first, size_t end,
                            rt_column *const *columns, size_t length, uint64_t *mask,
                            ramet_error *err) {
    const rt_compiled *filter = (const rt_compiled *)expr;
    rt_session session;
    evaluation run = {.row = {.columns = columns, .session = &session},
                      .words = rt_mask_words(length)};
    run.failed = rt_session_start(&session, filter->scratch_count, false, err) != RAMET_OK;
    for (size_t i = first; i < end; i++) keep(&run, filter->terms.items[i], true, mask);
    ramet_status status = rt_session_end(&session);
    return run.failed ? rt_no_memory(err) : status;
}

ramet_status rt_expr_evaluate(const rt_expr *expr, rt_column *const *columns, size_t length,
                              uint8_t *mask, ramet_error *err) {
    /* The caller's mask need not be aligned. */
    uint64_t *words = rt_malloc_array(rt_mask_words(length), sizeof *words);
    if (!words) return rt_no_memory(err);
    rt_mask_fill(words, length);
    ramet_status status = rt_expr_narrow(expr, 0, expr->term_count, columns, length, words, err);
    rt_copy(mask, words, rt_mask_words(length) * sizeof *words);
    rt_free(words);
    return status;
}
