#include "tuner/live/looks.h"

#include "base/array.h"
#include "base/random.h"
#include "search/config.h"
#include "tuner/plan/estimate.h"
#include "tuner/plan/near_ties.h"
#include "tuner/plan/standing.h"

#include <inttypes.h>

enum { MOST_FAILURES = 3, LIKELY_PROBES = 2, MOST_SCREENINGS = 3, OPENING_TRIALS = 8 };
enum { LEAST_FOR_SHORTLISTS = 10 /* steps */ };

static const double shortlists_share = 0.25; /* of the credit */
static const double no_time = 1e-9;          /* in which only what needs no compiling fits */

bool looks_are_allowed(const looks *self) {
    const request *asked = &self->in->asked;
    return (asked->settings.mode == AUTOTUNE_MODE_AUTO ||
            asked->settings.mode == AUTOTUNE_MODE_RETUNE) &&
           self->spent < asked->most_seconds;
}

size_t looks_find(const looks *self, const json_t *config) {
    const ledger *book = &self->in->planned.book;
    for (size_t i = 0; i < book->trial_count; i++)
        if (!config || json_equal(book->trials[i].config, config))
            return i;
    return NONE;
}

int64_t looks_warm_up(const looks *self, const json_t *config) {
    size_t index = looks_find(self, config);
    return index == NONE
               ? 1
               : (int64_t)size_max(1, self->in->planned.book.trials[index].estimate.warm_up);
}

static bool has_ledger(const looks *self) {
    const plan *planned = &self->in->planned;
    return self->is_open && planned->source.space && planned->book.step_count;
}

size_t looks_winner(const looks *self) {
    size_t winner = has_ledger(self) ? standing_winner(&self->in->planned.book) : NONE;
    return winner == NONE && has_ledger(self) ? BASELINE : winner;
}

static void seat_winner(looks *self) {
    plan *planned = &self->in->planned;
    size_t index = self->seated ? looks_find(self, self->seated) : NONE;
    if (index == NONE || trial_is_rejected(&planned->book.trials[index]))
        return;
    trial *of = &planned->book.trials[index];
    of->status = TRIAL_OK;
    of->inherited_cost = -log(fmax(json_number_at(self->in->entry, "speedup"), 1e-3));
    of->is_confirmed = true;
    of->passed = ~0U;
    of->checked_steps = (int)json_integer_at(self->in->entry, "checked_steps");
}

static bool asks_for_shortlists(const looks *self) {
    return self->in->asked.work.shortlist && !self->has_shortlisted && !self->only_retries;
}

/* In less time than a few steps they would find nothing, so they get only what is cached. */
static double seconds_for_shortlists(const looks *self) {
    double seconds = shortlists_share * account_credit(self->books, TO_EXPLORE, 0);
    return seconds < LEAST_FOR_SHORTLISTS * self->books->step ? 0 : seconds;
}

bool looks_widen(looks *self) {
    session *in = self->in;
    if (!self->is_open || self->next.kind != ORDER_STOP || !in->where.nested_cut_short ||
        !looks_are_allowed(self) || seconds_for_shortlists(self) <= 4 * self->shortlist_seconds)
        return false;
    space_widen(in->asked.space);
    self->has_shortlisted = false;
    self->shortlist_seconds = seconds_for_shortlists(self);
    return true;
}

static autotune_status ask_for_shortlists(looks *self) {
    session *in = self->in;
    self->shortlist_seconds = fmax(self->shortlist_seconds, seconds_for_shortlists(self));
    double seconds = fmin(self->next.seconds, self->shortlist_seconds);
    self->has_shortlisted = true;
    in->where.nested_cut_short = false;
    in->where.deadline =
        runner_clock(&in->run) + seconds + LEAST_FOR_SHORTLISTS * self->books->step;
    guard_blame(&in->run.guard, NULL);
    session *outer = session_enter(in);
    autotune_status status = session_shortlist(in, seconds, self->seated);
    session_enter(outer);
    in->where.nested_cut_short = team_any(&in->asked.ranks, in->where.nested_cut_short);
    return status;
}

