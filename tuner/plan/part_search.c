#include "tuner/plan/part_search.h"

#include "base/array.h"
#include "search/point.h"

#include <math.h>
#include <stdlib.h>

/* In every so many rounds a part runs a known value, and so tells the machine's speed. */
enum { REPEATS_EVERY = 4, MOST_UNTIMED = 3, MOST_SAMPLES = 20 /* of one value */ };

static const double smallest_gain = 0.01;

static autotune_status add_part(part_search *self, size_t k, size_t place) {
    const knob *at = &self->space->knobs[k];
    part *made = ARRAY_PUSH(self->model.parts, self->model.count);
    if (!made)
        return OUT_OF_MEMORY("the parts' search");
    *made = (part){k, place, calloc(1 + at->set_aside, sizeof(part_value))};
    if (!made->values)
        return OUT_OF_MEMORY("the parts' search");
    made->count = 1 + at->set_aside;
    made->start = (size_t)knob_find_choice(at, self->start[k]);
    for (size_t v = 0; v < made->count; v++)
        made->values[v] = (part_value){at->choices[v], .cost = INFINITY};
    return AUTOTUNE_OK;
}

autotune_status part_search_open(part_search *self, const autotune_space *space,
                                 const json_t *start, const json_t *winners) {
    *self = (part_search){space, .start = point_new(space), point_new(space)};
    if (!self->start || !self->point)
        return OUT_OF_MEMORY("the parts' search");
    point_borrow(space, start, self->start);
    for (size_t k = 0, place = 0; k < space->knob_count; place += space->knobs[k++].is_part)
        if (space->knobs[k].is_part && self->start[k] != POINT_ABSENT)
            TRY(add_part(self, k, place));
    TRY(part_times_open(&self->times, self->model.count));
    return part_model_open(&self->model, space, winners);
}

void part_search_close(part_search *self) {
    for (size_t p = 0; p < self->model.count; p++)
        free(self->model.parts[p].values);
    free(self->model.parts);
    part_model_close(&self->model);
    free(self->start);
    free(self->point);
    part_times_close(&self->times);
    *self = (part_search){0};
}

/* Its cost, with so many standard errors counted against it. */
static double at_worst(const part_model *model, const part_value *of, double doubts) {
    return of->cost +
           (isfinite(of->cost) ? doubts * model->noise / sqrt((double)of->sample_count) : 0);
}

/* Or the part's `count`, if nothing has been timed. */
static size_t best_so_far(const part_model *model, const part *of, size_t fewest_samples) {
    size_t best = of->count;
    double to_beat = INFINITY;
    for (size_t v = 0; v < of->count; v++) {
        double cost = at_worst(model, &of->values[v], 1);
        if (of->values[v].sample_count >= fewest_samples && cost < to_beat) {
            to_beat = cost;
            best = v;
        }
    }
    return best;
}

/* The value with the best hope among those that are still in doubt; or the part's `count`. The
 * first choice keeps up with the best, since the gain is measured against it. */
static size_t next_racer(const part_model *model, const part *of, size_t best) {
    double enough = fmax(2, fmin(MOST_SAMPLES, pow(model->noise / smallest_gain, 2)));
    double to_beat = at_worst(model, &of->values[best], 1);
    size_t count = of->values[best].sample_count;
    size_t chosen = (double)count < enough ? best : of->count;
    if (!of->values[0].is_out &&
        (double)of->values[0].sample_count < fmin(enough, 0.5 + (double)count / 2))
        return 0;
    for (size_t v = 0; v < of->count; v++) {
        double hope = at_worst(model, &of->values[v], -2);
        if ((double)of->values[v].sample_count < enough && hope < to_beat) {
            to_beat = hope;
            chosen = v;
        }
    }
    return chosen;
}

/* Returns whether the part still has something to learn. */
static bool choose_value(const part_model *model, part *of, bool explores, bool repeats) {
    size_t best = best_so_far(model, of, 1);
    bool has_first = of->values[0].sample_count || of->values[0].is_out;
    of->now = best < of->count && !has_first ? 0 : of->start;
    if (best == of->count || !has_first)
        return of->untimed < MOST_UNTIMED && !of->values[of->now].is_out;
    size_t untried =
        explores ? part_model_suggest(model, of, of->values[best].cost - smallest_gain) : of->count;
    size_t racer = next_racer(model, of, best);
    of->now = untried < of->count && !repeats ? untried : racer < of->count ? racer : best;
    return of->untimed < MOST_UNTIMED && (untried < of->count || racer < of->count);
}

/* A value that a filter forbids beside the others is out. */
static autotune_status set_point(part_search *self) {
    point_copy(self->space, self->point, self->start);
    for (part *of = self->model.parts; of < self->model.parts + self->model.count; of++) {
        breach broken = {0};
        self->point[of->knob] = of->values[of->now].index;
        if (self->space->filter_count)
            TRY(point_settle(self->space, self->point, &broken));
        if (!broken.found)
            continue;
        of->values[of->now] =
            (part_value){of->values[of->now].index, .cost = INFINITY, .is_out = true};
        of->now = of->start;
        self->point[of->knob] = self->start[of->knob];
    }
    return AUTOTUNE_OK;
}

autotune_status part_search_next(part_search *self, bool explores, bool *is_wanted) {
    *is_wanted = false;
    for (size_t p = 0; p < self->model.count; p++)
        *is_wanted |= choose_value(&self->model, &self->model.parts[p], explores,
                                   (p + self->times.rounds) % REPEATS_EVERY == 0);
    return set_point(self);
}

void part_search_tell(part_search *self, const double *ms) {
    part_times_add(&self->times, &self->model, ms);
    part_model_fit(&self->model);
}

/* One sample that looks best may be luck. */
static size_t best_value(const part_model *model, const part *of) {
    size_t best = best_so_far(model, of, 2);
    if (best == of->count || !isfinite(of->values[0].cost))
        return of->start;
    return of->values[best].cost < of->values[0].cost - smallest_gain ? best : 0;
}

autotune_status part_search_conclude(part_search *self, json_t **findings) {
    for (part *of = self->model.parts; of < self->model.parts + self->model.count; of++)
        of->now = best_value(&self->model, of);
    TRY(set_point(self));
    *findings = json_array();
    for (const part *of = self->model.parts; of < self->model.parts + self->model.count; of++) {
        const knob *at = &self->space->knobs[of->knob];
        if (isfinite(of->values[of->now].cost + of->values[0].cost))
            *findings = json_push(*findings, json_pack("{ss ss sf sf}", "knob", at->name, "value",
                                                       at->values[self->point[of->knob]], "ms",
                                                       exp(of->values[of->now].cost), "first_ms",
                                                       exp(of->values[0].cost)));
    }
    return *findings ? AUTOTUNE_OK : OUT_OF_MEMORY("the parts' times");
}
