#include "tuner/plan/plan.h"

#include "base/array.h"
#include "profiler/statistics.h"
#include "tuner/plan/estimate.h"
#include "tuner/plan/proof.h"
#include "tuner/plan/screening.h"
#include "tuner/plan/standing.h"
#include "tuner/plan/twin.h"

#include <math.h>
#include <string.h>

enum { STEPS_OF_A_PROOF = 50, DOZEN = 12 /* steps, that a candidate may always have */ };

static const double narrowing_share = 0.4; /* of the budget, at most */
static const double refining_share = 0.3;
static const double share_before_compiling = 0.25; /* of the time that is left then, at most */

autotune_status plan_open(plan *self, terms given, json_t *baseline, bool is_traced) {
    *self = (plan){given, .defended = NONE, .compiling_seconds = INFINITY, .screened = BASELINE,
                   .unprovable = LEVELS};
    self->outlook = (outlook){&self->book, given.how ? given.how : effort_for(0),
                              .budget_seconds = given.most_seconds};
    self->book.is_traced = is_traced;
    TRY(ledger_add_trial(&self->book, baseline));
    self->book.trials[BASELINE].status = TRIAL_RUNNING;
    return AUTOTUNE_OK;
}

void plan_close(plan *self) {
    refinement_close(&self->refining);
    proposals_close(&self->source);
    ledger_free(&self->book);
    json_decref(self->doubt);
    *self = (plan){0};
}

static double candidate_steps(const plan *self, double step_ms) {
    const terms *given = &self->terms;
    double steps = given->candidate_steps ? (double)given->candidate_steps : INFINITY;
    return given->candidate_seconds > 0 ? fmin(steps, 1e3 * given->candidate_seconds / step_ms)
                                        : steps;
}

static double steps_left(const plan *self, size_t index) {
    double allowed = candidate_steps(self, estimate_step_ms(&self->book, index));
    return fmax(allowed, DOZEN) - (double)self->book.trials[index].spent_steps;
}

/* Half of a candidate's steps are kept for its confirmation. */
static bool may_race(const void *context, size_t index) {
    const plan *self = context;
    return steps_left(self, index) > (double)self->book.trials[index].spent_steps + DOZEN / 2.0;
}

/* No budget binds a recheck until the stored winner's fate is settled. */
static bool is_defending(const plan *self) {
    if (self->defended == NONE)
        return false;
    const trial *of = &self->book.trials[self->defended];
    return !of->is_confirmed && !of->is_tied && !trial_is_rejected(of);
}

/* From the baseline's first block: the budget, and what it affords. */
static void size_up(plan *self) {
    const ledger *book = &self->book;
    outlook *view = &self->outlook;
    double latest[LONG_BLOCK];
    size_t count = size_min(divide_up(book->step_count, 2), LONG_BLOCK);
    memcpy(latest, book->ms + book->step_count - count, count * sizeof *latest);
    double ms = statistics_median(latest, count);
    double step = 1e-3 * ms + book->step_overhead;
    view->budget_seconds =
        fmin(fmax(USUAL_STEPS * step, self->terms.least_seconds), self->terms.most_seconds);
    step += (book->blocks[0].start_seconds + view->idle_seconds / 2) / 4; /* its share of those */
    if (!self->terms.how)
        view->how = effort_for(fmin(view->budget_seconds / step, 10 * candidate_steps(self, ms)));
    view->checkpoints = 0;
    for (size_t c = 0; self->terms.checks && c < CHECKPOINTS; c++)
        if ((self->terms.has_state || !checkpoints[c].needs_state) &&
            (checkpoints[c].is_required || !self->terms.is_live))
            view->checkpoints |= 1U << c;
}

