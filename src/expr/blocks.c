#include "expr/blocks.h"

#include <math.h>

#include "expr/kernels.h"

enum { ROWS = 64, MAX_DEPTH = 16 };

typedef union {
    int64_t integers[ROWS];
    double reals[ROWS];
} lanes;

typedef struct {
    rt_column *const *columns;
    size_t first;
    uint64_t valid;
    bool declined;
} block;

/* Whether the node can give its values as `kind`. */
static bool supports(const rt_node *node, rt_kind kind, rt_column *const *columns) {
    rt_kind own = node->sql.kind;
    if (node->op == RT_OP_CONSTANT) {
        if (own == RT_KIND_INT && node->value.integer != (int64_t)node->value.integer) return false;
        return rt_kind_is_number(own) && (own == RT_KIND_INT || rt_kind_is_real(kind));
    }
    if (own != RT_KIND_INT && !rt_kind_is_real(own)) return false;
    if (node->op == RT_OP_COLUMN) {
        rt_type_id id = columns[node->index]->type->id;
        return id != RT_DICTIONARY && id != RT_FLOAT16;
    }
    return node->op >= RT_OP_ADD && node->op <= RT_OP_REMAINDER &&
           supports(node->args[0], own, columns) && supports(node->args[1], own, columns);
}

/* The kind in which a test's operands meet. */
static rt_kind compared_as(const rt_node *node) {
    rt_kind other = node->op == RT_OP_COMPARE ? node->args[1]->sql.kind : RT_KIND_INT;
    return RT_MAX(node->args[0]->sql.kind, other);
}

bool rt_block_supports(const rt_node *node, rt_column *const *columns) {
    if (node->op != RT_OP_COMPARE && node->op != RT_OP_WITHIN) return false;
    if (node->op == RT_OP_WITHIN && rt_node_is_column(node->args[0])) return false;
    for (size_t i = 0; i < node->arg_count; i++) {
        if (!supports(node->args[i], compared_as(node), columns)) return false;
    }
    return node->depth <= MAX_DEPTH;
}

static void load(block *rows, const rt_column *column, lanes *out) {
    const rt_type *type = column->type;
    size_t count = RT_MIN(column->length - rows->first, ROWS);
    const void *src = column->values.data + rows->first * type->width;
    if (column->null_count) {
        rows->valid &= rt_mask_word(column->validity.data, column->length, rows->first / ROWS);
    }
    if (count < ROWS) memset(out, 0, sizeof *out);
    if (type->width == 8) {
        memcpy(out, src, count * 8);
        for (size_t i = 0; type->id == RT_UINT64 && i < count; i++) {
            rows->declined |= out->integers[i] < 0;
        }
    } else if (type->id == RT_FLOAT32) {
        for (size_t i = 0; i < count; i++) out->reals[i] = ((const float *)src)[i];
    } else if (type->id == RT_INT32) {
        for (size_t i = 0; i < count; i++) out->integers[i] = ((const int32_t *)src)[i];
    } else {
        for (size_t i = 0; i < count; i++) {
            out->integers[i] = (int64_t)rt_stored_integer(column, rows->first + i);
        }
    }
}

static bool integer_arithmetic(rt_op op, int64_t *a, const int64_t *b) {
    bool failed = false;
    for (size_t i = 0; i < ROWS; i++) {
        switch (op) {
        case RT_OP_ADD: failed |= __builtin_add_overflow(a[i], b[i], &a[i]); break;
        case RT_OP_SUBTRACT: failed |= __builtin_sub_overflow(a[i], b[i], &a[i]); break;
        case RT_OP_MULTIPLY: failed |= __builtin_mul_overflow(a[i], b[i], &a[i]); break;
        default:
            if (b[i] == 0 || b[i] == -1) return false;
            a[i] %= b[i];
        }
    }
    return !failed;
}

static void compute(block *rows, const rt_node *node, rt_kind kind, lanes *out) {
    rt_kind own = node->sql.kind;
    if (node->op == RT_OP_CONSTANT) {
        rt_datum value = node->value;
        rt_datum_promote(&value, kind);
        int64_t bits =
            kind == RT_KIND_INT ? (int64_t)value.integer : (int64_t)rt_load64(&value.real);
        for (size_t i = 0; i < ROWS; i++) out->integers[i] = bits;
        return;
    }
    if (node->op == RT_OP_COLUMN) {
        load(rows, rows->columns[node->index], out);
    } else {
        lanes other;
        compute(rows, node->args[0], own, out);
        compute(rows, node->args[1], own, &other);
        if (own == RT_KIND_INT) {
            rows->declined |= !integer_arithmetic(node->op, out->integers, other.integers);
        }
        for (size_t i = 0; own != RT_KIND_INT && i < ROWS; i++) {
            double real = rt_real_arithmetic(node->op, out->reals[i], other.reals[i]);
            out->reals[i] = own == RT_KIND_FLOAT ? (float)real : real;
        }
    }
    for (size_t i = 0; own == RT_KIND_INT && kind != own && i < ROWS; i++) {
        out->reals[i] = kind == RT_KIND_FLOAT ? (float)out->integers[i] : (double)out->integers[i];
    }
}

static uint64_t compare(const lanes *a, const lanes *b, bool real, size_t orders) {
    uint64_t less = 0;
    uint64_t greater = 0;
    for (size_t i = ROWS; real && i-- > 0;) {
        double x = a->reals[i];
        double y = b->reals[i];
        /* NaN is the greatest, and fails every comparison of the processor. */
        less = 2 * less + (!(x >= y) & !isnan(x));
        greater = 2 * greater + (!(y >= x) & !isnan(y));
    }
    for (size_t i = ROWS; !real && i-- > 0;) {
        less = 2 * less + (a->integers[i] < b->integers[i]);
        greater = 2 * greater + (a->integers[i] > b->integers[i]);
    }
    return (orders & RT_LESS ? less : 0) | (orders & RT_GREATER ? greater : 0) |
           (orders & RT_EQUAL ? ~(less | greater) : 0);
}

bool rt_block_keep(const rt_node *node, rt_column *const *columns, size_t first, bool truth,
                   uint64_t *word) {
    block rows = {.columns = columns, .first = first, .valid = UINT64_MAX};
    rt_kind kind = compared_as(node);
    uint64_t hits = 0;
    lanes values;
    compute(&rows, node->args[0], kind, &values);
    if (node->op == RT_OP_COMPARE) {
        lanes other;
        compute(&rows, node->args[1], kind, &other);
        hits = compare(&values, &other, kind != RT_KIND_INT, node->index);
    } else {
        const rt_column column = {.type = rt_type_of(kind == RT_KIND_INT ? RT_INT64 : RT_FLOAT64),
                                  .length = ROWS,
                                  .values.data = (uint8_t *)&values};
        rows.declined |= !rt_kernel_within(node, &column, &hits);
    }
    if (!rows.declined) *word &= rows.valid & (truth ? hits : ~hits);
    return !rows.declined;
}
