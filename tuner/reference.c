#include "tuner/reference.h"

#include "tuner/snapshot.h"

#include <stdlib.h>
#include <string.h>

static int steps_to(const schedule *plan, size_t checkpoint) {
    return plan->steps[checkpoint] - (checkpoint ? plan->steps[checkpoint - 1] : 0);
}

static autotune_status run_to(runner *run, const schedule *plan, size_t checkpoint) {
    int steps = steps_to(plan, checkpoint);
    for (int i = 1; i < steps; i++)
        TRY(runner_step(run));
    if (steps > 1)
        TRY(runner_list(run));
    return runner_checked_step(run);
}

/* A known answer is that of one step from the trainer's own state. */
static autotune_status verify_answer(const reference *self, runner *run, size_t checkpoint) {
    return checkpoint == 0 && self->start == &run->saved ? runner_verify(run) : AUTOTUNE_OK;
}

/* `like` is the first checkpoint's outputs, or NULL while they are being recorded. */
static autotune_status verify_outputs(const buffer_set *live, const buffer_set *like) {
    for (size_t i = 0; i < live->count; i++)
        if (!live->items[i].data && live->items[i].count)
            return FAIL(AUTOTUNE_ERROR_WORKLOAD, "output '%s' is NULL after a step",
                        live->items[i].name);
    for (size_t i = 0; like && (i < like->count || i < live->count); i++) {
        if (i == like->count)
            return FAIL(AUTOTUNE_ERROR_WORKLOAD, "output '%s' is not in the baseline's first list",
                        live->items[i].name);
        const buffer *was = &like->items[i];
        const buffer *is = i < live->count ? &live->items[i] : NULL;
        if (!is || strcmp(is->name, was->name) != 0 || is->count != was->count)
            return FAIL(AUTOTUNE_ERROR_WORKLOAD,
                        "output '%s' (%zu elements) is no longer listed in its place and size",
                        was->name, was->count);
    }
    return AUTOTUNE_OK;
}

/* Otherwise the search could not hand the state back bit for bit. */
static autotune_status verify_apply_kept(const buffer_set *start, const buffer_set *applied) {
    for (size_t i = 0; i < start->count; i++) {
        const buffer *was = &start->items[i];
        if (was->type != AUTOTUNE_BYTES &&
            memcmp(was->data, applied->items[i].data, buffer_size(was)) != 0)
            return FAIL(AUTOTUNE_ERROR_WORKLOAD, "apply changed state '%s'", was->name);
    }
    return AUTOTUNE_OK;
}

static autotune_status set_expectations(reference *self, size_t checkpoint) {
    const buffer_set *outputs = &self->outputs[checkpoint];
    const buffer_set *state = &self->state[checkpoint];
    const buffer_set *before = checkpoint ? &self->state[checkpoint - 1] : self->start;
    if (!self->expected)
        self->expected =
            calloc(CHECKPOINTS * (outputs->count + state->count) + 1, sizeof *self->expected);
    if (!self->expected)
        return OUT_OF_MEMORY("the reference");
    expectation *row = self->expected + checkpoint * self->width;
    size_t width = 0;
    for (size_t i = 0; i < outputs->count; i++)
        row[width++] = (expectation){.after = &outputs->items[i]};
    for (size_t i = 0; i < state->count; i++)
        if (state->items[i].type != AUTOTUNE_BYTES)
            row[width++] = (expectation){&state->items[i], before->items[i].data,
                                         steps_to(&self->plan, checkpoint), 0};
    self->width = width;
    for (size_t i = 0; i < width; i++)
        TRY(expectation_prepare(&row[i]));
    return AUTOTUNE_OK;
}

static autotune_status keep_checkpoint(reference *self, runner *run, size_t checkpoint) {
    TRY(verify_outputs(&run->list.outputs, checkpoint ? &self->outputs[0] : NULL));
    TRY(snapshot_take(&self->outputs[checkpoint], &run->list.outputs, &run->device));
    TRY(snapshot_take_compared(&self->state[checkpoint], &run->list.state, &run->device));
    return set_expectations(self, checkpoint);
}

autotune_status reference_record(reference *self, runner *run, const buffer_set *start,
                                 schedule plan) {
    *self = (reference){.plan = plan, .start = start};
    TRY(runner_start(run, start, run->baseline));
    TRY(snapshot_take_compared(&self->state[0], &run->list.state, &run->device));
    TRY(team_outcome(&run->team, verify_apply_kept(start, &self->state[0])));
    for (size_t c = 0; c < plan.length; c++) {
        autotune_status status = run_to(run, &plan, c);
        if (status == AUTOTUNE_OK)
            status = team_outcome(&run->team, keep_checkpoint(self, run, c));
        if (status == AUTOTUNE_OK)
            status = verify_answer(self, run, c);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "step %d", plan.steps[c]);
    }
    bool changes = false;
    for (size_t i = 0; i < plan.length * self->width; i++)
        changes |= self->expected[i].rms > 0;
    if (team_any(&run->team, changes))
        return AUTOTUNE_OK;
    return FAIL(AUTOTUNE_ERROR_WORKLOAD,
                "it changes nothing that is compared, so any candidate would pass; list the "
                "weights as AUTOTUNE_STATE and the gradients as AUTOTUNE_OUTPUT");
}

void reference_free(reference *self) {
    for (size_t c = 0; c < CHECKPOINTS; c++) {
        snapshot_free(&self->state[c]);
        snapshot_free(&self->outputs[c]);
    }
    free(self->expected);
    *self = (reference){0};
}

static autotune_status measure_checkpoint(const expectation *expected, runner *run,
                                          const buffer_set *before, difference *differences) {
    const autotune_buffers *live = &run->list;
    for (size_t i = 0; i < live->outputs.count; i++)
        TRY(difference_measure(expected++, &live->outputs.items[i], NULL, &run->device,
                               differences++));
    for (size_t i = 0; i < live->state.count; i++)
        if (live->state.items[i].type != AUTOTUNE_BYTES)
            TRY(difference_measure(expected++, &live->state.items[i], before->items[i].data,
                                   &run->device, differences++));
    return AUTOTUNE_OK;
}

autotune_status reference_compare(const reference *self, runner *run, const json_t *config,
                                  const nudge *probe, buffer_set *before, difference *differences,
                                  bool *unlike) {
    *unlike = false;
    TRY(runner_start(run, self->start, config));
    for (size_t c = 0; c < self->plan.length; c++) {
        TRY(snapshot_take(before, &run->list.state, &run->device));
        *unlike = c == 0 && team_any_because(&run->team,
                                             verify_apply_kept(self->start, before) != AUTOTUNE_OK);
        if (*unlike)
            break;
        if (probe) {
            snapshot_perturb(before, probe->size, probe->random);
            TRY(runner_start(run, before, config));
            if (run->work.nudge)
                run->work.nudge(run->work.user, probe->size);
        }
        TRY(run_to(run, &self->plan, c));
        *unlike = team_any_because(
            &run->team, verify_outputs(&run->list.outputs, &self->outputs[0]) != AUTOTUNE_OK);
        if (*unlike)
            break;
        autotune_status status = probe ? AUTOTUNE_OK : verify_answer(self, run, c);
        *unlike = status == AUTOTUNE_ERROR_WORKLOAD && !run->timed_out;
        if (*unlike)
            break;
        TRY(status);
        size_t row = c * self->width;
        TRY(measure_checkpoint(self->expected + row, run, before, differences + row));
    }
    return AUTOTUNE_OK;
}
