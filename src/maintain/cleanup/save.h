/* Storing the protected states whose log is to go, as checkpoints and trails. */
#ifndef RT_MAINTAIN_CLEANUP_SAVE_H
#define RT_MAINTAIN_CLEANUP_SAVE_H

#include "maintain/cleanup/sweep.h"

/* Each adds what it wrote to `written`. In a dry run it only does that. */

/* Stores each state that wants a checkpoint. */
ramet_status rt_save_states(rt_roots *roots, rt_file_count *written, ramet_error *err);
/* Stores again, without its end, each doomed trail that still holds a protected state. */
ramet_status rt_save_trails(const rt_roots *roots, rt_file_count *written, ramet_error *err);

#endif
