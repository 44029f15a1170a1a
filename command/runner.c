#include "command/runner.h"

#include "base/array.h"
#include "command/fingerprint.h"

#include <math.h>
#include <sys/stat.h>

enum {
    RUNS_IN_A_BUDGET = 40,   /* at least, so that slow steps make for short runs */
    BUILDS_IN_A_BUDGET = 20, /* that the usual one has room for, beside its runs */
    SLOWEST = 10,            /* times the baseline's step, run or build: more is a hang */
    PUT_OFF = 12             /* blocks, for which the leader's turn waits if it needs a build */
};

/* Of the time that a candidate always has for a step, which goes by the budget. */
static const double shortest_timeout = 2, longest_timeout = 60;

static const effort effort_of_runs = {.first_block = FEWEST_REPEATS,
                                      .longest_block = 4,
                                      .longest_period = 1,
                                      .pace_every = 2,
                                      .doubts = 2,
                                      .fewest_pairs = 3,
                                      .checks_all = true};

static autotune_status may_go_on(void *asker) {
    job_runner *self = asker;
    futimens(claim_file(&self->held->watch.claim), NULL); /* a sign of life, for those who wait */
    TRY(progress_report(&self->held->where));
    self->is_out_of_time = runner_clock(&self->held->run) > self->stop_at;
    return self->is_out_of_time ? FAIL(AUTOTUNE_ERROR_CANCELLED, "the budget ran out")
                                : AUTOTUNE_OK;
}

static execution without_limits(job_runner *self) {
    return (execution){"it", .most_seconds = INFINITY, .most_seconds_a_step = INFINITY,
                       .may_go_on = may_go_on, .asker = self};
}

static autotune_status identify(job_runner *self, const json_t *config) {
    char **words = job_words(self->of, config);
    if (!words)
        return OUT_OF_MEMORY("a command");
    fingerprint_take(words, self->of->build, self->held->identity);
    job_free_words(words);
    return AUTOTUNE_OK;
}

autotune_status job_runner_settle(job_runner *self, const json_t *config) {
    execution limits = without_limits(self);
    self->stop_at = INFINITY;
    self->held->where.now.phase = BUILD_PHASE;
    TRY(builder_build(&self->builds, config, &limits));
    return identify(self, config);
}

/* A budget that the user set is already at its most. */
static void extend_budget(plan *planned, double seconds) {
    terms *given = &planned->terms;
    given->least_seconds = fmin(given->least_seconds + seconds, given->most_seconds);
    planned->outlook.budget_seconds =
        fmin(planned->outlook.budget_seconds + seconds, given->most_seconds);
}

static autotune_status build(job_runner *self, plan *planned, size_t index, trial_status *status) {
    double chosen = self->held->asked.settings.trial_timeout_seconds;
    double longest = self->builds.longest_seconds;
    execution limits = without_limits(self);
    if (index != BASELINE)
        limits.most_seconds =
            fmax(SLOWEST * longest, chosen > 0 ? chosen : planned->terms.most_seconds / 4);
    autotune_status outcome =
        builder_build(&self->builds, planned->book.trials[index].config, &limits);
    *status = limits.status;
    extend_budget(planned, BUILDS_IN_A_BUDGET * (self->builds.longest_seconds - longest));
    return outcome;
}

/* Without a pattern for the time, the whole run is one step. */
static void limit_run(const job_runner *self, const plan *planned, size_t index, execution *run) {
    double chosen = self->held->asked.settings.trial_timeout_seconds;
    double least = fmax(shortest_timeout, fmin(planned->terms.most_seconds / 20, longest_timeout));
    if (chosen > 0)
        run->most_seconds_a_step = chosen;
    else if (index != BASELINE)
        run->most_seconds_a_step = fmax(SLOWEST * self->step_seconds, least);
    else if (self->of->time)
        run->most_seconds_a_step = fmax(SLOWEST * self->step_seconds, USUAL_TIMEOUT_SECONDS);
    if (index == BASELINE)
        return;
    run->most_seconds = SLOWEST * self->run_seconds + run->most_seconds_a_step;
    run->grace_seconds =
        chosen > 0 ? 0 : fmin(planned->terms.most_seconds / 4, USUAL_TIMEOUT_SECONDS);
}

static autotune_status run_once(job_runner *self, plan *planned, size_t index, execution *run) {
    char **words = job_words(self->of, planned->book.trials[index].config);
    if (!words)
        return OUT_OF_MEMORY("a command");
    run->words = words;
    run->variables = planned->book.trials[index].config;
    limit_run(self, planned, index, run);
    reader_listen(&self->reads, run);
    autotune_status status = execution_run(run);
    job_free_words(words);
    if (index == BASELINE)
        self->step_seconds = fmax(self->step_seconds, run->longest_step);
    if (run->status == TRIAL_TIMEOUT)
        extend_budget(planned, run->how.seconds);
    return status;
}

static void learn_baseline(job_runner *self, plan *planned, double seconds, double ms) {
    double allowed = self->held->asked.settings.candidate_seconds;
    self->run_seconds = fmax(self->run_seconds, seconds);
    planned->book.step_overhead = fmax(0, seconds - 1e-3 * ms);
    planned->terms.candidate_seconds = allowed * 1e-3 * ms / seconds; /* of the steps alone */
    judge_learn(&self->check);
    if (!planned->has_narrowed)
        self->base.how.first_block = judge_wanted_repeats(&self->check);
}

/* Pairs take turns to go first, so each costs one build. It is put down to the candidate, whether
 * or not this block needed it, since forecasts go by a trial's last block. */
