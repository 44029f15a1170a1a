#include "cli/workbench.h"

#include "base/error.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/progress.h"

autotune_status workbench_validate(const arguments *given) {
    const builtin_model *model = NULL;
    return builtin_find(given->operand, &model);
}

static autotune_status make_trainer(workbench *self, autotune_mode mode, const char *pins,
                                    autotune_trainer **trainer) {
    const flag_value *flags = self->given->flags;
    char device_name[32];
    bool is_live = self->live_steps && mode != AUTOTUNE_MODE_OFF;
    autotune_options search = {.size = sizeof search,
                               .budget_seconds = flags[FLAG_BUDGET].seconds,
                               .db = flags[FLAG_DB].text,
                               .pin = pins,
                               .mode = mode,
                               .progress = is_live ? NULL : progress_of_search,
                               .strategy = flags[FLAG_STRATEGY].text,
                               .seed = (uint64_t)flags[FLAG_SEED].count,
                               .memory_limit_bytes = flags[FLAG_MEMORY_LIMIT].bytes,
                               .training_steps = is_live ? self->live_steps(self) : 0};
    autotune_trainer_options options = {
        .size = sizeof options,
        .device = engine_device_name(&self->engine, device_name, sizeof device_name),
        .threads = (int)flags[FLAG_THREADS].count,
        .seed = (uint64_t)flags[FLAG_SEED].count,
        .search = &search,
        .micro_batch = (size_t)flags[FLAG_MICRO_BATCH].count,
        .live = is_live};
    autotune_optimizer adamw = {.size = sizeof adamw, .kind = AUTOTUNE_ADAMW, .weight_decay = 0.01};
    autotune_batch sample = batches_sample(&self->batches);
    autotune_model *model = builtin_build(self->batches.model);
    interrupt_defer();
    autotune_status status =
        model ? autotune_quick_optimize(model, &adamw, &sample, &options, trainer)
              : OUT_OF_MEMORY("the model");
    autotune_model_free(model);
    progress_clear();
    interrupt_resume();
    return status;
}

autotune_status workbench_pinned_trainer(workbench *self, const char *pins,
                                         autotune_trainer **trainer) {
    return make_trainer(self, AUTOTUNE_MODE_OFF, pins, trainer);
}

static autotune_status set_up(workbench *self) {
    const flag_value *flags = self->given->flags;
    const builtin_model *model = NULL;
    TRY(builtin_find(self->given->operand, &model));
    TRY(batches_open(&self->batches, model,
                     flags[FLAG_BATCH].text ? (size_t)flags[FLAG_BATCH].count : model->batch,
                     flags[FLAG_DATA].text, (uint64_t)flags[FLAG_SEED].count));
    TRY(engine_open(&self->engine, flags[FLAG_DEVICE].text, 0));
    TRY(batches_deliver_to(&self->batches, &self->engine));
    TRY(make_trainer(self, flags[FLAG_NO_TUNE].text ? AUTOTUNE_MODE_OFF : AUTOTUNE_MODE_DEFAULT,
                     self->given->pins, &self->trainer));
    return workbench_read_tuning(self);
}

autotune_status workbench_read_tuning(workbench *self) {
    json_decref(self->tuning);
    self->tuning =
        json_loads(autotune_result_json(autotune_trainer_result(self->trainer)), 0, NULL);
    return self->tuning ? AUTOTUNE_OK : OUT_OF_MEMORY("the result");
}

autotune_status workbench_run(const arguments *given, autotune_status (*use)(workbench *self)) {
    return workbench_run_live(given, NULL, use);
}

autotune_status workbench_run_live(const arguments *given, size_t (*steps)(const workbench *self),
                                   autotune_status (*use)(workbench *self)) {
    workbench self = {.given = given, .live_steps = steps};
    autotune_status status = set_up(&self);
    if (status == AUTOTUNE_OK)
        status = use(&self);
    progress_clear();
    json_decref(self.tuning);
    autotune_trainer_free(self.trainer);
    batches_close(&self.batches);
    engine_close(&self.engine);
    return status;
}

void workbench_print_tuning(const workbench *self) {
    const json_t *tuning = self->tuning;
    print_field("model", "%s", json_text_at(tuning, "signature"));
    print_field("device", "%s", json_text_at(tuning, "device"));
    print_source(tuning);
    print_verdict(tuning);
    const json_t *live = json_object_get(tuning, "live");
    if (live)
        print_field("live", "tuning spent %.3g s and saved %.3g s, with %.0f audits",
                    json_number_at(live, "spent_s"), json_number_at(live, "saved_s"),
                    json_number_at(live, "audits"));
}
