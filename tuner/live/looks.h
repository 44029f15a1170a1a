/* looks.h - a search that is spread over a training run. A look is one of the plan's orders,
 * rehearsed on the batch of one call before that call's update, when the account can pay for it. */
#ifndef TUNER_LIVE_LOOKS_H
#define TUNER_LIVE_LOOKS_H

#include "tuner/live/answer.h"
#include "tuner/plan/account.h"
#include "tuner/run/keeper.h"

/* Start from the first four members. */
typedef struct looks {
    session *in;
    answer *known;
    keeper *keep;
    account *books;

    bool is_open;
    double spent, spent_earlier; /* in this process, and in those before it */
    bool has_shortlisted;
    double shortlist_seconds; /* that the latest had */

    /* Of the search that is open. */
    json_t *seated;    /* a winner that it took over from the cache, or NULL */
    bool only_retries; /* the losers of a search that was complete */
    bool had_near_tie; /* when the next order was chosen */
    order next;
    size_t failed; /* a trial that did so in the latest look, or NONE */
    trial_status status_before;
    double restart; /* by the caller: what the kept step lost by following an `apply` */
    double forecast, likely_gain, overhead;
    expense why;
    int pair_halves;     /* that are left, if the order is for a pair whose steps are kept */
    size_t last_half;    /* its trial */
    double half_seconds; /* that one cost */
    int failures;        /* of the baseline, in a row */
} looks;

/* Whether the mode and the budget allow a search. */
bool looks_are_allowed(const looks *self);

/* Goes on from the answer's rows, with the keeper's winner, if it has one, as the one to beat. */
autotune_status looks_open(looks *self);
void looks_close(looks *self);

/* Whether it has ended with shortlists that could now have much more time. If so, they are undone,
 * and the search should be concluded and opened again. */
bool looks_widen(looks *self);

/* After a call with no look. Its step may show that the batches are even enough for kept pairs. */
autotune_status looks_reconsider(looks *self);

bool looks_are_due(const looks *self);
/* No later look could add anything. */
bool looks_are_over(const looks *self);

/* It leaves the state saved, and the ledger open for the step that is kept. */
autotune_status looks_take(looks *self);
/* In place of a look and the step after it, while there are `pair_halves`. */
autotune_status looks_keep_half(looks *self, int64_t step);
/* After that step: books what the look cost, and chooses the next. On a batch that gave no update,
 * a candidate's failure was not its own. */
autotune_status looks_plan(looks *self, double seconds, bool has_update, bool was_half);

/* A configuration's place in the ledger, or NONE. NULL is the baseline. */
size_t looks_find(const looks *self, const json_t *config);
/* The steps after its `apply` that may be slow. */
int64_t looks_warm_up(const looks *self, const json_t *config);
/* The best that is confirmed; NONE while the ledger cannot say. */
size_t looks_winner(const looks *self);

/* Brings the answer up to date. `for_the_cache`, a winner must have had its late check. */
autotune_status looks_conclude(looks *self, bool for_the_cache);

#endif
