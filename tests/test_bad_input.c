/* Bad input gets an error that names the thing and the place, and nothing is cached. */
#include "base/array.h"
#include "base/text.h"
#include "tests/support/toy.h"

#include <string.h>

TestSuite(bad_input, SANDBOXED);

#define EXPECT_REFUSED(t, words) expect_refused(t, AUTOTUNE_ERROR_INVALID, words, __LINE__)
#define EXPECT_BAD_BASELINE(t, words) expect_refused(t, AUTOTUNE_ERROR_WORKLOAD, words, __LINE__)

static void expect_refused(toy *t, autotune_status status, const char *words, int line) {
    expect_error_at(toy_try(t, NULL), status, words, line);
    cr_expect_eq(json_array_size(stored_entries()), 0, "line %d: something was cached", line);
    cr_expect_eq(t->a, 0, "line %d: the baseline is not applied", line);
}

Test(bad_input, knobs) {
    const char *const cases[][3] = {
        {"a", "1", "duplicate knob 'a'"},          {"b", "", "knob 'b' has no values"},
        {"b", NULL, "knob 'b' has no values"},     {"b", "1,,2", "knob 'b': value 2 is empty"},
        {"b", "1, 1", "duplicate value '1'"},      {NULL, "1", "knob 2 has no name"},
        {"b=c", "1", "knob 'b=c': a name cannot"}, {"b", "\xff", "must be UTF-8"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        toy *t = toy_start("0,1");
        EXPECT_INVALID(autotune_space_add(t->space, cases[i][0], cases[i][1]), cases[i][2]);
        EXPECT_OK(autotune_space_add(t->space, "c", "0"));
        EXPECT_REFUSED(t, cases[i][2]);
    }
    EXPECT_REFUSED(toy_start(NULL), "the space is empty");
}

Test(bad_input, knobs_and_values_have_limits) {
    enum { MOST = 4096 };
    static char values[6 * MOST];
    autotune_space *space = autotune_space_new();
    for (int i = 0; i < MOST; i++) {
        char name[16];
        snprintf(name, sizeof name, "k%d", i);
        text_append(values, sizeof values, "%s%d", i ? "," : "", i);
        EXPECT_OK(autotune_space_add(space, name, i + 1 == MOST ? values : "0"));
    }
    EXPECT_INVALID(autotune_space_add(space, "extra", "0"), "'extra': a space holds at most 4096");
    autotune_space_free(space);
    space = autotune_space_new();
    text_append(values, sizeof values, ",extra");
    EXPECT_INVALID(autotune_space_add(space, "wide", values), "'wide' has more than 4096 values");
    autotune_space_free(space);
}

Test(bad_input, constraints) {
    const char *const cases[][2] = {
        {"a <", "constraint \"a <\": column 4: expected a value"},
        {"a < blok", "column 5: unknown knob 'blok'; the space has: a"},
        {"a > 5", "the space is empty"},
        {"a == 1", "the baseline, which is the first value of each knob, breaks it, at a=0"},
        {"4 % (a - 2) <= 0", "column 3: division by zero, at a=2"},
        {"a < 'x'", "cannot order the text 'x' and a number"},
        {NULL, "a constraint is NULL"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        toy *t = toy_start("0,1,2");
        autotune_space_require(t->space, cases[i][0]);
        EXPECT_REFUSED(t, cases[i][1]);
        cr_expect_eq(t->steps, 0);
    }
    toy *t = toy_start("0,1");
    autotune_space_add(t->space, "b", "0,1");
    autotune_space_when(t->space, "a", "b == 0");
    EXPECT_REFUSED(t, "knob 'a' depends on 'b', which is not an earlier");
}

Test(bad_input, pins) {
    const char *const cases[][2] = {
        {"z=1", "pin \"z=1\": unknown knob 'z'; the space has: a"},
        {"a=0, a=7", "pin \"a=7\": knob 'a' has no value '7'; it has: 0, 1"},
        {"a", "pin \"a\": write knob=value"},
        {"a!=0,a!=1", "no value of knob 'a' is left"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("AUTOTUNE_PIN", cases[i][0], 1);
        toy *t = toy_start("0,1");
        EXPECT_REFUSED(t, cases[i][1]);
        cr_expect_eq(t->applies, 1, "%s left nothing applied", cases[i][0]);
    }
}

Test(bad_input, environment) {
    const char *const cases[][2] = {
        {"AUTOTUNE_MODE", "fast"},     {"AUTOTUNE_BUDGET", "1m"},
        {"AUTOTUNE_BUDGET", "-1"},     {"AUTOTUNE_TRIAL_TIMEOUT", "nan"},
        {"AUTOTUNE_STRATEGY", "luck"}, {"AUTOTUNE_MEMORY_LIMIT", "plenty"},
        {"AUTOTUNE_LOG", "loud"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv(cases[i][0], cases[i][1], 1);
        toy *t = toy_start("0,1");
        EXPECT_REFUSED(t, cases[i][0]);
        cr_expect_eq(t->applies, 1, "%s left nothing applied", cases[i][0]);
        unsetenv(cases[i][0]);
    }
}

Test(bad_input, the_baseline_after_a_bad_setting_obeys_the_pins) {
    setenv("AUTOTUNE_MODE", "fast", 1);
    setenv("AUTOTUNE_PIN", "a!=3", 1);
    toy *t = toy_start("3,4,5");
    EXPECT_INVALID(toy_try(t, NULL), "AUTOTUNE_MODE");
    cr_expect_eq(t->a, 4);
}

Test(bad_input, workloads_and_options) {
    toy *t = toy_start("0,1");
    const autotune_workload whole = t->work;
    EXPECT_INVALID(autotune_search(NULL, NULL, NULL), "the workload is NULL");
#define EXPECT_NEEDED(field)                                                                       \
    t->work.field = NULL;                                                                          \
    EXPECT_REFUSED(t, "workload." #field " is missing");                                           \
    t->work = whole
    EXPECT_NEEDED(signature);
    EXPECT_NEEDED(space);
    EXPECT_NEEDED(apply);
    EXPECT_NEEDED(step);
    EXPECT_NEEDED(buffers);
    t->work.size = 0;
    EXPECT_REFUSED(t, "autotune_workload.size is 0");
    t->work = whole;
    t->work.device = "tpu";
    expect_refused(t, AUTOTUNE_ERROR_DEVICE, "no back end for device 'tpu'", __LINE__);
    t->work = whole;
    t->options.budget_seconds = NAN;
    EXPECT_REFUSED(t, "options.budget_seconds");
}

Test(bad_input, structs_may_be_shorter_or_longer_than_ours) {
    toy *t = toy_start("0,5");
    struct {
        autotune_options options;
        int from_the_future;
    } newer = {.options.size = sizeof newer};
    t->work.size = offsetof(autotune_workload, device);
    t->work.device = "beyond its size, so never read";
    EXPECT_OK(autotune_search(&t->work, &newer.options, NULL));
    cr_expect_eq(t->a, 5);
    newer.from_the_future = 1;
    EXPECT_INVALID(autotune_search(&t->work, &newer.options, NULL), "sets a field that autotune");
}

static float moments[8];

static void list_null_state(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "moments", NULL, 8, AUTOTUNE_F32, AUTOTUNE_STATE);
}

static void list_lazy_state(toy *self, autotune_buffers *list) {
    if (self->steps)
        autotune_buffers_add(list, "moments", moments, 8, AUTOTUNE_F32, AUTOTUNE_STATE);
}

static void list_shrinking_state(toy *self, autotune_buffers *list) {
    autotune_buffers_add(list, "moments", moments, self->a ? 4 : 8, AUTOTUNE_F32, AUTOTUNE_STATE);
}

static void list_bad_type(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "moments", moments, 8, (autotune_type)0, AUTOTUNE_STATE);
}

static void list_stray_tolerance(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_tolerance(list, "gradeint", 0, 1);
}

Test(bad_input, buffers) {
    const struct {
        void (*list)(toy *, autotune_buffers *);
        const char *words;
    } cases[] = {{list_null_state, "state 'moments' is NULL"},
                 {list_lazy_state, "state 'moments' appeared during the search"},
                 {list_shrinking_state, "state 'moments' (8 f32) became 'moments' (4 f32)"},
                 {list_bad_type, "buffer 'moments': 0 is no autotune_type"},
                 {list_stray_tolerance, "a tolerance for 'gradeint'"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        toy *t = toy_start("0,1");
        t->on_buffers = cases[i].list;
        EXPECT_REFUSED(t, cases[i].words);
    }
}

static int refuse(toy *self) {
    (void)self;
    return 1;
}

static int fail_second_step(toy *self) {
    return self->state.steps == 1;
}

static int fail_while_confirming(toy *self) {
    return self->a == 0 && self->steps > 40;
}

static int overflow(toy *self) {
    self->gradient[9] = self->state.steps == 2 ? NAN : 1;
    return 0;
}

static int stand_still(toy *self) {
    memset(self->gradient, 0, sizeof self->gradient);
    return 0;
}

Test(bad_input, a_failing_baseline_is_an_error_with_the_state_restored) {
    const struct {
        int (*on_step)(toy *);
        const char *words;
    } cases[] = {{fail_second_step, "the baseline failed: step 2: step returned 1"},
                 {fail_while_confirming, ": step returned 1"},
                 {overflow, "step 3: output 'gradient' is NaN at element 9"},
                 {stand_still, "it changes nothing that is compared"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        toy *t = toy_start("0,1");
        t->on_step = cases[i].on_step;
        EXPECT_BAD_BASELINE(t, cases[i].words);
        cr_expect(!isnan(t->gradient[0]), "poison was left behind");
    }
    toy *t = toy_start("0,1");
    t->on_apply = refuse;
    EXPECT_BAD_BASELINE(t, "the baseline failed: apply returned 1");
}
