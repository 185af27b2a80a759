/* The history as a graph.
 *
 * The library gives each branch's history as a line. Here the lines are joined by commit id, and
 * drawn newest first in lanes, each of which waits for the next commit on its line. */
#include "commands/call.h"
#include "show/grid.h"

#include <stdlib.h>

typedef struct node {
    json_t *entry;
    struct node *parent;
    struct node *merged;
    bool wanted; /* It is a head, or leads to one. */
    bool drawn;
} node;

typedef struct {
    cli_call *call;
    json_t *logs;  /* By branch name. Empty for a branch that is gone. */
    json_t *index; /* The position in `nodes`, by commit id. */
    node **nodes;
    size_t count;
    node **lanes;
    size_t lane_count;
} graph;

static node *node_of(graph *g, json_t *entry) {
    if (!entry) return NULL;
    const char *id = cli_member_text(entry, "id");
    json_t *position = json_object_get(g->index, id);
    if (position) return g->nodes[json_integer_value(position)];
    node *added = cli_take(&g->call->arena, 1, sizeof *added);
    added->entry = entry;
    json_object_set_new(g->index, id, json_integer((json_int_t)g->count));
    g->nodes = cli_grow(g->nodes, g->count, sizeof *g->nodes);
    return g->nodes[g->count++] = added;
}

static ramet_status read_log(graph *g, ramet_store *store, const char *name, ramet_error *err) {
    char *text = NULL;
    json_t *log = NULL;
    ramet_status status = ramet_store_log(store, cli_natural(g->call, OPT_LIMIT), &text, err);
    if (status == RAMET_OK) status = cli_report_parse(text, &log, err);
    if (status != RAMET_OK) return status;
    json_object_set_new(g->logs, name, log);
    for (size_t i = 0; i + 1 < json_array_size(log); i++) {
        node *child = node_of(g, json_array_get(log, i));
        child->parent = node_of(g, json_array_get(log, i + 1));
    }
    return RAMET_OK;
}

static ramet_status load_branch(graph *g, const char *name, ramet_error *err) {
    if (json_object_get(g->logs, name)) return RAMET_OK;
    ramet_store *store = NULL;
    ramet_status status = ramet_store_branch(g->call->store, name, &store, err);
    if (status == RAMET_OK) status = read_log(g, store, name, err);
    ramet_store_close(store);
    if (status != RAMET_NOT_FOUND) return status;
    json_object_set_new(g->logs, name, json_array());
    return RAMET_OK;
}

static void want_head(graph *g, const char *name) {
    node *head = node_of(g, json_array_get(json_object_get(g->logs, name), 0));
    if (head) head->wanted = true;
}

static ramet_status load_heads(graph *g, ramet_error *err) {
    /* No branch has an empty name, and under --at this line may stop short of its branch's. */
    ramet_status status = read_log(g, g->call->store, "", err);
    want_head(g, "");
    if (status != RAMET_OK || !cli_given(g->call, OPT_ALL)) return status;
    char *text = NULL;
    json_t *branches = NULL;
    status = ramet_store_branches(g->call->store, &text, err);
    if (status == RAMET_OK) status = cli_report_parse(text, &branches, err);
    for (size_t i = 0; status == RAMET_OK && i < json_array_size(branches); i++) {
        const char *name = cli_member_text(json_array_get(branches, i), "name");
        status = load_branch(g, name, err);
        want_head(g, name);
    }
    json_decref(branches);
    return status;
}

static ramet_status link_merge(graph *g, node *commit, ramet_error *err) {
    json_t *merged = json_object_get(commit->entry, "merged");
    const char *name = cli_member_text(merged, "branch");
    if (!*name) return RAMET_OK;
    ramet_status status = load_branch(g, name, err);
    json_t *log = json_object_get(g->logs, name);
    int64_t behind = cli_member_integer(json_array_get(log, 0), "version") -
                     cli_member_integer(merged, "version");
    json_t *source = behind >= 0 ? json_array_get(log, (size_t)behind) : NULL;
    /* Pulled commits lie between the versions. */
    while (source &&
           !json_equal(json_object_get(source, "version"), json_object_get(merged, "version")))
        source = json_array_get(log, (size_t)++behind);
    /* A later commit belongs to another branch that has taken the name since. */
    if (cli_member_integer(source, "time") <= cli_member_integer(commit->entry, "time")) {
        commit->merged = node_of(g, source);
    }
    return status;
}

static int newest_first(const void *left, const void *right) {
    const json_t *a = (*(node *const *)left)->entry, *b = (*(node *const *)right)->entry;
    const char *member =
        cli_member_integer(a, "time") != cli_member_integer(b, "time") ? "time" : "version";
    int64_t x = cli_member_integer(a, member), y = cli_member_integer(b, member);
    return (x < y) - (x > y);
}

/* The first lane that waits for `commit`; failing that a free one, which may be new. */
static size_t lane_for(graph *g, const node *commit) {
    for (size_t i = 0; i < g->lane_count; i++) {
        if (g->lanes[i] == commit) return i;
    }
    for (size_t i = 0; i < g->lane_count; i++) {
        if (!g->lanes[i]) return i;
    }
    g->lanes = cli_grow(g->lanes, g->lane_count, sizeof *g->lanes);
    g->lanes[g->lane_count] = NULL;
    return g->lane_count++;
}

