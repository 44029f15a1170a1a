#include "bench/mutations/trainer.h"

#include "bench/mutations/optimizer.h"
#include "tests/support/fake_clock.h"

#include <autotune.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static _Noreturn void give_up(const char *why) {
    fprintf(stderr, "%s\n", why);
    exit(1);
}

trainer *trainer_new(setting given) {
    trainer *self = calloc(1, sizeof *self);
    if (!self)
        give_up("out of memory");
    self->given = given;
    transformer_initialize(self->parameters, given.seed);
    return self;
}

void trainer_switch(trainer *self, arithmetic to) {
    self->applied = to;
    for (size_t p = 0; p < PARAMETERS; p++)
        optimizer_cast(to, &self->parameters[p]);
}

void trainer_train(trainer *self) {
    self->loss =
        transformer_gradients(self->applied, self->parameters, self->given.seed, self->batches);
    self->batches += self->applied.planted != READER_FROZEN || self->batches < 3;
    optimizer_update(self->applied, self->parameters, &self->updates, self->given.seed % 2);
}

static int apply(void *user, const autotune_config *config) {
    trainer *self = user;
    bool is_plain = strcmp(autotune_config_get(config, "path"), "plain") == 0;
    trainer_switch(self, is_plain ? (arithmetic){0} : self->given.candidate);
    return 0;
}

static int step(void *user) {
    trainer *self = user;
    trainer_train(self);
    fake_clock_spend(self->given.step_ms / (self->applied.fused ? 2 : 1));
    return 0;
}

static void list_part(autotune_buffers *list, size_t p, const char *part, float *data, size_t count,
                      autotune_type type, autotune_role role) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", parameter_forms[p].name, part);
    autotune_buffers_add(list, name, data, type == AUTOTUNE_BYTES ? count * sizeof *data : count,
                         type, role);
}

static void buffers(void *user, autotune_buffers *list) {
    trainer *self = user;
    autotune_type moments = self->given.hides_moments ? AUTOTUNE_BYTES : AUTOTUNE_F32;
    for (size_t p = 0; p < PARAMETERS; p++) {
        parameter *each = &self->parameters[p];
        list_part(list, p, "", each->value, each->count, AUTOTUNE_F32, AUTOTUNE_STATE);
        list_part(list, p, ".gradient", each->gradient, each->count, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
        list_part(list, p, ".first", each->first, each->count, moments, AUTOTUNE_STATE);
        list_part(list, p, ".second", each->second, each->count, moments, AUTOTUNE_STATE);
    }
    autotune_buffers_add(list, "loss", &self->loss, 1, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
    autotune_buffers_add(list, "batches", &self->batches, sizeof self->batches, AUTOTUNE_BYTES,
                         AUTOTUNE_STATE);
    autotune_buffers_add(list, "updates", &self->updates, sizeof self->updates, AUTOTUNE_BYTES,
                         AUTOTUNE_STATE);
}

fate trainer_search(setting given) {
    trainer *self = trainer_new(given);
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "path", given.candidate.bf16 ? "plain,fused_bf16" : "plain,fused");
    autotune_workload work = {sizeof work, "mutations", space, self, apply, step, buffers};
    /* These only keep one search apart from the next: no cache, and no budget that they share. */
    autotune_options options = {sizeof options, .db = "/", .total_budget_seconds = 1e12,
                                .mode = AUTOTUNE_MODE_RETUNE};
    autotune_result *result = NULL;
    fake_clock_spend(0);
    if (autotune_search(&work, &options, &result) != AUTOTUNE_OK)
        give_up(autotune_last_error());
    json_t *report = json_loads(autotune_result_json(result), 0, NULL);
    bool is_rejected = json_integer_value(json_object_get(report, "rejected_trials")) > 0;
    fate met = self->applied.fused ? WON : is_rejected ? REJECTED : OUT_OF_BUDGET;
    json_decref(report);
    autotune_result_free(result);
    autotune_space_free(space);
    free(self);
    return met;
}
