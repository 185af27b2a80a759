/* Calls overlap, and a killed client reports nothing, so results alone cannot put commits in order.
 * The tap watches the log files instead. It takes from a record only its place, id and time; what
 * the commit must do to the rows comes from the intent of the actor that is running. */
#include "log/frame.h"
#include "state/operation.h"
#include "support/sim_run.h"

struct sim_record {
    sim_record *older;
    const char *path;
    size_t folder_len;
    uint64_t offset;
    rt_frame frame;
    sim_branch *branch; /* Set if it made a version. */
    uint64_t version;
    sim_fact *fact;
};

static bool read_frame(rt_bytes file, uint64_t offset, rt_frame *frame) {
    if (offset + RT_FRAME_BYTES > file.len || !rt_frame_parse(file.data + offset, offset, frame)) {
        return false;
    }
    return frame->length <= file.len - offset - RT_FRAME_BYTES &&
           frame->body_checksum == rt_hash64(file.data + offset + RT_FRAME_BYTES, frame->length, 0);
}

static bool is_in_folder(const sim_record *record, const char *path, size_t folder_len) {
    return record->folder_len == folder_len && memcmp(record->path, path, folder_len) == 0;
}

/* Whoever names a version in a log must have made it durable first. */
static void rely_on(const sim_intent *intent) {
    if (intent->names) intent->names->durable = RT_MAX(intent->names->durable, intent->version);
}

static void land_in_catalog(sim_run *run, sim_record *record) {
    sim_intent *intent = &run->current->intent;
    if (intent->cleans) {
        run->model.cutoff_us = RT_MAX(run->model.cutoff_us, run->now_us - intent->older_than_us);
    } else if (intent->pins) {
        rely_on(intent);
    } else if (!intent->fact || intent->fact->landed) {
        sim_fail(run, "the store's log got a record that nobody asked for, or got it twice");
    } else {
        record->fact = intent->fact;
        record->fact->landed = intent->fact_landed = true;
        rely_on(intent);
    }
}

static void land_in_branch(sim_run *run, sim_record *record, rt_bytes body) {
    sim_actor *actor = run->current;
    sim_intent *intent = &actor->intent;
    sim_branch *branch = sim_branch_of(actor);
    rt_in in = rt_in_of(body);
    rt_record_header header;
    CHECK_OK(rt_record_header_decode(&in, &header, &test_err));
    if (!header.is_version) return;
    sim_state *state = rt_arena_alloc(&run->model.arena, 1, sizeof *state);
    CHECK(state && branch->head + 1 < SIM_VERSIONS);
    if (!intent->change || intent->landed_as) {
        sim_fail(run, "version %" PRIu64 " is a commit that nobody asked for, or a second copy",
                 header.version);
    } else if (header.version != branch->head + 1) {
        sim_fail(run, "version %" PRIu64 " follows %" PRIu64, header.version, branch->head);
    } else if (branch->deleted.sure) {
        sim_fail(run, "a commit landed on a deleted branch");
    } else if (header.time_us < branch->states[branch->head]->time_us) {
        sim_fail(run, "commit times decrease");
    } else if (!sim_model_apply(&run->model, actor->branch, branch->head, intent->change, state)) {
        sim_fail(run, "version %" PRIu64 " should have been refused", header.version);
    } else {
        state->time_us = header.time_us;
        state->synced = actor->syncs;
        memcpy(state->id, rt_id_format(record->frame.id).text, sizeof state->id);
        branch->states[++branch->head] = state;
        record->branch = branch;
        record->version = intent->landed_as = branch->head;
        rely_on(intent);
        sim_note(run, "lands version", branch->name, branch->head);
    }
}

void sim_tap_changed(void *context, const char *path) {
    sim_run *run = context;
    const char *name = strrchr(path, '/');
    if (!strstr(name, ".log") || strncmp(path, run->uri, strlen(run->uri)) != 0) return;
    size_t folder_len = (size_t)(name - path);
    const sim_record *last = run->records;
    while (last && !is_in_folder(last, path, folder_len)) last = last->older;
    rt_bytes file = sim_get(run->storage, path);
    rt_frame frame;
    for (uint64_t offset = 0; read_frame(file, offset, &frame) && frame.kind < RT_FRAME_SEAL;
         offset += RT_FRAME_BYTES + frame.length) {
        if (last && frame.previous != last->frame.checksum) continue;
        sim_record *record = rt_arena_alloc(&run->model.arena, 1, sizeof *record);
        const char *copy = rt_arena_copy(&run->model.arena, rt_str(path));
        CHECK(record && copy);
        *record = (sim_record){run->records, copy, folder_len, offset, .frame = frame};
        last = run->records = record;
        sim_note(run, "adds a record", rt_id_format(frame.id).text, frame.position);
        run->result.digest += frame.checksum;
        if (strstr(path, "/refs/")) {
            land_in_catalog(run, record);
        } else {
            land_in_branch(run, record,
                           (rt_bytes){file.data + offset + RT_FRAME_BYTES, frame.length});
        }
    }
}

static bool survives(sim_run *run, const sim_record *record) {
    rt_bytes file = sim_get(run->storage, record->path);
    rt_frame frame;
    /* Without markers, a file that is gone for good looks like one that was never saved. */
    bool expired = file.data ? file.len <= RT_FRAME_BYTES : run->storage->markers_delete;
    return expired ||
           (read_frame(file, record->offset, &frame) && frame.checksum == record->frame.checksum);
}

static void take_back(sim_run *run, const sim_record *record) {
    sim_note(run, "loses a record", record->path, record->frame.position);
    if (record->fact && record->fact->sure) sim_fail(run, "a power cut took back a branch or tag");
    if (record->fact) record->fact->landed = false;
    if (!record->branch) return;
    if (record->version <= record->branch->durable) {
        sim_fail(run, "a power cut took back version %" PRIu64 " of %s", record->version,
                 record->branch->name);
    }
    record->branch->head = record->version - 1;
}

/* Takes back `first`, and the records that follow it in its log. */
static void cut_log(sim_run *run, const sim_record *first) {
    for (sim_record **link = &run->records; *link != first->older;) {
        if (is_in_folder(*link, first->path, first->folder_len)) {
            take_back(run, *link);
            *link = (*link)->older;
        } else {
            link = &(*link)->older;
        }
    }
}

void sim_tap_power_cut(sim_run *run) {
    for (const sim_record *record = run->records; record; record = record->older) {
        if (!survives(run, record)) cut_log(run, record);
    }
    for (size_t i = 0; i < run->model.branch_count; i++) {
        sim_branch *branch = &run->model.branches[i];
        branch->visible = branch->durable;
    }
}

bool sim_has_records_after(const sim_run *run, rt_point point) {
    for (const sim_record *record = run->records; record; record = record->older) {
        if (record->frame.position > point.position &&
            strstr(record->path, rt_id_format(point.branch).text))
            return true;
    }
    return false;
}
