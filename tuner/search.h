/* search.h - the state of one call to autotune_search(), shared by its phases. Private to tuner/.
 */
#ifndef TUNER_SEARCH_H
#define TUNER_SEARCH_H

#include "base/log.h"
#include "search/strategy.h"
#include "tuner/check.h"
#include "tuner/journal.h"
#include "tuner/key.h"

enum { BASELINE = 0 }; /* its place among the trials */

/* How long a look each trial gets: less when the budget holds few steps. */
typedef struct sampling {
    size_t warm_up, block_length;
    size_t passes; /* of a candidate and the leader in turns, on a steady machine */
} sampling;

typedef struct search {
    struct search *enclosing; /* the search whose callback started this one, or NULL */
    autotune_options settings;
    autotune_space *space;
    int *baseline_point;
    json_t *baseline;
    json_t *entry;  /* the record for the cache, growing as the search learns */
    json_t *stored; /* what the cache held: the answer, or else a hint; or NULL */
    char executable[HASH_TEXT_SIZE];
    runner run;
    journal journal;
    checker checker;

    double began, deadline;
    double nested_deadline; /* for searches that the callbacks start */
    const char *phase;      /* as last reported */
    bool cut_short, cancelled;

    sampling sampling;
    double pace; /* the latest step times over costs: how slow the machine is just now */
    trial *trials;
    size_t trial_count;
    history past; /* the same trials, as the strategy sees them */
    size_t winner;
    comparison outcome;
} search;

/* progress.c */

double search_seconds_left(const search *self);
/* Nested searches speak only at the debug level. */
log_level search_log_level(const search *self);
/* The fastest sound trial. */
size_t search_leader(const search *self);
/* Tells the progress callback, which may cancel. */
autotune_status search_report(search *self, const char *phase);

/* lookup.c: phase 1 */

/* Sets `stored`. If that is the answer, applies it. */
autotune_status search_look_up(search *self, bool *served);

/* screen.c: phases 2 to 5 */

/* Records the reference, unless it has been already. */
autotune_status search_open_checker(search *self);
autotune_status search_run_baseline(search *self);
autotune_status search_screen(search *self);

/* Turns a configuration's own failure into its trial's status. Other errors, and any failure of
 * the baseline, pass through. */
autotune_status search_absorb_failure(search *self, size_t index, autotune_status status);

/* Checks a trial, and concludes it if it is wrong. */
autotune_status search_check(search *self, size_t index);

/* timing.c */

/* One pass from restored state: warms up, and adds a block to `samples`. It stops after two steps,
 * and shortens the series' blocks to that, if both take longer than `hopeless_ms`. */
autotune_status search_time_pass(search *self, size_t index, double hopeless_ms, series *samples);

/* Chooses the sampling too. */
autotune_status search_time_baseline(search *self);
autotune_status search_time_candidate(search *self, size_t index);

/* confirm.c: phase 6 */

/* The time that confirmation would like, and the least that it needs. */
double search_confirmation_seconds(const search *self, bool least);
autotune_status search_confirm(search *self);

/* result.c */

/* Adds the verdict to `entry`. */
autotune_status search_write_verdict(search *self);

/* `source` is "search", "cache" or "baseline"; `entry` holds the verdict, if there is one. */
autotune_status search_make_result(const search *self, const char *source, const json_t *entry,
                                   autotune_result **result);

#endif
