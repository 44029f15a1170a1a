#include "tuner/calibration.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

level level_of_type(autotune_type type) {
    if (type == AUTOTUNE_BF16)
        return LEVEL_BF16;
    return type == AUTOTUNE_F16 ? LEVEL_FP16 : LEVEL_FP32;
}

level level_of_config(const json_t *config) {
    static const struct {
        const char *part;
        level precision;
    } names[] = {{"fp8", LEVEL_FP8},  {"float8", LEVEL_FP8}, {"e4m3", LEVEL_FP8},
                 {"e5m2", LEVEL_FP8}, {"bf16", LEVEL_BF16},  {"bfloat", LEVEL_BF16},
                 {"16", LEVEL_FP16},  {"half", LEVEL_FP16},  {"tf32", LEVEL_FP16},
                 {"amp", LEVEL_BF16}, {"mixed", LEVEL_BF16}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasestr(json_text_at(config, "precision"), names[i].part))
            return names[i].precision;
    return LEVEL_FP32;
}

level level_coarser(level a, level b) {
    return a > b ? a : b;
}

/* Half a unit in the last place, except for fp32: another order of summation costs far more than
 * one rounding, and 2^-18 is what covered it on real networks. */
double level_nudge(level precision) {
    static const double sizes[LEVELS] = {0x1p-18, 0x1p-11, 0x1p-8, 0x1p-5, 0x1p-3};
    return sizes[precision];
}

double norm_change(double norm, double expected_norm, double rounding) {
    double larger = fmax(norm, expected_norm);
    double smaller = fmin(norm, expected_norm) + rounding;
    if (smaller >= larger)
        return 0;
    return smaller > 0 ? log(larger / smaller) : INFINITY;
}

void add_to_update(difference *whole, const expectation *expected, const difference *part) {
    if (!expected->before || expected->after->tolerance.set)
        return;
    whole->norm = hypot(whole->norm, part->norm);
    whole->expected_norm = hypot(whole->expected_norm, part->expected_norm);
    whole->rounding = hypot(whole->rounding, part->rounding);
}

autotune_status calibration_start(calibration *self, const reference *truth) {
    *self = (calibration){.spreads = calloc(CHECKPOINTS * truth->width, sizeof(spread))};
    return self->spreads ? AUTOTUNE_OK : OUT_OF_MEMORY("the check's calibration");
}

static void widen(spread *self, const difference *seen) {
    self->scrambled = fmax(self->scrambled, seen->scrambled);
    self->error = fmax(self->error, seen->error);
    self->element = fmax(self->element, seen->worst[0].error);
    self->norm_change =
        fmax(self->norm_change, norm_change(seen->norm, seen->expected_norm, seen->rounding));
    self->zero_run |= seen->zero_run.found;
    for (size_t i = 0; i < MOST_OUTLIERS && seen->worst[i].found; i++)
        self->restless[self->restless_count++] = seen->worst[i].index;
}

/* Halving the range is exact enough, and needs no memory. */
static double usual_element(const calibration *self, const reference *truth, size_t checkpoint) {
    enum { HALVINGS = 16 };
    double low = 0;
    double high = self->state_element[checkpoint];
    for (int halving = 0; halving < HALVINGS; halving++) {
        double middle = (low + high) / 2;
        size_t tensors = 0;
        size_t above = 0;
        for (size_t i = checkpoint * truth->width; i < (checkpoint + 1) * truth->width; i++) {
            tensors += truth->expected[i].before != NULL;
            above += truth->expected[i].before && self->spreads[i].element >= middle;
        }
        *(tensors >= MANY_TENSORS && 2 * above >= tensors ? &low : &high) = middle;
    }
    return low;
}

void calibration_add(calibration *self, const reference *truth, const difference *differences) {
    for (size_t i = 0; i < CHECKPOINTS * truth->width; i++)
        if (differences[i].not_finite.found)
            return;
    self->probes++;
    for (size_t c = 0; c < CHECKPOINTS; c++) {
        difference whole = {0};
        for (size_t i = c * truth->width; i < (c + 1) * truth->width; i++) {
            widen(&self->spreads[i], &differences[i]);
            add_to_update(&whole, &truth->expected[i], &differences[i]);
            if (truth->expected[i].before)
                self->state_element[c] = fmax(self->state_element[c], self->spreads[i].element);
        }
        self->usual_element[c] = usual_element(self, truth, c);
        self->update_change[c] = fmax(self->update_change[c],
                                      norm_change(whole.norm, whole.expected_norm, whole.rounding));
    }
}