static autotune_status narrow(looks *self) {
    session *in = self->in;
    TRY(session_open_proposals(in));
    TRY(session_inherit(in, self->known->rows, SAME_RUN));
    in->planned.proposes &= !self->only_retries;
    seat_winner(self);
    return AUTOTUNE_OK;
}

/* The kept step tells the machine's speed, unless it is all warm-up or is the trial's own. */
static size_t find_pacer(const looks *self, const order *given) {
    size_t incumbent = looks_find(self, self->keep->winner);
    if (given->kind != ORDER_STEP || given->why >= TO_CONFIRM || given->trial == BASELINE)
        return NONE;
    if (incumbent == NONE || incumbent == given->trial)
        return BASELINE;
    return forecast_steps(&self->in->planned.outlook, incumbent, 1) > 1 ? incumbent : NONE;
}

static double seconds_to_rehearse(const looks *self) {
    const plan *planned = &self->in->planned;
    const outlook *view = &planned->outlook;
    const ledger *book = &planned->book;
    const order *next = &self->next;
    if (next->kind < ORDER_STEP)
        return next->kind == ORDER_TIME_PARTS ? estimate_block_seconds(book, next->trial, 2) : 0;
    if (next->why == TO_CONFIRM)
        return forecast_pair_seconds(view, planned->paired, planned->pair_length);
    if (next->kind == ORDER_CHECK)
        return forecast_check_seconds(view, next->trial, next->checkpoint,
                                      (next->checkpoint == FIRST_CHECKPOINT) +
                                          LIKELY_PROBES * book->trials[next->trial].needs_probes);
    size_t pacer = find_pacer(self, next);
    return estimate_block_seconds(book, next->trial, next->why == TO_SCREEN ? 2 : next->steps) +
           (pacer == NONE ? 0
                          : estimate_block_seconds(book, pacer, forecast_steps(view, pacer, 1)));
}

static double seconds_to_compile(const looks *self) {
    const plan *planned = &self->in->planned;
    const proposals *source = &planned->source;
    const trial *of = &planned->book.trials[self->next.trial];
    if (!source->compile_seconds || self->next.kind != ORDER_STEP || of->block_count)
        return 0;
    return source->compile_seconds(source->context, &(autotune_config){of->config, source->space});
}

/* Over the incumbent, as a share of the baseline's step, with the doubt counted against it. */
static double likely_gain(const looks *self) {
    const plan *planned = &self->in->planned;
    const trial *trials = planned->book.trials;
    size_t incumbent = looks_find(self, self->keep->winner);
    if (!planned->has_narrowed)
        return self->seated ? 0 : answer_best_gain(self->known) / 2;
    const trial *of = &trials[self->next.why == TO_CONFIRM ? planned->paired : self->next.trial];
    if (self->next.why < TO_RACE || !of->estimate.is_known || of->is_confirmed || incumbent == NONE)
        return 0;
    double doubts = self->pair_halves ? 0 : 3; /* kept pairs risk next to nothing */
    return exp(trials[incumbent].estimate.cost) -
           exp(of->estimate.cost + doubts * of->estimate.doubt);
}

static void price_order(looks *self, bool is_near_tie) {
    double compiling = seconds_to_compile(self);
    self->forecast =
        account_price(self->books, seconds_to_rehearse(self) + self->overhead + self->restart) +
        compiling;
    self->likely_gain = likely_gain(self);
    bool secures = self->likely_gain > 0 || self->next.why == TO_CHECK;
    self->why = is_near_tie     ? TO_BREAK_A_TIE
                : compiling > 0 ? TO_COMPILE
                : secures       ? TO_SECURE
                                : TO_EXPLORE;
    if (self->pair_halves)
        self->forecast = 2 * self->half_seconds;
}

