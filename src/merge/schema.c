/* Merging the lists of tables and of columns, which match by id, and the columns' definitions. */
#include "arrow/shape.h"
#include "arrow/unite.h"
#include "base/env.h"
#include "merge/parts.h"
#include "segment/derivation.h"

/* The tables of a merge if `table` is 0, or else the columns of that table. */
typedef struct {
    rt_merge *merge;
    uint64_t table;
} scope;

static const rt_column_def *column_in(scope in, size_t state, uint64_t id) {
    const rt_table *table = rt_merge_table(in.merge, state, in.table);
    return table ? rt_schema_by_id(table->schema, id) : NULL;
}

/* NULL if the state lacks the item. */
static const char *name_in(scope in, size_t state, uint64_t id) {
    if (in.table) {
        const rt_column_def *column = column_in(in, state, id);
        return column ? column->field.name : NULL;
    }
    const rt_table *table = rt_merge_table(in.merge, state, id);
    return table ? table->schema->name : NULL;
}

static bool same_name(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

static void note_conflict(scope in, const char *kind, const char *name,
                          const char *const values[RT_BASE + 1]) {
    const char *table = in.table ? rt_merge_table(in.merge, RT_OURS, in.table)->schema->name : name;
    rt_conflict_in_schema(in.merge, kind, table, in.table ? name : NULL, values);
}

/* Notes a conflict whose values are the item's names. */
static void note_names(scope in, const char *kind, const char *name, uint64_t id) {
    const char *names[] = {name_in(in, RT_OURS, id), name_in(in, RT_THEIRS, id),
                           name_in(in, RT_BASE, id)};
    note_conflict(in, kind, name, names);
}

ramet_status rt_merge_table_changed(const rt_merge *merge, size_t side, uint64_t table,
                                    bool *changed, ramet_error *err) {
    ramet_status status = RAMET_OK;
    *changed = false;
    for (size_t base = RT_BASE; base < merge->states.count && status == RAMET_OK && !*changed;
         base++) {
        status = rt_tables_differ(merge->bases, rt_merge_table(merge, base, table),
                                  rt_merge_table(merge, side, table), changed, err);
    }
    return status;
}

/* Whether a side has a derived column in the place of one that it lacks, as after a new version. */
static bool has_successor(scope in, size_t side, const char *name) {
    const rt_column_def *column =
        rt_schema_by_name(rt_merge_table(in.merge, side, in.table)->schema, name);
    return column && column->derivation;
}

/* Whether a side has begun to derive a column from one that the other has dropped for good. */
static bool has_new_dependent(scope in, size_t side, size_t base, uint64_t id) {
    const rt_column_def *input = column_in(in, side, id);
    if (input->derivation && has_successor(in, !side, input->field.name)) return false;
    const rt_columns *derived = &rt_merge_table(in.merge, side, in.table)->schema->derived;
    for (size_t i = 0; i < derived->count; i++) {
        const rt_column_def *old = column_in(in, base, derived->items[i]->id);
        if (rt_derivation_reads(derived->items[i]->derivation, id) &&
            !(old && rt_derivation_reads(old->derivation, id))) {
            return true;
        }
    }
    return false;
}

static ramet_status item_changed(scope in, size_t side, uint64_t id, bool *changed,
                                 ramet_error *err) {
    const rt_merge *merge = in.merge;
    if (!in.table) return rt_merge_table_changed(merge, side, id, changed, err);
    ramet_status status = RAMET_OK;
    *changed = false;
    for (size_t base = RT_BASE; base < merge->states.count && status == RAMET_OK && !*changed;
         base++) {
        const rt_column_def *old = column_in(in, base, id);
        const rt_column_def *own = column_in(in, side, id);
        /* Neither the cells of a derived column nor its indexes are reason to keep it. */
        bool derived = old && old->derivation && own->derivation;
        *changed =
            (derived ? !same_name(old->field.name, own->field.name) : !rt_column_same(old, own)) ||
            has_new_dependent(in, side, base, id);
        if (*changed || derived) continue;
        status = rt_column_was_written(merge->bases, rt_merge_table(merge, base, in.table),
                                       rt_merge_table(merge, side, in.table), id, changed, err);
    }
    return status;
}

/* Whether the side has added, dropped or renamed the item. */
static bool name_changed(scope in, size_t side, uint64_t id) {
    for (size_t base = RT_BASE; base < in.merge->states.count; base++) {
        if (!same_name(name_in(in, base, id), name_in(in, side, id))) return true;
    }
    return false;
}

static ramet_status choose_name(scope in, rt_merge_item *item, ramet_error *err) {
    const char *names[] = {name_in(in, RT_OURS, item->id), name_in(in, RT_THEIRS, item->id)};
    item->name = names[RT_OURS];
    if (same_name(names[RT_OURS], names[RT_THEIRS])) return RAMET_OK;
    bool changed[] = {name_changed(in, RT_OURS, item->id), name_changed(in, RT_THEIRS, item->id)};
    size_t holder = names[RT_OURS] ? RT_OURS : RT_THEIRS;
    bool dropped = !names[!holder] && changed[!holder];
    if (dropped) {
        ramet_status status = item_changed(in, holder, item->id, &changed[holder], err);
        if (status != RAMET_OK) return status;
    }
    if (changed[RT_OURS] && changed[RT_THEIRS]) {
        note_names(in, dropped ? "drop" : "rename", names[holder], item->id);
        item->name = names[rt_merge_winner(in.merge)];
    } else if (changed[RT_THEIRS]) {
        item->name = names[RT_THEIRS];
    }
    return RAMET_OK;
}

static bool shares_name(const rt_merge_items *items, const rt_merge_item *item) {
    for (const rt_merge_item *other = items->items; other < items->items + items->count; other++) {
        if (other != item && same_name(other->name, item->name)) return true;
    }
    return false;
}

static void note_versions(scope in, const char *name, const rt_derivation *ours,
                          const rt_derivation *theirs) {
    const rt_table *table = rt_merge_table(in.merge, RT_BASE, in.table);
    const rt_column_def *base = table ? rt_schema_by_name(table->schema, name) : NULL;
    const char *was = base && base->derivation ? base->derivation->version : NULL;
    note_conflict(in, "version", name, (const char *[]){ours->version, theirs->version, was});
}

/* Two derived columns of one name, version and inputs are as good as each other. */
static void note_namesakes(scope in, const char *name) {
    const rt_derivation *derivations[] = {NULL, NULL};
    for (size_t side = RT_OURS; in.table && side <= RT_THEIRS; side++) {
        const rt_column_def *column =
            rt_schema_by_name(rt_merge_table(in.merge, side, in.table)->schema, name);
        if (column) derivations[side] = column->derivation;
    }
    if (!derivations[RT_OURS] || !derivations[RT_THEIRS]) {
        note_conflict(in, "name", name, (const char *[]){name, name, NULL});
    } else if (!rt_derivation_equal(derivations[RT_OURS], derivations[RT_THEIRS])) {
        note_versions(in, name, derivations[RT_OURS], derivations[RT_THEIRS]);
    }
}

/* Of two items with one name, the one that has it from the losing side becomes what it is on the
 * winning side, where names are distinct. That may be a name that a third has taken. */
static void part_namesakes(scope in, const rt_merge_items *items) {
    for (bool again = true; again;) {
        again = false;
        for (size_t i = 0; i < items->count; i++) {
            rt_merge_item *item = &items->items[i];
            const char *winning = name_in(in, rt_merge_winner(in.merge), item->id);
            if (!item->name || same_name(item->name, winning) || !shares_name(items, item))
                continue;
            note_namesakes(in, item->name);
            item->name = winning;
            again = true;
        }
    }
}

ramet_status rt_merge_names(rt_merge *merge, uint64_t table, rt_merge_items *items,
                            ramet_error *err) {
    scope in = {merge, table};
    ramet_status status = RAMET_OK;
    for (size_t side = RT_OURS; side <= RT_THEIRS; side++) {
        const rt_snapshot *state = merge->states.items[side];
        const rt_schema *schema = table ? rt_snapshot_table(state, table)->schema : NULL;
        size_t count = schema ? schema->count : state->tables.count;
        for (size_t i = 0; i < count && status == RAMET_OK; i++) {
            rt_merge_item item = {.id = schema ? schema->columns[i].id
                                               : rt_tables_at(&state->tables, i)->schema->table_id};
            if (side == RT_THEIRS && name_in(in, RT_OURS, item.id)) continue;
            status = choose_name(in, &item, err);
            if (status == RAMET_OK && !rt_vec_push(items, item)) status = rt_no_memory(err);
        }
    }
    if (status == RAMET_OK) part_namesakes(in, items);
    return status;
}

/* A type that holds both sides', or else the winner's, which `column` then owns. The side whose
 * type does not widen to the result has no say in the cells. */
static ramet_status choose_type(scope in, const rt_merge_item *item, rt_column_def *column,
                                ramet_error *err) {
    const rt_column_def *sides[] = {column_in(in, RT_OURS, item->id),
                                    column_in(in, RT_THEIRS, item->id)};
    if (!sides[RT_OURS] || !sides[RT_THEIRS]) {
        *column = *sides[sides[RT_OURS] ? RT_OURS : RT_THEIRS];
        rt_ref(column->field.type);
        return RAMET_OK;
    }
    const rt_type *types[] = {sides[RT_OURS]->field.type, sides[RT_THEIRS]->field.type};
    const rt_type *type = NULL;
    ramet_status status = rt_type_cover(types[RT_OURS], types[RT_THEIRS], &type, err);
    if (status != RAMET_OK) return status;
    if (!type) {
        const rt_column_def *base = column_in(in, RT_BASE, item->id);
        rt_short_text names[] = {rt_type_name(types[RT_OURS]), rt_type_name(types[RT_THEIRS]),
                                 base ? rt_type_name(base->field.type) : (rt_short_text){""}};
        note_conflict(in, "type", item->name,
                      (const char *[]){names[RT_OURS].text, names[RT_THEIRS].text,
                                       base ? names[RT_BASE].text : NULL});
        type = rt_ref(types[rt_merge_winner(in.merge)]);
    }
    *column = *sides[type != types[RT_OURS] && type == types[RT_THEIRS] ? RT_THEIRS : RT_OURS];
    column->field.type = type;
    return RAMET_OK;
}

static bool holds_floats(const rt_type *type) {
    return type->id == RT_DICTIONARY ? holds_floats(type->children[0].type) : rt_is_float(type->id);
}

/* Two columns with one id differ in this only if an ordinary one was made a derived one. */
static const rt_derivation *choose_derivation(scope in, const rt_merge_item *item) {
    const rt_derivation *found[RT_BASE + 1] = {NULL};
    for (size_t state = RT_OURS; state <= RT_BASE; state++) {
        const rt_column_def *column = column_in(in, state, item->id);
        if (!column && state != RT_BASE) return column_in(in, !state, item->id)->derivation;
        if (column) found[state] = column->derivation;
    }
    if (rt_derivation_equal(found[RT_OURS], found[RT_BASE])) return found[RT_THEIRS];
    if (!found[RT_OURS] || !found[RT_THEIRS] ||
        rt_derivation_equal(found[RT_THEIRS], found[RT_BASE]) ||
        rt_derivation_equal(found[RT_OURS], found[RT_THEIRS])) {
        return found[RT_OURS];
    }
    note_versions(in, item->name, found[RT_OURS], found[RT_THEIRS]);
    return found[rt_merge_winner(in.merge)];
}

/* Fills the zeroed `column`, which owns its type and its derivation, also after a failure. */
static ramet_status merge_column(scope in, const rt_merge_item *item, rt_column_def *column,
                                 ramet_error *err) {
    ramet_status status = choose_type(in, item, column, err);
    column->indexes = NULL;
    column->derivation = rt_ref(choose_derivation(in, item));
    for (size_t base = RT_BASE; base < in.merge->states.count && status == RAMET_OK; base++) {
        const rt_column_def *old = column_in(in, base, item->id);
        /* Restores may have narrowed both sides, and the base's cells must still be readable. */
        const rt_type *wider = NULL;
        if (old) status = rt_type_cover(column->field.type, old->field.type, &wider, err);
        if (!wider) continue;
        rt_unref(column->field.type);
        column->field.type = wider;
    }
    for (size_t side = RT_OURS; side <= RT_THEIRS && status == RAMET_OK; side++) {
        const rt_column_def *own = column_in(in, side, item->id);
        bool readable = own && rt_type_widens(own->field.type, column->field.type);
        column->field.nullable |= readable ? own->field.nullable : !column->fallback;
    }
    column->field.name = item->name;
    return status;
}

/* Whether the sidecars of `own` can answer for the merged column. Those of integers cannot for
 * floats, and a field may be gone, or of another kind, if the side lost a conflict of types. */
static bool index_fits(const rt_column_def *own, const rt_column_def *merged,
                       const rt_index *index) {
    const rt_type *was = rt_column_type_at(own, index->path);
    const rt_type *now = rt_column_type_at(merged, index->path);
    if (!was || !now) return !was;
    const rt_index_kind *kind = rt_index_served(index);
    return holds_floats(was) == holds_floats(now) && (!kind || kind->supports(now));
}

/* Whether an index of either side stays: not if the other has dropped it. */
static bool keeps_index(scope in, const rt_column_def *merged, const rt_index *index) {
    bool in_every_base = true;
    for (size_t base = RT_BASE; base < in.merge->states.count; base++) {
        const rt_column_def *old = column_in(in, base, merged->id);
        in_every_base &= old && rt_indexes_have(old->indexes, index);
    }
    for (size_t side = RT_OURS; side <= RT_THEIRS; side++) {
        const rt_column_def *own = column_in(in, side, merged->id);
        if (!own) continue;
        if (rt_indexes_have(own->indexes, index) ? !index_fits(own, merged, index) : in_every_base)
            return false;
    }
    return true;
}

/* Of two that differ only in their parameters, ours stays. */
static ramet_status merge_indexes(scope in, rt_column_def *merged, ramet_error *err) {
    for (size_t side = RT_OURS; side <= RT_THEIRS; side++) {
        const rt_column_def *own = column_in(in, side, merged->id);
        for (size_t i = 0; own && i < rt_indexes_count(own->indexes); i++) {
            const rt_index *index = &own->indexes->items[i];
            if (rt_indexes_find(merged->indexes, index) || !keeps_index(in, merged, index))
                continue;
            ramet_status status = rt_indexes_add(&merged->indexes, index, err);
            if (status != RAMET_OK) return status;
        }
    }
    return RAMET_OK;
}

typedef RT_VEC(rt_column_def) column_list;

static void release_column(const rt_column_def *column) {
    rt_unref(column->indexes);
    rt_unref(column->derivation);
    rt_unref(column->field.type);
}

/* The id of some input of a derived column that is not among `columns`, or 0. */
static uint64_t find_lost_input(const column_list *columns, const rt_derivation *derivation) {
    for (size_t i = 0; derivation && i < derivation->input_count; i++) {
        bool found = false;
        for (size_t j = 0; j < columns->count; j++)
            found |= columns->items[j].id == derivation->inputs[i].id;
        if (!found) return derivation->inputs[i].id;
    }
    return 0;
}

/* The id of the derived column that has taken the name of the derived column `lost`, or 0. */
static uint64_t find_successor(scope in, const column_list *columns, uint64_t lost) {
    for (size_t side = RT_OURS; side <= RT_THEIRS; side++) {
        const rt_column_def *old = column_in(in, side, lost);
        for (size_t i = 0; old && old->derivation && i < columns->count; i++) {
            const rt_column_def *column = &columns->items[i];
            if (column->derivation && same_name(column->field.name, old->field.name))
                return column->id;
        }
    }
    return 0;
}

/* A derived column whose input has a new version is computed again. One whose input is gone goes.
 */
static ramet_status settle_inputs(scope in, column_list *columns, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t i = 0; i < columns->count && status == RAMET_OK;) {
        rt_column_def *column = &columns->items[i++];
        uint64_t lost = find_lost_input(columns, column->derivation);
        if (!lost) continue;
        uint64_t successor = find_successor(in, columns, lost);
        if (successor) {
            status = rt_derivations_rebind(columns->items, columns->count, lost, successor, err);
        } else {
            release_column(column);
            memmove(column, column + 1, (columns->count-- - i) * sizeof *column);
        }
        i = 0;
    }
    return status;
}

