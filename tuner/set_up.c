/* set_up.c - from the caller's arguments to a search that is ready to look up its key. */
#include "tuner/search.h"

#include "base/sized.h"
#include "base/text.h"
#include "search/config.h"
#include "tuner/settings.h"

#include <stdlib.h>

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

static void set_deadline(search *self) {
    const search *enclosing = self->enclosing;
    team *ranks = &self->run.team;
    autotune_options *settings = &self->settings;
    settings->budget_seconds = -team_max(ranks, -settings->budget_seconds);
    settings->trial_timeout_seconds = team_max(ranks, settings->trial_timeout_seconds);
    settings->candidate_seconds = team_max(ranks, settings->candidate_seconds);
    double left = INFINITY;
    if (enclosing)
        left = enclosing->nested_deadline - (ranks->origin - enclosing->run.team.origin);
    left = -team_max(ranks, -left);
    self->hurried = left < settings->budget_seconds;
    self->deadline = self->nested_deadline = fmin(settings->budget_seconds, left);
}

/* All else that steers a search, and that the ranks do not settle as they go. */
static autotune_status require_like_ranks(search *self) {
    if (self->run.team.comm.ranks == 1)
        return AUTOTUNE_OK;
    const autotune_options *settings = &self->settings;
    char *space = json_to_text(json_object_get(self->entry, "space"), JSON_COMPACT);
    hash sum = {0};
    if (!space)
        return OUT_OF_MEMORY("the space");
    hash_text(&sum, space);
    free(space);
    TRY(team_require_same(&self->run.team, sum, "their spaces or pins"));
    const uint64_t numbers[] = {settings->mode,
                                settings->skip_check != 0,
                                settings->seed,
                                settings->memory_limit_bytes,
                                settings->candidate_steps,
                                self->run.list.state.count > 0,
                                self->run.work.shortlist != NULL,
                                self->run.work.verify != NULL,
                                self->run.work.compile_seconds != NULL,
                                self->run.work.prepare ? search_batch_size(self) : 0,
                                self->enclosing != NULL};
    hash_bytes(&sum, numbers, sizeof numbers);
    hash_text(&sum, self->strategy_kind->name);
    hash_text(&sum, self->run.device.kind->name);
    return team_require_same(
        &self->run.team, sum,
        "their mode, check, strategy, seed, memory limit, steps for a candidate or kind of device");
}

autotune_status search_set_up(search *self, const autotune_workload *given,
                              const autotune_options *options) {
    autotune_workload work = {0};
    kept_error bad_workload = {0};
    error_keep(&bad_workload, read_workload(&work, given));
    TRY(team_open(&self->run.team,
                  work.comm)); /* first, so that the other ranks hear of an error */
    self->can_apply = !team_any(&self->run.team, bad_workload.status != AUTOTUNE_OK);
    TRY(error_raise(&bad_workload));
    search *enclosing = self->enclosing;
    TRY(settings_read(&self->settings, options, enclosing ? &enclosing->settings : NULL));
    TRY(strategy_find(self->settings.strategy, &self->strategy_kind));
    set_deadline(self);

    TRY(space_resolve(work.space, self->settings.pin, &self->space));
    self->baseline_point = point_new(self->space);
    if (!self->baseline_point)
        return AUTOTUNE_ERROR_MEMORY;
    TRY(walk_to_baseline(self->space, true, self->baseline_point));
    self->baseline = point_to_json(self->space, self->baseline_point);
    if (!self->baseline)
        return OUT_OF_MEMORY("a configuration");
    TRY(runner_open(&self->run, &work, &self->settings, self->baseline));
    search_discount_checker(self);
    self->run.may_go_on = search_report_again;
    self->run.asker = self;
    key_executable(&work, self->executable);
    TRY(key_describe(&self->run, self->space, &self->settings, &self->entry));
    return require_like_ranks(self);
}

/* NULL if the space or the pins are at fault. */
static json_t *first_values(const autotune_space *declared, const char *pins) {
    autotune_space *space = NULL;
    int *point = space_resolve(declared, pins, &space) == AUTOTUNE_OK ? point_new(space) : NULL;
    json_t *config = point && walk_to_baseline(space, true, point) == AUTOTUNE_OK
                         ? point_to_json(space, point)
                         : NULL;
    free(point);
    autotune_space_free(space);
    return config;
}

void search_apply_first_values(const search *self, const autotune_workload *given) {
    if (!self->can_apply)
        return;
    const char *pins = self->settings.pin;
    if (!pins && !self->enclosing)
        pins = text_from_environment("AUTOTUNE_PIN");
    /* The ranks' pins may be what differs, and `apply` may hold collectives. */
    json_t *config = self->run.team.comm.ranks == 1 ? first_values(given->space, pins) : NULL;
    if (!config)
        config = first_values(given->space, NULL);
    if (config)
        given->apply(given->user, &(autotune_config){config});
    json_decref(config);
}
