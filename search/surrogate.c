#include "search/surrogate.h"

#include "base/array.h"
#include "search/features.h"
#include "search/gaussian_process.h"
#include "search/neighbour.h"

#include <stdlib.h>

enum {
    LONGEST_OPENING = 4, /* trials before the model takes over */
    OPENING_DRAWS = 16,
    RANDOM_DRAWS = 120,
    DRAWING_EFFORT = 3000, /* for each proposal */
    MOST_NEIGHBOURS = 96,  /* of one point */
    MOST_REPAIRS = 8,
    MOST_FAVOURITES = 64
};

static const double guess_in_opening = 5; /* a standard deviation is worth this many new values */

struct surrogate {
    const autotune_space *space;
    bool *wanted;
    size_t wanted_count, neighbour_count;
    features features;
    gaussian_process *process;
    history seen; /* the past with the other knobs absent, each setting at its best */
    int *leader, *centre, *candidate, *setting;
    float *row;
};

/* The search for one proposal. */
typedef struct contest {
    surrogate *model;
    strategy *owner;
    double (*score)(const struct contest *self); /* of the model's `setting` */
    double target;                               /* the best outcome so far */
    point_set entered;
    int *winner;
    double winning_score;
} contest;

autotune_status surrogate_open(const strategy *owner, const bool *wanted, surrogate **made) {
    const autotune_space *space = owner->space;
    size_t width = space->knob_count;
    surrogate *self = calloc(1, sizeof *self);
    *made = self;
    if (!self)
        return OUT_OF_MEMORY("a strategy");
    *self = (surrogate){.space = space, .seen.points.width = width};
    self->wanted = calloc(width, sizeof *self->wanted);
    self->leader = calloc(4 * width, sizeof *self->leader);
    if (!self->wanted || !self->leader)
        return OUT_OF_MEMORY("a strategy");
    self->centre = self->leader + width;
    self->candidate = self->centre + width;
    self->setting = self->candidate + width;
    for (size_t k = 0; k < width; k++) {
        self->wanted[k] = (!wanted || wanted[k]) && space->knobs[k].choice_count > 1;
        self->wanted_count += self->wanted[k];
        self->neighbour_count += self->wanted[k] ? space->knobs[k].choice_count - 1 : 0;
    }
    TRY(features_open(&self->features, &owner->priors, self->wanted));
    TRY(process_open(self->features.count, &self->process));
    for (size_t f = 0; f < self->features.count; f++)
        process_expect(self->process, f, self->features.list[f].usual_weight);
    self->row = calloc(self->features.count + 1, sizeof *self->row);
    return self->row ? AUTOTUNE_OK : OUT_OF_MEMORY("a strategy");
}

void surrogate_close(surrogate *self) {
    if (!self)
        return;
    features_close(&self->features);
    process_close(self->process);
    history_clear(&self->seen);
    free(self->wanted);
    free(self->leader);
    free(self->row);
    free(self);
}

static void set_setting(surrogate *self, const int *point) {
    for (size_t k = 0; k < self->space->knob_count; k++)
        self->setting[k] = self->wanted[k] ? point[k] : POINT_ABSENT;
}

/* A setting with the other knobs as the leader has them, or else at their first choices. */
static void complete(const surrogate *self, const int *setting, int *point) {
    for (size_t k = 0; k < self->space->knob_count; k++) {
        int held =
            self->leader[k] == POINT_ABSENT ? self->space->knobs[k].choices[0] : self->leader[k];
        point[k] = self->wanted[k] ? setting[k] : held;
    }
}

autotune_status surrogate_observe(surrogate *self, const history *past, size_t *idle) {
    history_clear(&self->seen);
    for (size_t i = 0; i < past->points.count; i++) {
        set_setting(self, point_set_at(&past->points, i));
        TRY(history_add(&self->seen, self->setting, past->costs[i]));
    }
    size_t best = history_best(past);
    if (best == NO_POINT)
        point_clear(self->space, self->leader);
    else
        point_copy(self->space, self->leader, point_set_at(&past->points, best));
    *idle = history_idle_count(&self->seen);
    return AUTOTUNE_OK;
}

static autotune_status enter(contest *self, const int *point) {
    surrogate *model = self->model;
    size_t count = self->entered.count;
    set_setting(model, point);
    if (point_set_has(&model->seen.points, model->setting))
        return AUTOTUNE_OK;
    TRY(point_set_add(&self->entered, model->setting, NULL));
    double score = self->entered.count > count ? self->score(self) : -INFINITY;
    if (score > self->winning_score) {
        self->winning_score = score;
        point_copy(model->space, self->winner, point);
    }
    return AUTOTUNE_OK;
}

/* Draws points that keep the values in the model's `setting`, and choose the absent ones. */
static autotune_status enter_drawn(contest *self, size_t count) {
    surrogate *model = self->model;
    walk *at_random = &self->owner->at_random;
    complete(model, model->setting, model->candidate);
    at_random->effort_left = DRAWING_EFFORT + model->space->knob_count;
    for (bool found = true; found && count; count--) {
        TRY(walk_draw(at_random, &self->owner->random, model->candidate, &found));
        if (found)
            TRY(enter(self, at_random->point));
    }
    return AUTOTUNE_OK;
}

static autotune_status enter_random(contest *self, size_t count) {
    point_clear(self->model->space, self->model->setting);
    return enter_drawn(self, count);
}

