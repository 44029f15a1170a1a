#include "tuner/plan/standing.h"

#include "tuner/plan/effort.h"

#include <math.h>

static const double spell_noise = 0.15;
static const double grace_of_parts = 5; /* times the noise, before its first block */

/* Its cost, with so many standard errors counted against it. */
static double at_worst(const trial *of, double doubts) {
    return fmin(of->estimate.cost + doubts * of->estimate.doubt,
                of->estimate.ceiling + doubts * 0.05);
}

bool standing_is_promising(const trial *of) {
    return of->is_confirmed || at_worst(of, 2) < 0 || at_worst(of, 1) < -0.05;
}

bool standing_is_clear(const trial *of) {
    return of->estimate.samples > 1 && at_worst(of, 3) < 0;
}

/* Many samples of its parts speak for a trial that was refined, so it takes more than a few blocks
 * of whole steps to put it behind. */
static bool is_clearly_ahead(const ledger *book, const trial *one, const trial *other) {
    double doubt = hypot(one->estimate.doubt, other->estimate.doubt);
    double grace =
        other->parts ? grace_of_parts * book->noise / (double)(other->estimate.samples + 1) : 0;
    return one->estimate.cost + 2 * doubt + grace < other->estimate.cost;
}

/* The late check is most of a proof. What a trial has had of it is secured before its heir starts
 * again, or the budget may see neither through. */
static bool must_finish_first(const ledger *book, const trial *of, const trial *other) {
    return of->heir && other == &book->trials[of->heir] && !of->is_confirmed &&
           of->checked_steps >= LONG_BLOCK && other->checked_steps < LONG_BLOCK;
}

/* Among many near ties, one looks best by luck. What was proposed earlier was likelier to win. */
static bool unseats(const ledger *book, const trial *later, const trial *leader) {
    return !leader->estimate.samples || !standing_is_promising(leader) ||
           (is_clearly_ahead(book, later, leader) && !must_finish_first(book, leader, later));
}

static size_t successor(const ledger *book, size_t index, bool must_be_confirmed) {
    const trial *of = &book->trials[index];
    const trial *heir = &book->trials[of->heir];
    bool succeeds = of->heir && trial_is_in_the_running(heir) &&
                    (heir->is_confirmed || !must_be_confirmed) &&
                    !is_clearly_ahead(book, of, heir) && !must_finish_first(book, of, heir);
    return succeeds ? of->heir : index;
}

static size_t find_best(const ledger *book, bool must_be_confirmed) {
    size_t best = trial_is_rejected(&book->trials[BASELINE]) ? NONE : BASELINE;
    double to_beat = best == NONE || must_be_confirmed ? INFINITY : -SMALLEST_GAIN;
    for (size_t i = 1; i < book->trial_count; i++) {
        const trial *each = &book->trials[i];
        double score = at_worst(each, each->estimate.samples > 1 ? 1 : 1.5);
        /* Among a neighbour's spells, a block may only seem fast beside one that was slowed. */
        if (book->noise > spell_noise && isfinite(each->estimate.ceiling) && best != NONE)
            score = fmax(score, each->estimate.ceiling);
        if (each->is_confirmed)
            score = fmin(score, 0) - SMALLEST_GAIN - 1e-9;
        if (trial_is_in_the_running(each) && (each->is_confirmed || !must_be_confirmed) &&
            score < to_beat &&
            (best == NONE || best == BASELINE || unseats(book, each, &book->trials[best]))) {
            best = successor(book, i, must_be_confirmed);
            to_beat = score;
        }
    }
    return best;
}

size_t standing_leader(const ledger *book) {
    return find_best(book, false);
}

size_t standing_winner(const ledger *book) {
    return find_best(book, true);
}

double standing_worthwhile_gain(const trial *of) {
    return SMALLEST_GAIN + 5e-5 * (double)of->spent_steps;
}

size_t standing_challenger(const ledger *book, size_t leader, double doubts,
                           bool (*may_run)(const void *context, size_t index),
                           const void *context) {
    size_t best = NONE;
    double to_beat = book->trials[leader].estimate.cost;
    for (size_t i = 1; i < book->trial_count; i++) {
        const trial *each = &book->trials[i];
        double hope =
            each->estimate.cost - doubts * each->estimate.doubt + standing_worthwhile_gain(each);
        if (i != leader && trial_is_in_the_running(each) && hope < to_beat && may_run(context, i)) {
            best = i;
            to_beat = hope;
        }
    }
    return best;
}
