/* Brings the operands of one operation to one kind. A constant is converted to the type of what it
 * meets, or else refused: it never stays as a value that could equal nothing. */
#include "expr/build.h"

/* Quoted text and parts of JSON take the type of what they meet. */
static bool adapts(const rt_node *node) {
    return node->sql.kind == RT_KIND_JSON || node->op == RT_OP_JSON_TEXT ||
           (rt_node_is_constant(node) && node->sql.kind == RT_KIND_TEXT);
}

static bool kinds_meet(rt_kind a, rt_kind b) {
    return a == b || a == RT_KIND_NULL || b == RT_KIND_NULL ||
           (rt_kind_is_number(a) && rt_kind_is_number(b)) ||
           (rt_kind_is_instant(a) && rt_kind_is_instant(b));
}

/* Widens `common` to take in `other`, whose kind meets its own. */
static void widen(rt_node *common, const rt_node *other) {
    rt_sql_type *sql = &common->sql;
    if (other->sql.kind > sql->kind) {
        *sql = other->sql;
        common->type = other->type;
    } else if (other->sql.kind == sql->kind) {
        sql->tick_ns = RT_MIN(sql->tick_ns, other->sql.tick_ns);
        sql->zoned |= other->sql.zoned;
        sql->uuid |= other->sql.uuid;
        sql->json |= other->sql.json;
        sql->size = RT_MAX(sql->size, other->sql.size);
        if (sql->scale != other->sql.scale) sql->precision = 0;
    }
}

static bool find_common(rt_build *build, size_t at, rt_node *const *nodes, size_t count,
                        rt_meeting purpose, rt_node *common) {
    bool any_text = false;
    for (size_t i = 0; i < count; i++) {
        any_text |= adapts(nodes[i]);
        if (adapts(nodes[i])) continue;
        rt_kind kind = nodes[i]->sql.kind;
        bool compound = kind == RT_KIND_STRUCT || kind == RT_KIND_MAP;
        if (compound && purpose == RT_TO_COMPARE) {
            rt_build_fail(build, at, "cannot compare %s as a whole; test its parts",
                          rt_kind_name(kind));
        } else if (!kinds_meet(common->sql.kind, kind)) {
            rt_build_fail(build, at, "cannot %s %s with %s; CAST one of them",
                          purpose == RT_TO_COMPARE ? "compare" : "mix", rt_sql_name(&common->sql),
                          rt_sql_name(&nodes[i]->sql));
        } else if (compound && common->type && !rt_type_equal(common->type, nodes[i]->type)) {
            rt_build_fail(build, at, "cannot mix %s with %s", rt_type_name(common->type).text,
                          rt_type_name(nodes[i]->type).text);
        }
        widen(common, nodes[i]);
    }
    if (any_text && common->sql.kind == RT_KIND_NULL) common->sql.kind = RT_KIND_TEXT;
    return build->status == RAMET_OK;
}

/* Text of another size than a column's is some spelling of its bytes, such as hexadecimal. */
static rt_node *convert_text(rt_build *build, size_t at, rt_node *text, rt_sql_type to) {
    const char *content = (const char *)text->value.bytes.data;
    rt_node *cast = rt_build_cast(build, at, text, to, true);
    if (cast && cast->sql.kind == RT_KIND_NULL) {
        rt_build_fail(build, at, "'%.100s' is not %s", content, rt_sql_name(&to));
    } else if (cast && to.size && cast->value.bytes.len != (size_t)to.size) {
        rt_build_fail(build, at, "'%.100s' is not %d bytes; write bytes as x'00ff'", content,
                      to.size);
    }
    return build->status == RAMET_OK ? cast : NULL;
}

static rt_node *convert(rt_build *build, size_t at, rt_node *node, rt_sql_type to) {
    bool constant = rt_node_is_constant(node);
    if (adapts(node) && !rt_kind_is_text(to.kind)) {
        to.bits = 0;
        if (constant) return convert_text(build, at, node, to);
        /* A number in JSON keeps its fraction. */
        if (to.kind == RT_KIND_INT || to.kind == RT_KIND_DECIMAL) {
            to = (rt_sql_type){.kind = RT_KIND_DECIMAL};
        }
        return rt_build_cast(build, at, node, to, false);
    }
    if (!constant) return node;
    if (to.json && node->sql.kind == RT_KIND_TEXT && rt_json_document(node->value.bytes).len == 0) {
        rt_build_fail(build, at, "'%.100s' is not JSON; a string in it takes double quotes",
                      (const char *)node->value.bytes.data);
        return NULL;
    }
    if (to.uuid && node->sql.kind == RT_KIND_BLOB && node->value.bytes.len != RT_UUID_BYTES) {
        rt_build_fail(build, at, "a blob of %zu bytes is not a UUID", node->value.bytes.len);
        return NULL;
    }
    rt_datum_promote(&node->value, to.kind);
    node->sql.kind = node->value.kind;
    return node;
}

