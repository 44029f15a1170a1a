#include "tuner/plan/part_search.h"

#include "base/array.h"
#include "profiler/statistics.h"
#include "search/point.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    REPEATS_EVERY =
        4, /* rounds, in which a part runs a known value and so tells the machine's speed */
    FEWEST_WITNESSES = 3,
    MOST_UNTIMED = 3,
    RACERS = 3
};

static const double smallest_gain = 0.01;
static const double hopeless = 0.1; /* behind the best, after one sample */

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
    *self = (part_search){space, .start = point_new(space), point_new(space),
                          calloc(space->knob_count, sizeof(double))};
    if (!self->start || !self->point || !self->surprises)
        return OUT_OF_MEMORY("the parts' search");
    point_borrow(space, start, self->start);
    for (size_t k = 0, place = 0; k < space->knob_count; place += space->knobs[k++].is_part)
        if (space->knobs[k].is_part && self->start[k] != POINT_ABSENT)
            TRY(add_part(self, k, place));
    return part_model_open(&self->model, space, winners);
}

void part_search_close(part_search *self) {
    for (size_t p = 0; p < self->model.count; p++)
        free(self->model.parts[p].values);
    free(self->model.parts);
    part_model_close(&self->model);
    free(self->start);
    free(self->point);
    free(self->surprises);
    *self = (part_search){0};
}

/* Of those with so many samples, other than `but`; or the part's `count`. */
static size_t cheapest(const part *of, size_t fewest_samples, size_t but) {
    size_t best = of->count;
    double to_beat = INFINITY;
    for (size_t v = 0; v < of->count; v++) {
        if (v != but && of->values[v].sample_count >= fewest_samples &&
            of->values[v].cost < to_beat) {
            to_beat = of->values[v].cost;
            best = v;
        }
    }
    return best;
}

/* Among the first choice and the best two, the one with the fewest samples; or `count`. */
static size_t next_racer(const part *of, size_t best) {
    const size_t racers[RACERS] = {best, 0, cheapest(of, 1, best)};
    size_t chosen = of->count;
    size_t fewest = MOST_PART_SAMPLES;
    for (size_t i = 0; i < RACERS && racers[i] < of->count; i++) {
        const part_value *each = &of->values[racers[i]];
        bool has_hope =
            each->cost - of->values[best].cost < hopeless / sqrt((double)each->sample_count);
        if (each->sample_count < fewest && !each->is_out && (has_hope || racers[i] == 0)) {
            fewest = each->sample_count;
            chosen = racers[i];
        }
    }
    return chosen;
}

/* Returns whether the part still has something to learn. */
static bool choose_value(const part_model *model, part *of, bool explores, bool repeats) {
    size_t best = cheapest(of, 1, of->count);
    bool has_first = of->values[0].sample_count || of->values[0].is_out;
    of->now = best < of->count && !has_first ? 0 : of->start;
    if (best == of->count || !has_first)
        return of->untimed < MOST_UNTIMED && !of->values[of->now].is_out;
    size_t untried =
        explores ? part_model_suggest(model, of, of->values[best].cost - smallest_gain) : of->count;
    size_t racer = next_racer(of, best);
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
                                   (p + self->rounds) % REPEATS_EVERY == 0);
    return set_point(self);
}

/* How much slower than before the parts were that ran a known value. */
static double speed_of_round(const part_search *self, const double *ms) {
    size_t count = 0;
    for (const part *of = self->model.parts; of < self->model.parts + self->model.count; of++) {
        double surprise = log(ms[of->place]) - of->values[of->now].cost;
        if (isfinite(surprise))
            self->surprises[count++] = surprise;
    }
    return count >= FEWEST_WITNESSES ? statistics_median(self->surprises, count) : 0;
}

static void add_sample(part_value *to, double sample) {
    double sorted[MOST_PART_SAMPLES];
    if (to->sample_count == MOST_PART_SAMPLES)
        return;
    to->samples[to->sample_count++] = sample;
    memcpy(sorted, to->samples, sizeof sorted);
    to->cost = statistics_median(sorted, to->sample_count);
}

void part_search_tell(part_search *self, const double *ms) {
    double speed = speed_of_round(self, ms);
    for (part *of = self->model.parts; of < self->model.parts + self->model.count; of++) {
        part_value *ran = &of->values[of->now];
        of->untimed = ms[of->place] > 0 ? 0 : of->untimed + 1;
        ran->is_out |= isinf(ms[of->place]) != 0;
        if (ran->is_out)
            ran->cost = INFINITY;
        else if (!of->untimed)
            add_sample(ran, log(ms[of->place]) - speed);
    }
    self->rounds++;
    part_model_fit(&self->model);
}

/* One sample that looks best may be luck. */
static size_t best_value(const part *of) {
    size_t best = cheapest(of, 2, of->count);
    if (best == of->count || !isfinite(of->values[0].cost))
        return of->start;
    return of->values[best].cost < of->values[0].cost - smallest_gain ? best : 0;
}

autotune_status part_search_conclude(part_search *self, json_t **findings) {
    for (part *of = self->model.parts; of < self->model.parts + self->model.count; of++)
        of->now = best_value(of);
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
