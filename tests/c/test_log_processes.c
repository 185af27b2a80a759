/* The log on a real folder, with real processes and threads. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "log/write.h"
#include "support/log_client.h"

enum { WRITERS = 3, STRIDE = 1000000 };

static pid_t start_child(void) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) alarm(120); /* No child outlives a test that fails. */
    return child;
}

static void check_exits_well(pid_t child) {
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
}

static void kill_child(pid_t child) {
    CHECK(kill(child, SIGKILL) == 0);
    CHECK(waitpid(child, NULL, 0) == child);
}

/* Each writer's records are there once and in order. Gives how many each has. */
static void count_by_writer(const log_client *client, uint64_t counts[WRITERS]) {
    memset(counts, 0, WRITERS * sizeof *counts);
    for (size_t i = 0; i < client->seen.count; i++) {
        uint64_t number = client->seen.items[i];
        CHECK(number / STRIDE < WRITERS);
        assert_int_equal(number % STRIDE, counts[number / STRIDE]++);
    }
}

static void children_write_through_an_inherited_handle(void **state) {
    log_client client = client_open(*state, false);
    CHECK_OK(rt_log_lock(client.log, &test_err));
    pid_t children[WRITERS];
    for (uint64_t i = 0; i < WRITERS; i++) {
        children[i] = start_child();
        if (children[i]) continue;
        rt_log_record record = {.body = rt_str("")};
        bool good =
            rt_log_append(client.log, &client.cursor, &record, 1, true, NULL) == RAMET_INVALID;
        rt_log_unlock(client.log);
        for (uint64_t n = 0; good && n < 100; n++) {
            good = client_commit(&client, i * STRIDE + n, 1, 500, true) == RAMET_OK;
        }
        _exit(!good);
    }
    usleep(50000);
    CHECK_OK(client_read(&client));
    assert_int_equal(client.cursor.position, 0);
    rt_log_unlock(client.log);
    for (size_t i = 0; i < WRITERS; i++) check_exits_well(children[i]);
    CHECK_OK(client_read(&client));
    uint64_t counts[WRITERS];
    count_by_writer(&client, counts);
    for (size_t i = 0; i < WRITERS; i++) assert_int_equal(counts[i], 100);
    client_close(&client);
}

static _Noreturn void write_for_ever(const char *folder, size_t writer,
                                     _Atomic uint64_t *acknowledged) {
    log_client client = client_open(folder, false);
    uint64_t counts[WRITERS];
    if (client_read(&client) != RAMET_OK) _exit(1);
    count_by_writer(&client, counts);
    for (uint64_t n = counts[writer];; n++) {
        if (client_commit(&client, writer * STRIDE + n, 1, n % 700, true) != RAMET_OK) _exit(1);
        *acknowledged = n + 1;
    }
}

static void killed_writers_lose_nothing_acknowledged(void **state) {
    uint64_t rng = test_seed(1);
    _Atomic uint64_t *acknowledged =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(acknowledged != MAP_FAILED);
    log_client watcher = client_open(*state, true);
    for (int round = 0; round < 15; round++) {
        pid_t children[WRITERS];
        uint64_t before = acknowledged[0];
        for (size_t i = 0; i < WRITERS; i++) {
            children[i] = start_child();
            if (!children[i]) write_for_ever(*state, i, &acknowledged[i]);
        }
        while (acknowledged[0] == before) {
            CHECK(waitpid(children[0], NULL, WNOHANG) == 0);
            CHECK_OK(client_read(&watcher));
            usleep(200);
        }
        for (size_t i = 0; i < WRITERS; i++) {
            usleep(test_below(&rng, 2000));
            kill_child(children[i]);
        }
        log_client fresh = client_open(*state, false);
        CHECK_OK(client_read(&fresh));
        CHECK_OK(client_read(&watcher));
        assert_int_equal(watcher.cursor.position, fresh.cursor.position);
        uint64_t counts[WRITERS];
        count_by_writer(&fresh, counts);
        for (size_t i = 0; i < WRITERS; i++) CHECK(counts[i] >= acknowledged[i]);
        client_close(&fresh);
    }
    client_close(&watcher);
    munmap((void *)acknowledged, 4096);
}

static void an_orphan_does_not_keep_its_parents_lock(void **state) {
    int ready[2];
    int stay[2];
    CHECK(pipe(ready) == 0 && pipe(stay) == 0);
    char byte = 0;
    pid_t holder = start_child();
    if (!holder) {
        log_client client = client_open(*state, false);
        close(stay[1]);
        if (rt_log_lock(client.log, NULL) != RAMET_OK) _exit(1);
        if (fork() == 0 && write(ready[1], &byte, 1) != 1) _exit(1);
        _exit((int)read(stay[0], &byte, 1));
    }
    CHECK(read(ready[0], &byte, 1) == 1);
    kill_child(holder);
    log_client client = client_open(*state, false);
    client_fill(&client, 1, 1, 10); /* The orphan lives until the pipe closes. */
    check_log_holds(*state, rt_log_start(0), 1);
    client_close(&client);
    for (size_t i = 0; i < 2; i++) CHECK(close(ready[i]) == 0 && close(stay[i]) == 0);
}

typedef struct {
    log_client client;
    uint64_t writer;
    ramet_status status;
} thread_job;

static void *write_in_thread(void *context) {
    thread_job *job = context;
    for (uint64_t n = 0; job->status == RAMET_OK && n < 200; n++) {
        job->status = client_commit(&job->client, job->writer * STRIDE + n, 1, 300, n % 2);
    }
    return NULL;
}

static void handles_in_one_process_exclude_each_other(void **state) {
    thread_job jobs[WRITERS];
    pthread_t threads[WRITERS];
    for (size_t i = 0; i < WRITERS; i++) {
        jobs[i] = (thread_job){client_open(*state, false), i, RAMET_OK};
        CHECK(pthread_create(&threads[i], NULL, write_in_thread, &jobs[i]) == 0);
    }
    log_client sharer = {.log = rt_ref(jobs[0].client.log)};
    for (int i = 0; i < 200; i++) CHECK_OK(client_read_to(&sharer, UINT64_MAX - i % 2));
    for (size_t i = 0; i < WRITERS; i++) {
        pthread_join(threads[i], NULL);
        CHECK_OK(jobs[i].status);
        client_close(&jobs[i].client);
    }
    CHECK_OK(client_read(&sharer));
    uint64_t counts[WRITERS];
    count_by_writer(&sharer, counts);
    for (size_t i = 0; i < WRITERS; i++) assert_int_equal(counts[i], 200);
    client_close(&sharer);
}

static void expiry_works_on_real_files(void **state) {
    log_client client = client_open(*state, false);
    client_fill(&client, 1, 10, 3000);
    rt_log_cursor checkpoint = client.cursor;
    uint64_t files;
    CHECK_OK(client_roll(&client));
    CHECK_OK(client_expire(&client, 10, false, &files));
    assert_int_equal(files, 2);
    client_fill(&client, 11, 12, 10);
    check_log_holds(*state, checkpoint, 12);
    client.cursor = rt_log_start(0);
    CHECK_FAILS(RAMET_EXPIRED, "position 1 ", client_read(&client));
    client_close(&client);
}

int main(void) {
    alarm(300); /* A lock that is never released fails the program instead of hanging it. */
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(children_write_through_an_inherited_handle),
        FOLDER_TEST(killed_writers_lose_nothing_acknowledged),
        FOLDER_TEST(an_orphan_does_not_keep_its_parents_lock),
        FOLDER_TEST(handles_in_one_process_exclude_each_other),
        FOLDER_TEST(expiry_works_on_real_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