static double compiling_credit(const looks *self) {
    return fmax(account_credit(self->books, TO_COMPILE, 0), no_time);
}

/* A candidate may be left that was too dear to compile. */
static bool is_dormant(const looks *self) {
    const plan *planned = &self->in->planned;
    return planned->source.compile_seconds && planned->proposes && !planned->is_exhausted &&
           planned->cut_short && planned->left > self->books->step;
}

bool looks_are_over(const looks *self) {
    return !self->is_open || self->failures >= MOST_FAILURES ||
           (self->next.kind == ORDER_STOP && !is_dormant(self));
}

bool looks_are_due(const looks *self) {
    if (looks_are_over(self))
        return false;
    if (self->pair_halves == 1)
        return true;
    if (self->next.kind == ORDER_STOP)
        return compiling_credit(self) > 2 * self->in->planned.compiling_seconds + self->books->step;
    return account_credit(self->books, self->why, self->likely_gain) >
           (self->in->planned.book.step_count ? self->forecast : 2 * self->books->step);
}

/* The audits of its probation come to the same step, and keep the steps that lead there. */
static bool leaves_check_to_audits(const looks *self) {
    const plan *planned = &self->in->planned;
    const order *next = &self->next;
    return next->kind == ORDER_CHECK && checkpoints[next->checkpoint].lead > 0 &&
           next->trial == planned->paired && !planned->book.trials[next->trial].doubt &&
           !account_can_spare(self->books, self->forecast, self->likely_gain);
}

/* A proof costs as much as screening several more, so the first few all have their turn. */
static bool is_opening(const looks *self) {
    const plan *planned = &self->in->planned;
    size_t steps = forecast_steps(&planned->outlook, BASELINE, 2);
    double screening =
        account_price(self->books, estimate_block_seconds(&planned->book, BASELINE, steps) +
                                       self->overhead + self->restart);
    return planned->book.trial_count < OPENING_TRIALS &&
           account_credit(self->books, TO_EXPLORE, 0) > 2 * screening;
}

static autotune_status choose_order(looks *self) {
    plan *planned = &self->in->planned;
    bool defers_compiling = near_ties_come_first(planned, self->books);
    self->had_near_tie = defers_compiling;
    planned->proves_early = !is_opening(self);
    for (;;) {
        planned->compiling_seconds = defers_compiling ? no_time : compiling_credit(self);
        TRY(plan_next(planned, self->spent, &self->next));
        bool is_near_tie = near_ties_amend(planned, self->books, &self->next);
        self->pair_halves = is_near_tie && self->next.kind == ORDER_STEP ? 2 : 0;
        price_order(self, is_near_tie);
        if (self->next.kind == ORDER_NARROW && !asks_for_shortlists(self))
            TRY(narrow(self));
        else if (leaves_check_to_audits(self))
            plan_tell(planned, &self->next,
                      &(order_outcome){TRIAL_OK, .idle_seconds = planned->outlook.idle_seconds});
        else if (self->next.kind == ORDER_STOP && defers_compiling && is_dormant(self))
            defers_compiling = planned->is_over = false;
        else
            return AUTOTUNE_OK;
    }
}

autotune_status looks_reconsider(looks *self) {
    bool has_near_tie = !looks_are_over(self) && has_ledger(self) && !self->had_near_tie &&
                        near_ties_come_first(&self->in->planned, self->books);
    return has_near_tie && self->next.kind == ORDER_STEP ? choose_order(self) : AUTOTUNE_OK;
}

autotune_status looks_open(looks *self) {
    session *in = self->in;
    terms given = driver_terms(&in->asked, &in->run);
    given.least_seconds = given.most_seconds;
    given.is_live = true;
    given.how = &live_effort;
    looks_close(self);
    self->is_open = true;
    self->seated = json_incref(self->keep->winner);
    self->only_retries = json_is_true(json_object_get(in->entry, "complete"));
    self->failures = 0;
    TRY(plan_open(&in->planned, given, json_incref(in->asked.baseline), false));
    return choose_order(self);
}

