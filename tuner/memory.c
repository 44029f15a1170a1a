/* memory.c - the memory limit. */
#include "tuner/search.h"

static const double mebibyte = 1 << 20;

static size_t reference_size(const reference *truth) {
    size_t size = 0;
    for (size_t c = 0; c < CHECKPOINTS; c++)
        size += buffer_set_size(&truth->state[c]) + buffer_set_size(&truth->outputs[c]);
    return size;
}

static size_t checker_size(const void *owner) {
    const checker *self = owner;
    return reference_size(&self->truth) + reference_size(&self->other_truth) +
           buffer_set_size(&self->other_start) + buffer_set_size(&self->before);
}

void search_discount_checker(search *self) {
    self->run.own_bytes = checker_size;
    self->run.owner = &self->checker;
}

bool search_fits_memory(const search *self, size_t index) {
    uint64_t limit = self->settings.memory_limit_bytes;
    return limit == 0 || self->trials[index].peak_bytes <= limit;
}

void search_enforce_memory(search *self, size_t index) {
    if (index != BASELINE && !search_fits_memory(self, index))
        trial_conclude(&self->trials[index], TRIAL_TOO_LARGE,
                       "its peak of %.1f MiB is over the memory limit of %.1f MiB",
                       (double)self->trials[index].peak_bytes / mebibyte,
                       (double)self->settings.memory_limit_bytes / mebibyte);
}

autotune_status search_fail_for_memory(const search *self) {
    size_t least = self->trials[BASELINE].peak_bytes;
    for (size_t i = 0; i < self->trial_count; i++)
        if (self->trials[i].status == TRIAL_TOO_LARGE && self->trials[i].peak_bytes < least)
            least = self->trials[i].peak_bytes;
    return FAIL(AUTOTUNE_ERROR_MEMORY,
                "no configuration %sfits the memory limit of %.1f MiB; the smallest needs %.1f MiB",
                self->cut_short ? "that the budget reached " : "",
                (double)self->settings.memory_limit_bytes / mebibyte, (double)least / mebibyte);
}
