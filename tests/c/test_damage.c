/* One flipped bit, anywhere in the sample store, gives on each read path the right answer or
 * RAMET_CORRUPT, and then verify notices too. The exception is the last record of a log on a disk,
 * which may pass for a torn write: the answers are then those of the store without it.
 *
 * The bytes are sampled by seed. RAMET_TEST_EVERY_BYTE=1 flips a bit in each. */
#include <stdlib.h>

#include "log/frame.h"
#include "support/sample.h"

enum { MAX_READS = 32, SAMPLES_PER_FILE = 16 };

typedef struct {
    ramet_status opened;
    ramet_status verified;
    ramet_status statuses[MAX_READS];
    uint64_t digests[MAX_READS];
    ramet_error error; /* The first with a status that damage must not give. */
} answers;

static ramet_status note(answers *got, ramet_status status) {
    if (status != RAMET_OK && status != RAMET_CORRUPT && !got->error.message[0])
        got->error = test_err;
    return status;
}

static answers ask(const char *uri) {
    answers got = {0};
    sample_session session;
    sample_clear_caches();
    got.opened = note(&got, sample_open(&session, uri, true));
    for (size_t i = 0; SAMPLE_READS[i].name && got.opened == RAMET_OK; i++) {
        CHECK(i < MAX_READS);
        session.digest = 0;
        got.statuses[i] = note(&got, SAMPLE_READS[i].run(&session));
        got.digests[i] = session.digest;
    }
    sample_close(&session);
    /* The empty version opens whatever has become of a branch's log. */
    ramet_store *store = NULL;
    got.verified = ramet_store_open(
        uri, RAMET_OPTIONS(ramet_open_options, .read_only = true, .at = "0"), &store, &test_err);
    if (got.verified == RAMET_OK) got.verified = ramet_store_verify(store, NULL, &test_err);
    note(&got, got.verified);
    ramet_store_close(store);
    return got;
}

/* What is wrong with `got`, or NULL. */
static const char *judge(const answers *got, const answers *right) {
    bool failed = got->opened != RAMET_OK;
    if (failed && got->opened != RAMET_CORRUPT) return "opening";
    for (size_t i = 0; SAMPLE_READS[i].name && got->opened == RAMET_OK; i++) {
        failed = failed || got->statuses[i] == RAMET_CORRUPT;
        if (got->statuses[i] == RAMET_CORRUPT) continue;
        if (got->statuses[i] != right->statuses[i] || got->digests[i] != right->digests[i]) {
            return SAMPLE_READS[i].name;
        }
    }
    return got->verified == RAMET_CORRUPT || (got->verified == RAMET_OK && !failed) ? NULL
                                                                                    : "verify";
}

typedef struct {
    size_t start;
    size_t end;
} stretch;

/* Where a log file's last frame lies. Nothing, for any other file. */
static stretch last_frame(const sample_file *file) {
    stretch last = {0};
    rt_frame frame;
    while (strstr(file->path, ".log") && last.end + RT_FRAME_BYTES <= file->bytes.len &&
           rt_frame_parse(file->bytes.data + last.end, last.end, &frame)) {
        last = (stretch){last.end, last.end + RT_FRAME_BYTES + frame.length};
    }
    return last;
}

static answers ask_without(sim_storage *sim, const char *uri, const sample_file *file,
                           stretch lost) {
    uint8_t *bytes = rt_memdup(file->bytes.data, file->bytes.len);
    CHECK(bytes);
    memset(bytes + lost.start, 0, lost.end - lost.start);
    sim_set(sim, file->path, (rt_bytes){bytes, file->bytes.len});
    answers got = ask(uri);
    sim_set(sim, file->path, file->bytes);
    rt_free(bytes);
    return got;
}

typedef struct {
    sim_storage *sim;
    const char *uri;
    answers right;
    uint64_t rng;
    bool every_byte;
    uint64_t flips;
    uint64_t noticed;
    uint64_t torn;
    uint64_t wrong;
} trial;

static void damage_file(trial *job, const sample_file *file) {
    stretch last = last_frame(file);
    bool may_tear = last.start > 0 && strcmp(job->uri, SAMPLE_ON_DISK) == 0;
    answers torn = may_tear ? ask_without(job->sim, job->uri, file, last) : job->right;
    size_t len = file->bytes.len;
    for (size_t i = 0; i < (job->every_byte ? len : RT_MIN(len, (size_t)SAMPLES_PER_FILE)); i++) {
        /* Most of a log file on a disk is spare room, so samples favour its frames. */
        size_t byte =
            job->every_byte ? i : test_below(&job->rng, last.end && i > 1 ? last.end : len);
        uint64_t bit = 8 * byte + test_below(&job->rng, 8);
        sim_flip(job->sim, file->path, bit);
        answers got = ask(job->uri);
        sim_flip(job->sim, file->path, bit);
        job->flips++;
        job->noticed += got.verified == RAMET_CORRUPT;
        const char *wrong = judge(&got, &job->right);
        if (wrong && byte >= last.start && byte < last.end && !judge(&got, &torn)) {
            job->torn++;
        } else if (wrong && job->wrong++ < 20) {
            print_error("bit %" PRIu64 " of %s spoils \"%s\". %s\n", bit, file->path, wrong,
                        got.error.message);
        }
    }
}

static void expect_every_kind_of_file(const sample *store) {
    static const char *const KINDS[] = {"ramet.json", "/refs/0",   "/log/0", "/checkpoints/f",
                                        ".parquet",   ".arrow",    ".keys",  ".btree",
                                        ".text",      ".payloads", ".part",  ".blob"};
    for (size_t kind = 0; kind < RT_COUNT(KINDS); kind++) {
        size_t count = 0;
        for (size_t i = 0; i < store->files.count; i++)
            count += strstr(store->files.items[i].path, KINDS[kind]) != NULL;
        /* A pack, and an object of its own. */
        if (count < (strcmp(KINDS[kind], ".blob") == 0 ? 2U : 1U))
            fail_msg("the store lacks %s", KINDS[kind]);
    }
}

static void flip_bits(const char *uri) {
    sample store = sample_make(uri);
    expect_every_kind_of_file(&store);
    trial job = {sample_load(&store), uri, .rng = test_seed(1),
                 .every_byte = getenv("RAMET_TEST_EVERY_BYTE") != NULL};
    job.right = ask(uri);
    CHECK(job.right.opened == RAMET_OK && job.right.verified == RAMET_OK);
    for (size_t i = 0; i < MAX_READS; i++) CHECK_OK(job.right.statuses[i]);
    for (size_t i = 0; i < store.files.count; i++) damage_file(&job, &store.files.items[i]);
    print_message("%" PRIu64 " bits in %zu files: verify noticed %" PRIu64 ", %" PRIu64
                  " passed for a torn write\n",
                  job.flips, store.files.count, job.noticed, job.torn);
    sim_free(job.sim);
    sample_release(&store);
    assert_int_equal(job.wrong, 0);
    assert_true(job.noticed > 0);
}

static void on_a_disk(void **state) {
    (void)state;
    flip_bits(SAMPLE_ON_DISK);
}

static void on_s3(void **state) {
    (void)state;
    flip_bits(SAMPLE_ON_S3);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(on_s3), cmocka_unit_test(on_a_disk)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
