#include "tests/support/toy.h"

#include "search/config.h"
#include "tests/support/fake_clock.h"

#include <string.h>

static int number_of(const autotune_config *config, const char *name) {
    return json_object_get(config->values, name) ? (int)autotune_config_int(config, name) : 0;
}

static int apply(void *user, const autotune_config *config) {
    toy *self = user;
    self->applies++;
    self->a = number_of(config, "a");
    self->b = number_of(config, "b");
    self->c = number_of(config, "c");
    self->use_amp = number_of(config, "use_amp");
    int code = self->on_apply ? self->on_apply(self) : 0;
    self->apply_failed = code != 0;
    return code;
}

static int step(void *user) {
    toy *self = user;
    if (self->apply_failed || self->applies == 0)
        cr_assert_fail("a step ran with nothing applied");
    self->steps++;
    for (size_t i = 0; i < TOY_WIDTH; i++)
        self->gradient[i] = self->state.weights[i] + (self->state.steps % 2 ? 2.0F : 3.0F);
    int code = self->on_step ? self->on_step(self) : 0;
    for (size_t i = 0; i < TOY_WIDTH; i++)
        self->state.weights[i] -= 0.01F * self->gradient[i];
    fake_clock_spend(self->cost_ms ? self->cost_ms(self) : 10 - self->a - 4 * self->use_amp);
    self->state.steps++;
    return code;
}

static void buffers(void *user, autotune_buffers *list) {
    toy *self = user;
    if (self->apply_failed)
        cr_assert_fail("buffers followed a failed apply");
    autotune_buffers_add(list, "weights", self->state.weights, TOY_WIDTH, AUTOTUNE_F32,
                         AUTOTUNE_STATE);
    autotune_buffers_add(list, "gradient", self->gradient, TOY_WIDTH, AUTOTUNE_F32,
                         AUTOTUNE_OUTPUT);
    autotune_buffers_add(list, "steps", &self->state.steps, sizeof self->state.steps,
                         AUTOTUNE_BYTES, AUTOTUNE_STATE);
    if (self->on_buffers)
        self->on_buffers(self, list);
}

toy *toy_start(const char *values) {
    static toy one;
    autotune_space_free(one.space);
    one = (toy){.space = autotune_space_new(), .options.size = sizeof one.options};
    for (size_t i = 0; i < TOY_WIDTH; i++)
        one.state.weights[i] = sinf((float)i);
    if (values)
        autotune_space_add(one.space, "a", values);
    one.work = (autotune_workload){sizeof one.work, "toy", one.space, &one, apply, step, buffers};
    fake_clock_spend(0);
    return &one;
}

autotune_status toy_try(toy *self, json_t **result) {
    toy_state before = self->state;
    autotune_result *made = NULL;
    self->applies = self->steps = 0;
    self->apply_failed = false;
    autotune_status status = autotune_search(&self->work, &self->options, &made);
    cr_assert_arr_eq(&before, &self->state, sizeof before, "the state was not restored");
    cr_assert_eq(made != NULL, status == AUTOTUNE_OK);
    if (result && made)
        *result = keep_json(json_loads(autotune_result_json(made), 0, NULL));
    autotune_result_free(made);
    return status;
}

json_t *toy_search(toy *self) {
    json_t *result = NULL;
    EXPECT_OK(toy_try(self, &result));
    return result;
}
