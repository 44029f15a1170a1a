/* ask_tell.c - the public face of the strategies. */
#include "search/strategy.h"

#include "base/array.h"
#include "base/sized.h"
#include "base/text.h"
#include "search/config.h"

#include <autotune/strategy.h>
#include <stdlib.h>
#include <string.h>

/* The history's points move as it grows, so a configuration that is handed out has its own. */
typedef struct handout {
    autotune_config config;
    int point[];
} handout;

struct autotune_strategy {
    autotune_space *space;
    strategy chooser;
    uint64_t trials;
    int *baseline, *point;
    char *sources[MOST_PRIORS + 1];
    handout **handouts; /* in the order of the history */
    size_t handout_count;
};

static autotune_status set_up(autotune_strategy *self, const autotune_space *space,
                              const autotune_strategy_options *given) {
    autotune_strategy_options options;
    const strategy_kind *kind = NULL;
    TRY(sized_read(&options, sizeof options, given, "autotune_strategy_options"));
    TRY(strategy_find(options.name, &kind));
    TRY(space_resolve(space, options.pin, &self->space));
    self->trials = options.trials;
    self->baseline = point_new(self->space);
    self->point = point_new(self->space);
    if (!self->baseline || !self->point)
        return AUTOTUNE_ERROR_MEMORY;
    TRY(walk_to_baseline(self->space, false, self->baseline));
    return strategy_open(&self->chooser, kind, self->space, options.seed);
}

autotune_status autotune_strategy_new(const autotune_space *space,
                                      const autotune_strategy_options *options,
                                      autotune_strategy **made) {
    if (!made)
        return INVALID("the place for the strategy is NULL");
    *made = NULL;
    if (!space)
        return INVALID("the space is NULL");
    autotune_strategy *self = calloc(1, sizeof *self);
    autotune_status status = self ? set_up(self, space, options) : OUT_OF_MEMORY("a strategy");
    if (status == AUTOTUNE_OK)
        *made = self;
    else
        autotune_strategy_free(self);
    return status;
}

void autotune_strategy_free(autotune_strategy *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->handout_count; i++)
        free(self->handouts[i]);
    for (size_t i = 0; i < MOST_PRIORS; i++)
        free(self->sources[i]);
    free(self->handouts);
    free(self->baseline);
    free(self->point);
    strategy_close(&self->chooser);
    autotune_space_free(self->space);
    free(self);
}

static autotune_status validate_cost(double cost) {
    return cost > 0
               ? AUTOTUNE_OK
               : INVALID("the cost is %g; it must be above 0, or INFINITY for a failure", cost);
}

static autotune_status find_source(autotune_strategy *self, const char *name, size_t *index) {
    *index = 0;
    while (self->sources[*index] && strcmp(self->sources[*index], name) != 0)
        ++*index;
    if (*index == MOST_PRIORS)
        return INVALID("prior '%.100s': there can be at most %d sources", name, MOST_PRIORS);
    if (!self->sources[*index])
        self->sources[*index] = strdup(name);
    return self->sources[*index] ? AUTOTUNE_OK : OUT_OF_MEMORY("a prior");
}

static autotune_status read_settings(const autotune_space *space, char *list, int *point) {
    point_clear(space, point);
    while (list) {
        char *item = text_next_item(&list);
        char *equals = strchr(item, '=');
        if (!equals || equals == item)
            return INVALID("'%.100s' is not knob=value", item);
        *equals = '\0';
        int k = space_find_knob(space, text_trim(item));
        int named = k < 0 ? -1 : knob_find_value(&space->knobs[k], text_trim(equals + 1));
        if (named >= 0 && knob_find_choice(&space->knobs[k], named) >= 0)
            point[k] = named;
    }
    return AUTOTUNE_OK;
}

autotune_status autotune_strategy_prior(autotune_strategy *self, const char *source,
                                        const char *config, double cost) {
    if (!self || !source || !config)
        return INVALID("a prior needs a strategy, a source and a configuration; one is NULL");
    if (self->handout_count)
        return INVALID("priors must come before the first autotune_strategy_ask()");
    TRY(validate_cost(cost));
    char *list = strdup(config);
    autotune_status status =
        list ? read_settings(self->space, list, self->point) : OUT_OF_MEMORY("a prior");
    free(list);
    if (status != AUTOTUNE_OK)
        return FAIL_WITHIN(status, "prior \"%.200s\"", config);
    size_t index = 0;
    TRY(find_source(self, source, &index));
    return priors_add(&self->chooser.priors, index, self->point, cost);
}

static autotune_status hand_out(autotune_strategy *self, const int *point,
                                const autotune_config **config) {
    handout *fresh = malloc(sizeof *fresh + self->space->knob_count * sizeof *point);
    handout **slot =
        fresh ? array_push(&self->handouts, &self->handout_count, sizeof(handout *)) : NULL;
    if (!slot || history_add(&self->chooser.past, point, NAN) != AUTOTUNE_OK) {
        self->handout_count -= slot != NULL;
        free(fresh);
        return OUT_OF_MEMORY("a configuration");
    }
    point_copy(self->space, fresh->point, point);
    fresh->config = (autotune_config){.space = self->space, .point = fresh->point};
    *slot = fresh;
    *config = &fresh->config;
    return AUTOTUNE_OK;
}

autotune_status autotune_strategy_ask(autotune_strategy *self, const autotune_config **config) {
    if (config)
        *config = NULL;
    if (!self || !config)
        return INVALID("the strategy, or the place for the configuration, is NULL");
    TRY(error_raise(&self->space->error));
    if (self->handout_count == 0)
        return hand_out(self, self->baseline, config);
    self->chooser.affordable = self->trials ? self->trials - self->handout_count : 0;
    if (self->trials && self->chooser.affordable == 0)
        return AUTOTUNE_OK;
    bool found = false;
    TRY(strategy_propose(&self->chooser, self->point, &found));
    found = found && (self->trials || !strategy_has_stalled(&self->chooser));
    return found ? hand_out(self, self->point, config) : AUTOTUNE_OK;
}

autotune_status autotune_strategy_tell(autotune_strategy *self, const autotune_config *config,
                                       double cost) {
    if (!self || !config)
        return INVALID("the strategy or the configuration is NULL");
    size_t index = config->space == self->space
                       ? point_set_find(&self->chooser.past.points, config->point)
                       : NO_POINT;
    if (index == NO_POINT)
        return INVALID("the configuration did not come from this strategy");
    TRY(validate_cost(cost));
    self->chooser.past.costs[index] = cost;
    return AUTOTUNE_OK;
}

const autotune_config *autotune_strategy_best(const autotune_strategy *self) {
    size_t best = self ? history_best(&self->chooser.past) : NO_POINT;
    return best == NO_POINT ? NULL : &self->handouts[best]->config;
}
