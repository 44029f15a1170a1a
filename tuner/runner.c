#include "tuner/runner.h"

#include "base/array.h"
#include "base/element.h"
#include "search/config.h"
#include "tuner/snapshot.h"

#include <malloc.h>
#include <math.h>
#include <string.h>

enum { POISON = 0xFF /* a NaN in every floating-point type */, MOST_LOST_SAMPLES = 8 };

double runner_clock(const runner *self) {
    return team_clock(&self->team);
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
    return self->has_saved ? verify_same_state(&self->saved, &self->list.state) : AUTOTUNE_OK;
}

static bool locate_any(const buffer_set *set, char *name, size_t size) {
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].data && device_locate(set->items[i].data, name, size))
            return true;
    return false;
}

autotune_status runner_open(runner *self, const autotune_workload *work,
                            const autotune_options *settings, const json_t *baseline) {
    self->work = *work;
    self->baseline = baseline;
    self->memory_limit = settings->memory_limit_bytes;
    self->list.usual =
        (tolerance){settings->atol > 0 || settings->rtol > 0, settings->atol, settings->rtol};
    TRY(runner_list(self));
    char inferred[32] = "cpu";
    if (!work->device && !locate_any(&self->list.state, inferred, sizeof inferred))
        locate_any(&self->list.outputs, inferred, sizeof inferred);
    return device_open(&self->device, work->device ? work->device : inferred, work->stream);
}

void runner_close(runner *self) {
    timer_close(&self->timer);
    device_close(&self->device);
    buffers_clear(&self->list);
    snapshot_free(&self->saved);
}

void runner_limit_time(runner *self, double seconds) {
    self->timeout_seconds = seconds;
    self->limited_at = runner_clock(self);
    self->timed_out = false;
    guard_limit_time(&self->guard, seconds);
}

/* Also clears the last error. */
static autotune_status permit_callback(runner *self) {
    if (!self->abandoning)
        TRY(team_meet(&self->team));
    double finish = self->finish_seconds > 0 ? self->finish_seconds : self->start_seconds;
    self->out_of_time = self->stop_at > 0 && runner_clock(self) + finish > self->stop_at;
    autotune_set_error("%s", self->out_of_time ? "the budget ran out" : "");
    return self->out_of_time ? AUTOTUNE_ERROR_CANCELLED : AUTOTUNE_OK;
}

/* The caller has cleared the last error, so a message now is the callback's own. */
static autotune_status callback_outcome(runner *self, const char *callback, int code) {
    const char *why = autotune_last_error();
    autotune_status status = AUTOTUNE_OK;
    if (code != 0)
        status = FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s returned %d%s%s", callback, code,
                      *why ? ": " : "", why);
    status = team_outcome(&self->team, status);
    guard_note_life(&self->guard);
    if (status == AUTOTUNE_ERROR_WORKLOAD && self->may_go_on && !self->abandoning) {
        kept_error failure = {0};
        error_keep(&failure, status);
        TRY(self->may_go_on(self->asker));
        return error_raise(&failure);
    }
    TRY(status);
    if (self->timeout_seconds == 0 ||
        runner_clock(self) - self->limited_at <= self->timeout_seconds)
        return AUTOTUNE_OK;
    self->timed_out = true;
    return FAIL(AUTOTUNE_ERROR_WORKLOAD, "ran past the trial time-out of %g s, in %s",
                self->timeout_seconds, callback);
}

autotune_status runner_apply(runner *self, const json_t *config) {
    TRY(permit_callback(self));
    guard_blame(&self->guard, json_equal(config, self->baseline) ? NULL : config);
    int code = self->work.apply(self->work.user, &(autotune_config){config});
    self->apply_failed = team_any(&self->team, code != 0);
    return callback_outcome(self, "apply", code);
}

autotune_status runner_prepare(runner *self, const json_t *configs) {
    runner_limit_time(self, 0);
    TRY(permit_callback(self));
    guard_blame(&self->guard, NULL);
    autotune_config handles[MOST_PREPARED];
    const autotune_config *list[MOST_PREPARED];
    size_t count = json_array_size(configs);
    for (size_t i = 0; i < count; i++) {
        handles[i] = (autotune_config){json_array_get(configs, i)};
        list[i] = &handles[i];
    }
    self->work.prepare(self->work.user, list, count);
    return team_meet(&self->team);
}

/* A failed `apply` may leave pointers dangling, and only another `apply` may follow it. */
static autotune_status list_safely(runner *self) {
    if (self->apply_failed) {
        autotune_status status = runner_apply(self, self->baseline);
        if (self->apply_failed)
            return FAIL_WITHIN(status, "%s", "the baseline failed");
    }
    return runner_list(self);
}

autotune_status runner_save(runner *self) {
    if (self->has_saved)
        return AUTOTUNE_OK;
    TRY(list_safely(self));
    TRY(snapshot_take(&self->saved, &self->list.state, &self->device));
    self->has_saved = true;
    return AUTOTUNE_OK;
}

