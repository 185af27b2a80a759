/* Splitting a filter at its outermost ANDs, and finding what each part reads. */
#include "expr/node.h"

/* The filter is not shared yet. */
static rt_expr_input *input_of(rt_compiled *filter, size_t index) {
    return (rt_expr_input *)&filter->head.inputs[index];
}

/* `mixed` says that an operation above the node has another column too. */
static void note_inputs(rt_compiled *filter, const rt_node *node, bool mixed) {
    if (node->source) {
        rt_expr_input *input = input_of(filter, node->source->index);
        input->first_term = RT_MIN(input->first_term, filter->terms.count);
        input->mixed |= mixed;
        return;
    }
    bool connects = node->op == RT_OP_AND || node->op == RT_OP_OR || node->op == RT_OP_NOT ||
                    node->op == RT_OP_IS_TRUE;
    for (size_t i = 0; i < node->arg_count; i++) {
        note_inputs(filter, node->args[i], mixed || !connects);
    }
}

static bool add_terms(rt_compiled *filter, const rt_node *node) {
    if (node->op != RT_OP_AND) {
        note_inputs(filter, node, false);
        return rt_vec_push(&filter->terms, node);
    }
    for (size_t i = 0; i < node->arg_count; i++) {
        if (!add_terms(filter, node->args[i])) return false;
    }
    return true;
}

bool rt_find_terms(rt_compiled *filter) {
    for (size_t i = 0; i < filter->head.input_count; i++)
        input_of(filter, i)->first_term = SIZE_MAX;
    bool found = add_terms(filter, filter->root);
    filter->head.term_count = filter->terms.count;
    return found;
}
