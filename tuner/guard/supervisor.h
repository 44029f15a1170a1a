/* supervisor.h - runs a command, and runs it again if it dies inside a trial. */
#ifndef TUNER_SUPERVISOR_H
#define TUNER_SUPERVISOR_H

#include <autotune.h>
#include <stdbool.h>

/* `file` is looked for on PATH. It ends this process as the command ended, and returns only if the
 * command could not be started. */
autotune_status supervisor_run(const char *file, char *const *argv);

/* For the supervised process. */

/* The supervisor's notebook, to be closed by the caller; -1 if there is no supervisor. */
int supervisor_open_notebook(void);
/* Has the supervisor read its notebook. False if there is none. */
bool supervisor_wake(void);

#endif
