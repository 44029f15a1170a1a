#include "tuner/run/rehearsal.h"

#include "base/log.h"

static autotune_status run_steps(runner *run, const order *given) {
    ledger *book = run->book;
    if (!given->continues)
        TRY(runner_start(run,
                         (start){book->trials[given->trial].config, given->trial, given->why}));
    for (size_t until = book->step_count + given->steps; book->is_open && book->step_count < until;)
        TRY(runner_step(run));
    return AUTOTUNE_OK;
}

static autotune_status time_parts(runner *run, const order *given, order_outcome *result) {
    if (!given->continues)
        TRY(runner_start(run, (start){run->book->trials[given->trial].config, NONE}));
    /* A death here is no trial's, though the round may have just the values of one. */
    json_t *suspect =
        json_put(json_shallow_copy(given->config), "(the parts)", json_string("timed"));
    if (!suspect)
        return OUT_OF_MEMORY("a configuration");
    guard_blame(&run->guard, suspect);
    guard_begin_check(&run->guard, suspect);
    autotune_status status = runner_time_parts(run, given->config, given->seconds);
    guard_end_check(&run->guard);
    json_decref(suspect);
    result->parts_ms = run->parts_ms;
    return status;
}

static autotune_status run_check(runner *run, checker *check, const order *given,
                                 order_outcome *result, bool *baseline_failed) {
    double idle_before = runner_clock(run) - run->busy_seconds;
    check->both.runs = 0;
    TRY(checker_run(check, given, result, baseline_failed));
    result->idle_seconds = (runner_clock(run) - run->busy_seconds - idle_before) / check->both.runs;
    return AUTOTUNE_OK;
}

static autotune_status attempt(runner *run, checker *check, const order *given,
                               order_outcome *result) {
    const trial *of = &run->book->trials[given->trial];
    bool baseline_failed = given->trial == BASELINE && given->kind != ORDER_TIME_PARTS;
    bool screens = given->why == TO_SCREEN && given->trial != BASELINE;
    *result = (order_outcome){TRIAL_OK};
    /* Until its first block is over, even a death with no explanation counts against a trial. */
    if (!screens || of->block_count == 0)
        guard_end_check(&run->guard);
    if (screens && of->block_count == 0)
        guard_begin_check(&run->guard, of->config);
    autotune_status status = AUTOTUNE_OK;
    if (given->kind == ORDER_PREPARE)
        status = runner_prepare(run);
    else if (given->kind == ORDER_UNTRACE)
        status = runner_untrace(run);
    else if (given->kind == ORDER_TIME_PARTS)
        status = time_parts(run, given, result);
    else if (given->kind == ORDER_STEP)
        status = run_steps(run, given);
    else
        status = run_check(run, check, given, result, &baseline_failed);
    result->reason = autotune_last_error();
    if (status == AUTOTUNE_ERROR_CANCELLED && run->out_of_time)
        result->status = TRIAL_UNFINISHED;
    else if (status == AUTOTUNE_ERROR_WORKLOAD && baseline_failed)
        return FAIL_WITHIN(status, "%s", "the baseline failed");
    else if (status == AUTOTUNE_ERROR_WORKLOAD)
        result->status = run->timed_out ? TRIAL_TIMEOUT : TRIAL_FAILED;
    else
        return status;
    run->out_of_time = false;
    return AUTOTUNE_OK;
}

static bool has_failed(autotune_status status, const order_outcome *result) {
    return status == AUTOTUNE_ERROR_WORKLOAD ||
           (status == AUTOTUNE_OK &&
            (result->status == TRIAL_FAILED || result->status == TRIAL_WRONG));
}

static autotune_status attempt_with_room(runner *run, checker *check, const order *given,
                                         order_outcome *result) {
    bool was_crowded = run->store.is_crowded;
    autotune_status status = attempt(run, check, given, result);
    if (run->store.is_crowded == was_crowded || !has_failed(status, result))
        return status;
    order again = *given;
    again.continues = false;
    status = attempt(run, check, &again, result);
    run->store.is_crowded = !has_failed(status, result); /* or else memory was not the cause */
    return status;
}

autotune_status rehearsal_carry_out(runner *run, checker *check, const order *given,
                                    order_outcome *result) {
    TRY(attempt_with_room(run, check, given, result));
    bool has_ended = result->status == TRIAL_FAILED || result->status == TRIAL_TIMEOUT;
    if (given->kind == ORDER_TIME_PARTS && has_ended && team_is_leader(run->ranks))
        LOG_WARNING("%s: the search of its parts ends early: %s", run->work.signature,
                    result->reason);
    return AUTOTUNE_OK;
}
