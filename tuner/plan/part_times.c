#include "tuner/plan/part_times.h"

#include "base/array.h"
#include "profiler/statistics.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_WITNESSES = 3 /* of a round's slowness */, SWEEPS = 2 };

autotune_status part_times_open(part_times *self, size_t part_count) {
    *self = (part_times){calloc(part_count, sizeof *self->of),
                         .scratch = calloc(size_max(part_count, MOST_ROUNDS), sizeof(double))};
    return self->of && self->scratch ? AUTOTUNE_OK : OUT_OF_MEMORY("the parts' times");
}

void part_times_close(part_times *self) {
    free((void *)self->of);
    free(self->scratch);
}

static void fit_costs(const part_times *self, part *of, const part_sample *samples) {
    for (size_t v = 0; v < of->count; v++) {
        part_value *each = &of->values[v];
        size_t count = 0;
        for (size_t r = 0; each->sample_count && r < self->rounds; r++)
            if (samples[r].value == v && isfinite(samples[r].log_ms))
                self->scratch[count++] = samples[r].log_ms - self->slowness[r];
        each->cost = count && !each->is_out ? statistics_median(self->scratch, count) : INFINITY;
    }
}

/* From the values that have run in other rounds too. */
static void fit_slowness(part_times *self, const part_model *model, size_t round) {
    size_t count = 0;
    for (size_t p = 0; p < model->count; p++) {
        part_sample sample = self->of[p][round];
        const part_value *ran = &model->parts[p].values[sample.value];
        if (ran->sample_count > 1 && isfinite(sample.log_ms - ran->cost))
            self->scratch[count++] = sample.log_ms - ran->cost;
    }
    self->slowness[round] = count >= FEWEST_WITNESSES ? statistics_median(self->scratch, count) : 0;
}

/* From each sample to the value's one before, and without the few that an interruption struck. */
static double measure_noise(const part_times *self, const part_model *model) {
    enum { ASSUMED = 2 };
    double sum = ASSUMED * USUAL_PART_NOISE;
    double count = ASSUMED;
    for (size_t p = 0; p < model->count; p++) {
        const part_sample *samples = self->of[p];
        for (size_t r = 1; r < self->rounds; r++) {
            size_t before = r - 1;
            while (before && samples[before].value != samples[r].value)
                before--;
            double jump = samples[r].log_ms - self->slowness[r] - samples[before].log_ms +
                          self->slowness[before];
            if (samples[before].value != samples[r].value || !isfinite(jump))
                continue;
            sum += fmin(fabs(jump), 0.3) * sqrt(M_PI) / 2;
            count++;
        }
    }
    return sum / count;
}

void part_times_add(part_times *self, part_model *model, const double *ms) {
    for (size_t p = 0; p < model->count; p++) {
        part *of = &model->parts[p];
        part_value *ran = &of->values[of->now];
        double time = ms[of->place];
        of->untimed = time > 0 ? 0 : of->untimed + 1;
        ran->is_out |= isinf(time) != 0;
        ran->sample_count += time > 0;
        self->of[p][self->rounds] = (part_sample){of->now, time > 0 ? log(time) : NAN};
    }
    fit_slowness(self, model, self->rounds++);
    for (size_t sweep = 0; sweep < SWEEPS; sweep++) {
        for (size_t r = 0; sweep && r < self->rounds; r++)
            fit_slowness(self, model, r);
        for (size_t p = 0; p < model->count; p++)
            fit_costs(self, &model->parts[p], self->of[p]);
    }
    model->noise = measure_noise(self, model);
}
