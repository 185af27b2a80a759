/* Tasks that take turns on one thread, each with a stack of its own, so that one can be paused in
 * the middle of a library call and the order of events is the caller's choice alone. */
#ifndef RT_TEST_SIM_TURNS_H
#define RT_TEST_SIM_TURNS_H

#include <stdbool.h>

typedef struct sim_task sim_task;

sim_task *sim_task_new(void (*body)(void *context), void *context);
/* Runs the task until it pauses. False, with the task freed, if it ended instead. */
bool sim_task_resume(sim_task *task);
/* Called by the running task. */
void sim_task_pause(void);

#endif
