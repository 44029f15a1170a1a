#include "tuner/trial.h"

#include "base/error.h"

#include <stdarg.h>

bool trial_is_sound(const trial *self) {
    return self->status >= TRIAL_OK && self->status <= TRIAL_WINNER;
}

bool trial_is_rejected(const trial *self) {
    return (self->status >= TRIAL_WRONG && self->status <= TRIAL_TOO_LARGE) ||
           self->status == TRIAL_CRASHED;
}

void trial_conclude(trial *self, trial_status status, const char *format, ...) {
    char reason[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    json_decref(self->reason);
    self->reason = json_from_text(reason);
    self->status = status;
    self->unsaved = true;
}

autotune_status trial_add_samples(trial *self, const char *phase, const double *ms, size_t count) {
    json_t *known = json_object_get(self->samples, phase);
    if (json_array_size(known) >= (size_t)MOST_BLOCKS * LONGEST_BLOCK)
        return AUTOTUNE_OK;
    json_t *list = known ? json_incref(known) : json_array();
    for (size_t i = 0; i < count; i++)
        list = json_push(list, json_real(ms[i]));
    self->unsaved = true;
    return json_object_set_new(self->samples, phase, list) == 0 ? AUTOTUNE_OK
                                                                : OUT_OF_MEMORY("samples");
}

const char *const trial_status_names[] = {
    "running",   "ok",         "dropped", "winner",    "wrong",   "failed", "timeout",
    "too-large", "unfinished", "crashed", "postponed", "skipped", NULL};

json_t *trial_to_json(const trial *self, size_t number) {
    return json_pack("{sI sO ss sO? sb sf so so sO sO?}", "number", (json_int_t)number, "config",
                     self->config, "status", trial_status_names[self->status], "reason",
                     self->reason, "inherited", self->inherited, "started_s", self->started_s,
                     "step_ms", self->cost_ms > 0 ? json_real(self->cost_ms) : json_null(),
                     "peak_bytes", trial_peak_to_json(self), "samples_ms", self->samples, "profile",
                     self->profile);
}

json_t *trial_peak_to_json(const trial *self) {
    return self->peak_bytes ? json_integer((json_int_t)self->peak_bytes) : json_null();
}

void trial_free(trial *self) {
    json_decref(self->config);
    json_decref(self->reason);
    json_decref(self->samples);
    json_decref(self->weak);
    json_decref(self->profile);
}
