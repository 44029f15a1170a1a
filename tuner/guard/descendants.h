/* descendants.h - ends what a dead trainer has left running. */
#ifndef TUNER_GUARD_DESCENDANTS_H
#define TUNER_GUARD_DESCENDANTS_H

/* Sends a signal to all that this process has adopted, kills what is left after `grace_ms`, and
 * reaps them. */
void descendants_end(int signal_number, int grace_ms);

#endif
