#include "tuner/plan/near_ties.h"

#include "tuner/plan/evidence.h"
#include "tuner/plan/standing.h"

#include <math.h>

enum { MOST_KEPT_PAIRS = 128, TELLING_SAMPLES = 3 };
enum { PROBATION_WITH_PROBES = 30 /* steps, as a ResNet's layout takes */ };

static const double clear_gain = 0.15;   /* from which a few rehearsed pairs settle it */
static const double most_benefit = 0.05; /* of the doubt, which two far-off samples make large */
static const double most_spread = 1.5;   /* from batch to batch, over the noise on one batch */

static double hoped_gain(const trial *of) {
    return fmin(of->estimate.doubt, most_benefit) - of->estimate.cost;
}

/* While there is no winner: the fastest candidate that is yet to be settled, if it may be ahead. */
static size_t find_favourite(const ledger *book) {
    size_t best = NONE;
    for (size_t i = 1; i < book->trial_count; i++) {
        const trial *each = &book->trials[i];
        if (trial_is_in_the_running(each) &&
            (best == NONE || each->estimate.cost < book->trials[best].estimate.cost))
            best = i;
    }
    if (best == NONE || standing_winner(book) != BASELINE)
        return NONE;
    return hoped_gain(&book->trials[best]) > SMALLEST_GAIN ? best : NONE;
}

/* One that rounds more coarsely has no business training before it is known to pay. One that needs
 * probes is given up once its pairs show that it would not repay its audits. */
static bool can_keep_pairs(const plan *planned, size_t index, const account *books) {
    const ledger *book = &planned->book;
    const trial *of = &book->trials[index];
    return planned->terms.checks && !of->doubt &&
           of->precision <= book->trials[BASELINE].precision &&
           forecast_steps(&planned->outlook, index, 1) == 1 &&
           account_spread(books) <= most_spread * book->noise &&
           evidence_weigh(book, index).pairs < MOST_KEPT_PAIRS &&
           (!of->needs_probes ||
            hoped_gain(of) * account_steps_left(books) > PROBATION_WITH_PROBES);
}

bool near_ties_come_first(const plan *planned, const account *books) {
    size_t index = find_favourite(&planned->book);
    return index != NONE && (planned->book.trials[index].estimate.samples < TELLING_SAMPLES ||
                             can_keep_pairs(planned, index, books));
}

bool near_ties_amend(plan *planned, const account *books, order *next) {
    size_t index = next->why == TO_CONFIRM ? planned->paired : next->trial;
    const trial *of = &planned->book.trials[index];
    if (next->kind != ORDER_STEP || (next->why != TO_RACE && next->why != TO_CONFIRM) ||
        index != find_favourite(&planned->book) || of->estimate.samples < 2 ||
        of->estimate.cost < -clear_gain || !can_keep_pairs(planned, index, books))
        return false;
    for (size_t c = 0; c < CHECKPOINTS; c++) {
        if (checkpoints[c].lead == 0 && planned->outlook.checkpoints & ~of->passed & 1U << c) {
            *next = (order){ORDER_CHECK, index, TO_CHECK, .checkpoint = c, .probes = next->probes};
            return true;
        }
    }
    planned->paired = index;
    planned->pair_length = 1;
    *next = (order){ORDER_STEP, index, TO_CONFIRM, 1};
    return true;
}