static bool close_pair(const plan *self, order *next) {
    const block *last = &self->book.blocks[self->book.block_count - 1];
    size_t lacking = forecast_steps(&self->outlook, last->trial, 1);
    if (last->trial != BASELINE && trial_is_rejected(&self->book.trials[last->trial]))
        return false;
    lacking -= size_min(lacking, last->count);
    /* The baseline's step in a check may be all warm-up, and a little more makes it a pair. */
    *next = (order){ORDER_STEP, last->trial, TO_CHECK, lacking, .continues = true};
    if (self->book.is_open && last->closes_pair && last[-1].steady && lacking == 1)
        return true;
    if (last->why != TO_CONFIRM || last->closes_pair || !last->may_pair ||
        !trial_is_sound(&self->book.trials[self->paired]))
        return false;
    size_t other = last->trial == BASELINE ? self->paired : BASELINE;
    size_t steps = forecast_steps(&self->outlook, other, self->pair_length);
    *next = (order){ORDER_STEP, other, TO_CONFIRM, steps};
    return true;
}

/* Whether the pacer must run again before another's block can be set against it. */
static bool set_pace(const plan *self, size_t length, order *next) {
    const ledger *book = &self->book;
    size_t since = 0;
    if (self->terms.is_live)
        return false;
    for (size_t b = book->block_count; b-- > 0 && book->blocks[b].era == book->era;) {
        if (book->blocks[b].trial == self->pacer && book->blocks[b].steady)
            return false;
        since += book->blocks[b].steady > 0;
        if (since == self->outlook.how->pace_every)
            break;
    }
    *next = (order){ORDER_STEP, self->pacer, TO_PACE,
                    forecast_steps(&self->outlook, self->pacer, length)};
    return true;
}

static bool race(const plan *self, size_t index, double spare, order *next) {
    const outlook *view = &self->outlook;
    size_t length = forecast_length(view, self->book.trials[index].estimate.samples);
    size_t steps = forecast_steps(view, index, length);
    if (estimate_block_seconds(&self->book, index, steps) > spare)
        return false;
    if (index == self->pacer || !set_pace(self, length, next))
        *next = (order){ORDER_STEP, index, TO_RACE, steps};
    return true;
}

/* One block that looks good may be luck, and one that is wrong would mislead the strategy. */
static bool test_newcomer(plan *self, size_t leader, order *next) {
    const trial *of = &self->book.trials[leader];
    if (self->terms.is_live && !(self->proves_early && standing_is_promising(of)))
        return false;
    bool is_new = leader != BASELINE && of->estimate.samples < 2 && of->block_count < DOZEN;
    if (is_new && self->pacer == BASELINE && !self->book.is_traced && !self->terms.is_live) {
        self->paired = leader;
        *next = proof_open_pair(&self->outlook, leader, &self->pair_length);
        return true;
    }
    if (is_new)
        return race(self, leader, self->left, next);
    self->pacer = leader;
    if (standing_is_clear(of) && self->terms.checks && !of->passed) {
        *next = (order){ORDER_CHECK, leader, TO_CHECK};
        return true;
    }
    return false;
}

static size_t find_trial(const ledger *book, trial_status status) {
    for (size_t i = 0; i < book->trial_count; i++)
        if (book->trials[i].status == status)
            return i;
    return NONE;
}

/* What a winner gains over every switch on can be told only if that was timed. It is not meant to
 * win, so it may use the time that is kept for another leader's proof. */
static autotune_status add_yardstick(plan *self, size_t leader, double *spare) {
    ledger *book = &self->book;
    trial *added = NULL;
    double seconds = estimate_block_seconds(book, BASELINE, 2 * screening_steps(self));
    if (!book->all_on || !self->proposes || leader == NONE || !book->trials[leader].is_confirmed ||
        self->terms.is_live || self->source.compile_seconds || seconds > self->left)
        return AUTOTUNE_OK;
    TRY(proposals_add_all_on(&self->source, book, &added));
    self->at_hand = added ? book->trial_count - 1 : self->at_hand;
    *spare = book->trials[self->at_hand].status == TRIAL_WAITING ? self->left : *spare;
    return AUTOTUNE_OK;
}

