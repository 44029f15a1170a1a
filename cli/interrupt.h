/* interrupt.h - Ctrl-C during a search: the trial ends, the trials are kept, and then we die of it.
 */
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include <stdbool.h>

void interrupt_defer(void);
bool interrupt_is_pending(void);
/* Does not return if one came. */
void interrupt_resume(void);

#endif
