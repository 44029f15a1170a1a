#include "ops/tune_op.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "ops/operands.h"
#include "ops/tolerance.h"

#include <math.h>
#include <string.h>

enum { LONGEST_SHORTLIST = 2 };

/* Alone, an op finds its operands in cache. In a step it may not, so near misses go through. */
static const double near_miss = 0.9;

/* Most ops are answered by the cache, or find the time spent. So nothing is made until a step. */
typedef struct lone_op {
    const kernel_problem *problem;
    char variant[64];
    bool has_operands, has_code;
    operand_set operands;
    kernel kernel;
} lone_op;

static autotune_status warm_variants(void *user) {
    const lone_op *self = user;
    kernel_warm(self->operands.engine, self->problem, NULL);
    return AUTOTUNE_OK;
}

static autotune_status make_operands(lone_op *self) {
    self->has_operands = true;
    return operands_make(&self->operands, self->operands.engine, self->problem);
}

static int apply(void *user, const autotune_config *config) {
    lone_op *self = user;
    const char *variant = autotune_config_get(config, "variant");
    if (strcmp(variant, self->variant) != 0)
        kernel_close(&self->kernel);
    snprintf(self->variant, sizeof self->variant, "%s", variant);
    return 0;
}

static int step(void *user) {
    lone_op *self = user;
    if (!self->has_operands)
        TRY(make_operands(self));
    if (!self->has_code)
        TRY(engine_open_together(self->operands.engine, warm_variants, self));
    self->has_code = true;
    if (!self->kernel.variant)
        TRY(kernel_open(&self->kernel, self->operands.engine, self->problem, self->variant));
    return (int)kernel_run(&self->kernel, self->operands.device);
}

static void buffers(void *user, autotune_buffers *list) {
    const operand_set *operands = &((lone_op *)user)->operands;
    for (int i = 0; i < MOST_OPERANDS; i++) {
        const operand_shape *shape = &operands->shapes[i];
        char name[24];
        snprintf(name, sizeof name, "operand %d", i);
        if (shape->count && shape->written)
            autotune_buffers_add(list, name, operands->device[i], shape->count, shape->type,
                                 shape->read ? AUTOTUNE_STATE : AUTOTUNE_OUTPUT);
    }
}

static autotune_status read_shortlist(const autotune_result *result, char *shortlist) {
    json_t *verdict = json_loads(autotune_result_json(result), 0, NULL);
    if (!verdict)
        return OUT_OF_MEMORY("an op's result");
    const char *winner = json_text_at(json_object_get(verdict, "config"), "variant");
    const json_t *finalists = json_object_get(verdict, "finalists");
    snprintf(shortlist, VARIANT_LIST_SIZE, "%s", winner);
    for (size_t i = 0, listed = 1; i < json_array_size(finalists) && listed < LONGEST_SHORTLIST;
         i++) {
        const json_t *finalist = json_array_get(finalists, i);
        const char *name = json_text_at(json_object_get(finalist, "config"), "variant");
        if (strcmp(name, winner) != 0 &&
            json_number_at(finalist, "speedup") >= near_miss * json_number_at(verdict, "speedup")) {
            text_append(shortlist, VARIANT_LIST_SIZE, ",%s", name);
            listed++;
        }
    }
    json_decref(verdict);
    return AUTOTUNE_OK;
}

/* A few hundred runs, and on a GPU ample time to compile each variant. It rests on no
 * measurement, so that a rerun offers the same budget and takes the cached answer. */
static double budget_for(const kernel_problem *problem, const engine *on) {
    double flops = problem_flops(problem);
    if (on->backend->is_accelerator)
        return fmax(10, 300 * flops / 10e12);
    return fmax(0.15, 300 * flops / (300e9 * on->threads));
}

const char *engine_device_name(const engine *self, char *name, size_t size) {
    snprintf(name, size, "%s:%d", self->device.kind->name, self->device.ordinal);
    return name;
}

const char *engine_threads_text(const engine *self, char *text, size_t size) {
    text[0] = '\0';
    if (self->threads)
        snprintf(text, size, " threads=%d", self->threads);
    return text;
}

static autotune_status search_op(lone_op *op, autotune_space *space, autotune_result **result) {
    engine *on = op->operands.engine;
    char variants[VARIANT_LIST_SIZE];
    TRY(autotune_space_add(space, "variant",
                           engine_variant_names(on, op->problem, variants, sizeof variants)));
    /* The check must know of a result that is coarser than its type. */
    autotune_type rounded = result_precision(on, op->problem);
    if (rounded != op->problem->out_type)
        TRY(autotune_space_add(space, "precision", rounded == AUTOTUNE_BF16 ? "bf16" : "fp16"));
    char signature[PROBLEM_NAME_SIZE + 32];
    char device_name[32];
    char threads[32];
    problem_name(op->problem, signature);
    text_append(signature, sizeof signature, "%s",
                engine_threads_text(on, threads, sizeof threads));
    autotune_workload work = {
        .size = sizeof work,
        .signature = signature,
        .space = space,
        .user = op,
        .apply = apply,
        .step = step,
        .buffers = buffers,
        .device = engine_device_name(on, device_name, sizeof device_name),
        .stream = on->device.stream,
        .version = on->version,
    };
    autotune_options options = {.size = sizeof options,
                                .budget_seconds = budget_for(op->problem, on)};
    return autotune_search(&work, &options, result);
}

autotune_status tune_op(engine *on, const kernel_problem *problem,
                        char shortlist[VARIANT_LIST_SIZE]) {
    lone_op op = {.problem = problem, .operands.engine = on};
    bool has_state = false; /* which must exist before the search */
    problem_operands(problem, op.operands.shapes);
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        has_state |= op.operands.shapes[i].read && op.operands.shapes[i].written;
    autotune_space *space = autotune_space_new();
    autotune_result *result = NULL;
    autotune_status status = has_state ? make_operands(&op) : AUTOTUNE_OK;
    if (status == AUTOTUNE_OK)
        status = search_op(&op, space, &result);
    if (status == AUTOTUNE_OK)
        status = read_shortlist(result, shortlist);
    autotune_result_free(result);
    autotune_space_free(space);
    kernel_close(&op.kernel);
    operands_free(&op.operands);
    return status;
}
