/* timing.c - one pass over a configuration: restore, apply, warm up, time whole steps. */
#include "tuner/search.h"

#include "base/clock.h"

autotune_status search_time(search *self, size_t index, const char *phase, size_t blocks,
                            double hopeless_ms, series *samples) {
    trial *timed = &self->trials[index];
    size_t length = self->sampling.block_length;
    double began = clock_seconds();
    runner_limit_time(&self->run, index == BASELINE ? 0 : self->settings.trial_timeout_seconds);
    TRY(runner_start(&self->run, &self->run.saved, timed->config));
    for (size_t i = 0; i < self->sampling.warm_up; i++)
        TRY(runner_step(&self->run));

    double sampling_began = clock_seconds();
    double *ms = samples->ms + samples->block_count * length;
    double fastest = INFINITY;
    size_t taken = 0;
    while (taken < blocks * length && (taken < 2 || fastest <= hopeless_ms)) {
        TRY(runner_timed_step(&self->run, &ms[taken]));
        fastest = fmin(fastest, ms[taken++]);
    }
    double per_step = (clock_seconds() - sampling_began) / (double)taken;
    timed->pass_seconds = sampling_began - began + per_step * (double)length;
    samples->block_length = taken < length ? taken : length;
    samples->block_count += taken < length ? 1 : taken / length;
    return trial_add_samples(timed, phase, ms, taken);
}