ramet_status rt_merge_schema(rt_merge *merge, const rt_merge_item *table, rt_schema **out,
                             ramet_error *err) {
    rt_merge_items items = {0};
    column_list columns = {0};
    ramet_status status = rt_merge_names(merge, table->id, &items, err);
    for (size_t i = 0; i < items.count && status == RAMET_OK; i++) {
        const rt_merge_item *item = &items.items[i];
        if (!item->name) continue;
        status = rt_vec_push(&columns, (rt_column_def){0})
                     ? merge_column((scope){merge, table->id}, item,
                                    &columns.items[columns.count - 1], err)
                     : rt_no_memory(err);
    }
    for (size_t i = 0; i < columns.count && status == RAMET_OK; i++) {
        status = merge_indexes((scope){merge, table->id}, &columns.items[i], err);
    }
    if (status == RAMET_OK) status = settle_inputs((scope){merge, table->id}, &columns, err);
    rt_schema description = *rt_merge_table(merge, RT_OURS, table->id)->schema;
    description.revision = rt_random64() | 1;
    description.name = table->name;
    description.columns = columns.items;
    description.count = columns.count;
    if (status == RAMET_OK) status = rt_schema_new(&description, out, err);
    for (size_t i = 0; i < columns.count; i++) release_column(&columns.items[i]);
    rt_free(columns.items);
    rt_free(items.items);
    return status;
}
