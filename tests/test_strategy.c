/* The strategies, through ask and tell, on planted costs. */
#include "base/array.h"
#include "base/hash.h"
#include "base/random.h"
#include "tests/support/sandbox.h"

#include <autotune/strategy.h>
#include <stdio.h>
#include <string.h>

static autotune_space *space;
static autotune_strategy *strategy;

static void leave(void) {
    autotune_strategy_free(strategy);
    autotune_space_free(space);
    sandbox_leave();
}

TestSuite(strategy, .init = sandbox_enter, .fini = leave);

static const char *const names[] = {"auto",  "exhaustive", "random",
                                    "local", "genetic",    "surrogate"};
static const char digits[] = "0,1,2,3,4,5,6,7,8,9";

static const char *knob(int number) {
    static char name[16];
    snprintf(name, sizeof name, "k%d", number);
    return name;
}

static int at(const autotune_config *config, int number) {
    return autotune_config_get(config, knob(number))
               ? (int)autotune_config_int(config, knob(number))
               : -1;
}

static void declare(int knob_count, const char *values) {
    autotune_space_free(space);
    space = autotune_space_new();
    for (int k = 0; k < knob_count; k++)
        EXPECT_OK(autotune_space_add(space, knob(k), values));
}

static void start(const char *name, uint64_t seed, uint64_t trials) {
    autotune_strategy_options options = {sizeof options, name, seed, trials};
    autotune_strategy_free(strategy);
    EXPECT_OK(autotune_strategy_new(space, &options, &strategy));
}

static const autotune_config *ask(void) {
    const autotune_config *config = NULL;
    EXPECT_OK(autotune_strategy_ask(strategy, &config));
    return config;
}

typedef struct run {
    size_t trials;
    double best;
    hash order;
} run;

static run finish(double (*cost)(const autotune_config *config)) {
    run done = {0};
    for (const autotune_config *config = ask(); config; config = ask(), done.trials++) {
        EXPECT_OK(autotune_strategy_tell(strategy, config, cost(config)));
        for (int k = 0; k < 3; k++)
            hash_number(&done.order, (uint64_t)at(config, k));
    }
    done.best = cost(autotune_strategy_best(strategy));
    return done;
}

/* A slanting valley with its bottom, 1, at (6, 3, 7, 5), and a region that fails. */
static double valley_at(int a, int b, int c, int d) {
    if (c + d < 3)
        return INFINITY;
    return 1 + 0.1 * (abs(a - b - 3) + 0.5 * abs(a + b - 9) + abs(c - 7) + 0.3 * abs(d - 5));
}

static double valley(const autotune_config *config) {
    return valley_at(at(config, 0), at(config, 1), at(config, 2), at(config, 3));
}

static int is_even_sum(void *user, const autotune_config *config) {
    ++*(int *)user;
    return (at(config, 0) + at(config, 1)) % 2 == 0;
}

Test(strategy, each_hands_out_every_valid_configuration_once) {
    int calls = 0;
    declare(3, "0,1,2,3,4");
    autotune_space_when(space, "k2", "k0 > 2");
    autotune_space_require(space, "k1 != 1 and k2 != 4");
    autotune_space_filter(space, "even", is_even_sum, &calls);
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        int seen[5][5][6] = {0};
        start(names[n], n, 1000);
        for (const autotune_config *config = ask(); config; config = ask()) {
            seen[at(config, 0)][at(config, 1)][at(config, 2) + 1]++;
            EXPECT_OK(autotune_strategy_tell(strategy, config, 1 + at(config, 1)));
        }
        for (int i = 0; i < 5 * 5 * 6; i++) {
            int a = i / 30;
            int b = i / 6 % 5;
            int c = i % 6 - 1;
            bool valid = (a + b) % 2 == 0 && (a > 2 ? c >= 0 && b != 1 && c != 4 : c < 0);
            cr_expect_eq(seen[a][b][c + 1], valid, "%s: %d %d %d", names[n], a, b, c);
        }
    }
    cr_expect_gt(calls, 0);
}

Test(strategy, a_seed_repeats_a_search_and_another_seed_changes_it) {
    declare(4, digits);
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        uint64_t orders[3];
        for (size_t i = 0; i < 3; i++) {
            start(names[n], i / 2, strcmp(names[n], "local") == 0 ? 300 : 40);
            orders[i] = finish(valley).order.low;
        }
        cr_expect_eq(orders[0], orders[1], "%s", names[n]);
        cr_expect_eq(orders[0] == orders[2], strcmp(names[n], "exhaustive") == 0, "%s", names[n]);
    }
}

