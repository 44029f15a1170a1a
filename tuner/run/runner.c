#include "tuner/run/runner.h"

#include "base/array.h"
#include "base/element.h"
#include "base/log.h"
#include "device/cpu.h"
#include "search/config.h"

#include <inttypes.h>
#include <malloc.h>
#include <math.h>
#include <string.h>

enum { POISON = 0xFF /* a NaN in every floating-point type */, MOST_LOST_SAMPLES = 8 };

static const double asking_interval = 0.25; /* seconds */

double runner_clock(const runner *self) {
    return team_clock(self->ranks);
}

static autotune_status verify_same_state(const buffer_set *saved, const buffer_set *now) {
    static const char rule[] = "all state must exist before the search, and keep its size, type "
                               "and order";
    for (size_t i = 0; i < saved->count || i < now->count; i++) {
        if (i == saved->count)
            return INVALID("state '%s' appeared during the search; %s", now->items[i].name, rule);
        const buffer *was = &saved->items[i];
        if (i == now->count)
            return INVALID("state '%s' vanished during the search; %s", was->name, rule);
        const buffer *is = &now->items[i];
        if (strcmp(was->name, is->name) != 0 || was->count != is->count || was->type != is->type)
            return INVALID("state '%s' (%zu %s) became '%s' (%zu %s) during the search; %s",
                           was->name, was->count, element_name(was->type), is->name, is->count,
                           element_name(is->type), rule);
    }
    return AUTOTUNE_OK;
}

autotune_status runner_list(runner *self) {
    if (self->device.kind)
        TRY(self->device.kind->synchronize(&self->device));
    buffers_clear(&self->list);
    self->work.buffers(self->work.user, &self->list);
    TRY(error_raise(&self->list.error));
    return self->has_saved ? verify_same_state(&self->saved.set, &self->list.state) : AUTOTUNE_OK;
}

static bool locate_any(const buffer_set *set, char *name, size_t size) {
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].data && device_locate(set->items[i].data, name, size))
            return true;
    return false;
}

autotune_status runner_open(runner *self, const autotune_options *settings) {
    const autotune_workload *work = &self->work;
    self->memory_limit = settings->memory_limit_bytes;
    self->list.usual =
        (tolerance){settings->atol > 0 || settings->rtol > 0, settings->atol, settings->rtol};
    TRY(runner_list(self));
    char inferred[32] = "cpu";
    if (!work->device && !locate_any(&self->list.state, inferred, sizeof inferred))
        locate_any(&self->list.outputs, inferred, sizeof inferred);
    TRY(device_open(&self->device, work->device ? work->device : inferred, work->stream));
    self->list.on = self->device.kind->locate ? &self->device : NULL;
    /* A rank that ran out of memory would leave the others waiting in their collectives. */
    self->store.keeps_off_device = self->memory_limit > 0 || self->ranks->comm.size > 1;
    self->store.keeps_off_host = self->memory_limit > 0 && !self->list.on;
    return AUTOTUNE_OK;
}

void runner_close(runner *self) {
    timer_close(&self->timer);
    snapshot_free(&self->saved);
    device_close(&self->device);
    buffers_clear(&self->list);
    json_decref(self->applied);
    free(self->parts_ms);
}

/* Also clears the last error. */
static autotune_status permit_callback(runner *self) {
    if (!self->abandoning)
        TRY(team_meet(self->ranks));
    self->out_of_time =
        self->stop_at > 0 && runner_clock(self) + self->start_seconds > self->stop_at;
    autotune_set_error("%s", self->out_of_time ? "the budget ran out" : "");
    return self->out_of_time ? AUTOTUNE_ERROR_CANCELLED : AUTOTUNE_OK;
}

/* The baseline has no limit, since there is nothing to fall back on. Returns the time. */
static double begin_limited(runner *self) {
    bool is_limited = self->applied && self->timeout_seconds > 0;
    guard_limit_time(&self->guard,
                     is_limited ? fmax(self->timeout_seconds - self->limited_seconds, 1e-3) : 0);
    return runner_clock(self);
}

