/* What a filter implies about one column, for the indexes. Spans become closed ranges of encoded
 * keys at once, so that AND and OR work on bytes, whatever the type. */
#include <math.h>
#include <stdlib.h>

#include "expr/node.h"

typedef struct {
    rt_key_range range;
    const ramet_value *point; /* If the range is one value. */
} piece;

/* Sorted and disjoint. */
typedef RT_VEC(piece) pieces;

typedef struct {
    size_t input;
    const rt_type *type; /* Of the column, or of its items. */
    bool is_list;
    rt_arena *arena;
    rt_buf scratch;
    bool failed; /* Memory ran out. */
} analysis;

static rt_bytes keep_scratch(analysis *job) {
    const char *copy = rt_arena_copy(job->arena, rt_buf_bytes(&job->scratch));
    job->failed |= !copy || job->scratch.failed;
    rt_bytes bytes = {(const uint8_t *)copy, copy ? job->scratch.len : 0};
    job->scratch.len = 0;
    return bytes;
}

static ramet_value step_value(analysis *job, rt_wide steps) {
    const rt_type *type = job->type;
    ramet_value value = {.as.time = {(int64_t)steps, type->unit, type->zone}};
    switch (rt_sql_type_of(type).kind) {
    case RT_KIND_INT: value.kind = steps > INT64_MAX ? RAMET_VALUE_UINT : RAMET_VALUE_INT; break;
    case RT_KIND_DATE:
        value.kind = RAMET_VALUE_DATE;
        if (type->id == RT_DATE64) value.as.integer /= RT_DAY_NS / 1000000;
        break;
    case RT_KIND_TIME: value.kind = RAMET_VALUE_TIME; break;
    case RT_KIND_TIMESTAMP: value.kind = RAMET_VALUE_TIMESTAMP; break;
    case RT_KIND_INTERVAL: value.kind = RAMET_VALUE_DURATION; break;
    default: {
        rt_exact exact = rt_exact_of(steps, type->scale);
        rt_exact_put(&exact, &job->scratch);
        rt_bytes text = keep_scratch(job);
        value = (ramet_value){RAMET_VALUE_DECIMAL, .as.bytes = {text.data, text.len}};
    }
    }
    return value;
}

static ramet_value bytes_value(const rt_datum *bound, const rt_type *type) {
    if (bound->kind == RT_KIND_NULL) return (ramet_value){0};
    return (ramet_value){rt_is_string(type->id) ? RAMET_VALUE_STRING : RAMET_VALUE_BINARY,
                         .as.bytes = {bound->bytes.data, bound->bytes.len}};
}

typedef enum { SPAN_BOUNDED, SPAN_EMPTY, SPAN_UNUSABLE } span_form;

static span_form real_bounds(const rt_span *span, const rt_type *type, ramet_value ends[2]) {
    rt_real_span reals = rt_span_reals(span, type);
    bool numbers = reals.low <= reals.high;
    if (type->id == RT_FLOAT16 && numbers) {
        /* Rounding keeps the order, so no value of the type is lost. */
        reals.low = rt_half_to_float(rt_half_from_double(reals.low));
        reals.high = rt_half_to_float(rt_half_from_double(reals.high));
    }
    ends[0] = (ramet_value){RAMET_VALUE_FLOAT, .as.real = numbers ? reals.low : NAN};
    ends[1] = (ramet_value){RAMET_VALUE_FLOAT, .as.real = reals.nan ? NAN : reals.high};
    return numbers || reals.nan ? SPAN_BOUNDED : SPAN_EMPTY;
}

/* Values that enclose the span. One of kind NULL is no bound. */
static span_form bounds_of(analysis *job, const rt_span *span, ramet_value ends[2]) {
    const rt_type *type = job->type;
    if (rt_is_float(type->id)) return real_bounds(span, type, ends);
    if (rt_kind_is_bytes(rt_sql_type_of(type).kind)) {
        ends[0] = bytes_value(&span->low, type);
        ends[1] = bytes_value(&span->high, type);
        return SPAN_BOUNDED;
    }
    if (type->id == RT_BOOL) {
        ends[0] = (ramet_value){RAMET_VALUE_BOOL, .as.boolean = false};
        ends[1] = (ramet_value){RAMET_VALUE_BOOL, .as.boolean = true};
        ends[0].as.boolean = rt_span_starts_after(span, &(rt_datum){RT_KIND_BOOL, .integer = 0});
        ends[1].as.boolean = !rt_span_ends_before(span, &(rt_datum){RT_KIND_BOOL, .integer = 1});
        return ends[0].as.boolean > ends[1].as.boolean ? SPAN_EMPTY : SPAN_BOUNDED;
    }
    rt_wide low = 0;
    rt_wide high = 0;
    if (!rt_type_has_steps(type) || !rt_span_steps(span, type, &low, &high)) return SPAN_UNUSABLE;
    if (low > high) return SPAN_EMPTY;
    ends[0] = step_value(job, low);
    ends[1] = step_value(job, high);
    return SPAN_BOUNDED;
}

