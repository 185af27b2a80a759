/* A trie over the hexadecimal digits of the branches' ids, which are random. */
#include "state/ancestry.h"

enum { FANOUT = 16, LEAF_POINTS = 16, MIN_PRUNED = 64 };

/* A leaf while `count` is at most LEAF_POINTS. */
struct rt_ancestry {
    rt_object object;
    size_t count;
    union {
        rt_point points[LEAF_POINTS];
        rt_ancestry *children[FANOUT];
    };
};

static bool is_leaf(const rt_ancestry *node) { return node->count <= LEAF_POINTS; }

/* Ids that share all their digits are equal, so no inner node is as deep as an id is long. */
static size_t digit(rt_id id, size_t depth) {
    return id.bytes[depth / 2] >> (depth % 2 * 4) & (FANOUT - 1);
}

static void destroy_node(void *object) {
    rt_ancestry *node = object;
    for (size_t i = 0; !is_leaf(node) && i < FANOUT; i++) rt_unref(node->children[i]);
}

size_t rt_ancestry_count(const rt_ancestry *ancestry) { return ancestry ? ancestry->count : 0; }

static size_t place_in_leaf(const rt_ancestry *leaf, rt_id branch) {
    size_t place = 0;
    while (place < leaf->count && !rt_id_equal(leaf->points[place].branch, branch)) place++;
    return place;
}

static uint64_t position_below(const rt_ancestry *node, size_t depth, rt_id branch) {
    while (node && !is_leaf(node)) node = node->children[digit(branch, depth++)];
    size_t place = node ? place_in_leaf(node, branch) : 0;
    return node && place < node->count ? node->points[place].position : 0;
}

uint64_t rt_ancestry_position(const rt_ancestry *ancestry, rt_id branch) {
    return position_below(ancestry, 0, branch);
}

/* From here on, false means that memory ran out, and that the tree says what it did before. */

static bool unshare(rt_ancestry **slot) {
    const rt_ancestry *old = *slot;
    if (old && old->object.refs == 1) return true;
    rt_ancestry *node = rt_object_new(sizeof *node, destroy_node);
    if (!node) return false;
    node->count = rt_ancestry_count(old);
    if (old) memcpy(node->points, old->points, sizeof node->points);
    for (size_t i = 0; !is_leaf(node) && i < FANOUT; i++) rt_ref(node->children[i]);
    rt_unref(old);
    *slot = node;
    return true;
}

static bool set_point(rt_ancestry **slot, size_t depth, rt_point point, bool is_new) {
    if (!unshare(slot)) return false;
    rt_ancestry *node = *slot;
    if (node->count + is_new <= LEAF_POINTS) {
        node->points[place_in_leaf(node, point.branch)] = point;
    } else if (!is_leaf(node)) {
        if (!set_point(&node->children[digit(point.branch, depth)], depth + 1, point, is_new))
            return false;
    } else {
        rt_ancestry inner = {.count = LEAF_POINTS + 1};
        for (size_t i = 0; i < inner.count; i++) {
            rt_point moved = i < LEAF_POINTS ? node->points[i] : point;
            if (set_point(&inner.children[digit(moved.branch, depth)], depth + 1, moved, true))
                continue;
            destroy_node(&inner);
            return false;
        }
        memcpy(node->children, inner.children, sizeof node->children);
    }
    node->count += is_new;
    return true;
}

ramet_status rt_ancestry_add(rt_ancestry **ancestry, rt_point point, ramet_error *err) {
    uint64_t known = rt_ancestry_position(*ancestry, point.branch);
    return known >= point.position || set_point(ancestry, 0, point, known == 0) ? RAMET_OK
                                                                                : rt_no_memory(err);
}

typedef struct {
    rt_point_fn visit;
    void *context;
} visitor;

static ramet_status each_below(const rt_ancestry *node, const rt_ancestry *known, size_t depth,
                               visitor to, ramet_error *err) {
    if (!node || node == known) return RAMET_OK;
    ramet_status status = RAMET_OK;
    for (size_t i = 0; is_leaf(node) && i < node->count && status == RAMET_OK; i++) {
        rt_point point = node->points[i];
        if (position_below(known, depth, point.branch) != point.position)
            status = to.visit(to.context, point, err);
    }
    for (size_t i = 0; !is_leaf(node) && i < FANOUT && status == RAMET_OK; i++) {
        const rt_ancestry *other = known && !is_leaf(known) ? known->children[i] : known;
        status = each_below(node->children[i], other, depth + 1, to, err);
    }
    return status;
}

ramet_status rt_ancestry_each(const rt_ancestry *ancestry, const rt_ancestry *known,
                              rt_point_fn visit, void *context, ramet_error *err) {
    return each_below(ancestry, known, 0, (visitor){visit, context}, err);
}

typedef struct {
    rt_refs *refs;
    rt_ancestry *left;
} pruning;

static ramet_status keep_if_listed(void *context, rt_point point, ramet_error *err) {
    pruning *job = context;
    return rt_refs_branch_by_id(job->refs, point.branch) ? rt_ancestry_add(&job->left, point, err)
                                                         : RAMET_OK;
}

ramet_status rt_ancestry_prune(rt_ancestry **ancestry, rt_catalog *catalog, ramet_error *err) {
    size_t count = rt_ancestry_count(*ancestry);
    if (count < MIN_PRUNED) return RAMET_OK;
    pruning job = {0};
    /* Only a catalog that is newer than the state tells a forgotten branch from a new one. */
    for (int fresh = 0; fresh < 2; fresh++) {
        rt_unref(job.refs);
        ramet_status status = rt_catalog_read(catalog, fresh, &job.refs, err);
        if (status != RAMET_OK) return status;
        if (count > 2 * job.refs->branch_count) continue;
        rt_unref(job.refs);
        return RAMET_OK;
    }
    ramet_status status = rt_ancestry_each(*ancestry, NULL, keep_if_listed, &job, err);
    rt_unref(status == RAMET_OK ? *ancestry : job.left);
    if (status == RAMET_OK) *ancestry = job.left;
    rt_unref(job.refs);
    return status;
}

static ramet_status encode_point(void *out, rt_point point, ramet_error *err) {
    (void)err;
    rt_put_id(out, point.branch);
    rt_put_varint(out, point.position);
    return RAMET_OK;
}

void rt_ancestry_encode(const rt_ancestry *ancestry, rt_buf *out) {
    rt_put_varint(out, rt_ancestry_count(ancestry));
    (void)rt_ancestry_each(ancestry, NULL, encode_point, out, NULL);
}

ramet_status rt_ancestry_decode(rt_in *in, rt_ancestry **ancestry, ramet_error *err) {
    ramet_status status = RAMET_OK;
    for (size_t left = rt_get_count(in, sizeof(rt_id)); left > 0 && status == RAMET_OK; left--) {
        rt_point point = {.branch = rt_get_id(in)};
        point.position = rt_get_varint(in);
        status = rt_ancestry_add(ancestry, point, err);
    }
    return status;
}