static autotune_status ask_to_go_on(runner *self) {
    self->asked_at = runner_clock(self);
    bool asks = self->may_go_on && !self->abandoning && !self->is_training;
    return asks ? self->may_go_on(self->asker) : AUTOTUNE_OK;
}

/* Any failure of `apply` or a step may be for want of what the snapshots hold on the accelerator.
 */
static int give_way_after(runner *self, int code) {
    kept_error cause = {0};
    if (code == 0 || self->store.borrowed == 0)
        return code;
    error_keep(&cause, AUTOTUNE_ERROR_WORKLOAD);
    self->store.is_crowded = true;
    snapshots_settle(&self->store);
    error_raise(&cause);
    return code;
}

/* The caller has cleared the last error, so a message now is the callback's own. */
static autotune_status callback_outcome(runner *self, const char *callback, int code,
                                        double began) {
    const char *why = autotune_last_error();
    autotune_status status = AUTOTUNE_OK;
    if (code != 0)
        status = FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s returned %d%s%s", callback, code,
                      *why ? ": " : "", why);
    if (!self->abandoning)
        TRY(error_raise(&self->space->error));
    status = team_outcome(self->ranks, status);
    guard_limit_time(&self->guard, 0);
    guard_note_life(&self->guard);
    if (status == AUTOTUNE_ERROR_WORKLOAD) {
        kept_error failure = {0};
        self->has_stepped = false;
        error_keep(&failure, status);
        TRY(ask_to_go_on(self));
        return error_raise(&failure);
    }
    TRY(status);
    self->limited_seconds += runner_clock(self) - began;
    self->timed_out = !self->is_training && self->applied && self->timeout_seconds > 0 &&
                      self->limited_seconds > self->timeout_seconds;
    return self->timed_out
               ? FAIL(AUTOTUNE_ERROR_WORKLOAD, "ran past the trial time-out of %g s, in %s",
                      self->timeout_seconds, callback)
               : AUTOTUNE_OK;
}

autotune_status runner_apply(runner *self, const json_t *config) {
    TRY(permit_callback(self));
    if (self->book)
        self->book->is_open = false;
    json_t *last = self->applied;
    self->applied = json_equal(config, self->baseline) ? NULL : json_incref((json_t *)config);
    json_decref(last);
    self->steps = 0;
    self->limited_seconds = 0;
    self->is_recorded = self->timed_out = self->has_stepped = false;
    guard_blame(&self->guard, self->applied);
    double began = begin_limited(self);
    int code = self->work.apply(self->work.user, &(autotune_config){config, self->space});
    self->apply_failed = team_any(self->ranks, code != 0);
    return callback_outcome(self, "apply", give_way_after(self, code), began);
}

autotune_status runner_prepare(runner *self) {
    TRY(permit_callback(self));
    guard_blame(&self->guard, NULL);
    self->book->is_open = false;
    autotune_config handles[MOST_PREPARED];
    const autotune_config *list[MOST_PREPARED];
    size_t count = 0;
    for (size_t i = 0; i < self->book->trial_count && count < MOST_PREPARED; i++) {
        handles[count] = (autotune_config){self->book->trials[i].config, self->space};
        list[count] = &handles[count];
        count += self->book->trials[i].status == TRIAL_WAITING;
    }
    self->work.prepare(self->work.user, list, count);
    return team_meet(self->ranks);
}

autotune_status runner_untrace(runner *self) {
    if (self->book)
        ledger_begin_era(self->book, false);
    self->is_recorded = false;
    self->lost_samples = 0;
    return timer_stop_tracing(&self->timer);
}

/* A failed `apply` may leave pointers dangling, and only another `apply` may follow it. */
autotune_status runner_list_safely(runner *self) {
    if (self->apply_failed) {
        autotune_status status = runner_apply(self, self->baseline);
        if (self->apply_failed)
            return FAIL_WITHIN(status, "%s", "the baseline failed");
    }
    return runner_list(self);
}

/* The bytes in use on the device, less the search's own copies. What an earlier trial freed, and
 * the allocator kept, must not put this one over the limit. */
