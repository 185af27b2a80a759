/* Three weight-balanced trees. The one by id holds the tables, and the other two lead to ids, so a
 * change to rows copies one path of one tree. A node that has one reference, under parents that
 * have one each, is changed in place. */
#include "state/tables.h"

#include <stdlib.h>

/* A side may outweigh the other this many times. The second number chooses a double rotation. */
enum { MOST_WEIGHT = 3, INNER_WEIGHT = 2 };

typedef struct {
    uint64_t key;           /* An id or an age; 0 in the tree by name. */
    uint64_t value;         /* In the tree by id the age, and otherwise the id. */
    const rt_schema *named; /* In the tree by name. */
    rt_table *table;        /* In the tree by id. */
} entry;

enum { UNSUMMED, SUMMING, SUMMED };

typedef struct rt_tables_node {
    rt_object object;
    struct rt_tables_node *sides[2];
    size_t count; /* Of the subtree, as are the totals. */
    entry entry;
    atomic_int state;
    rt_totals totals;
} node;

static void destroy_node(void *object) {
    node *self = object;
    rt_unref(self->sides[0]);
    rt_unref(self->sides[1]);
    rt_unref(self->entry.named);
    rt_unref(self->entry.table);
}

static size_t count_of(const node *tree) { return tree ? tree->count : 0; }

static void recount(node *self) {
    self->count = count_of(self->sides[0]) + 1 + count_of(self->sides[1]);
}

static node *new_node(entry held, node *left, node *right) {
    node *self = rt_object_new(sizeof *self, destroy_node);
    if (!self) return NULL;
    self->entry = (entry){held.key, held.value, rt_ref(held.named), rt_ref(held.table)};
    self->sides[0] = rt_ref(left);
    self->sides[1] = rt_ref(right);
    recount(self);
    return self;
}

/* Readies the node in `slot` for a change. Here and below, false means that memory ran out. */
static bool own(node **slot) {
    node *shared = *slot;
    if (shared->object.refs == 1) {
        atomic_store_explicit(&shared->state, UNSUMMED, memory_order_relaxed);
        return true;
    }
    node *copy = new_node(shared->entry, shared->sides[0], shared->sides[1]);
    if (!copy) return false;
    *slot = copy;
    rt_unref(shared);
    return true;
}

/* Lifts a node's child into its place. */
static bool rotate(node **slot, bool side) {
    if (!own(slot) || !own(&(*slot)->sides[side])) return false;
    node *parent = *slot;
    node *child = *slot = parent->sides[side];
    parent->sides[side] = child->sides[!side];
    child->sides[!side] = parent;
    recount(parent);
    recount(child);
    return true;
}

static size_t weight_of(const node *tree) { return count_of(tree) + 1; }

/* For an owned node, one of whose sides has gained or lost an entry. */
static bool balance(node **slot) {
    node *self = *slot;
    recount(self);
    bool side = count_of(self->sides[1]) > count_of(self->sides[0]);
    const node *heavy = self->sides[side];
    if (!heavy || weight_of(heavy) <= MOST_WEIGHT * weight_of(self->sides[!side])) return true;
    bool twice = weight_of(heavy->sides[!side]) >= INNER_WEIGHT * weight_of(heavy->sides[side]);
    return (!twice || rotate(&self->sides[side], !side)) && rotate(slot, side);
}

static int compare(uint64_t key, const char *name, const node *with) {
    if (name) return strcmp(name, with->entry.named->name);
    return (key > with->entry.key) - (key < with->entry.key);
}

static const node *find(const node *tree, uint64_t key, const char *name) {
    for (int order; tree && (order = compare(key, name, tree)) != 0;) tree = tree->sides[order > 0];
    return tree;
}

static bool insert(node **slot, entry added) {
    if (!*slot) return (*slot = new_node(added, NULL, NULL)) != NULL;
    int order = compare(added.key, added.named ? added.named->name : NULL, *slot);
    return own(slot) && insert(&(*slot)->sides[order > 0], added) && balance(slot);
}