/* What a process died in comes last: if it does so again, the other trials are in the cache. */
static autotune_status explore(plan *self, double spent, double spare, order *next, bool *found) {
    ledger *book = &self->book;
    size_t length = screening_length(self);
    double each = estimate_block_seconds(book, BASELINE, screening_steps(self));
    bool has_one_at_hand = book->trials[self->at_hand].status == TRIAL_WAITING;
    size_t index = has_one_at_hand ? self->at_hand : find_trial(book, TRIAL_WAITING);
    if (index == NONE && self->proposes && !self->is_exhausted) {
        double paced = each * (1 + 1 / (double)self->outlook.how->pace_every);
        allowance may = {spare < each ? 0 : (size_t)fmin(ceil(spare / paced), 1e15),
                         fmin(spare - each, self->compiling_seconds), spent > self->late_at};
        TRY(proposals_make(&self->source, book, may, &self->is_exhausted));
        index = find_trial(book, TRIAL_WAITING);
        *next = (order){ORDER_PREPARE};
        if ((*found = index != NONE && self->terms.prepares))
            return AUTOTUNE_OK;
    }
    index = index == NONE ? find_trial(book, TRIAL_POSTPONED) : index;
    self->cut_short = index != NONE || (self->proposes && !self->is_exhausted);
    *found = index != NONE && (each <= spare || index == self->defended);
    if (!*found || set_pace(self, length, next))
        return AUTOTUNE_OK;
    book->trials[index].started_s = spent;
    trial_conclude(&book->trials[index], TRIAL_RUNNING, "begun");
    self->screened = index;
    self->is_proving = false;
    screening_go_on(self, next);
    return AUTOTUNE_OK;
}

/* What rounds as coarsely would only spend the same steps on the same doubt. */
static void strike_unprovable(plan *self) {
    for (trial *each = self->book.trials + 1; each < self->book.trials + self->book.trial_count;
         each++)
        if (each->precision >= self->unprovable && trial_is_sound(each) && !each->is_confirmed)
            trial_conclude(each, TRIAL_UNPROVEN,
                           "it rounds as coarsely as one that could not be checked");
}

static bool strike_for_its_twin(ledger *book, size_t index) {
    size_t twin = index == NONE ? NONE : twin_find(book, index);
    if (twin == NONE || book->trials[twin].status != TRIAL_WRONG)
        return false;
    book->trials[index].is_confirmed = false;
    trial_conclude(
        &book->trials[index], TRIAL_UNPROVEN,
        "its rounding could hide what is wrong with its knobs in the baseline's precision: %s",
        json_string_value(book->trials[twin].reason));
    return true;
}

static void give_up_on(plan *self, trial *of, const char *doubt) {
    trial_conclude(of, TRIAL_UNPROVEN, "%s", doubt ? doubt : "");
    json_decref(self->doubt);
    self->doubt = json_incref(of->reason);
    if (of->precision > self->book.trials[BASELINE].precision)
        self->unprovable = of->precision;
}

/* False once the trial's fate is settled, or cannot be. */
static bool prove(plan *self, size_t index, order *next) {
    trial *of = &self->book.trials[index];
    bool defends = index == self->defended;
    claimant who = {index, defends, defends ? INFINITY : self->left, steps_left(self, index)};
    proof_state state = proof_next(&self->outlook, who, next, &self->pair_length);
    self->paired = index;
    self->is_proving = true;
    self->is_over = state == PROOF_LACKS_TIME;
    self->cut_short |= self->is_over;
    of->is_tied = state == PROOF_TIED;
    of->is_confirmed = state == PROOF_DONE && !of->doubt;
    if (state == PROOF_DONE && of->doubt)
        give_up_on(self, of, json_string_value(of->doubt));
    return state == PROOF_GOES_ON;
}

/* The time beyond what proving the leader needs. If that is out of reach, all of it can go to what
 * a later run will inherit. */
static double spare_seconds(const plan *self, size_t leader) {
    if (leader == NONE || !standing_is_promising(&self->book.trials[leader]) ||
        proof_least_seconds(&self->outlook, leader) > self->left)
        return self->left;
    return self->left - proof_reserve(&self->outlook, leader);
}