static autotune_status sample_memory(runner *self, size_t *bytes) {
    size_t own = snapshots_resident();
    size_t on_host = 0;
    TRY(cpu_device.memory_in_use(NULL, &on_host));
#ifdef __GLIBC__
    if (self->memory_limit && !self->list.on && on_host > own + self->memory_limit &&
        malloc_trim(0))
        TRY(cpu_device.memory_in_use(NULL, &on_host));
#endif
    *bytes = on_host -= size_min(on_host, own);
    if (self->list.on)
        TRY(self->device.kind->memory_in_use(&self->device, bytes));
    *bytes -= size_min(*bytes, self->store.borrowed);
    size_t listed = buffer_set_size(&self->list.state) + buffer_set_size(&self->list.outputs);
    self->store.outputs_bytes = buffer_set_size(&self->list.outputs);
    size_t in_all = size_max(listed, self->list.on ? on_host + *bytes : on_host);
    self->store.job_bytes = size_max(self->store.job_bytes, in_all);
    return AUTOTUNE_OK;
}

autotune_status runner_save(runner *self) {
    size_t in_use = 0;
    if (self->has_saved)
        return AUTOTUNE_OK;
    TRY(runner_list_safely(self));
    TRY(sample_memory(self, &in_use));
    TRY(snapshot_take(&self->saved, &self->store, &self->list.state, true));
    self->has_saved = true;
    return AUTOTUNE_OK;
}

autotune_status runner_start(runner *self, start from) {
    TRY(permit_callback(self));
    snapshots_settle(&self->store);
    double began = runner_clock(self);
    TRY(runner_list_safely(self));
    if (!from.is_in_place)
        TRY(snapshot_restore(from.state ? from.state : &self->saved, from.by, &self->list.state));
    TRY(runner_apply(self, from.config));
    TRY(runner_list(self));
    double seconds = runner_clock(self) - began;
    self->is_recorded = self->book && from.trial != NONE;
    bool may_compile =
        self->applied && !(self->is_recorded && self->book->trials[from.trial].block_count);
    self->start_seconds = may_compile ? self->start_seconds : seconds;
    self->busy_seconds += seconds;
    return self->is_recorded ? ledger_open_block(self->book, from.trial, from.why, seconds)
                             : AUTOTUNE_OK;
}

static autotune_status lose_sample(runner *self) {
    const timer_kind *kind = self->timer.kind;
    if (++self->lost_samples < MOST_LOST_SAMPLES)
        return AUTOTUNE_OK;
    self->lost_samples = 0;
    if (!kind->traces)
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "the %s timer keeps losing its samples", kind->name);
    self->timer_failed = true;
    LOG_WARNING("the %s timer keeps losing its samples, so the search goes on without it",
                kind->name);
    return runner_untrace(self);
}

static autotune_status record_step(runner *self, double ms, double seconds) {
    ledger *book = self->book;
    const block *last = &book->blocks[book->block_count - 1];
    trial *owner = &book->trials[last->trial];
    bool screens = last->why == TO_SCREEN;
    if (screens && self->steps <= 2) {
        size_t bytes = 0;
        TRY(sample_memory(self, &bytes));
        self->store.job_has_run = true;
        owner->peak_bytes =
            size_max(owner->peak_bytes, (size_t)team_max(self->ranks, (double)bytes));
    }
    if (!isfinite(ms))
        return lose_sample(self);
    self->lost_samples = 0;
    double overhead = fmax(0, seconds - 1e-3 * ms); /* a first step's may hold compiling */
    book->step_overhead =
        self->steps > 1 ? (book->step_overhead + overhead) / 2 : book->step_overhead;
    if (screens && self->timer.kind->profile) {
        json_decref(owner->profile);
        owner->profile = self->timer.kind->profile(&self->timer);
    }
    return ledger_add_step(book, ms);
}

void runner_name_step(const runner *self, int64_t step) {
    if (!self->is_training)
        autotune_set_error("step %" PRId64 ": %s", step, autotune_last_error());
}