/* Drops an owned node that has no more than one child. */
static void unlink_node(node **slot) {
    node *self = *slot;
    *slot = rt_ref(self->sides[self->sides[0] == NULL]);
    rt_unref(self);
}

/* Puts a tree's first entry in place of `*replaced`, which is released. */
static bool take_first(node **slot, entry *replaced) {
    if (!own(slot)) return false;
    node *self = *slot;
    if (self->sides[0]) return take_first(&self->sides[0], replaced) && balance(slot);
    entry first = self->entry;
    self->entry = *replaced;
    *replaced = first;
    unlink_node(slot);
    return true;
}

static bool erase(node **slot, uint64_t key, const char *name) {
    if (!own(slot)) return false;
    node *self = *slot;
    int order = compare(key, name, self);
    if (order) return erase(&self->sides[order > 0], key, name) && balance(slot);
    if (self->sides[0] && self->sides[1]) {
        return take_first(&self->sides[1], &self->entry) && balance(slot);
    }
    unlink_node(slot);
    return true;
}

rt_tables rt_tables_share(const rt_tables *tables) {
    return (rt_tables){tables->count, tables->added, rt_ref(tables->by_id), rt_ref(tables->by_name),
                       rt_ref(tables->by_age)};
}

void rt_tables_release(rt_tables *tables) {
    rt_unref(tables->by_id);
    rt_unref(tables->by_name);
    rt_unref(tables->by_age);
    *tables = (rt_tables){0};
}

const rt_table *rt_tables_by_id(const rt_tables *tables, uint64_t id) {
    const node *found = find(tables->by_id, id, NULL);
    return found ? found->entry.table : NULL;
}

const rt_table *rt_tables_by_name(const rt_tables *tables, const char *name) {
    const node *found = find(tables->by_name, 0, name);
    return found ? rt_tables_by_id(tables, found->entry.value) : NULL;
}

const rt_table *rt_tables_at(const rt_tables *tables, size_t index) {
    for (const node *tree = tables->by_age; tree;) {
        size_t older = count_of(tree->sides[0]);
        if (index == older) return rt_tables_by_id(tables, tree->entry.value);
        tree = tree->sides[index > older];
        if (index > older) index -= older + 1;
    }
    return NULL;
}

ramet_status rt_tables_add(rt_tables *tables, rt_table *table, ramet_error *err) {
    const rt_schema *schema = table->schema;
    uint64_t id = schema->table_id;
    uint64_t age = tables->added++;
    ramet_status status = RAMET_OK;
    if (find(tables->by_id, id, NULL) || find(tables->by_name, 0, schema->name)) {
        status = rt_fail(err, RAMET_CORRUPT, "table \"%s\" is there twice", schema->name);
    } else if (insert(&tables->by_id, (entry){id, age, .table = table}) &&
               insert(&tables->by_name, (entry){0, id, .named = schema}) &&
               insert(&tables->by_age, (entry){.key = age, .value = id})) {
        tables->count++;
    } else {
        status = rt_no_memory(err);
    }
    rt_unref(table);
    return status;
}

ramet_status rt_tables_remove(rt_tables *tables, uint64_t id, ramet_error *err) {
    const entry *gone = &find(tables->by_id, id, NULL)->entry;
    tables->count--;
    bool removed = erase(&tables->by_name, 0, gone->table->schema->name) &&
                   erase(&tables->by_age, gone->value, NULL) && erase(&tables->by_id, id, NULL);
    return removed ? RAMET_OK : rt_no_memory(err);
}