autotune_status runner_start(runner *self, const buffer_set *state, const json_t *config) {
    double began = runner_clock(self);
    TRY(permit_callback(self));
    TRY(list_safely(self));
    TRY(snapshot_restore(state, &self->list.state, &self->device));
    TRY(runner_apply(self, config));
    TRY(runner_list(self));
    self->start_seconds = runner_clock(self) - began;
    return AUTOTUNE_OK;
}

static autotune_status fill_written_buffers(runner *self, int byte) {
    const buffer_set *sets[] = {&self->list.outputs, &self->list.scratch};
    for (size_t s = 0; s < 2; s++) {
        for (size_t i = 0; i < sets[s]->count; i++) {
            const buffer *item = &sets[s]->items[i];
            if (item->data)
                TRY(self->device.kind->fill(&self->device, item->data, byte, buffer_size(item)));
        }
    }
    return AUTOTUNE_OK;
}

autotune_status runner_step(runner *self) {
    TRY(permit_callback(self));
    return callback_outcome(self, "step", self->work.step(self->work.user));
}

autotune_status runner_verify(runner *self) {
    if (!self->work.verify)
        return AUTOTUNE_OK;
    TRY(permit_callback(self));
    return callback_outcome(self, "verify", self->work.verify(self->work.user));
}

void runner_watch(runner *self) {
    self->watch = (watch){.steps_left = WATCHED_STEPS};
}

/* What an earlier trial freed, and the allocator kept, must not put this one over the limit. */
static autotune_status sample_host_memory(runner *self, size_t *bytes) {
    size_t own =
        buffer_set_size(&self->saved) + (self->own_bytes ? self->own_bytes(self->owner) : 0);
    TRY(self->device.kind->memory_in_use(&self->device, bytes));
#ifdef __GLIBC__
    if (self->memory_limit && *bytes > own + self->memory_limit && malloc_trim(0))
        TRY(self->device.kind->memory_in_use(&self->device, bytes));
#endif
    *bytes -= size_min(*bytes, own);
    return AUTOTUNE_OK;
}

autotune_status runner_sample_memory(runner *self, size_t *peak) {
    size_t bytes = 0;
    bool on_host = !self->device.kind->locate;
    TRY(on_host ? sample_host_memory(self, &bytes)
                : self->device.kind->memory_in_use(&self->device, &bytes));
    *peak = size_max(*peak, (size_t)team_max(&self->team, (double)bytes));
    return AUTOTUNE_OK;
}

autotune_status runner_checked_step(runner *self) {
    self->poisoned = true;
    TRY(fill_written_buffers(self, POISON));
    TRY(team_meet(&self->team)); /* which winds the clock */
    double began = runner_clock(self);
    TRY(runner_step(self));
    TRY(runner_list(self));
    watch *seen = &self->watch;
    if (seen->steps_left == 0)
        return AUTOTUNE_OK;
    seen->steps_left--;
    seen->ms[seen->step_count++] = 1e3 * (runner_clock(self) - began);
    return runner_sample_memory(self, &seen->peak_bytes);
}

autotune_status runner_timed_step(runner *self, double *ms) {
    timer *clock = &self->timer;
    for (int attempt = 0; attempt < MOST_LOST_SAMPLES; attempt++) {
        timer_sample sample = {0};
        TRY(permit_callback(self));
        TRY(clock->kind->begin(clock));
        int code = self->work.step(self->work.user);
        TRY(clock->kind->end(clock, &sample));
        TRY(callback_outcome(self, "step", code));
        *ms = team_max(&self->team, sample.ms > 0 ? sample.ms : INFINITY);
        if (isfinite(*ms))
            return AUTOTUNE_OK;
    }
    self->timer_failed = clock->kind->traces;
    return FAIL(self->timer_failed ? AUTOTUNE_ERROR_DEVICE : AUTOTUNE_ERROR_WORKLOAD,
                "the %s timer keeps losing its samples", clock->kind->name);
}

/* Goes on past a list that has changed, to give back all that it can. If even the baseline cannot
 * be applied, the state is written where it was last listed: there is nowhere else to put it. */
static autotune_status give_back(runner *self) {
    kept_error first = {0};
    error_keep(&first, list_safely(self));
    error_keep(&first, snapshot_restore(&self->saved, &self->list.state, &self->device));
    if (self->poisoned && !self->apply_failed)
        error_keep(&first, fill_written_buffers(self, 0));
    return error_raise(&first);
}

autotune_status runner_finish(runner *self, const json_t *config) {
    kept_error first = {0};
    runner_limit_time(self, 0);
    self->stop_at = 0;
    if (self->has_saved)
        error_keep(&first, give_back(self));
    error_keep(&first, runner_apply(self, config));
    error_keep(&first, self->device.kind->synchronize(&self->device));
    if (first.status != AUTOTUNE_ERROR_DEVICE)
        guard_blame(&self->guard, NULL);
    return error_raise(&first);
}