static bool encode(analysis *job, ramet_value value, rt_bytes *key) {
    const rt_type *type = job->type;
    if (value.kind == RAMET_VALUE_NULL) return true;
    /* A bound need be neither whole characters nor of a fixed size. */
    if (value.kind == RAMET_VALUE_STRING || value.kind == RAMET_VALUE_BINARY) {
        value.kind = RAMET_VALUE_BINARY;
        type = rt_type_of(RT_LARGE_BINARY);
    }
    /* Nor need a time lie within a day. Its key is that of its count. */
    if (value.kind == RAMET_VALUE_TIME) {
        value = (ramet_value){RAMET_VALUE_INT, .as.integer = value.as.time.count};
        type = rt_type_of(RT_INT64);
    }
    ramet_status status = rt_key_put_value(type, &value, true, &job->scratch, NULL);
    job->failed |= status == RAMET_NO_MEMORY;
    *key = keep_scratch(job);
    return status == RAMET_OK;
}

static bool add_span(analysis *job, const rt_span *span, pieces *out) {
    ramet_value ends[2];
    span_form form = bounds_of(job, span, ends);
    if (form != SPAN_BOUNDED) return form == SPAN_EMPTY;
    piece part = {.range.no_high = ends[1].kind == RAMET_VALUE_NULL};
    if (job->failed || !encode(job, ends[0], &part.range.low) ||
        !encode(job, ends[1], &part.range.high)) {
        return false;
    }
    int order = part.range.no_high ? -1 : rt_bytes_compare(part.range.low, part.range.high);
    if (order > 0) return true;
    if (order == 0) {
        ramet_value *point = rt_arena_alloc(job->arena, 1, sizeof *point);
        job->failed |= !point;
        if (point) *point = ends[1];
        part.point = point;
    }
    job->failed |= !rt_vec_push(out, part);
    return true;
}

static int by_low(const void *a, const void *b) {
    return rt_bytes_compare(((const piece *)a)->range.low, ((const piece *)b)->range.low);
}

static bool reaches(const rt_key_range *range, rt_bytes key) {
    return range->no_high || rt_bytes_compare(range->high, key) >= 0;
}

static bool ends_later(const rt_key_range *a, const rt_key_range *b) {
    return !b->no_high && (a->no_high || rt_bytes_compare(a->high, b->high) > 0);
}

/* Sorts the pieces, and joins those that overlap. */
static void unite(pieces *set) {
    if (set->count == 0) return;
    qsort(set->items, set->count, sizeof *set->items, by_low);
    piece *last = set->items;
    for (size_t i = 1; i < set->count; i++) {
        const piece *next = &set->items[i];
        if (!reaches(&last->range, next->range.low)) {
            *++last = *next;
        } else if (ends_later(&next->range, &last->range)) {
            *last = (piece){{last->range.low, next->range.high, next->range.no_high}, NULL};
        }
    }
    set->count = (size_t)(last - set->items) + 1;
}

static void intersect(analysis *job, pieces *set, const pieces *other) {
    pieces both = {0};
    for (size_t i = 0, j = 0; i < set->count && j < other->count;) {
        const piece *a = &set->items[i];
        const piece *b = &other->items[j];
        bool b_ends_first = ends_later(&a->range, &b->range);
        piece part = {(b_ends_first ? b : a)->range, a->point ? a->point : b->point};
        part.range.low = (by_low(a, b) > 0 ? a : b)->range.low;
        if (reaches(&part.range, part.range.low)) job->failed |= !rt_vec_push(&both, part);
        i += !b_ends_first;
        j += b_ends_first;
    }
    rt_free(set->items);
    *set = both;
}

static bool confine(analysis *job, const rt_node *node, pieces *out);

