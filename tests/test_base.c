/* Element types, text and statistics. */
#include "base/array.h"
#include "base/element.h"
#include "base/random.h"
#include "base/text.h"
#include "profiler/statistics.h"

#include <criterion/criterion.h>

static uint16_t narrowed(autotune_type type, double value) {
    uint16_t bits = 0;
    elements_store(type, &bits, 0, 1, &value);
    return bits;
}

Test(element, every_16_bit_value_survives_a_round_trip) {
    for (autotune_type type = AUTOTUNE_F16; type <= AUTOTUNE_BF16; type++) {
        int changed = 0;
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            double value = 0;
            elements_load(type, &(uint16_t){(uint16_t)bits}, 0, 1, &value);
            changed += !isnan(value) && narrowed(type, value) != bits;
        }
        cr_expect_eq(changed, 0);
    }
}

Test(element, narrowing_rounds_to_nearest_even) {
    cr_expect_eq(narrowed(AUTOTUNE_F16, 1), 0x3C00);
    cr_expect_eq(narrowed(AUTOTUNE_F16, -65504), 0xFBFF);
    cr_expect_eq(narrowed(AUTOTUNE_F16, 65520), 0x7C00);
    cr_expect_eq(narrowed(AUTOTUNE_F16, 0x1.8p-24), 2);
    cr_expect_eq(narrowed(AUTOTUNE_BF16, 1 + 0x1p-8), 0x3F80);
    cr_expect_eq(narrowed(AUTOTUNE_BF16, 1 + 0x3p-8), 0x3F82);
}

Test(text, only_controls_and_broken_bytes_are_replaced) {
    char text[] = "caf\xc3\xa9 \033[2J \xc2\x9b \xff \xed\xa0\x80 \xe2\x82";
    text_make_printable(text);
    cr_expect_str_eq(text, "caf\xc3\xa9 ?[2J ?? ? ??? ??");
}

Test(statistics, t_quantiles_match_the_tables) {
    cr_expect_float_eq(statistics_t_quantile(0.975, 1), 12.706, 1e-3);
    cr_expect_float_eq(statistics_t_quantile(0.975, 2), 4.303, 1e-3);
    cr_expect_float_eq(statistics_t_quantile(0.975, 9), 2.262, 1e-3);
    cr_expect_float_eq(statistics_t_quantile(0.995, 30), 2.750, 1e-3);
}

Test(statistics, an_interruption_is_ignored_and_a_recurring_cost_is_not) {
    double costs[2];
    statistics_block_costs(&(series){{1, 1, 1, 1, 1, 1, 90, 1}, 4, 2}, costs);
    cr_expect(costs[0] == 1 && costs[1] == 1);
    statistics_block_costs(&(series){{1, 1, 9, 1, 9, 1, 1, 1}, 4, 2}, costs);
    cr_expect(costs[0] == 3 && costs[1] == 3);
}

static void draw(series *samples, double ms, random_stream *random) {
    *samples = (series){.block_length = 8, .block_count = 16};
    for (size_t i = 0; i < (size_t)8 * 16; i++)
        samples->ms[i] = ms * (1 + (double)i / 100) * exp(0.1 * random_normal(random)) +
                         (random_unit(random) < 0.03 ? 40 : 0);
}

Test(statistics, the_interval_covers_the_truth_under_jitter_outliers_and_drift) {
    random_stream random = {7};
    int covered = 0;
    for (int i = 0; i < 2000; i++) {
        series baseline;
        series candidate;
        draw(&baseline, 6, &random);
        draw(&candidate, 5, &random);
        comparison result = statistics_compare(&baseline, &candidate);
        covered += result.low <= 1.2 && 1.2 <= result.high;
    }
    cr_expect(covered >= 1860 && covered <= 1960, "%d of 2000", covered);
}
