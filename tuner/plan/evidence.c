#include "tuner/plan/evidence.h"

#include "base/array.h"
#include "tuner/plan/blocks.h"

#include <math.h>

enum { MOST_KNOWN = 16 };

static void add_pair(pair_list *pairs, double baseline_ms, double own_ms) {
    if (pairs->count == MOST_PAIRS || !(baseline_ms > 0 && own_ms > 0))
        return;
    pairs->baseline_ms[pairs->count] = baseline_ms;
    pairs->own_ms[pairs->count++] = own_ms;
}

/* Both sides give as many steps, and are read alike: one that shed more noise would seem faster. */
static double read_pair(const ledger *book, const block *baseline, const block *own,
                        pair_list *pairs) {
    size_t most = size_min(baseline->steady, own->steady);
    size_t steady = 0;
    bool in_full =
        book->trials[BASELINE].estimate.period * book->trials[own->trial].estimate.period > 1;
    if (most == 0)
        return 0;
    most = size_min(baseline->count - book->trials[BASELINE].estimate.warm_up,
                    own->count - book->trials[own->trial].estimate.warm_up);
    add_pair(pairs, exp(blocks_cost(book, baseline, most, in_full, &steady)),
             exp(blocks_cost(book, own, most, in_full, &steady)));
    return (double)most;
}

/* Returns the mean number of steps on each side of a pair. */
static double list_pairs(const ledger *book, size_t index, pair_list *pairs) {
    const json_t *earlier = json_object_get(book->trials[index].inherited_samples, "pairs");
    pairs->count = 0;
    for (size_t i = 0; i + 1 < json_array_size(earlier); i += 2)
        add_pair(pairs, json_number_value(json_array_get(earlier, i)),
                 json_number_value(json_array_get(earlier, i + 1)));
    double steps = (double)pairs->count;
    for (size_t b = 1; index != BASELINE && b < book->block_count; b++) {
        const block *second = &book->blocks[b];
        if (second->closes_pair && second->trial == index)
            steps += read_pair(book, second - 1, second, pairs);
        else if (second->closes_pair && second[-1].trial == index)
            steps += read_pair(book, second, second - 1, pairs);
    }
    return pairs->count ? steps / (double)pairs->count : 1;
}

void evidence_list_pairs(const ledger *book, size_t index, pair_list *pairs) {
    list_pairs(book, index, pairs);
}

/* The one-sided Bayes factor of a t-test, mixed over gains from a fifth of the noise to twenty
 * times it. It is a martingale under a tie, whatever the noise's size. `squares` includes those of
 * `known` observations of the noise alone. */
static double odds_against_a_tie(double sum, double squares, double count, double known) {
    static const double precisions[] = {0.002, 0.02, 0.2, 2, 20};
    size_t mixed = COUNT_OF(precisions);
    double odds = 0;
    for (size_t i = 0; i < mixed; i++) {
        double mass = count + precisions[i];
        odds += sqrt(precisions[i] / mass) *
                pow(1 - sum * sum / (mass * squares), -(count + known) / 2);
    }
    return 2 * odds / (double)mixed;
}

evidence evidence_weigh(const ledger *book, size_t index) {
    pair_list pairs;
    double ratios[MOST_PAIRS];
    double sizes[MOST_PAIRS];
    double steps = list_pairs(book, index, &pairs);
    evidence found = {pairs.count, .variance = 2 * book->noise * book->noise / steps};
    found.outcome.speedup = pairs.count ? pairs.baseline_ms[0] / pairs.own_ms[0] : 1;
    if (pairs.count < 2)
        return found;
    for (size_t i = 0; i < pairs.count; i++) {
        ratios[i] = log(pairs.baseline_ms[i] / pairs.own_ms[i]);
        sizes[i] = fabs(ratios[i]);
    }
    /* Clipping both signs alike tames interruptions, and leaves a tie a tie. A few pairs say
     * little of their own spread, so the rest of the ledger has its say. */
    double reach = 3 * statistics_median(sizes, pairs.count);
    double sum = 0;
    double known = fmin(book->noise_freedom - 1, MOST_KNOWN);
    double squares = fmax(known, 1) * found.variance;
    for (size_t i = 0; i < pairs.count; i++) {
        double clipped = fmax(-reach, fmin(ratios[i], reach));
        sum += clipped;
        squares += clipped * clipped;
    }
    found.outcome = statistics_compare_ratios(ratios, pairs.count,
                                              statistics_median(pairs.baseline_ms, pairs.count));
    if ((sum > 0) == (found.outcome.speedup > 1))
        found.odds = odds_against_a_tie(sum, squares, (double)pairs.count, known);
    return found;
}
