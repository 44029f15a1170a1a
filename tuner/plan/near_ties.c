#include "tuner/plan/near_ties.h"

#include "tuner/plan/evidence.h"
#include "tuner/plan/standing.h"

enum { MOST_KEPT_PAIRS = 128 };

static const double clear_gain = 0.15; /* from which a few rehearsed pairs settle it */
static const double most_spread = 1.5; /* from batch to batch, over the noise on one batch */

/* One that rounds more coarsely has no business training before it is known to pay. */
static bool is_near_tie(const plan *planned, size_t index) {
    const ledger *book = &planned->book;
    const trial *of = &book->trials[index];
    return trial_is_sound(of) && of->estimate.is_known && !of->is_tied && !of->is_confirmed &&
           !of->doubt && of->precision <= book->trials[BASELINE].precision &&
           of->estimate.cost < -SMALLEST_GAIN && of->estimate.cost > -clear_gain &&
           forecast_steps(&planned->outlook, index, 1) == 1 &&
           evidence_weigh(book, index).pairs < MOST_KEPT_PAIRS;
}

static bool can_keep_pairs(const plan *planned, const account *books) {
    return planned->terms.checks && standing_winner(&planned->book) == BASELINE &&
           account_spread(books) <= most_spread * planned->book.noise;
}

bool near_ties_are_open(const plan *planned, const account *books) {
    for (size_t i = 1; i < planned->book.trial_count; i++)
        if (is_near_tie(planned, i))
            return can_keep_pairs(planned, books);
    return false;
}

bool near_ties_amend(plan *planned, const account *books, order *next) {
    size_t index = next->why == TO_CONFIRM ? planned->paired : next->trial;
    const trial *of = &planned->book.trials[index];
    if (next->kind != ORDER_STEP || (next->why != TO_RACE && next->why != TO_CONFIRM) ||
        of->estimate.samples < 2 || !is_near_tie(planned, index) || !can_keep_pairs(planned, books))
        return false;
    for (size_t c = 0; c < CHECKPOINTS; c++) {
        if (checkpoints[c].lead == 0 && planned->outlook.checkpoints & ~of->passed & 1U << c) {
            *next = (order){ORDER_CHECK, index, TO_CHECK, .checkpoint = c, .probes = next->probes};
            return false;
        }
    }
    planned->paired = index;
    planned->pair_length = 1;
    *next = (order){ORDER_STEP, index, TO_CONFIRM, 1};
    return true;
}
