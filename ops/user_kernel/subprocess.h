/* subprocess.h - runs a program from a list of words, with no shell. */
#ifndef OPS_USER_KERNEL_SUBPROCESS_H
#define OPS_USER_KERNEL_SUBPROCESS_H

#include <autotune.h>

/* `folder` is where it runs, or NULL. `output` is what it wrote to stdout and stderr, or NULL; free
 * it in any case. AUTOTUNE_ERROR_WORKLOAD means that it ran, and failed or was stopped. */
autotune_status subprocess_run(const char *const *words, const char *folder, double timeout_seconds,
                               char **output);

#endif
