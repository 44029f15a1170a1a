/* session.h - what a search and a live run both hold: the request, its key and cache, its guard,
 * and a plan whose verdict goes to that cache. */
#ifndef TUNER_SESSION_H
#define TUNER_SESSION_H

#include "tuner/deaths.h"
#include "tuner/driver.h"
#include "tuner/lookup.h"
#include "tuner/warm_start.h"

/* Start from {0}. It must not move. */
typedef struct session {
    struct session *enclosing; /* the one whose callback started this one, or NULL */
    request asked;
    runner run;
    progress where;
    json_t *entry; /* the record for the cache, growing as the search learns */
    char identity[HASH_TEXT_SIZE];
    journal cache;
    lookup cached;
    vigil watch;
    driver drive;
    plan planned;
    int64_t resumed; /* the entry to go on from, or 0 */
    bool hurried;    /* by the enclosing search's deadline */
} session;

/* Makes a session, or none, the one that this thread's new searches nest in. Returns the last. */
session *session_enter(session *self);

/* Close it in any case. */
autotune_status session_open(session *self, const autotune_workload *given,
                             const autotune_options *options);
void session_close(session *self);

/* Nested and quiet searches, and all ranks but the first, speak only at the debug level. */
log_level session_voice(const session *self);

void session_shorten_budget(session *self, double seconds);

/* The plan's order to narrow has three parts. No shortlist takes away the values of `kept`, a
 * configuration or NULL. */
autotune_status session_shortlist(session *self, double seconds, const json_t *kept);
/* Opens the proposals, and adds the search's terms to `entry`. */
autotune_status session_open_proposals(session *self);
/* Adds the deaths, the trials of the entry that is resumed, and what other entries suggest. */
autotune_status session_inherit(session *self, const json_t *rows, kinship from);

/* Of the leader, to the entry that is resumed. */
kinship session_kinship(session *self);

/* Opens the proposals and inherits, for a search that is one entry of the cache from its start. */
autotune_status session_begin_entry(session *self);
/* Ends that entry with the plan's trials and a verdict, which it takes over. */
autotune_status session_store(session *self, json_t *verdict);

/* Takes over a result's object, and gives it the workload's note on what is applied now. */
json_t *session_add_note(const session *self, json_t *result);

/* Gives the progress callback its last word, from an entry with a verdict. */
void session_report_done(session *self, const json_t *entry);

#endif
