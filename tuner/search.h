/* search.h - the state of one call to autotune_search(), shared by its phases. Private to tuner/.
 */
#ifndef TUNER_SEARCH_H
#define TUNER_SEARCH_H

#include "base/log.h"
#include "search/strategy.h"
#include "tuner/check.h"
#include "tuner/claim.h"
#include "tuner/journal.h"
#include "tuner/key.h"

enum { BASELINE = 0 }; /* its place among the trials */

#define SHARE_BEFORE_FINAL 0.5 /* of a candidate's steps */

enum {
    FEWEST_ROUNDS = 3,     /* of the final */
    PASSES_IN_A_TRIAL = 3, /* its check, its block and the pacer's */
    LONG_CHECK_PASSES = 40 /* its reference, its probes and a finalist or two, in timing passes */
};

/* How long a look each trial gets: less when the budget holds few steps. */
typedef struct sampling {
    size_t screen_length, confirm_length; /* of a block */
    size_t warm_up;                       /* the baseline's, and the least for any trial */
    bool ample; /* there is time for candidates' long looks, and for second tries */
} sampling;

enum { REMEMBERED_CHANGES = 32 };

/* The trial that others are timed against, in turns. It is the leader, but yields its place only
 * to one that is clearly faster, so that luck does not pile up in the scale of the costs. */
typedef struct pacer {
    size_t index;
    series recent;             /* its last few blocks */
    double block_ms, timed_at; /* the cost in the last of them, and when; 0 before the first */
    double changes[REMEMBERED_CHANGES]; /* from each block's cost to the next, as logarithms */
    size_t change_count;
} pacer;

typedef struct search {
    struct search *enclosing; /* the search whose callback started this one, or NULL */
    autotune_options settings;
    autotune_space *space;
    int *baseline_point;
    json_t *baseline;
    json_t *entry;   /* the record for the cache, growing as the search learns */
    json_t *stored;  /* the answer that the cache held, or NULL */
    json_t *refused; /* one that must not be served, or NULL */
    bool wants_recheck;
    bool can_apply; /* every rank gave a whole workload */
    char executable[HASH_TEXT_SIZE];
    runner run;
    journal journal;
    checker checker;

    claim claim;
    int notebook;   /* the supervisor's, or -1; while the guard is armed */
    json_t *deaths; /* of earlier processes, in this search */
    bool ruined;    /* a trial has left the device unusable */

    /* On the runner's clock. A search begins later than 0 if it has waited for another process. */
    double began, deadline;
    bool hurried;           /* the deadline is the enclosing search's */
    double nested_deadline; /* for searches that the callbacks start */
    double nested_ms;       /* the sum of their best times */
    const char *phase;      /* as last reported */
    bool has_narrowed, cut_short, cancelled, decided;

    const strategy_kind *strategy_kind;
    strategy chooser; /* its history holds the trials, in the same order */
    sampling sampling;
    pacer pacer;
    trial *trials;
    size_t trial_count;
    size_t winner;
    comparison outcome;
} search;

/* set_up.c */

autotune_status search_set_up(search *self, const autotune_workload *given,
                              const autotune_options *options);
/* After that has failed: leaves the trainer able to go on, if its space has a baseline. */
void search_apply_first_values(const search *self, const autotune_workload *given);

/* shortlists.c */

autotune_status search_ask_shortlists(search *self);

/* budget.c */

/* Until the deadline, less what it takes to apply the winner. */
double search_seconds_left(const search *self);
/* Lets no callback start in the last `seconds` of that. */
void search_keep_seconds(search *self, double seconds);
/* If that is what stopped a phase, notes that the search was cut short, and returns OK. */
autotune_status search_absorb_deadline(search *self, autotune_status status);
/* To restore, apply, warm up and time one block. */
double search_pass_seconds(const search *self, size_t index, size_t length);
/* The steps that the options allow each candidate, if one takes `step_seconds`. */
double search_candidate_steps(const search *self, double step_seconds);
/* How many more passes a candidate may have within `share` of those. */
double search_passes_left(const search *self, size_t index, size_t length, double share);
/* The time that confirmation would like, and the least that it needs. */
double search_confirmation_seconds(const search *self, bool least);

/* memory.c */

/* Leaves the checker's copies out of the runner's samples. */
void search_discount_checker(search *self);
bool search_fits_memory(const search *self, size_t index);
/* Concludes a candidate whose peak is over the limit. */
void search_enforce_memory(search *self, size_t index);
/* The error for a search in which nothing that works fits. */
autotune_status search_fail_for_memory(const search *self);

/* progress.c */

/* Nested and quiet searches, and all ranks but the first, speak only at the debug level. */
log_level search_log_level(const search *self);
/* The fastest sound trial, and the same without the baseline; BASELINE if there is none. */
size_t search_leader(const search *self);
size_t search_best_candidate(const search *self);
/* Tells the progress callback, which may cancel. */
autotune_status search_report(search *self, const char *phase);

/* For the runner: reports again, in the same phase. */
autotune_status search_report_again(void *self);

/* lookup.c: phase 1 */

/* Sets `stored`, and applies it. On the first look it only sets `wants_recheck` for an answer that
 * must be checked again, since that needs the claim. */
autotune_status search_look_up(search *self, bool first_look, bool *served);

/* allowance.c */

/* Whether there is time for this search, which may bring its deadline forward. */
bool search_is_allowed(search *self);
void search_charge(const search *self);

/* deaths.c */

/* Waits for any other process that is on the same search, arms the guard and reads `deaths`. False
 * if that process is still at it. */
bool search_claim(search *self);
void search_release(search *self, bool finished);
/* If so, the last error says how. */
bool search_died_in(const search *self, const json_t *config);
/* Adds a trial for each configuration that a process died in. */
autotune_status search_add_deaths(search *self);
bool search_has_died_too_often(const search *self);

/* warm_start.c */

/* Takes over the trials of a search that was cut short, if there is one. */
autotune_status search_resume(search *self, int64_t id);
/* Gives the strategy the trials of the most alike entries in the cache, but for one, and hints. */
autotune_status search_load_priors(search *self, int64_t resumed);

/* screen.c: phases 2 to 5 */

autotune_status search_add_trial(search *self, const int *point);

/* Adds a trial, checks it and times it. */
autotune_status search_try(search *self, const int *point);

/* How many candidates are proposed at once. */
size_t search_batch_size(const search *self);

/* Records the reference, unless it has been already. */
autotune_status search_open_checker(search *self);
autotune_status search_run_baseline(search *self);
/* `resumed` is the entry to go on from, or 0. */
autotune_status search_screen(search *self, int64_t resumed);

/* Turns a configuration's own failure into its trial's status. Other errors, and any failure of
 * the baseline, pass through. */
autotune_status search_absorb_failure(search *self, size_t index, autotune_status status);

/* Checks a trial, and concludes it if it is wrong. */
autotune_status search_check(search *self, size_t index);

/* compiling.c: for a workload with `compile_seconds` */

/* Between these two, the space has only what needs no compiling. */
autotune_status search_hold_back_uncompiled(search *self);
void search_release_uncompiled(search *self);
autotune_status search_try_uncompiled(search *self);

/* confirm.c: phase 6 */

autotune_status search_confirm(search *self);

/* announce.c */

void search_announce(const search *self, const json_t *entry, const char *how);

/* result.c */

/* Adds the verdict to `entry`. */
autotune_status search_write_verdict(search *self);

/* `source` is "search", "cache" or "baseline"; `entry` holds the verdict, if there is one. */
autotune_status search_make_result(const search *self, const char *source, const json_t *entry,
                                   autotune_result **result);

#endif
