/* mutations.c - which planted bugs the check rejects, and how often it rejects correct code, in
 * whole searches of a small transformer with default options.
 *
 * Usage: build/bench/mutations bugs [SEEDS [ROW]] | correct [SEEDS]
 *
 * A cell counts the rejections with steps of 20 ms and of 2 s, and after a +, the searches whose
 * budget ran out, in which nothing wins either. It is bold if a bug won although it moves the
 * weights further than correct rounding in that precision does from the same seed. */
#include "base/array.h"
#include "base/text.h"
#include "bench/mutations/effect.h"
#include "bench/mutations/trainer.h"

#include <stdio.h>
#include <stdlib.h>

static const double paces_ms[] = {20, 2000};

static void print_cell(setting given, uint64_t seeds) {
    int met[COUNT_OF(paces_ms)][FATES] = {0};
    arithmetic bug_alone = {.planted = given.candidate.planted};
    arithmetic rounding_alone = {true, given.candidate.bf16};
    bool is_missed = false;
    for (given.seed = 0; given.seed < seeds; given.seed++) {
        for (size_t pace = 0; pace < COUNT_OF(paces_ms); pace++) {
            given.step_ms = paces_ms[pace];
            fate found = trainer_search(given);
            met[pace][found]++;
            if (found == WON && bug_alone.planted != NO_BUG && !is_missed)
                is_missed =
                    effect_of(bug_alone, given.seed) > effect_of(rounding_alone, given.seed);
        }
    }
    const char *mark = is_missed ? "**" : "";
    printf(" %s", mark);
    for (size_t pace = 0; pace < COUNT_OF(paces_ms); pace++) {
        printf("%s%d", pace ? ", " : "", met[pace][REJECTED]);
        if (met[pace][OUT_OF_BUDGET])
            printf("+%d", met[pace][OUT_OF_BUDGET]);
    }
    printf("%s |", mark);
}

static double mean_effect(arithmetic path, uint64_t seeds) {
    double sum = 0;
    for (uint64_t seed = 0; seed < seeds; seed++)
        sum += effect_of(path, seed);
    return sum / (double)seeds;
}

static void print_row(bug planted, uint64_t seeds) {
    printf("| %s | ", bug_names[planted]);
    if (planted == NO_BUG)
        printf("fp32 %.2g, bf16 %.2g |", mean_effect((arithmetic){true}, seeds),
               mean_effect((arithmetic){true, true}, seeds));
    else
        printf("%.2g |", mean_effect((arithmetic){.planted = planted}, seeds));
    for (int column = 0; column < 4; column++)
        print_cell((setting){{true, column / 2, planted}, .hides_moments = column % 2}, seeds);
    putchar('\n');
    fflush(stdout);
}

int main(int argc, char **argv) {
    bool plants = argc > 1 && strcmp(argv[1], "bugs") == 0;
    bool usable = argc > 1 && argc <= 4 && (plants || strcmp(argv[1], "correct") == 0);
    int64_t numbers[] = {plants ? 5 : 200, 0};
    for (int i = 2; usable && i < argc; i++)
        usable = text_to_integer(argv[i], &numbers[i - 2]) && numbers[i - 2] > 0;
    if (!usable || numbers[1] >= (plants ? BUGS : 1)) {
        fprintf(stderr, "usage: %s bugs [SEEDS [ROW]] | correct [SEEDS]\n", argv[0]);
        return 2;
    }
    setenv("AUTOTUNE_LOG", "quiet", 0);
    puts("| Bug | Moves the update by | fp32 | fp32, moments as bytes | bf16 | bf16, moments as "
         "bytes |\n| --- | --- | --- | --- | --- | --- |");
    for (bug planted = NO_BUG; planted < (plants ? BUGS : 1); planted++)
        if (!numbers[1] || numbers[1] == planted)
            print_row(planted, (uint64_t)numbers[0]);
    return 0;
}
