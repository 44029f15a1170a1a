#include "search/priors.h"

#include "base/array.h"

#include <math.h>
#include <stdlib.h>

enum { FAVOURITES_EACH = 64, LONGEST_OPENING = 5, FITTING_ROUNDS = 3 };

void priors_open(priors *self, const autotune_space *space) {
    size_t width = space->knob_count;
    *self = (priors){.space = space, .favourites.width = width, .opening.width = width};
    for (size_t s = 0; s < MOST_PRIORS; s++)
        self->sources[s].seen.points.width = width;
}

void priors_close(priors *self) {
    for (size_t s = 0; s < MOST_PRIORS; s++) {
        history_clear(&self->sources[s].seen);
        free(self->sources[s].places);
        free(self->sources[s].effects);
        free(self->sources[s].order);
    }
    point_set_clear(&self->favourites);
    point_set_clear(&self->opening);
    *self = (priors){0};
}

autotune_status priors_add(priors *self, size_t source, int *point, double cost) {
    breach broken;
    TRY(point_settle(self->space, point, &broken));
    return broken.found ? AUTOTUNE_OK : history_add(&self->sources[source].seen, point, cost);
}

static double estimate_place(const autotune_space *space, const prior *source, const int *point) {
    double place = 0.5;
    const double *effects = source->effects;
    for (size_t k = 0; k < space->knob_count; effects += space->knobs[k++].value_count)
        if (point[k] != POINT_ABSENT)
            place += effects[point[k]];
    return place;
}

/* Moves one knob's effects to the mean of what is left unexplained, shrunk as if by one more
 * point. `sums` and `counts` are room for each of its values. */
static void fit_knob(const prior *source, size_t k, size_t value_count, double *effects,
                     double *unexplained, double *sums) {
    const point_set *points = &source->seen.points;
    double *counts = sums + value_count;
    for (size_t v = 0; v < value_count; v++) {
        sums[v] = -effects[v];
        counts[v] = 1;
    }
    for (size_t i = 0; i < points->count; i++) {
        int v = point_set_at(points, i)[k];
        if (v != POINT_ABSENT) {
            sums[v] += unexplained[i];
            counts[v]++;
        }
    }
    for (size_t v = 0; v < value_count; v++)
        effects[v] += sums[v] / counts[v];
    for (size_t i = 0; i < points->count; i++) {
        int v = point_set_at(points, i)[k];
        if (v != POINT_ABSENT)
            unexplained[i] -= sums[v] / counts[v];
    }
}

/* An earlier search saw few points. An additive model carries what it learnt to the others. */
static autotune_status fit_effects(const autotune_space *space, prior *source) {
    size_t count = source->seen.points.count;
    size_t value_count = 1;
    for (size_t k = 0; k < space->knob_count; k++)
        value_count += space->knobs[k].value_count;
    source->effects = calloc(value_count, sizeof *source->effects);
    double *unexplained = calloc(count + 2 * value_count, sizeof *unexplained);
    if (!source->effects || !unexplained) {
        free(unexplained);
        return OUT_OF_MEMORY("a prior");
    }
    for (size_t i = 0; i < count; i++)
        unexplained[i] = source->places[i] - 0.5;
    for (size_t round = 0; round < FITTING_ROUNDS; round++) {
        double *effects = source->effects;
        for (size_t k = 0; k < space->knob_count; effects += space->knobs[k++].value_count)
            fit_knob(source, k, space->knobs[k].value_count, effects, unexplained,
                     unexplained + count);
    }
    free(unexplained);
    return AUTOTUNE_OK;
}

static autotune_status digest_source(const autotune_space *space, prior *source) {
    TRY(history_rank(&source->seen, &source->order, &source->order_count));
    source->places = calloc(source->seen.points.count, sizeof *source->places);
    if (!source->places)
        return OUT_OF_MEMORY("a prior");
    for (size_t i = 0; i < source->order_count; i++)
        source->places[source->order[i].index] = source->order[i].place;
    return fit_effects(space, source);
}

double priors_place(const priors *self, size_t source, const int *point) {
    const prior *asked = &self->sources[source];
    size_t index = point_set_find(&asked->seen.points, point);
    if (index != NO_POINT)
        return asked->places[index];
    /* A guess is never as good as the best that was measured. */
    return fmin(1, fmax(estimate_place(self->space, asked, point), 2 * asked->order[0].place));
}

static autotune_status add_agreed(const priors *self, const prior *source, history *agreed) {
    for (size_t i = 0; i < size_min(FAVOURITES_EACH, source->order_count); i++) {
        const int *point = point_set_at(&source->seen.points, source->order[i].index);
        double product = 1;
        for (size_t s = 0; s < self->count; s++)
            product *= priors_place(self, s, point);
        if (isfinite(source->order[i].cost))
            TRY(history_add(agreed, point, product));
    }
    return AUTOTUNE_OK;
}

static autotune_status choose_favourites(priors *self) {
    history agreed = {.points.width = self->space->knob_count};
    ranked *order = NULL;
    size_t count = 0;
    autotune_status status = AUTOTUNE_OK;
    for (size_t s = 0; s < self->count && status == AUTOTUNE_OK; s++)
        status = add_agreed(self, &self->sources[s], &agreed);
    if (status == AUTOTUNE_OK)
        status = history_rank(&agreed, &order, &count);
    for (size_t i = 0; i < count && status == AUTOTUNE_OK; i++)
        status =
            point_set_add(&self->favourites, point_set_at(&agreed.points, order[i].index), NULL);
    free(order);
    history_clear(&agreed);
    return status;
}

autotune_status priors_digest(priors *self) {
    for (size_t s = 0; s < MOST_PRIORS; s++) {
        prior source = self->sources[s];
        if (history_best(&source.seen) == NO_POINT)
            continue;
        self->sources[s] = self->sources[self->count];
        self->sources[self->count] = source;
        TRY(digest_source(self->space, &self->sources[self->count++]));
    }
    TRY(choose_favourites(self));
    for (size_t s = 0; s < self->count && self->opening.count + 1 < LONGEST_OPENING; s++) {
        const prior *source = &self->sources[s];
        TRY(point_set_add(&self->opening,
                          point_set_at(&source->seen.points, source->order[0].index), NULL));
    }
    return self->count ? point_set_add(&self->opening, point_set_at(&self->favourites, 0), NULL)
                       : AUTOTUNE_OK;
}
