#include "tuner/request.h"

#include "base/array.h"
#include "base/sized.h"
#include "base/text.h"
#include "search/config.h"
#include "tuner/settings.h"

#include <stdlib.h>

static const double usual_least_seconds = 60, usual_most_seconds = 1800;

static autotune_status read_workload(autotune_workload *work, const autotune_workload *given) {
    if (!given)
        return INVALID("the workload is NULL");
    TRY(sized_read(work, sizeof *work, given, "autotune_workload"));
    const struct {
        const char *name;
        bool present;
    } required[] = {{"signature", work->signature && *work->signature},
                    {"space", work->space},
                    {"apply", work->apply},
                    {"step", work->step},
                    {"buffers", work->buffers}};
    for (size_t i = 0; i < sizeof required / sizeof *required; i++)
        if (!required[i].present)
            return INVALID("workload.%s is missing", required[i].name);
    return AUTOTUNE_OK;
}

static void agree_on_times(request *self) {
    autotune_options *settings = &self->settings;
    team *ranks = &self->ranks;
    double chosen = settings->budget_seconds;
    self->least_seconds = -team_max(ranks, chosen > 0 ? -chosen : -usual_least_seconds);
    self->most_seconds = -team_max(ranks, chosen > 0 ? -chosen : -usual_most_seconds);
    settings->trial_timeout_seconds = team_max(ranks, settings->trial_timeout_seconds);
    settings->candidate_seconds = team_max(ranks, settings->candidate_seconds);
}

static autotune_status find_baseline(request *self, const char *pins) {
    TRY(space_resolve(self->work.space, pins, &self->space));
    self->baseline_point = point_new(self->space);
    if (!self->baseline_point)
        return AUTOTUNE_ERROR_MEMORY;
    TRY(walk_to_baseline(self->space, true, self->baseline_point));
    self->baseline = point_to_json(self->space, self->baseline_point);
    return self->baseline ? AUTOTUNE_OK : OUT_OF_MEMORY("a configuration");
}

autotune_status request_read_options(request *self, const autotune_options *options,
                                     const request *enclosing) {
    TRY(settings_read(&self->settings, options, enclosing ? &enclosing->settings : NULL));
    TRY(strategy_find(self->settings.strategy, &self->strategy));
    agree_on_times(self);
    TRY(find_baseline(self, self->settings.pin));
    return error_raise(&self->space->error);
}

autotune_status request_read(request *self, const autotune_workload *given,
                             const autotune_options *options, const request *enclosing) {
    kept_error bad_workload = {0};
    error_keep(&bad_workload, read_workload(&self->work, given));
    TRY(team_open(&self->ranks, self->work.comm)); /* first, so that the others hear of an error */
    self->can_apply = !team_any(&self->ranks, bad_workload.status != AUTOTUNE_OK);
    TRY(error_raise(&bad_workload));
    return request_read_options(self, options, enclosing);
}

size_t request_batch_size(const request *self) {
    return self->work.prepare ? size_min(size_max(self->work.prepare_count, 1), MOST_PREPARED) : 1;
}

autotune_status request_require_like_ranks(request *self, const runner *run, const json_t *entry,
                                           bool is_nested) {
    if (self->ranks.comm.ranks == 1)
        return AUTOTUNE_OK;
    const autotune_options *settings = &self->settings;
    char *space = json_to_text(json_object_get(entry, "space"), JSON_COMPACT);
    hash sum = {0};
    if (!space)
        return OUT_OF_MEMORY("the space");
    hash_text(&sum, space);
    free(space);
    TRY(team_require_same(&self->ranks, sum, "their spaces or pins"));
    const uint64_t numbers[] = {settings->mode,
                                settings->skip_check != 0,
                                settings->seed,
                                settings->memory_limit_bytes,
                                settings->candidate_steps,
                                run->list.state.count > 0,
                                self->work.shortlist != NULL,
                                self->work.verify != NULL,
                                self->work.nudge != NULL,
                                self->work.time_parts ? space_count_parts(self->space) : 0,
                                self->work.compile_seconds != NULL,
                                self->work.prepare ? request_batch_size(self) : 0,
                                is_nested};
    hash_bytes(&sum, numbers, sizeof numbers);
    hash_text(&sum, self->strategy->name);
    hash_text(&sum, run->device.kind->name);
    return team_require_same(
        &self->ranks, sum,
        "their mode, check, strategy, seed, memory limit, steps for a candidate or kind of device");
}

static bool apply_baseline(const autotune_workload *work, const char *pins) {
    request plain = {.work = *work};
    bool found = find_baseline(&plain, pins) == AUTOTUNE_OK;
    if (found)
        work->apply(work->user, &(autotune_config){plain.baseline, plain.space});
    request_close(&plain);
    return found;
}

void request_apply_first_values(const request *self, bool is_nested) {
    const char *pins = self->settings.pin;
    if (!pins && !is_nested)
        pins = text_from_environment("AUTOTUNE_PIN");
    /* The ranks' pins may be what differs, and `apply` may hold collectives. */
    if (self->can_apply && (self->ranks.comm.ranks > 1 || !apply_baseline(&self->work, pins)))
        apply_baseline(&self->work, NULL);
}

void request_close(request *self) {
    json_decref(self->baseline);
    free(self->baseline_point);
    autotune_space_free(self->space);
}