autotune_status runner_step(runner *self) {
    timer *clock = &self->timer;
    timer_sample sample = {0};
    if (runner_clock(self) > self->asked_at + asking_interval)
        TRY(ask_to_go_on(self));
    TRY(permit_callback(self));
    self->limited_seconds = ++self->steps > 2 ? 0 : self->limited_seconds;
    double began = begin_limited(self);
    TRY(self->is_untimed ? AUTOTUNE_OK : clock->kind->begin(clock));
    int code = self->work.step(self->work.user);
    self->has_stepped = code == 0;
    TRY(self->is_untimed ? AUTOTUNE_OK : clock->kind->end(clock, &sample));
    autotune_status status = callback_outcome(self, "step", give_way_after(self, code), began);
    if (status == AUTOTUNE_ERROR_WORKLOAD)
        runner_name_step(self, self->steps);
    if (status != AUTOTUNE_OK || self->is_untimed)
        return status;
    double ms = team_max(self->ranks, sample.ms > 0 ? sample.ms : INFINITY);
    double seconds = runner_clock(self) - began;
    self->busy_seconds += seconds;
    self->step_seconds = isfinite(ms) ? 1e-3 * ms : seconds;
    self->stepping_seconds += self->step_seconds;
    return self->is_recorded ? record_step(self, ms, seconds) : AUTOTUNE_OK;
}

autotune_status runner_time_parts(runner *self, const json_t *config, double seconds) {
    size_t count = space_count_parts(self->space);
    free(self->parts_ms);
    self->parts_ms = calloc(count, sizeof *self->parts_ms);
    if (!self->parts_ms)
        return OUT_OF_MEMORY("the parts' times");
    if (runner_clock(self) > self->asked_at + asking_interval)
        TRY(ask_to_go_on(self));
    TRY(permit_callback(self));
    json_decref(self->applied);
    self->applied = json_incref((json_t *)config);
    self->limited_seconds = 0;
    seconds = self->timeout_seconds > 0 ? fmin(seconds, self->timeout_seconds / 2) : seconds;
    double began = begin_limited(self);
    int code = self->work.time_parts(self->work.user, &(autotune_config){config, self->space},
                                     seconds, self->parts_ms);
    TRY(self->device.kind->synchronize(&self->device));
    TRY(callback_outcome(self, "time_parts", give_way_after(self, code), began));
    for (size_t i = 0; i < count; i++)
        self->parts_ms[i] = team_max(self->ranks, self->parts_ms[i] > 0 ? self->parts_ms[i] : 0);
    self->busy_seconds += runner_clock(self) - began;
    return AUTOTUNE_OK;
}

static autotune_status fill_written_buffers(runner *self, int byte) {
    TRY(snapshot_fill(&self->list.outputs, byte));
    return snapshot_fill(&self->list.scratch, byte);
}

autotune_status runner_clear_poison(runner *self) {
    bool was_poisoned = self->poisoned;
    self->poisoned = false;
    return was_poisoned ? fill_written_buffers(self, 0) : AUTOTUNE_OK;
}

autotune_status runner_checked_step(runner *self) {
    if (self->steps)
        TRY(runner_list(self));
    self->poisoned = true;
    TRY(fill_written_buffers(self, POISON));
    TRY(runner_step(self));
    return runner_list(self);
}

autotune_status runner_verify(runner *self) {
    if (!self->work.verify)
        return AUTOTUNE_OK;
    TRY(permit_callback(self));
    double began = begin_limited(self);
    return callback_outcome(self, "verify", self->work.verify(self->work.user), began);
}

/* Goes on past a list that has changed, to give back all that it can. If even the baseline cannot
 * be applied, the state is written where it was last listed: there is nowhere else to put it. */
static autotune_status give_back(runner *self) {
    kept_error first = {0};
    error_keep(&first, runner_list_safely(self));
    error_keep(&first, snapshot_restore(&self->saved, (nudge){0}, &self->list.state));
    if (!self->apply_failed)
        error_keep(&first, runner_clear_poison(self));
    return error_raise(&first);
}

autotune_status runner_finish(runner *self, const json_t *config) {
    kept_error first = {0};
    self->stop_at = self->timeout_seconds = 0;
    if (self->has_saved)
        error_keep(&first, give_back(self));
    error_keep(&first, runner_apply(self, config));
    error_keep(&first, self->device.kind->synchronize(&self->device));
    if (first.status != AUTOTUNE_ERROR_DEVICE)
        guard_blame(&self->guard, NULL);
    return error_raise(&first);
}