void looks_close(looks *self) {
    self->is_open = false;
    self->pair_halves = 0;
    self->in->run.book = NULL;
    json_decref(self->seated);
    self->seated = NULL;
    plan_close(&self->in->planned);
    checker_close(&self->keep->check);
}

static autotune_status rehearse(looks *self, const order *given) {
    plan *planned = &self->in->planned;
    trial_status before = planned->book.trials[given->trial].status;
    TRY(driver_carry_out(&self->in->drive, planned, &self->keep->check, given));
    const trial *of = &planned->book.trials[given->trial];
    if (of->status == TRIAL_FAILED) {
        self->failed = given->trial;
        self->status_before = before == TRIAL_RUNNING ? TRIAL_WAITING : before;
    }
    if (of->status == TRIAL_WRONG && of->first_kept && team_is_leader(&self->in->asked.ranks))
        LOG_WARNING("%s: a candidate that made some of the updates from step %" PRId64
                    " on is wrong: %s",
                    self->in->asked.work.signature, of->first_kept, json_string_value(of->reason));
    return AUTOTUNE_OK;
}

static autotune_status carry_out(looks *self) {
    session *in = self->in;
    plan *planned = &in->planned;
    order first = self->next;
    do {
        TRY(rehearse(self, &self->next));
    } while (plan_go_on(planned, runner_clock(&in->run) - in->drive.began, &self->next));
    size_t pacer = find_pacer(self, &first);
    if (pacer == NONE || planned->is_over || !trial_is_sound(&planned->book.trials[first.trial]))
        return AUTOTUNE_OK;
    order pace = {ORDER_STEP, pacer, TO_PACE, forecast_steps(&planned->outlook, pacer, 1)};
    return rehearse(self, &pace);
}

/* The baseline may fail on one batch, or find nothing to compare in it. */
static void note_failure(looks *self, bool has_failed) {
    session *in = self->in;
    self->failures = has_failed ? self->failures + 1 : 0;
    if (has_failed)
        in->run.book = NULL;
    if (self->failures == MOST_FAILURES && team_is_leader(&in->asked.ranks))
        LOG_WARNING("%s: the search ends, and training goes on: %s", in->asked.work.signature,
                    autotune_last_error());
}

autotune_status looks_take(looks *self) {
    session *in = self->in;
    runner *run = &in->run;
    self->failed = NONE;
    if (self->next.kind == ORDER_STOP) {
        in->planned.is_over = false;
        return AUTOTUNE_OK;
    }
    in->drive.began = runner_clock(run) - self->spent;
    run->book = &in->planned.book;
    ledger_begin_era(run->book, false);
    TRY(runner_save(run));
    if (self->next.kind == ORDER_NARROW) {
        TRY(ask_for_shortlists(self));
        return narrow(self);
    }
    double began = runner_clock(run) - run->busy_seconds;
    bool is_plain = self->next.kind == ORDER_STEP;
    autotune_status status = carry_out(self);
    if (is_plain)
        self->overhead = fmax(0, runner_clock(run) - run->busy_seconds - began);
    note_failure(self, status == AUTOTUNE_ERROR_WORKLOAD);
    return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
}

/* Chance says which side goes first, so that no rhythm of the batches favours one. */
autotune_status looks_keep_half(looks *self, int64_t step) {
    runner *run = &self->in->run;
    size_t index = self->next.trial;
    trial *of = &self->in->planned.book.trials[index];
    run->book = &self->in->planned.book;
    if (self->pair_halves-- == 2) {
        ledger_begin_era(run->book, false);
        self->last_half = random_unit(&(random_stream){(uint64_t)step}) < 0.5 ? index : BASELINE;
    } else {
        self->last_half = self->last_half == index ? BASELINE : index;
    }
    autotune_status status = keeper_step_in_pair(self->keep, self->last_half);
    bool has_failed = self->last_half == index && self->keep->kept == KEPT_BASELINE;
    if (has_failed && !keeper_has_given_way(self->keep))
        trial_conclude(of, TRIAL_FAILED, "%s", self->keep->reason);
    if (self->keep->kept == KEPT_CANDIDATE && !of->first_kept)
        of->first_kept = step;
    if (has_failed || status != AUTOTUNE_OK)
        self->pair_halves = 0;
    self->failed = NONE;
    return status;
}