/* With nothing left to try: races the leader's rivals, and then proves it. */
static bool contend(plan *self, size_t leader, double spare, order *next) {
    const ledger *book = &self->book;
    double doubts = leader == BASELINE ? effort_for(INFINITY)->doubts : self->outlook.how->doubts;
    size_t rival = standing_challenger(book, leader, doubts, may_race, self);
    bool needs_proof = leader != BASELINE && !book->trials[leader].is_confirmed;
    *next = (order){ORDER_UNTRACE};
    if (book->is_traced && (rival != NONE || needs_proof))
        return true;
    if (rival != NONE && race(self, rival, spare, next))
        return true;
    self->cut_short |= rival != NONE;
    if (needs_proof)
        return prove(self, leader, next);
    size_t twin = twin_find(book, leader);
    self->is_over = twin == NONE || !trial_is_sound(&book->trials[twin]) ||
                    !proof_spare_check(&self->outlook, twin, self->left, next);
    return !self->is_over;
}

/* An heir is timed before anything more is spent on the trial that it may replace. */
static bool awaits_heir(const ledger *book, size_t index) {
    size_t heir = book->trials[index].heir;
    return heir && book->trials[heir].status == TRIAL_WAITING;
}

/* Much has gone into a leader whose parts were searched, so it is secured before others are tried.
 * But pairs need an untraced timer, and the others should have their traces.
 */
static bool is_worth_proving_now(const plan *self, size_t leader) {
    if (leader == NONE || leader == BASELINE || awaits_heir(&self->book, leader) ||
        self->book.is_traced)
        return false;
    const trial *of = &self->book.trials[leader];
    return (self->proves_early || of->parts || of->heir) && !of->is_confirmed &&
           standing_is_clear(of);
}

static bool is_due_for_refining(const plan *self, size_t leader) {
    return self->proposes && refinement_is_due(&self->refining, &self->source, &self->book, leader);
}

/* It leaves a third of the spare time, for timing the heir and checking its first step. */
static autotune_status refine(plan *self, size_t leader, double spent, order *next, bool *found) {
    refining_terms given = {spent, .is_live = self->terms.is_live};
    if (!self->refining.is_open) {
        given.seconds = fmin(refining_share * self->outlook.budget_seconds,
                             2 * spare_seconds(self, leader) / 3);
        TRY(refinement_begin(&self->refining, &self->source, &self->book, leader, given));
    }
    self->is_proving = false;
    return self->refining.is_open
               ? refinement_go_on(&self->refining, &self->source, &self->book, given, next, found)
               : AUTOTUNE_OK;
}

/* A live run first secures the gain that it has. */
static bool is_worth_refining_now(const plan *self, size_t leader) {
    const trial *of = &self->book.trials[leader == NONE ? BASELINE : leader];
    return of != self->book.trials && is_due_for_refining(self, leader) &&
           (self->terms.is_live ? of->is_confirmed : standing_is_promising(of));
}

static size_t find_near_tie(const plan *self, size_t leader) {
    return leader == NONE || !self->proposes || self->terms.is_live
               ? NONE
               : refinement_find_near_tie(&self->refining, &self->source, &self->book, leader);
}

/* Finds an order, or else settles something that brings the end nearer. */
static autotune_status choose(plan *self, double spent, order *next, bool *found) {
    const trial *defender = &self->book.trials[self->defended == NONE ? BASELINE : self->defended];
    if (self->defended != NONE && defender->status != TRIAL_WAITING && !defender->is_confirmed) {
        self->is_over = !trial_is_sound(defender) || defender->is_tied;
        *found = !self->is_over && prove(self, self->defended, next);
        return AUTOTUNE_OK;
    }
    strike_unprovable(self);
    size_t leader = standing_leader(&self->book);
    if (strike_for_its_twin(&self->book, leader) ||
        strike_for_its_twin(&self->book, standing_winner(&self->book)))
        return AUTOTUNE_OK;
    double spare = spare_seconds(self, leader);
    *found = leader != NONE && !self->refining.is_open && !awaits_heir(&self->book, leader) &&
             test_newcomer(self, leader, next);
    if (!*found && (self->refining.is_open || is_worth_refining_now(self, leader)))
        return refine(self, leader, spent, next, found);
    if (!*found && is_worth_proving_now(self, leader)) {
        *found = prove(self, leader, next);
        return AUTOTUNE_OK;
    }
    if (!*found)
        TRY(add_yardstick(self, leader, &spare));
    size_t near_tie = *found ? NONE : find_near_tie(self, leader);
    if (!*found && (near_tie == NONE || spent < self->late_at))
        TRY(explore(self, spent, spare, next, found));
    if (!*found && near_tie != NONE)
        return refine(self, near_tie, spent, next, found);
    self->cut_short |= self->refining.was_hurried;
    if (!*found && leader != NONE && (leader == BASELINE || !self->terms.is_live) &&
        is_due_for_refining(self, leader))
        return refine(self, leader, spent, next, found);
    self->is_over = !*found && leader == NONE;
    *found = *found || (!self->is_over && contend(self, leader, spare, next));
    return AUTOTUNE_OK;
}

