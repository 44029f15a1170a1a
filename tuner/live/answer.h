/* answer.h - a live run's answer as the cache keeps it: the session's entry, and the rows of its
 * trials. It is stored whole each time, so the job may be stopped at any moment. */
#ifndef TUNER_LIVE_ANSWER_H
#define TUNER_LIVE_ANSWER_H

#include "tuner/live/timeline.h"
#include "tuner/session.h"

/* Start from {session}. */
typedef struct answer {
    session *in;
    json_t *rows;    /* NULL until there is an answer */
    bool is_amended; /* so more than the timeline differs from what is stored */
} answer;

/* From the cache: a verdict, or else the trials of a search that was killed. */
autotune_status answer_load(answer *self);

/* From the session's plan, with the winner that is given. */
autotune_status answer_conclude(answer *self, size_t winner, double seconds, bool is_complete);

/* The row of a configuration, or NULL. */
json_t *answer_find_row(const answer *self, const json_t *config);

/* The most that a sound trial seems to gain, as a share of the baseline's step. */
double answer_best_gain(const answer *self);

/* Whether another trial could beat a winner that now has this speedup. */
bool answer_has_rival(const answer *self, const json_t *config, double speedup);

/* Both make the baseline the answer, undecided. The first is for a winner that went wrong at
 * `step`, or 0 if it did not train. The second forgets the times that could now beat a winner. */
autotune_status answer_reject(answer *self, const json_t *config, trial_status status,
                              const char *reason, int64_t step, int64_t first_unaudited);
autotune_status answer_forget_times(answer *self, const json_t *config, double speedup);

/* Unless it `overrules`, one that is undecided leaves another job's verdict alone. */
autotune_status answer_store(answer *self, const timeline *past, bool overrules);

void answer_close(answer *self);

#endif
