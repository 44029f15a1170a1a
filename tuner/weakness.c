#include "tuner/weakness.h"

#include <stdio.h>

/* Limits are three times the probes' error, so beyond this they admit half of a buffer's norm. */
static const double far_off = 1.0 / 6;
/* Of the compared elements. Tensors that hold only noise always stray, but they are few. */
static const double telling_share = 0.2;

/* The largest buffer that the first step left far off, if many elements are in such buffers. */
static const char *largest_stray(const checker *self, const difference *run) {
    const buffer *largest = NULL;
    double compared = 0;
    double strayed = 0;
    for (size_t i = 0; i < self->truth.width; i++) {
        const buffer *item = self->truth.expected[i].after;
        if (item->tolerance.set || item->type == AUTOTUNE_BYTES || run[i].expected_norm == 0)
            continue;
        compared += (double)item->count;
        if (run[i].error < far_off * run[i].expected_norm)
            continue;
        strayed += (double)item->count;
        if (!largest || item->count > largest->count)
            largest = item;
    }
    return largest && strayed >= telling_share * compared ? largest->name : NULL;
}

autotune_status weakness_test_repeatability(checker *self) {
    runner *run = self->run;
    if (!team_any(&run->team, largest_stray(self, self->probe_run) != NULL))
        return AUTOTUNE_OK;
    bool unlike = false;
    autotune_status status = reference_compare(&self->truth, run, run->baseline, NULL,
                                               &self->before, self->probe_run, &unlike);
    if (status == AUTOTUNE_OK && !unlike)
        self->unrepeatable = largest_stray(self, self->probe_run);
    return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
}

void weakness_describe(const checker *self, const hearing *h, verdict *result) {
    double limit = 0;
    const char *weakest = rules_weakest(h, &limit);
    if (self->unrepeatable)
        snprintf(result->weak, sizeof result->weak,
                 "the baseline gives another '%.100s' each time, so a wrong candidate may pass; "
                 "list all state that a step reads, such as moments and random generators",
                 self->unrepeatable);
    else if (weakest)
        snprintf(result->weak, sizeof result->weak,
                 "rounding alone moves '%.100s' so much that an error of %.0f%% in it would "
                 "pass; a deep network in 16 bits does this",
                 weakest, 100 * limit);
    else if (self->truth.outputs[0].count == 0)
        snprintf(result->weak, sizeof result->weak,
                 "no output is listed, and an update alone can hide a mis-scaled gradient");
}
