/* workers.h - one piece of work on all the threads that the job uses. */
#ifndef DEVICE_WORKERS_H
#define DEVICE_WORKERS_H

#include <stddef.h>

/* Calls `work` once in each of up to `most` threads, this one among them, and waits for all. The
 * calls must share the work out themselves, since there may be just one. */
void workers_run(size_t most, void *(*work)(void *context), void *context);

#endif
