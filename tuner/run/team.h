/* team.h - keeps several ranks' searches in lockstep.
 *
 * Every rank runs the same search, and agrees with the others on all that could differ between
 * them: the time, each sample, each outcome. So all take the same turns. Every exchange has the
 * same size, which lets a rank that has failed join whichever the others are in, and end it for
 * all. With one rank, each function just returns what it was given. */
#ifndef TUNER_TEAM_H
#define TUNER_TEAM_H

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"

#include <stdbool.h>

typedef struct team {
    autotune_comm comm;
    double origin; /* on the host's clock */
    double agreed_seconds;
    kept_error broken; /* once set, nothing more is exchanged */
} team;

/* `comm` may be NULL. The team is usable, as one rank, even if this fails. */
autotune_status team_open(team *self, const autotune_comm *comm);

/* Seconds since it was opened; among several ranks, as of the last exchange. */
double team_clock(const team *self);

bool team_is_leader(const team *self);

double team_max(team *self, double value);
bool team_any(team *self, bool condition);
/* The lowest rank on which a condition holds, or -1. */
int team_first(team *self, bool condition);

/* The same as team_any(), and gives every rank the last error of the first rank that says so. */
bool team_any_because(team *self, bool condition);

/* Makes a failure of the workload on one rank a failure on all. Other errors pass through. */
autotune_status team_outcome(team *self, autotune_status status);

/* Takes over `value`, and returns the one that rank `from` gave. Either may be NULL. */
json_t *team_share(team *self, int from, json_t *value);

/* Fails, with `what` in the message, unless every rank has the same hash. */
autotune_status team_require_same(team *self, hash sum, const char *what);

/* To call before a callback that may hold collectives. Fails if any rank has given up. */
autotune_status team_meet(team *self);

/* To call once, at the end: an error on one rank becomes the same error on all. */
autotune_status team_conclude(team *self, autotune_status status);

#endif