static double mean_best(const char *name, uint64_t trials, void (*add_priors)(void)) {
    enum { SEEDS = 8 };
    double sum = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        start(name, seed, trials);
        if (add_priors)
            add_priors();
        sum += finish(valley).best;
    }
    return sum / SEEDS;
}

Test(strategy, those_that_learn_beat_random) {
    declare(4, digits);
    double by_chance = mean_best("random", 150, NULL);
    cr_expect_lt(mean_best("auto", 75, NULL), by_chance - 0.05);
    cr_expect_lt(mean_best("surrogate", 75, NULL), by_chance - 0.05);
    cr_expect_lt(mean_best("genetic", 150, NULL), by_chance - 0.05);
}

static double bowl(const autotune_config *config) {
    return 1 + abs(at(config, 0) - 6) + abs(at(config, 1) - 3) + abs(at(config, 2) - 7);
}

Test(strategy, local_solves_independent_knobs_in_one_round) {
    declare(3, digits);
    start("local", 0, 1 + 3 * 9);
    cr_expect_eq(finish(bowl).best, 1);
}

Test(strategy, with_no_set_length_it_stops_once_gains_have_dried_up) {
    declare(4, digits);
    start(NULL, 0, 0);
    run done = finish(valley);
    cr_expect_eq(done.best, 1);
    cr_expect_lt(done.trials, 200);
}

static void add_sample(bool reversed) {
    random_stream random = {1};
    for (int i = 0; i < 300; i++) {
        int n = (int)random_below(&random, 10000);
        char config[96];
        snprintf(config, sizeof config, "k0=%d, k1=%d,k2=%d,k3=%d,gone=1", n / 1000, n / 100 % 10,
                 n / 10 % 10, n % 10);
        double cost = valley_at(n / 1000, n / 100 % 10, n / 10 % 10, n % 10);
        cost = reversed ? 1 / fmin(cost, 10) : 1e3 * cost;
        EXPECT_OK(autotune_strategy_prior(strategy, "elsewhere", config, cost));
    }
}

static void add_true_prior(void) {
    add_sample(false);
}

static void add_false_prior(void) {
    add_sample(true);
}

Test(strategy, a_prior_gives_a_head_start_and_a_false_one_is_outweighed) {
    declare(4, digits);
    cr_expect_lt(mean_best("auto", 6, add_true_prior), mean_best("auto", 6, NULL) - 0.1);
    cr_expect_lt(mean_best("auto", 75, add_false_prior), mean_best("auto", 75, NULL) + 0.03);
    start(NULL, 0, 0);
    add_true_prior();
    cr_expect_null(autotune_strategy_best(strategy), "a prior is no answer");
}

static void declare_model(int op_count) {
    declare(0, NULL);
    autotune_space_add(space, "precision", "fp32,tf32,bf16,fp16");
    autotune_space_add(space, "compile", "eager,default,graph,max");
    autotune_space_add(space, "optimizer", "each,foreach,fused");
    for (int k = 0; k < op_count; k++) {
        autotune_space_add(space, knob(k), "0,1,2");
        autotune_space_when(space, knob(k), "precision == 'bf16' and compile == 'max'");
    }
}

static bool is(const autotune_config *config, const char *name, const char *value) {
    return strcmp(autotune_config_get(config, name), value) == 0;
}

/* The boldest values are not all the best, and every fifth op gains from its last variant. */
static double model_cost(const autotune_config *config) {
    double ms = is(config, "precision", "bf16") ? 4 : is(config, "precision", "fp16") ? 5 : 8;
    ms += is(config, "compile", "max") ? 1 : is(config, "compile", "eager") ? 4 : 1.5;
    ms += is(config, "optimizer", "fused") ? 1 : 2;
    for (int k = 0; k < 12; k++)
        ms += at(config, k) <= 0 ? 0 : k % 5 == 0 && at(config, k) == 2 ? -0.1 : 0.1;
    return ms;
}

Test(strategy, global_knobs_come_first_and_then_each_op) {
    for (uint64_t seed = 0; seed < 10; seed++) {
        declare_model(seed % 2 ? 12 : 300);
        start(NULL, seed, 4);
        cr_expect_leq(finish(model_cost).best, 7);
        start(NULL, seed, 12);
        cr_expect_leq(finish(model_cost).best, 6);
        start(NULL, seed, 50);
        cr_expect_float_eq(finish(model_cost).best, 5.7, 1e-9);
    }
}

