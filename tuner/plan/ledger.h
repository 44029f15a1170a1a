/* ledger.h - every configuration of a search, and every step that has run. */
#ifndef TUNER_PLAN_LEDGER_H
#define TUNER_PLAN_LEDGER_H

#include "tuner/check/precision.h"

enum { BASELINE = 0 }; /* its place among the trials */
#define NONE SIZE_MAX  /* of a trial or a block */

typedef enum trial_status {
    TRIAL_WAITING, /* proposed, and not begun */
    TRIAL_RUNNING,
    TRIAL_OK,      /* timed, and not found wrong */
    TRIAL_DROPPED, /* the same, and so slow that its first block settled it */
    TRIAL_WINNER,
    TRIAL_WRONG,
    TRIAL_UNPROVEN, /* the check cannot tell it from a wrong one */
    TRIAL_FAILED,
    TRIAL_TIMEOUT,
    TRIAL_TOO_LARGE,  /* over the memory limit */
    TRIAL_CRASHED,    /* it ended an earlier process */
    TRIAL_UNFINISHED, /* the budget ran out while it ran */
    TRIAL_POSTPONED,  /* an earlier process died in it, perhaps by no fault of its own */
    TRIAL_SKIPPED,    /* that has happened too often */
    TRIAL_STATUSES
} trial_status;

extern const char *const trial_status_names[TRIAL_STATUSES + 1]; /* ended by NULL */

/* What the steps say of one trial. Only estimate.c writes it. */
typedef struct estimate {
    bool is_known;
    double cost;    /* the logarithm of its step time over the baseline's */
    double doubt;   /* its standard error, against the blocks that ran beside its own */
    double ceiling; /* on the cost, from its fastest block and the baseline's; or INFINITY */
    size_t samples; /* blocks that have a cost */
    size_t warm_up; /* steps after each `apply` */
    size_t period;  /* of a slow step that recurs, or 1 */
} estimate;

typedef struct trial {
    json_t *config;
    level precision;
    trial_status status;
    json_t *reason;
    json_t *profile; /* of one warm step, from a timer that has one; or NULL */
    json_t *parts;   /* what the search of its parts found; or NULL */
    size_t heir;     /* the same trial with the parts that were found best; or 0 */
    bool is_refined; /* its parts have had their turn, or came from one */
    double started_s;
    size_t peak_bytes; /* 0 until measured */
    bool unsaved;

    /* From earlier runs of this search. */
    bool inherited;        /* and not run again since */
    double inherited_cost; /* or NAN */
    json_t *inherited_samples;

    size_t block_count, last_block;
    size_t spent_steps; /* on its own timing: not on checks, nor on setting the pace */
    estimate estimate;

    unsigned passed; /* a bit for each checkpoint */
    int checked_steps;
    int64_t first_kept; /* the first step of training that it made in a pair, or 0 */
    bool needs_probes;
    json_t *doubt;     /* why the checks so far would pass a wrong result too, or NULL */
    bool is_tied;      /* with the baseline, as far as it is worth finding out */
    bool is_confirmed; /* checked, and faster than the baseline */
} trial;

typedef enum purpose { TO_SCREEN, TO_PACE, TO_RACE, TO_CONFIRM, TO_CHECK, PURPOSES } purpose;

/* The steps that followed one `apply`. */
typedef struct block {
    size_t trial;
    purpose why;
    size_t first, count; /* among the ledger's steps */
    size_t earlier;      /* block of the same trial, or NONE */
    int era;
    double start_seconds; /* to restore the state and apply */
    bool may_pair;        /* it ran untraced, after its candidate was chosen */
    bool closes_pair;     /* with the block before it; one of the two is the baseline's */

    /* From estimate.c. */
    size_t steady; /* the steps that its cost rests on; 0 if it has none */
    double log_ms;
    size_t beside[2]; /* the nearest blocks, before and after, that tell the machine's speed */
} block;

/* Start from {0}. */
typedef struct ledger {
    trial *trials;
    size_t trial_count;
    block *blocks;
    size_t block_count;
    double *ms;
    size_t step_count;
    bool is_open; /* the last block's configuration is still applied, and can step on */
    int era;      /* times from different eras do not compare */
    bool is_traced;
    double step_overhead; /* seconds around a step that its timer leaves out */
    json_t *all_on; /* every switch on, without the parts; NULL if the space has none of those */

    /* From estimate.c. Both are standard deviations of one step's logarithm. */
    double jitter;        /* from one step to the next */
    double noise;         /* from one block to the next */
    double noise_freedom; /* how many observations that rests on */
} ledger;

/* Takes over `config`. The trial is waiting. */
autotune_status ledger_add_trial(ledger *self, json_t *config);
autotune_status ledger_open_block(ledger *self, size_t index, purpose why, double start_seconds);
autotune_status ledger_add_step(ledger *self, double ms);
/* After a long pause, or a change of timer. */
void ledger_begin_era(ledger *self, bool is_traced);
size_t ledger_count(const ledger *self, trial_status status);
void ledger_free(ledger *self);

bool trial_is_sound(const trial *self);
/* Whether it is sound, has been timed, and is not known to tie. */
bool trial_is_in_the_running(const trial *self);
/* Whether it was wrong or may be, could not run, or went over a limit. */
bool trial_is_rejected(const trial *self);
void trial_conclude(trial *self, trial_status status, const char *format, ...) AUTOTUNE_PRINTF(3);

#endif
