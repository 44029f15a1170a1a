#include "tuner/plan/screening.h"

#include "base/array.h"
#include "tuner/plan/blocks.h"
#include "tuner/plan/estimate.h"
#include "tuner/plan/standing.h"

#include <math.h>

static const double wanted_error = 0.03; /* of a cost that guides the strategy */

/* Where the budget holds the whole space, near ties are raced later. In a larger one, the first
 * block's cost has to guide the strategy. */
size_t screening_length(const plan *self) {
    if (!self->proposes || strategy_fits_budget(&self->source.chooser))
        return 1;
    double length = ceil(pow(self->book.jitter / wanted_error, 2));
    return (size_t)fmax(1, fmin(length, (double)self->outlook.how->longest_block));
}

size_t screening_steps(const plan *self) {
    return size_max(2, forecast_steps(&self->outlook, BASELINE, screening_length(self)));
}

static bool wants_another_step(const plan *self, const block *first) {
    const ledger *book = &self->book;
    const effort *how = self->outlook.how;
    const double *end = book->ms + first->first + first->count;
    size_t leader = standing_leader(book);
    bool is_baseline = first->trial == BASELINE;
    size_t fewest = is_baseline || how->most_warm_up ? 2 : 1; /* a second shows a warm-up */
    if (first->count < size_max(fewest, forecast_steps(&self->outlook, first->trial, 1)))
        return true;
    double ratio =
        is_baseline || leader == NONE ? 1 : fmin(end[-1], end[-2]) / estimate_step_ms(book, leader);
    if (end[-1] * blocks_margin(book) < how->still_falling * end[-2])
        return first->count <= how->most_warm_up;
    size_t length = is_baseline ? how->first_block / 2 : screening_length(self);
    return (is_baseline && first->count < how->first_block) ||
           (first->count < forecast_steps(&self->outlook, first->trial, length) &&
            ratio < HOPELESS * blocks_margin(book));
}

bool screening_go_on(plan *self, order *next) {
    const ledger *book = &self->book;
    if (self->screened == NONE)
        return false;
    trial *of = &book->trials[self->screened];
    bool continues = book->is_open && of->last_block == book->block_count - 1;
    *next = (order){ORDER_STEP, self->screened, TO_SCREEN, 1, continues};
    if (self->terms.checks && !of->passed &&
        (self->screened == BASELINE || self->outlook.how->checks_all))
        next->kind = ORDER_CHECK;
    if (of->status == TRIAL_RUNNING &&
        (!continues || wants_another_step(self, &book->blocks[of->last_block])))
        return true;
    uint64_t limit = self->terms.memory_limit_bytes;
    if (of->status == TRIAL_RUNNING && limit && of->peak_bytes > limit)
        trial_conclude(of, TRIAL_TOO_LARGE,
                       "its peak of %.1f MiB is over the memory limit of %.1f MiB",
                       (double)of->peak_bytes / 0x1p20, (double)limit / 0x1p20);
    else if (of->status == TRIAL_RUNNING)
        trial_conclude(of, TRIAL_OK, "timed");
    self->screened = NONE;
    return false;
}