static order narrow(plan *self) {
    double kept = STEPS_OF_A_PROOF * (estimate_block_seconds(&self->book, BASELINE, 2) / 2);
    double seconds = fmin((self->left - kept) / 2, narrowing_share * self->outlook.budget_seconds);
    self->has_narrowed = true;
    return (order){ORDER_NARROW, .seconds = fmax(0, seconds)};
}

static void set_terms(const plan *self, order *next) {
    next->probes = self->outlook.how->probes;
    next->is_essential = is_defending(self) || (self->terms.is_a_recheck && !self->has_narrowed);
}

bool plan_go_on(plan *self, double spent_seconds, order *next) {
    ledger *book = &self->book;
    if (self->screened == BASELINE && book->step_count > 1)
        size_up(self);
    estimate_update(book, self->studied, self->outlook.how);
    self->studied = book->block_count - size_min(book->block_count, 1);
    self->left =
        self->outlook.budget_seconds - spent_seconds - estimate_block_seconds(book, self->pacer, 0);
    if (self->has_narrowed && self->late_at == 0)
        self->late_at = spent_seconds + share_before_compiling * self->left;
    bool found = !self->is_over && (screening_go_on(self, next) || close_pair(self, next));
    set_terms(self, next);
    return found;
}

autotune_status plan_next(plan *self, double spent_seconds, order *next) {
    bool found = plan_go_on(self, spent_seconds, next);
    if (!found && !self->has_narrowed) {
        *next = narrow(self);
        found = true;
    }
    while (!found && !self->is_over)
        TRY(choose(self, spent_seconds, next, &found));
    if (!found)
        *next = (order){ORDER_STOP};
    set_terms(self, next);
    return AUTOTUNE_OK;
}

static void take_check(plan *self, trial *of, size_t place, const order_outcome *result) {
    of->passed |= 1U << place;
    if (result->checked_steps > of->checked_steps)
        of->checked_steps = result->checked_steps;
    of->needs_probes |= result->needed_probes;
    self->outlook.idle_seconds = result->idle_seconds;
    if (!result->shows_strength)
        return;
    json_decref(of->doubt);
    of->doubt = result->is_doubted ? json_from_text(result->reason) : NULL;
    if (result->is_doubted && !of->doubt) /* for want of memory */
        of->doubt = json_true();
}

void plan_tell(plan *self, const order *given, const order_outcome *result) {
    trial *of = &self->book.trials[given->trial];
    if (given->kind == ORDER_TIME_PARTS) {
        refinement_tell(&self->refining, result);
        return;
    }
    if (result->status == TRIAL_UNFINISHED) {
        self->is_over = self->cut_short = true;
        if (of->status == TRIAL_RUNNING)
            trial_conclude(of, given->trial == BASELINE ? TRIAL_OK : TRIAL_UNFINISHED,
                           "the budget ran out");
    } else if (result->status == TRIAL_UNPROVEN) {
        give_up_on(self, of, result->reason);
    } else if (result->status != TRIAL_OK) {
        trial_conclude(of, result->status, "%s", result->reason);
    } else if (given->kind == ORDER_CHECK) {
        take_check(self, of, given->checkpoint, result);
    }
    if (trial_is_rejected(of) && self->pacer == given->trial)
        self->pacer = BASELINE;
    if (result->is_unrepeatable) {
        self->is_over = true;
        self->cut_short = false;
    }
}
