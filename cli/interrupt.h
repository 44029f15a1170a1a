/* interrupt.h - signals that ask us to stop, put off until the work so far is kept. */
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include <stdbool.h>

bool interrupt_is_pending(void);

/* Around a search: Ctrl-C waits two seconds at most for the trial to end. */
void interrupt_defer(void);
/* Does not return if one came. */
void interrupt_resume(void);

/* Around training: SIGINT, SIGTERM and SIGHUP wait as long as it takes. A second one does too,
 * since a signal to a process group also comes by way of the supervisor. */
void interrupt_hold(void);
/* Does not return if one came. */
void interrupt_release(void);

#endif