static ramet_status own_table(rt_table **slot, ramet_error *err) {
    const rt_table *shared = *slot;
    if (shared->object.refs == 1) return RAMET_OK;
    rt_table *copy;
    ramet_status status = rt_table_new(shared->schema, shared->epoch, &copy, err);
    if (status != RAMET_OK) return status;
    if (!rt_vec_reserve(&copy->runs, shared->runs.count + 1)) {
        rt_unref(copy);
        return rt_no_memory(err);
    }
    copy->next_serial = shared->next_serial;
    copy->changes = shared->changes;
    for (size_t i = 0; i < shared->runs.count; i++) {
        copy->runs.items[copy->runs.count++] = rt_ref(shared->runs.items[i]);
    }
    rt_unref(shared);
    *slot = copy;
    return RAMET_OK;
}

ramet_status rt_tables_edit(rt_tables *tables, uint64_t id, rt_table **out, ramet_error *err) {
    for (node **slot = &tables->by_id; own(slot);) {
        int order = compare(id, NULL, *slot);
        if (order == 0) {
            ramet_status status = own_table(&(*slot)->entry.table, err);
            *out = (*slot)->entry.table;
            return status;
        }
        slot = &(*slot)->sides[order > 0];
    }
    return rt_no_memory(err);
}

ramet_status rt_tables_set_schema(rt_tables *tables, const rt_schema *schema, ramet_error *err) {
    rt_table *table = NULL;
    ramet_status status = rt_tables_edit(tables, schema->table_id, &table, err);
    if (status != RAMET_OK) return status;
    if (!erase(&tables->by_name, 0, table->schema->name) ||
        !insert(&tables->by_name, (entry){0, schema->table_id, .named = schema})) {
        return rt_no_memory(err);
    }
    const rt_schema *old = table->schema;
    table->schema = rt_ref(schema);
    rt_unref(old);
    return RAMET_OK;
}

/* Threads may ask of a shared node together. The first to finish leaves the answer. */
static rt_totals sum(node *tree) {
    if (!tree) return (rt_totals){0};
    if (tree->state == SUMMED) return tree->totals;
    rt_totals left = sum(tree->sides[0]);
    rt_totals right = sum(tree->sides[1]);
    rt_totals totals = {left.live_rows + right.live_rows, left.deleted_rows + right.deleted_rows,
                        left.log_rows + right.log_rows,   left.log_bytes + right.log_bytes,
                        left.segments + right.segments,   left.segment_bytes + right.segment_bytes};
    rt_table_total(tree->entry.table, &totals);
    int unsummed = UNSUMMED;
    if (atomic_compare_exchange_strong(&tree->state, &unsummed, SUMMING)) {
        tree->totals = totals;
        tree->state = SUMMED;
    }
    return totals;
}

rt_totals rt_tables_totals(const rt_tables *tables) { return sum(tables->by_id); }

/* Lists the tables under `tree` that `other` does not share, or with `gone` that it lacks. */
static bool list_changes(const node *tree, const node *other, bool gone, rt_table_changes *out) {
    if (!tree) return true;
    const node *twin = find(other, tree->entry.key, NULL);
    if (twin == tree) return true;
    const rt_table *ours = tree->entry.table;
    const rt_table *theirs = twin ? twin->entry.table : NULL;
    rt_table_change change = {gone ? ours : theirs, gone ? NULL : ours, tree->entry.value};
    if ((gone ? !theirs : theirs != ours) && !rt_vec_push(out, change)) return false;
    return list_changes(tree->sides[0], other, gone, out) &&
           list_changes(tree->sides[1], other, gone, out);
}

static int compare_changes(const void *a, const void *b) {
    const rt_table_change *left = a;
    const rt_table_change *right = b;
    if (!left->after != !right->after) return left->after ? -1 : 1;
    return (left->age > right->age) - (left->age < right->age);
}

ramet_status rt_tables_compare(const rt_tables *before, const rt_tables *after,
                               rt_table_changes *out, ramet_error *err) {
    if (!list_changes(after->by_id, before->by_id, false, out) ||
        !list_changes(before->by_id, after->by_id, true, out)) {
        return rt_no_memory(err);
    }
    if (out->count > 1) qsort(out->items, out->count, sizeof *out->items, compare_changes);
    return RAMET_OK;
}
