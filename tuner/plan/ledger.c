#include "tuner/plan/ledger.h"

#include "base/array.h"
#include "base/error.h"
#include "base/plain_locale.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

const char *const trial_status_names[] = {
    "waiting", "running",   "ok",      "dropped",    "winner",    "wrong",   "unproven", "failed",
    "timeout", "too-large", "crashed", "unfinished", "postponed", "skipped", NULL};

autotune_status ledger_add_trial(ledger *self, json_t *config) {
    trial *fresh = config ? ARRAY_PUSH(self->trials, self->trial_count) : NULL;
    if (!fresh) {
        json_decref(config);
        return OUT_OF_MEMORY("a trial");
    }
    *fresh = (trial){config, level_of_config(config), .inherited_cost = NAN, .last_block = NONE,
                     .estimate = {.ceiling = INFINITY, .period = 1}};
    return AUTOTUNE_OK;
}

autotune_status ledger_open_block(ledger *self, size_t index, purpose why, double start_seconds) {
    block *fresh = ARRAY_PUSH(self->blocks, self->block_count);
    if (!fresh)
        return OUT_OF_MEMORY("the ledger");
    trial *owner = &self->trials[index];
    const block *last = self->block_count > 1 ? fresh - 1 : NULL;
    *fresh = (block){index, why, self->step_count, 0, owner->last_block, self->era, start_seconds};
    fresh->may_pair = why >= TO_CONFIRM && !self->is_traced;
    fresh->closes_pair = fresh->may_pair && last && last->may_pair && !last->closes_pair &&
                         last->era == self->era && (last->trial == BASELINE) != (index == BASELINE);
    owner->last_block = self->block_count - 1;
    owner->block_count++;
    owner->inherited = false;
    self->is_open = true;
    return AUTOTUNE_OK;
}

autotune_status ledger_add_step(ledger *self, double ms) {
    double *slot = ARRAY_PUSH(self->ms, self->step_count);
    if (!slot)
        return OUT_OF_MEMORY("the ledger");
    block *last = &self->blocks[self->block_count - 1];
    *slot = ms;
    last->count++;
    self->trials[last->trial].spent_steps += last->why != TO_PACE && last->why != TO_CHECK;
    self->trials[last->trial].unsaved = true;
    return AUTOTUNE_OK;
}

void ledger_begin_era(ledger *self, bool is_traced) {
    self->era++;
    self->is_traced = is_traced;
    self->is_open = false;
}

size_t ledger_count(const ledger *self, trial_status status) {
    size_t count = 0;
    for (const trial *each = self->trials; each < self->trials + self->trial_count; each++)
        count += each->status == status;
    return count;
}

void ledger_free(ledger *self) {
    for (size_t i = 0; i < self->trial_count; i++) {
        json_decref(self->trials[i].config);
        json_decref(self->trials[i].reason);
        json_decref(self->trials[i].profile);
        json_decref(self->trials[i].parts);
        json_decref(self->trials[i].doubt);
        json_decref(self->trials[i].inherited_samples);
    }
    json_decref(self->all_on);
    free(self->trials);
    free(self->blocks);
    free(self->ms);
    *self = (ledger){0};
}

bool trial_is_sound(const trial *self) {
    return self->status >= TRIAL_OK && self->status <= TRIAL_WINNER;
}

bool trial_is_in_the_running(const trial *self) {
    return trial_is_sound(self) && self->estimate.is_known && !self->is_tied;
}

bool trial_is_rejected(const trial *self) {
    return self->status >= TRIAL_WRONG && self->status <= TRIAL_CRASHED;
}

void trial_conclude(trial *self, trial_status status, const char *format, ...) {
    char reason[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    locale_t earlier = plain_locale_enter(); /* the reason goes into the cache */
    vsnprintf(reason, sizeof reason, format, arguments);
    plain_locale_leave(earlier);
    va_end(arguments);
    json_decref(self->reason);
    self->reason = json_from_text(reason);
    self->status = status;
    self->unsaved = true;
}
