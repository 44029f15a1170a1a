/* parts.h - the tables that real_jobs.c prints. */
#ifndef BENCH_REAL_JOBS_PARTS_H
#define BENCH_REAL_JOBS_PARTS_H

#include <autotune.h>
#include <stdbool.h>

/* Once it has run on the simulated clock, the process has no other. */
autotune_status print_steps(bool real, int searches);

autotune_status print_footprint(void);

#endif