static bool confine_all(analysis *job, const rt_node *node, pieces *out) {
    bool confined = false;
    /* Two tests of a list may be met by different items, so only one of them can be used. */
    for (size_t i = 0; i < node->arg_count && !(confined && job->is_list); i++) {
        pieces part = {0};
        bool usable = confine(job, node->args[i], &part);
        if (usable && !confined) {
            *out = part;
            confined = true;
            continue;
        }
        if (usable) intersect(job, out, &part);
        rt_free(part.items);
    }
    return confined;
}

static bool confine_any(analysis *job, const rt_node *node, pieces *out) {
    bool confined = true;
    for (size_t i = 0; i < node->arg_count && confined; i++) {
        pieces part = {0};
        confined = confine(job, node->args[i], &part);
        for (size_t j = 0; j < part.count; j++) job->failed |= !rt_vec_push(out, part.items[j]);
        rt_free(part.items);
    }
    unite(out);
    return confined;
}

/* Fills the empty `out`, which the caller frees. False if the node can be true of any value. */
static bool confine(analysis *job, const rt_node *node, pieces *out) {
    switch (node->op) {
    case RT_OP_CONSTANT: return node->value.kind == RT_KIND_NULL || !node->value.integer;
    case RT_OP_AND: return confine_all(job, node, out);
    case RT_OP_OR: return confine_any(job, node, out);
    case RT_OP_IS_TRUE: return confine(job, node->args[0], out);
    case RT_OP_WITHIN:
    case RT_OP_HAS_WITHIN:
    case RT_OP_ANY: break;
    default: return false;
    }
    const rt_node *subject = node->args[0];
    if (subject->op != RT_OP_COLUMN || subject->index != job->input) return false;
    if (job->is_list && node->spans.count == 0) return false;
    for (size_t i = 0; i < node->spans.count; i++) {
        if (!add_span(job, &node->spans.items[i], out)) return false;
    }
    unite(out);
    return true;
}

/* Leaves `confined` false if the filter implies nothing. */
static ramet_status analyse(const rt_expr *expr, size_t input, rt_arena *arena, pieces *set,
                            bool *confined, ramet_error *err) {
    const rt_compiled *filter = (const rt_compiled *)expr;
    const rt_type *type = rt_plain_type(filter->input_types[input]);
    bool is_list = rt_sql_type_of(type).kind == RT_KIND_LIST;
    analysis job = {.input = input,
                    .type = is_list ? rt_plain_type(type->children[0].type) : type,
                    .is_list = is_list,
                    .arena = arena};
    *confined = rt_key_supports(job.type) && confine(&job, filter->root, set);
    rt_buf_release(&job.scratch);
    return job.failed ? rt_no_memory(err) : RAMET_OK;
}

ramet_status rt_expr_ranges(const rt_expr *expr, size_t input, rt_arena *arena,
                            rt_key_range **ranges, size_t *count, ramet_error *err) {
    pieces set = {0};
    bool confined = false;
    rt_key_range *result = NULL;
    ramet_status status = analyse(expr, input, arena, &set, &confined, err);
    if (status == RAMET_OK && confined) {
        result = rt_arena_alloc(arena, set.count + 1, sizeof *result);
        if (!result) status = rt_no_memory(err);
    }
    for (size_t i = 0; result && i < set.count; i++) result[i] = set.items[i].range;
    if (status == RAMET_OK) {
        *ranges = result;
        *count = result ? set.count : 0;
    }
    rt_free(set.items);
    return status;
}

ramet_status rt_expr_points(const rt_expr *expr, size_t input, rt_arena *arena,
                            ramet_value **points, size_t *count, ramet_error *err) {
    pieces set = {0};
    bool confined = false;
    ramet_value *result = NULL;
    ramet_status status = analyse(expr, input, arena, &set, &confined, err);
    for (size_t i = 0; i < set.count; i++) confined &= set.items[i].point != NULL;
    if (status == RAMET_OK && confined) {
        result = rt_arena_alloc(arena, set.count + 1, sizeof *result);
        if (!result) status = rt_no_memory(err);
    }
    for (size_t i = 0; result && i < set.count && status == RAMET_OK; i++) {
        status = rt_value_copy(set.items[i].point, arena, &result[i], err);
    }
    if (status == RAMET_OK) {
        *points = result;
        *count = result ? set.count : 0;
    }
    rt_free(set.items);
    return status;
}