static autotune_status enter_neighbours(contest *self, const int *setting) {
    surrogate *model = self->model;
    random_stream *random = &self->owner->random;
    complete(model, setting, model->centre);
    for (size_t k = 0; k < model->space->knob_count; k++) {
        const knob *turned = &model->space->knobs[k];
        if (!model->wanted[k] || model->centre[k] == POINT_ABSENT)
            continue;
        for (size_t c = 0; c < turned->choice_count; c++) {
            bool valid = false;
            if (turned->choices[c] != model->centre[k] &&
                random_below(random, model->neighbour_count) < MOST_NEIGHBOURS)
                TRY(neighbour_of(model->space, model->centre, k, turned->choices[c], MOST_REPAIRS,
                                 random, model->candidate, &valid));
            if (valid)
                TRY(enter(self, model->candidate));
        }
    }
    return AUTOTUNE_OK;
}

static autotune_status enter_favourites(contest *self) {
    const point_set *favourites = &self->owner->priors.favourites;
    size_t limit = self->entered.count + MOST_FAVOURITES;
    for (size_t i = 0; i < favourites->count && self->entered.count < limit; i++)
        TRY(enter(self, point_set_at(favourites, i)));
    return AUTOTUNE_OK;
}

/* How unlike the settings seen it is, so that the first trials cover every value. */
static double novelty(const contest *self) {
    const surrogate *model = self->model;
    double score = 0;
    for (size_t i = 0; i < model->seen.points.count; i++)
        for (size_t k = 0; k < model->space->knob_count; k++)
            score -= point_set_at(&model->seen.points, i)[k] == model->setting[k];
    return score - guess_in_opening * features_of(&model->features, model->setting, model->row);
}

/* A switch's first value is the plain one, so its last is likely the boldest. */
static autotune_status enter_all_on(contest *self) {
    surrogate *model = self->model;
    for (size_t k = 0; k < model->space->knob_count; k++) {
        const knob *at = &model->space->knobs[k];
        model->setting[k] = knob_is_ordered(at) ? POINT_ABSENT : at->choices[at->choice_count - 1];
    }
    return enter_drawn(self, 1);
}

static autotune_status hold_opening(contest *self) {
    self->score = novelty;
    if (self->model->seen.points.count == 1)
        TRY(enter_all_on(self));
    return self->entered.count ? AUTOTUNE_OK : enter_random(self, OPENING_DRAWS);
}

static double improvement(const contest *self) {
    surrogate *model = self->model;
    float guess = features_of(&model->features, model->setting, model->row);
    return process_improvement(model->process, model->row, guess, self->target,
                               self->winning_score);
}

/* Fits the places of the best settings, and of an even sample of the others if there are too many.
 * Places, unlike times, are not bent by a few disasters. Returns the best outcome that the model
 * believes in, which under noise is not the best that was told. */
static double fit(surrogate *self, const ranked *order, size_t count) {
    size_t kept = size_min(count, PROCESS_MOST_POINTS);
    size_t best = kept / 2;
    for (size_t i = 0; i < kept; i++) {
        size_t from = i < best ? i : best + (i - best) * (count - best) / (kept - best);
        const int *setting = point_set_at(&self->seen.points, order[from].index);
        float guess = features_of(&self->features, setting, self->row);
        double outcome = sqrt(12) * (order[from].place - 0.5);
        process_put(self->process, i, self->row, guess, (float)outcome);
    }
    process_fit(self->process, kept);
    double target = INFINITY;
    for (size_t i = 0; i < kept; i++)
        target = fmin(target, process_fitted(self->process, i));
    return target;
}

static autotune_status hold_contest(contest *self, const ranked *order, size_t count) {
    surrogate *model = self->model;
    size_t opening = self->owner->priors.count ? 2 : LONGEST_OPENING; /* theirs has gone before */
    if (count < size_min(opening, model->wanted_count + 1) || isinf(order[0].cost))
        return hold_opening(self);
    self->score = improvement;
    self->target = fit(model, order, count);
    TRY(enter_neighbours(self, point_set_at(&model->seen.points, order[0].index)));
    TRY(enter_favourites(self));
    TRY(enter_random(self, RANDOM_DRAWS));
    if (self->entered.count)
        TRY(enter_neighbours(self, self->winner));
    process_learn(model->process);
    return AUTOTUNE_OK;
}

autotune_status surrogate_propose(surrogate *self, strategy *owner, int *point, bool *found) {
    contest entries = {.model = self,
                       .owner = owner,
                       .entered.width = self->space->knob_count,
                       .winning_score = -INFINITY};
    entries.winner = point;
    ranked *order = NULL;
    size_t count = 0;
    autotune_status status = history_rank(&self->seen, &order, &count);
    if (status == AUTOTUNE_OK && self->wanted_count)
        status = hold_contest(&entries, order, count);
    *found = entries.winning_score > -INFINITY;
    point_set_clear(&entries.entered);
    free(order);
    return status;
}

static autotune_status open_all(const strategy *owner, void **state) {
    surrogate *self = NULL;
    autotune_status status = surrogate_open(owner, NULL, &self);
    *state = self;
    return status;
}

static autotune_status propose(strategy *owner, void *state, int *point, bool *found) {
    size_t idle = 0;
    TRY(surrogate_observe(state, &owner->past, &idle));
    return surrogate_propose(state, owner, point, found);
}

static void close_all(void *state) {
    surrogate_close(state);
}

const strategy_kind surrogate_strategy = {"surrogate", open_all, propose, close_all};
