/* traps.h - the process's handlers for the signals of a crash, and its hook in exit(). They only
 * take a note, and then let happen what would have happened. */
#ifndef TUNER_GUARD_TRAPS_H
#define TUNER_GUARD_TRAPS_H

#include <pthread.h>
#include <signal.h>

typedef struct trap {
    void (*note_death)(void *owner, const char *event); /* safe in a signal handler */
    void *owner;
    struct trap *enclosing; /* in the same thread, or NULL */
    pid_t process;
    pthread_t thread;
    sigset_t blocked; /* in that thread, when it was set */
    void *signal_stack;
} trap;

void traps_add(trap *self);
void traps_remove(trap *self);

#endif