/* A block that had no pace beside it says nothing. */
static void screen_again(ledger *book, const effort *how) {
    estimate_update(book, book->block_count - (book->block_count > 0), how);
    for (trial *each = book->trials + 1; each < book->trials + book->trial_count; each++)
        if (trial_is_sound(each) && !each->estimate.is_known && each->block_count &&
            each->block_count < MOST_SCREENINGS)
            each->status = TRIAL_WAITING;
}

autotune_status looks_plan(looks *self, double seconds, bool has_update, bool was_half) {
    plan *planned = &self->in->planned;
    self->spent += seconds;
    if (!has_update && self->failed != NONE)
        trial_conclude(&planned->book.trials[self->failed], self->status_before, "timed");
    self->in->run.book = NULL;
    planned->book.is_open = false;
    self->half_seconds = was_half ? seconds : self->half_seconds;
    if (self->pair_halves == 1)
        return AUTOTUNE_OK;
    screen_again(&planned->book, planned->outlook.how);
    size_t steps = forecast_steps(&planned->outlook, BASELINE, 1);
    self->books->dearness =
        (estimate_block_seconds(&planned->book, BASELINE, steps) + self->overhead + self->restart) /
        self->books->step / 2;
    bool was_over = planned->is_over;
    TRY(choose_order(self));
    if (planned->is_over && !was_over && has_ledger(self) &&
        standing_winner(&planned->book) == NONE && team_is_leader(&self->in->asked.ranks))
        LOG_WARNING("%s: no configuration fits the memory limit, so the baseline trains on",
                    self->in->asked.work.signature);
    return AUTOTUNE_OK;
}

static bool has_had_late_check(const looks *self, const trial *of) {
    const terms *given = &self->in->planned.terms;
    return !given->checks || !given->has_state || of->checked_steps >= LONG_BLOCK ||
           json_equal(of->config, self->seated);
}

static bool is_complete(const looks *self) {
    const plan *planned = &self->in->planned;
    return planned->is_over && !planned->cut_short && !self->in->where.nested_cut_short &&
           (planned->proposes || self->only_retries);
}

autotune_status looks_conclude(looks *self, bool for_the_cache) {
    ledger *book = &self->in->planned.book;
    size_t winner = has_ledger(self) ? standing_winner(book) : NONE;
    if (winner == NONE)
        return AUTOTUNE_OK;
    trial *best = &book->trials[winner];
    bool is_same = json_equal(best->config, self->seated ? self->seated : self->in->asked.baseline);
    if (self->only_retries && is_same && !self->known->is_amended && !self->in->planned.is_over)
        return AUTOTUNE_OK;
    bool waits = for_the_cache && winner != BASELINE && !has_had_late_check(self, best);
    if (waits)
        winner = self->seated ? looks_find(self, self->seated) : BASELINE;
    if (winner == NONE || !trial_is_sound(&book->trials[winner]))
        winner = BASELINE;
    if (trial_is_rejected(&book->trials[winner]))
        return AUTOTUNE_OK;
    /* The next order's trial is marked as running before it has begun. */
    trial *chosen = &book->trials[self->next.trial];
    bool has_not_begun = chosen->status == TRIAL_RUNNING && !chosen->block_count;
    chosen->status = has_not_begun ? TRIAL_WAITING : chosen->status;
    autotune_status status = answer_conclude(self->known, winner, self->spent_earlier + self->spent,
                                             is_complete(self) && !waits);
    chosen->status = has_not_begun ? TRIAL_RUNNING : chosen->status;
    return status;
}
