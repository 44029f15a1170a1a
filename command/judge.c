#include "command/judge.h"

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"

#include <math.h>

enum { NOISY_REPEATS = 6, LAST_REPEATS = 10 };

static const double bluntest = 0.1; /* the least error that a check must catch, as a share */

static size_t count_patterns(const judge *self) {
    return self->reads->of->check_count;
}

static const char *pattern_at(const judge *self, size_t index) {
    return self->reads->of->checks[index];
}

void judge_forget(judge *self) {
    for (size_t c = 0; c < MOST_CHECKS; c++)
        self->baseline[c].count = 0;
}

void judge_learn(judge *self) {
    for (size_t c = 0; c < count_patterns(self); c++) {
        if (self->baseline[c].count == 0 && self->reads->run.curves[c].count == 0)
            LOG_WARNING("no line of the baseline matches --check '%s' with one number in a group",
                        pattern_at(self, c));
        repeats_add(&self->baseline[c], &self->reads->run.curves[c]);
    }
}

bool judge_accepts(const judge *self, level precision) {
    for (size_t c = 0; c < count_patterns(self); c++)
        if (!curve_matches(&self->reads->run.curves[c], &self->baseline[c],
                           (leeway){precision, self->own}))
            return FAIL_WITHIN(false, "--check '%s'", pattern_at(self, c));
    return true;
}

/* That of the sharpest pattern, and which that is. */
static sharpness measure(const judge *self, level precision, size_t *index) {
    sharpness best = {INFINITY, INFINITY};
    bool is_noisy = false;
    for (size_t c = 0; c < count_patterns(self); c++) {
        sharpness own = repeats_sharpness(&self->baseline[c], (leeway){precision, self->own});
        is_noisy |= own.is_noisy;
        if (own.in_all < best.in_all) {
            best = own;
            *index = c;
        }
    }
    best.is_noisy = is_noisy;
    return best;
}

size_t judge_wanted_repeats(const judge *self) {
    sharpness found = measure(self, LEVEL_FP32, &(size_t){0});
    if (!found.is_noisy)
        return FEWEST_REPEATS;
    return found.in_all > bluntest ? LAST_REPEATS : NOISY_REPEATS;
}

size_t judge_count_values(const judge *self) {
    size_t most = 0;
    for (size_t c = 0; c < count_patterns(self); c++)
        if (repeats_count_finite(&self->baseline[c]))
            most = size_max(most, repeats_length(&self->baseline[c]));
    return most;
}

bool judge_can_tell(const judge *self) {
    size_t index = 0;
    sharpness found = measure(self, LEVEL_FP32, &index);
    if (count_patterns(self) == 0)
        return FAIL(false, "there is no --check; give one, or --no-check to trust every candidate");
    if (judge_count_values(self) == 0)
        return FAIL(false, "--check matches no finite number that the baseline prints; mend it, or "
                           "give --no-check to trust every candidate");
    if (!self->reads->wanted.follows_an_update)
        return FAIL(false, "--check matches only what comes before the first update");
    if (self->own.set || found.in_all <= bluntest)
        return true;
    return FAIL(false, "--check '%s' would miss an error of %.3g%%, since %s, or set --rtol",
                pattern_at(self, index), fmin(100 * found.in_all, 999),
                found.is_noisy ? "the baseline's own runs differ that much; fix its seed"
                               : "its values are that coarse; print more digits");
}

void judge_describe(const judge *self, level precision, char *text, size_t size) {
    size_t index = 0;
    sharpness found = measure(self, precision, &index);
    size_t count = repeats_length(&self->baseline[index]);
    if (count == 1)
        text_append(text, size, "it would have caught an error of %.3g%% in the one value",
                    100 * found.in_all);
    else
        text_append(text, size,
                    "it would have caught an error of %.3g%% in all %zu values, or %.3g%% in one",
                    100 * found.in_all, count, 100 * found.in_one);
    if (count_patterns(self) > 1)
        text_append(text, size, ", of '%s'", pattern_at(self, index));
}
