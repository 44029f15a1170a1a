/* guard.h - notes a crash, an exit or a time-out as it happens, with the configuration to blame.
 */
#ifndef TUNER_GUARD_H
#define TUNER_GUARD_H

#include "base/hash.h"
#include "base/json.h"
#include "tuner/guard/traps.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct known_config {
    json_t *config; /* held, so that no other comes to have its address */
    char *subject;
} known_config;

/* Start from {0}. Every function does nothing for a guard that is not armed. */
typedef struct guard {
    bool armed;
    char search_id[HASH_TEXT_SIZE];
    int files[2]; /* beside the cache, and the supervisor's; -1 for none */
    trap trap;

    known_config *suspects; /* all are kept, since a handler may be reading any */
    size_t suspect_count;
    _Atomic(const char *) blamed; /* the subject of the candidate that is applied, or NULL */
    const char *unchecked;        /* the subject of the one whose check has begun, or NULL */
    _Atomic(const char *) noted;  /* the subject of a death that may not come */

    pthread_t watchdog;
    int wake; /* ends the watchdog; -1 if there is none */
    atomic_ulong beats;
    _Atomic double limit_seconds;
} guard;

/* The files stay the caller's. The watchdog keeps the first one's time fresh, as a sign of life. */
void guard_arm(guard *self, guard *enclosing, const char *search_id, int file, int notebook);
void guard_disarm(guard *self);

/* From now on, a death is this configuration's fault. NULL: nobody's. */
void guard_blame(guard *self, const json_t *config);

/* Between these two, even a death with no explanation counts against the configuration. */
void guard_begin_check(guard *self, const json_t *config);
void guard_end_check(guard *self);

/* A candidate that is still running `seconds` from now has hung. 0 lifts the limit. */
void guard_limit_time(guard *self, double seconds);

/* Between these two, there is no blame and no limit. The guard may be NULL. */
typedef struct guard_pause {
    const char *blamed;
    double limit_seconds;
} guard_pause;

guard_pause guard_suspend(guard *self);
void guard_resume(guard *self, guard_pause paused);

/* Tells the guard that a callback has returned after all. */
void guard_note_life(guard *self);

/* For a fault that only a new process can mend. Under a supervisor, it waits to be restarted. */
void guard_note_ruin(guard *self, const char *reason);

void guard_note_finish(guard *self);

#endif