static autotune_status open_block(job_runner *self, ledger *book, const order *given) {
    bool has_own_build = !builder_is_ready(&self->builds, book->trials[BASELINE].config);
    return ledger_open_block(book, given->trial, given->why,
                             has_own_build ? self->builds.latest_seconds : 0);
}

static autotune_status add_run(job_runner *self, plan *planned, const order *given,
                               bool opens_block, order_outcome *result) {
    ledger *book = &planned->book;
    trial *of = &book->trials[given->trial];
    execution run = without_limits(self);
    double began = runner_clock(&self->held->run);
    autotune_status status = run_once(self, planned, given->trial, &run);
    result->status = run.status;
    TRY(status);
    double ms = self->of->time ? reader_step_ms(&self->reads) : 1e3 * run.how.seconds;
    if (opens_block)
        TRY(open_block(self, book, given));
    TRY(ledger_add_step(book, ms));
    of->peak_bytes = size_max(of->peak_bytes, run.how.peak_bytes);
    if (given->trial == BASELINE)
        learn_baseline(self, planned, runner_clock(&self->held->run) - began, ms);
    else if (planned->terms.checks &&
             !judge_accepts(&self->check, level_coarser(of->precision, book->trials->precision)))
        result->status = TRIAL_WRONG;
    of->passed = ~0U;
    of->checked_steps = planned->terms.checks ? (int)judge_count_values(&self->check) : 0;
    return result->status == TRIAL_OK ? AUTOTUNE_OK : AUTOTUNE_ERROR_WORKLOAD;
}

static autotune_status run_block(job_runner *self, plan *planned, const order *given,
                                 order_outcome *result) {
    const session *held = self->held;
    double origin =
        given->is_essential ? INFINITY : held->where.deadline - planned->outlook.budget_seconds;
    self->stop_at = origin + planned->terms.most_seconds; /* the usual budget grows with a build */
    TRY(build(self, planned, given->trial, &result->status));
    if (planned->book.block_count == 0) {
        judge_forget(&self->check);
        TRY(identify(self, held->asked.baseline));
    }
    self->stop_at = origin + planned->outlook.budget_seconds;
    for (size_t i = 0; i < size_max(given->steps, 1); i++)
        TRY(add_run(self, planned, given, i == 0 && !given->continues, result));
    return AUTOTUNE_OK;
}

/* All that can run on what is built goes first, and the leader sets the pace less often. */
static void spare_builds(job_runner *self, plan *planned) {
    const ledger *book = &planned->book;
    planned->at_hand = BASELINE;
    for (size_t i = book->trial_count; i-- > 1 && !planned->terms.is_a_recheck;)
        if (book->trials[i].status == TRIAL_WAITING &&
            builder_is_ready(&self->builds, book->trials[i].config))
            planned->at_hand = i;
    bool puts_off = ledger_count(book, TRIAL_WAITING) > 0 &&
                    !builder_is_ready(&self->builds, book->trials[planned->pacer].config);
    self->base.how.pace_every = puts_off ? PUT_OFF : effort_of_runs.pace_every;
}

static void give_notice(job_runner *self) {
    if (!self->has_spoken)
        log_line(LOG_INFO,
                 "the command will be run many times%s, so it should not write over anything that "
                 "you want to keep",
                 self->of->time ? " and stopped early" : ", and may be stopped early");
    self->has_spoken = true;
}

static autotune_status carry_out(other_runner *base, plan *planned, const order *given,
                                 order_outcome *result) {
    job_runner *self = (job_runner *)base;
    const ledger *book = &planned->book;
    autotune_status status = AUTOTUNE_OK;
    *result = (order_outcome){TRIAL_OK};
    give_notice(self);
    if (given->trial != BASELINE && planned->terms.checks &&
        book->trials->block_count == book->block_count && !judge_can_tell(&self->check))
        *result = (order_outcome){TRIAL_UNPROVEN, .is_unrepeatable = true};
    else if (given->kind >= ORDER_STEP)
        status = run_block(self, planned, given, result);
    result->reason = autotune_last_error();
    spare_builds(self, planned);
    if (status == AUTOTUNE_ERROR_WORKLOAD && given->trial == BASELINE)
        return FAIL_WITHIN(status, "%s", "the baseline failed");
    if (status != AUTOTUNE_ERROR_CANCELLED || !self->is_out_of_time)
        return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
    if (book->step_count == 0)
        return FAIL(AUTOTUNE_ERROR_WORKLOAD,
                    "the budget ran out before the baseline's first run was done; give a larger "
                    "--budget, or a --time that matches its steps");
    result->status = TRIAL_UNFINISHED;
    return AUTOTUNE_OK;
}

autotune_status job_runner_open(job_runner *self, const job *of, session *held) {
    const request *asked = &held->asked;
    self->base = (other_runner){effort_of_runs, carry_out};
    if (!of->build) /* with no build to share, neighbouring runs make the best pairs */
        self->base.how.longest_block = 1;
    self->of = of;
    self->held = held;
    self->builds = (builder){of, asked->baseline};
    self->reads.of = of;
    self->reads.share_seconds = asked->most_seconds / RUNS_IN_A_BUDGET;
    self->reads.patience_seconds = asked->least_seconds / 10;
    self->check.reads = &self->reads;
    self->check.own = held->run.list.usual;
    return reader_open(&self->reads);
}

void job_runner_close(job_runner *self) {
    builder_close(&self->builds);
    reader_close(&self->reads);
}
