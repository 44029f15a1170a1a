#include "tuner/check/strength.h"

#include <math.h>

/* As shares of the baseline's norm. Zeros are 1 away, and so is a doubled output. A flipped one is
 * further. An update is given more, since Adam's first is all signs, and its norm tells the rest.
 */
static const double furthest_output = 0.7, furthest_update = 1;
/* Of the elements. Tensors that hold only noise always stray, but they are few. */
static const double telling_share = 0.2;

static bool is_exempt(const judgement *of, size_t row) {
    const expectation *expected = &of->expected[row];
    return expected->tolerance.set || expected->rms == 0 || expected->type == AUTOTUNE_BYTES ||
           rules_is_negligible(of, row);
}

static bool is_near(const judgement *of, size_t row) {
    const difference *seen = &of->differences[row];
    double furthest = of->expected[row].is_state ? furthest_update : furthest_output;
    return seen->error <= furthest * seen->expected_norm && norm_change(seen) <= log(2) / 2;
}

static bool is_repeated(const judgement *of, size_t row) {
    const difference *seen = &of->differences[row];
    return seen->error <= 3 * rules_distance_floor(rules_level(of, row)) * seen->expected_norm;
}

/* The largest row of outputs, or of state, that fails a test, if over a share of elements do. */
static const expectation *find_stray(const judgement *of, bool among_state, double share,
                                     bool (*passes)(const judgement *of, size_t row)) {
    const expectation *largest = NULL;
    double compared = 0;
    double strayed = 0;
    for (size_t row = 0; row < of->width; row++) {
        const expectation *expected = &of->expected[row];
        if (expected->is_state != among_state || is_exempt(of, row))
            continue;
        compared += (double)expected->count;
        if (passes(of, row))
            continue;
        strayed += (double)expected->count;
        largest = !largest || expected->count > largest->count ? expected : largest;
    }
    return strayed > share * compared ? largest : NULL;
}

static bool explain(const judgement *of, const expectation *stray) {
    if (!stray)
        return true;
    const difference *seen = &of->differences[stray - of->expected];
    autotune_set_error("rounding alone moves '%s' by %.0f%% of its size, so a wrong one would pass "
                       "too; scale the residual branches down, or set tolerances of your own",
                       stray->name, 100 * seen->error / seen->expected_norm);
    return false;
}

void strength_vouch(const judgement *of, bool *vouched) {
    for (size_t row = 0; row < of->width; row++)
        vouched[row] |= of->expected[row].is_state || is_exempt(of, row) || is_near(of, row);
    vouched[of->width] |= !find_stray(of, true, telling_share, is_near);
}

bool strength_suffices(const judgement *of, const bool *vouched) {
    for (size_t row = 0; row < of->width; row++)
        if (!vouched[row])
            return explain(of, &of->expected[row]);
    return vouched[of->width] || explain(of, find_stray(of, true, telling_share, is_near));
}

bool strength_covers_most(const judgement *of) {
    return explain(of, find_stray(of, false, 0.5, is_near)) &&
           explain(of, find_stray(of, true, 0.5, is_near));
}

const char *strength_find_unrepeatable(const judgement *of) {
    const expectation *stray = find_stray(of, false, 0, is_repeated);
    stray = stray ? stray : find_stray(of, true, telling_share, is_repeated);
    return stray ? stray->name : NULL;
}