/* An arrow.bool8 is true if it is not 0. */
static rt_node *as_declared(rt_build *build, size_t at, rt_node *node) {
    if (!node || !node->type || node->type->extension != RT_EXTENSION_BOOL8) return node;
    return rt_build_cast(build, at, node, (rt_sql_type){.kind = RT_KIND_BOOL}, false);
}

static bool is_open_list(const rt_node *node) { return node->op == RT_OP_LIST && !node->item; }

/* The items of lists that are written out meet each other, and those of the other lists. */
static rt_node *unify_items(rt_build *build, size_t at, rt_node **nodes, size_t count,
                            rt_meeting purpose) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) total += is_open_list(nodes[i]) ? nodes[i]->arg_count : 1;
    rt_node **items = rt_build_alloc(build, total + 1, sizeof *items);
    if (!items) return NULL;
    for (size_t i = 0, next = 0; i < count; i++) {
        if (is_open_list(nodes[i])) {
            rt_copy(items + next, nodes[i]->args, nodes[i]->arg_count * sizeof *items);
            next += nodes[i]->arg_count;
        } else {
            items[next++] = rt_build_item_of(build, at, nodes[i]);
        }
    }
    rt_node *item = rt_build_unify(build, at, items, total, purpose);
    for (size_t i = 0, next = 0; item && i < count; i++) {
        if (!is_open_list(nodes[i])) {
            next++;
            continue;
        }
        nodes[i]->args = items + next;
        nodes[i]->item = item;
        next += nodes[i]->arg_count;
    }
    return item;
}

rt_node *rt_build_unify(rt_build *build, size_t at, rt_node **nodes, size_t count,
                        rt_meeting purpose) {
    for (size_t i = 0; i < count; i++) {
        nodes[i] = as_declared(build, at, nodes[i]);
        if (!nodes[i]) return NULL;
    }
    rt_node *common = rt_build_node(build, at, RT_OP_ITEM, RT_KIND_NULL, NULL, 0);
    if (!common || !find_common(build, at, nodes, count, purpose, common)) return NULL;
    const rt_sql_type sql = common->sql;
    for (size_t i = 0; i < count; i++) {
        nodes[i] = convert(build, at, nodes[i], sql);
        if (!nodes[i]) return NULL;
        if (rt_kind_is_number(sql.kind) && nodes[i]->sql.kind > common->sql.kind) {
            common->sql = nodes[i]->sql;
        }
    }
    if (sql.kind == RT_KIND_LIST) common->item = unify_items(build, at, nodes, count, purpose);
    if (sql.kind < RT_KIND_STRUCT) common->type = NULL;
    return build->status == RAMET_OK ? common : NULL;
}

rt_node *rt_build_item_of(rt_build *build, size_t at, rt_node *list) {
    if (is_open_list(list)) rt_build_unify(build, at, &list, 1, RT_TO_CHOOSE);
    if (list->item || build->status != RAMET_OK) return list->item;
    rt_node *item = rt_build_node(build, at, RT_OP_ITEM, RT_KIND_NULL, NULL, 0);
    if (item && list->sql.kind == RT_KIND_LIST)
        rt_node_set_type(item, list->type->children[0].type);
    return item;
}

rt_node *rt_build_truth(rt_build *build, size_t at, rt_node *node) {
    node = as_declared(build, at, node);
    if (!node) return NULL;
    if (node->sql.kind <= RT_KIND_BOOL || adapts(node)) {
        return convert(build, at, node, (rt_sql_type){.kind = RT_KIND_BOOL});
    }
    rt_build_fail(build, at, "expected a condition, but this is %s", rt_sql_name(&node->sql));
    return NULL;
}