/* The box character with those arms. */
static const char *joint(bool up, bool down, bool left, bool right) {
    static const char *const joints[] = {" ", "─", "─", "─", "│", "╭", "╮", "┬",
                                         "│", "╰", "╯", "┴", "│", "├", "┤", "┼"};
    return joints[up * 8 + down * 4 + left * 2 + right];
}

static void draw_lanes(graph *g, node *commit, cli_text *out) {
    commit->drawn = true;
    size_t own = lane_for(g, commit);
    g->lanes[own] = commit;
    node *merged = commit->merged && !commit->merged->drawn ? commit->merged : NULL;
    size_t side = merged ? lane_for(g, merged) : own;
    size_t first = side < own ? side : own, last = side > own ? side : own;
    for (size_t i = last; i < g->lane_count; i++) {
        if (g->lanes[i] == commit) last = i;
    }
    for (size_t i = 0; i < g->lane_count; i++) {
        bool up = g->lanes[i] != NULL, right = i >= first && i < last;
        if (g->lanes[i] == commit) g->lanes[i] = NULL;
        if (i == side) g->lanes[i] = merged;
        if (i == own && commit->parent && !commit->parent->drawn) g->lanes[i] = commit->parent;
        cli_adds(out,
                 i == own ? "●" : joint(up, g->lanes[i] != NULL, i > first && i <= last, right));
        if (i + 1 < g->lane_count) cli_adds(out, right ? "─" : " ");
    }
    while (g->lane_count > 0 && !g->lanes[g->lane_count - 1]) g->lane_count--;
}

static void draw(graph *g, size_t shown) {
    static const char *const members[] = {"version", "branch", "time",   "operation",
                                          "rows",    "tables", "author", "message"};
    cli_grid *grid = cli_grid_new(1 + CLI_COUNT(members), true, SIZE_MAX);
    cli_text cell = {0};
    cli_grid_adds(grid, "");
    for (size_t i = 0; i < CLI_COUNT(members); i++) cli_grid_adds(grid, members[i]);
    for (size_t row = 0; row < shown; row++) {
        json_t *entry = g->nodes[row]->entry, *merged = json_object_get(entry, "merged");
        cell.len = 0;
        draw_lanes(g, g->nodes[row], &cell);
        cli_grid_add(grid, cell.data, cell.len, false);
        for (size_t i = 0; i < CLI_COUNT(members); i++) {
            json_t *value = json_object_get(entry, members[i]);
            cell.len = 0;
            cli_report_add_member(&cell, members[i], value);
            if (strcmp(members[i], "operation") == 0 && json_is_object(merged)) {
                cli_addf(&cell, " %s@%lld", cli_member_text(merged, "branch"),
                         (long long)cli_member_integer(merged, "version"));
            }
            cli_grid_add(grid, cell.data, cell.len,
                         json_is_integer(value) && strcmp(members[i], "time") != 0);
        }
    }
    cli_grid_print(grid, 0, &g->call->out.text);
    cli_grid_free(grid);
    cli_text_free(&cell);
}

/* Keeps the commits that lead to a head, newest first. */
static ramet_status keep_ancestors(graph *g, bool follow_merges, ramet_error *err) {
    node **kept = NULL;
    size_t count = 0;
    for (size_t i = 0; i < g->count; i++) {
        if (!g->nodes[i]->wanted) continue;
        kept = cli_grow(kept, count, sizeof *kept);
        kept[count++] = g->nodes[i];
    }
    ramet_status status = RAMET_OK;
    for (size_t i = 0; status == RAMET_OK && i < count; i++) {
        if (follow_merges) status = link_merge(g, kept[i], err);
        node *sources[] = {kept[i]->parent, kept[i]->merged};
        for (size_t j = 0; j < CLI_COUNT(sources); j++) {
            if (!sources[j] || sources[j]->wanted) continue;
            sources[j]->wanted = true;
            kept = cli_grow(kept, count, sizeof *kept);
            kept[count++] = sources[j];
        }
    }
    if (count) qsort(kept, count, sizeof *kept, newest_first);
    free(g->nodes);
    g->nodes = kept;
    g->count = count;
    return status;
}

ramet_status cli_log(cli_call *call, ramet_error *err) {
    graph g = {.call = call, .logs = json_object(), .index = json_object()};
    bool as_json = cli_given(call, OPT_JSON);
    ramet_status status = cli_open_store(call, CLI_READ, err);
    if (status == RAMET_OK) status = load_heads(&g, err);
    if (status == RAMET_OK) status = keep_ancestors(&g, !as_json, err);
    uint64_t limit = cli_natural(call, OPT_LIMIT);
    size_t shown = cli_given(call, OPT_LIMIT) && limit < g.count ? (size_t)limit : g.count;
    if (status == RAMET_OK && as_json) {
        json_t *entries = json_array();
        for (size_t i = 0; i < shown; i++) json_array_append(entries, g.nodes[i]->entry);
        cli_print_parsed(call, entries);
    } else if (status == RAMET_OK) {
        draw(&g, shown);
    }
    free(g.nodes);
    free(g.lanes);
    json_decref(g.index);
    json_decref(g.logs);
    return status;
}
