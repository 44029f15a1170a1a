#include "ops/gemm_search.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "ops/gemm_rotation.h"

#include <unistd.h>

enum {
    NAMES_SIZE = 8192,
    FEWEST_RUNS = 20,  /* to check and time two variants */
    CHECKED_COPIES = 4 /* of C, that the check keeps on the host */
};

typedef struct lone_gemm {
    gemm_plan *plan;
    const gemm_settings *settings;
    gemm_rotation operands;
    bool filled;
    void *listed; /* the C that the tuner last saw, and so may have poisoned */
    kept_error obstacle;
    char names[NAMES_SIZE];
} lone_gemm;

static const char *first_names(lone_gemm *self, size_t count) {
    const json_t *variants = self->plan->variants;
    self->names[0] = '\0';
    for (size_t i = 0; i < size_min(count, json_array_size(variants)); i++)
        text_append(self->names, sizeof self->names, i ? ",%s" : "%s",
                    json_string_value(json_array_get(variants, i)));
    return self->names;
}

static int apply(void *user, const autotune_config *config) {
    gemm_plan *plan = ((lone_gemm *)user)->plan;
    return (int)plan->site->kind->choose(plan, autotune_config_get(config, GEMM_KNOB));
}

/* A step cannot be cut short, and the host may grant memory that it does not have. */
static autotune_status check_room(const lone_gemm *self) {
    const gemm_shape *shape = &self->plan->shape;
    const gemm_site *site = self->plan->site;
    double budget = self->settings->search.budget_seconds;
    double seconds = FEWEST_RUNS * 2 * (double)shape->m * (double)shape->n * (double)shape->k *
                     (double)shape->batch / site->kind->top_speed(shape);
    if (seconds > budget)
        return FAIL(AUTOTUNE_ERROR_WORKLOAD,
                    "it would take over %.4g s to tune on this device, and the budget is %g s",
                    seconds, budget);
    double needed = CHECKED_COPIES * (double)self->operands.fresh_result.size;
    double total = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (!site->engine.backend->is_accelerator) /* 16-bit operands may also be widened */
        needed += gemm_rotation_size(&self->operands) * (shape->type == AUTOTUNE_F32 ? 1 : 3);
    if (needed > 0.75 * total)
        return FAIL(AUTOTUNE_ERROR_MEMORY, "tuning it needs %.3g GiB of the host's %.3g GiB",
                    needed / 0x1p30, total / 0x1p30);
    return AUTOTUNE_OK;
}

static autotune_status make_operands(lone_gemm *self) {
    if (!self->filled && error_keep(&self->obstacle, check_room(self)) == AUTOTUNE_OK)
        error_keep(&self->obstacle, gemm_rotation_fill(&self->operands));
    self->filled = true;
    return error_raise(&self->obstacle);
}

/* The space holds every variant, so that the number tried is no part of the key. This is also the
 * first word of a search, and the moment to make operands without a clock running. */
static const char *shortlist(void *user, const char *knob) {
    (void)knob;
    lone_gemm *self = user;
    make_operands(self); /* the first step reports a failure */
    return first_names(self, self->settings->algorithms);
}

static int step(void *user) {
    lone_gemm *self = user;
    gemm_site *site = self->plan->site;
    TRY(make_operands(self));
    gemm_operands operands = gemm_rotation_at(&self->operands, self->operands.turn++);
    return (int)site->kind->run(self->plan, &operands, site->engine.device.stream);
}

/* The output is the C that was written last. The next is made fresh here, where no clock runs: the
 * tuner's own poison would spoil the gaps in C, and a C that the product reads. */
static void buffers(void *user, autotune_buffers *list) {
    lone_gemm *self = user;
    const gemm_rotation *operands = &self->operands;
    void *written = NULL;
    if (operands->turn > 0) {
        void *next = gemm_rotation_at(operands, operands->turn).c;
        written = gemm_rotation_at(operands, operands->turn - 1).c;
        error_keep(&self->obstacle, gemm_rotation_refresh(operands, next));
        if (self->listed && self->listed != written && self->listed != next)
            error_keep(&self->obstacle, gemm_rotation_refresh(operands, self->listed));
    }
    self->listed = written;
    autotune_buffers_add(list, "C", written, gemm_extent(&operands->shape, GEMM_C),
                         operands->shape.c_type, AUTOTUNE_OUTPUT);
}

static autotune_status run_search(lone_gemm *self, autotune_space *space,
                                  autotune_result **result) {
    engine *on = &self->plan->site->engine;
    char signature[GEMM_SIGNATURE_SIZE];
    char device_name[32];
    TRY(autotune_space_add(space, GEMM_KNOB, first_names(self, SIZE_MAX)));
    autotune_workload work = {
        .size = sizeof work,
        .signature = gemm_signature(&self->plan->shape, signature),
        .space = space,
        .user = self,
        .apply = apply,
        .step = step,
        .buffers = buffers,
        .device = engine_device_name(on, device_name, sizeof device_name),
        .stream = on->device.stream,
        .version = on->version,
        .shortlist = shortlist,
    };
    autotune_status status = autotune_search(&work, &self->settings->search, result);
    bool is_ours = status == AUTOTUNE_ERROR_WORKLOAD && self->obstacle.status != AUTOTUNE_OK;
    return is_ours ? error_raise(&self->obstacle) : status;
}

autotune_status gemm_search(gemm_plan *plan, const gemm_settings *settings, json_t **result) {
    lone_gemm work = {
        plan, settings,
        gemm_rotation_for(&plan->site->engine, &plan->shape, settings->rotating_bytes)};
    autotune_space *space = autotune_space_new();
    autotune_result *verdict = NULL;
    kept_error outcome = {0};
    *result = NULL;
    if (error_keep(&outcome, run_search(&work, space, &verdict)) == AUTOTUNE_OK)
        *result = json_loads(autotune_result_json(verdict), 0, NULL);
    autotune_result_free(verdict);
    autotune_space_free(space);
    gemm_rotation_free(&work.operands);
    TRY(error_raise(&outcome));
    return *result ? AUTOTUNE_OK : OUT_OF_MEMORY("a product's result");
}
