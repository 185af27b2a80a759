#include "support/sim_turns.h"

#include <stdlib.h>
#include <ucontext.h>

#include "support/check.h"

/* They exist only under AddressSanitizer, which must be told of each change of stack. */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **saved, const void *stack,
                                                          size_t stack_bytes);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *saved, const void **old_stack,
                                                           size_t *old_stack_bytes);

enum { STACK_BYTES = 512 << 10 };

typedef struct {
    ucontext_t registers;
    const void *stack;
    size_t stack_bytes;
} place;

struct sim_task {
    place own;
    place caller;
    void (*body)(void *context);
    void *context;
    bool ended;
    _Alignas(16) char stack[];
};

static sim_task *running;

static void arrive(void *saved, place *from) {
    if (__sanitizer_finish_switch_fiber) {
        __sanitizer_finish_switch_fiber(saved, &from->stack, &from->stack_bytes);
    }
}

/* Not swapcontext(), which the sanitizer warns of and makes slow. */
static void travel(place *from, place *to, bool for_good) {
    void *saved = NULL;
    volatile bool back = false;
    getcontext(&from->registers);
    if (!back) {
        back = true;
        if (__sanitizer_start_switch_fiber) {
            __sanitizer_start_switch_fiber(for_good ? NULL : &saved, to->stack, to->stack_bytes);
        }
        setcontext(&to->registers);
    }
    arrive(saved, to);
}

static void enter(void) {
    sim_task *task = running;
    arrive(NULL, &task->caller);
    task->body(task->context);
    task->ended = true;
    travel(&task->own, &task->caller, true);
}

sim_task *sim_task_new(void (*body)(void *context), void *context) {
    sim_task *task = malloc(sizeof *task + STACK_BYTES);
    CHECK(task);
    *task = (sim_task){.own = {.stack = task->stack, .stack_bytes = STACK_BYTES},
                       .body = body,
                       .context = context};
    getcontext(&task->own.registers);
    task->own.registers.uc_stack = (stack_t){.ss_sp = task->stack, .ss_size = STACK_BYTES};
    makecontext(&task->own.registers, enter, 0);
    return task;
}

bool sim_task_resume(sim_task *task) {
    running = task;
    travel(&task->caller, &task->own, false);
    running = NULL;
    if (!task->ended) return true;
    free(task);
    return false;
}

void sim_task_pause(void) { travel(&running->own, &running->caller, false); }
