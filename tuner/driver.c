#include "tuner/driver.h"

#include "base/log.h"
#include "tuner/plan/estimate.h"
#include "tuner/plan/standing.h"
#include "tuner/records.h"
#include "tuner/run/rehearsal.h"

static const double usual_timeout_steps = 10;

terms driver_terms(const request *asked, const runner *run) {
    const autotune_options *settings = &asked->settings;
    return (terms){.least_seconds = asked->least_seconds,
                   .most_seconds = asked->most_seconds,
                   .checks = !settings->skip_check,
                   .has_state = run->list.state.count > 0,
                   .prepares = asked->work.prepare != NULL,
                   .memory_limit_bytes = settings->memory_limit_bytes,
                   .candidate_steps = settings->candidate_steps,
                   .candidate_seconds = settings->candidate_seconds};
}

static double compile_seconds(void *context, const autotune_config *config) {
    request *asked = context;
    return team_max(&asked->ranks, asked->work.compile_seconds(asked->work.user, config));
}

autotune_status driver_open_proposals(const driver *self, plan *planned) {
    request *asked = self->asked;
    if (asked->work.time_parts)
        space_set_parts_aside(asked->space);
    planned->source = (proposals){asked->space, request_batch_size(asked),
                                  asked->work.compile_seconds ? compile_seconds : NULL, asked};
    TRY(proposals_open(&planned->source, asked->strategy, asked->settings.seed,
                       asked->baseline_point));
    return asked->work.time_parts && space_count_parts(asked->space)
               ? proposals_name_all_on(&planned->source, &planned->book)
               : AUTOTUNE_OK;
}

double driver_timeout_seconds(const request *asked, double step_seconds) {
    double chosen = asked->settings.trial_timeout_seconds;
    return chosen > 0 ? chosen : fmax(USUAL_TIMEOUT_SECONDS, usual_timeout_steps * step_seconds);
}

static void set_limits(const driver *self, const plan *planned, const order *next) {
    progress *where = self->where;
    where->deadline = where->nested_deadline = self->began + planned->outlook.budget_seconds;
    self->run->stop_at = next->is_essential ? 0 : fmax(where->deadline, 1e-9);
    self->run->timeout_seconds =
        driver_timeout_seconds(self->asked, 1e-3 * estimate_step_ms(&planned->book, BASELINE));
}

static bool begins_trial(const ledger *book, const order *next) {
    return next->kind >= ORDER_STEP && next->why == TO_SCREEN &&
           !book->trials[next->trial].block_count;
}

static autotune_status report(const driver *self, plan *planned, const order *next) {
    ledger *book = &planned->book;
    size_t leader = standing_leader(book);
    bool begins = begins_trial(book, next);
    autotune_progress *now = &self->where->now;
    now->phase = !planned->has_narrowed ? "baseline" : planned->is_proving ? "confirm" : "search";
    now->trials = book->trial_count - ledger_count(book, TRIAL_WAITING) - begins;
    now->baseline_ms = estimate_step_ms(book, BASELINE);
    now->best_ms = estimate_step_ms(book, leader == NONE ? BASELINE : leader);
    self->run->asked_at = runner_clock(self->run);
    autotune_status status = progress_report(self->where);
    if (status != AUTOTUNE_OK && begins)
        book->trials[next->trial].status = TRIAL_WAITING;
    return status;
}

static void log_order(const ledger *book, const order *given, size_t first_step) {
    static const char *const purposes[PURPOSES] = {"screened", "paced", "raced", "paired",
                                                   "checked"};
    const trial *of = &book->trials[given->trial];
    char config[512];
    if (given->kind < ORDER_STEP || log_threshold() < LOG_DEBUG)
        return;
    log_line(LOG_DEBUG, "trial %zu: %s in %zu steps, the last of %.4g ms: %s: %s: %s",
             given->trial + 1, purposes[given->why], book->step_count - first_step,
             book->step_count ? book->ms[book->step_count - 1] : 0, trial_status_names[of->status],
             of->reason ? json_string_value(of->reason) : "",
             json_format_pairs(of->config, config, sizeof config));
}

static autotune_status announce(const driver *self, plan *planned, const order *next) {
    TRY(error_raise(&self->asked->space->error));
    set_limits(self, planned, next);
    return next->continues || next->kind == ORDER_NARROW ? AUTOTUNE_OK
                                                         : report(self, planned, next);
}

static autotune_status rehearse(const driver *self, plan *planned, checker *check,
                                const order *next) {
    order_outcome result;
    size_t first_step = planned->book.step_count;
    TRY(self->other ? self->other->carry_out(self->other, planned, next, &result)
                    : rehearsal_carry_out(self->run, check, next, &result));
    plan_tell(planned, next, &result);
    log_order(&planned->book, next, first_step);
    return AUTOTUNE_OK;
}

autotune_status driver_carry_out(const driver *self, plan *planned, checker *check,
                                 const order *next) {
    TRY(announce(self, planned, next));
    return rehearse(self, planned, check, next);
}

static autotune_status follow_orders(const driver *self, plan *planned, checker *check) {
    ledger *book = &planned->book;
    double scale_ms = 0; /* one for all rows, which are saved at different times */
    for (;;) {
        order next;
        TRY(plan_next(planned, runner_clock(self->run) - self->began, &next));
        TRY(announce(self, planned, &next));
        if (next.kind == ORDER_STOP)
            return AUTOTUNE_OK;
        if (next.kind == ORDER_NARROW) {
            scale_ms = estimate_step_ms(book, BASELINE);
            TRY(self->narrow(self->context, next.seconds));
            continue;
        }
        if (self->cache && self->cache->id && begins_trial(book, &next))
            journal_save(self->cache, records_of_trials(book, scale_ms, false));
        TRY(rehearse(self, planned, check, &next));
    }
}

autotune_status driver_run(const driver *self, terms given, plan *planned) {
    if (self->other) {
        given.how = &self->other->how;
        TRY(plan_open(planned, given, json_incref(self->asked->baseline), false));
        return follow_orders(self, planned, NULL);
    }
    runner *run = self->run;
    checker check = {.both.run = run};
    timer_close(&run->timer);
    TRY(timer_open(&run->timer, &run->device));
    if (team_any(run->ranks, !run->timer.kind->traces || given.is_a_recheck))
        TRY(timer_stop_tracing(&run->timer));
    TRY(plan_open(planned, given, json_incref(self->asked->baseline), run->timer.kind->traces));
    TRY(runner_save(run));
    run->book = &planned->book;
    autotune_status status = follow_orders(self, planned, &check);
    guard_end_check(&run->guard);
    checker_close(&check);
    run->book = NULL;
    return status;
}