Test(strategy, it_stops_when_every_global_setting_and_each_op_has_had_its_turn) {
    declare(0, NULL);
    autotune_space_add(space, "precision", "fp32,bf16");
    autotune_space_add(space, "compile", "eager,max");
    autotune_space_add(space, "optimizer", "fused");
    for (int k = 0; k < 12; k++) {
        autotune_space_add(space, knob(k), "0,1");
        autotune_space_when(space, knob(k), "compile == 'max'");
    }
    start(NULL, 0, 0);
    cr_expect_eq(finish(model_cost).trials, 2 * 2 + 12);
}

Test(strategy, a_tightly_constrained_space_of_a_trillion_points_is_searched) {
    declare(12, digits);
    autotune_space_require(space, "k0 + k11 == 15 and k1 == k10 and k2 * k3 >= 20");
    for (size_t n = 2; n < COUNT_OF(names); n++) {
        size_t count = 0;
        start(names[n], 0, 30);
        for (const autotune_config *config = ask(); config; config = ask(), count++) {
            cr_assert(at(config, 0) + at(config, 11) == 15 && at(config, 1) == at(config, 10) &&
                      at(config, 2) * at(config, 3) >= 20);
            EXPECT_OK(autotune_strategy_tell(strategy, config, valley(config)));
        }
        cr_expect_eq(count, 30, "%s", names[n]);
    }
}

static int forbid(void *user, const autotune_config *config) {
    (void)user;
    (void)config;
    return 0;
}

Test(strategy, a_space_that_nothing_satisfies_is_reported) {
    declare(12, digits);
    autotune_space_require(space, "k0 > 9");
    EXPECT_INVALID(autotune_strategy_new(space, NULL, &strategy), "the space is empty");
    declare(12, digits);
    autotune_space_require(space, "k0 + k11 > 18");
    EXPECT_INVALID(autotune_strategy_new(space, NULL, &strategy),
                   "\"k0 + k11 > 18\": the space seems empty");
    declare(2, digits);
    autotune_space_filter(space, "never", forbid, NULL);
    EXPECT_INVALID(autotune_strategy_new(space, NULL, &strategy),
                   "filter 'never': the space is empty");
}

Test(strategy, several_may_be_out_at_once_and_a_cost_may_be_revised) {
    declare(4, digits);
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        const autotune_config *out[30];
        start(names[n], 0, 0);
        for (size_t i = 0; i < COUNT_OF(out); i++) {
            out[i] = ask();
            if (i % 3 == 2)
                EXPECT_OK(autotune_strategy_tell(strategy, out[i - 1], 100 - (double)i));
        }
        cr_expect_eq(at(out[0], 0) + at(out[0], 1) + at(out[0], 2) + at(out[0], 3), 0);
        cr_expect_eq(autotune_strategy_best(strategy), out[28]);
        EXPECT_OK(autotune_strategy_tell(strategy, out[28], INFINITY));
        cr_expect_eq(autotune_strategy_best(strategy), out[25]);
    }
}

Test(strategy, misuse_is_named) {
    declare(2, digits);
    autotune_strategy_options options = {sizeof options, "annealing"};
    EXPECT_INVALID(autotune_strategy_new(space, &options, &strategy),
                   "unknown strategy 'annealing'; there are: auto");
    options = (autotune_strategy_options){sizeof options, .pin = "k0=11"};
    EXPECT_INVALID(autotune_strategy_new(space, &options, &strategy), "has no value '11'");
    EXPECT_INVALID(autotune_strategy_new(NULL, NULL, &strategy), "the space is NULL");
    start(NULL, 0, 0);
    EXPECT_INVALID(autotune_strategy_prior(strategy, "x", "k0=1,k1", 1), "'k1' is not knob=value");
    const autotune_config *config = ask();
    EXPECT_INVALID(autotune_strategy_prior(strategy, "x", "k0=1", 1), "before the first");
    EXPECT_INVALID(autotune_strategy_tell(strategy, config, NAN), "must be above 0");
    autotune_strategy *other = NULL;
    EXPECT_OK(autotune_strategy_new(space, NULL, &other));
    EXPECT_INVALID(autotune_strategy_tell(other, config, 1), "did not come from this strategy");
    autotune_strategy_free(other);
    EXPECT_INVALID(autotune_space_filter(space, "f", NULL, NULL), "filter 'f' has no function");
    EXPECT_INVALID(autotune_space_filter(space, "", forbid, NULL), "filter 1 needs a name");
}
