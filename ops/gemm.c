/* gemm.c - the public GEMM: from a call to the plan that its shape was given. */
#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "base/log.h"
#include "base/sized.h"
#include "ops/gemm_call.h"
#include "ops/gemm_search.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct known_shape {
    gemm_shape shape; /* first, since it is the tree's key */
    gemm_plan plan;
    json_t *result; /* NULL until it has been looked up */
    void *zeros;    /* A and B, for a product that must not read the caller's */
    uint64_t calls;
    bool warned;
    struct known_shape *next;
} known_shape;

struct autotune_gemm_handle {
    gemm_site site;
    gemm_settings settings;
    void *stream;
    void *tree;
    known_shape *first, **end;
    char *json;
};

#define NO_HANDLE() INVALID("the GEMM handle is NULL")

/* The engine has loaded libraries since it opened its device, and a search will name them. */
static autotune_status refresh_versions(engine *on) {
    char name[32];
    device again = {0};
    kept_error outcome = {0};
    error_keep(&outcome, device_open(&again, engine_device_name(on, name, sizeof name), NULL));
    if (outcome.status == AUTOTUNE_OK)
        memcpy(on->device.versions, again.versions, sizeof again.versions);
    device_close(&again);
    return error_raise(&outcome);
}

static autotune_status set_up(autotune_gemm_handle *self, const autotune_gemm_options *given) {
    autotune_gemm_options options;
    TRY(sized_read(&options, sizeof options, given, "autotune_gemm_options"));
    self->stream = options.stream;
    self->end = &self->first;
    TRY(gemm_site_open(&self->site, options.device, options.threads));
    TRY(refresh_versions(&self->site.engine));
    return gemm_settings_read(&self->settings, &options, &self->site);
}

autotune_status autotune_gemm_open(const autotune_gemm_options *options,
                                   autotune_gemm_handle **handle) {
    if (!handle)
        return INVALID("autotune_gemm_open() needs somewhere to put the handle");
    *handle = calloc(1, sizeof **handle);
    if (!*handle)
        return OUT_OF_MEMORY("a GEMM handle");
    kept_error outcome = {0};
    if (error_keep(&outcome, set_up(*handle, options)) != AUTOTUNE_OK) {
        autotune_gemm_close(*handle);
        *handle = NULL;
    }
    return error_raise(&outcome);
}

static void forget(autotune_gemm_handle *self, known_shape *known) {
    tdelete(known, &self->tree, gemm_shape_compare);
    gemm_plan_close(&known->plan);
    json_decref(known->result);
    engine_release(&self->site.engine, known->zeros);
    free(known);
}

void autotune_gemm_close(autotune_gemm_handle *handle) {
    if (!handle)
        return;
    device *on = &handle->site.engine.device;
    if (handle->first) /* queued products use the workspace */
        on->kind->synchronize(on);
    while (handle->first) {
        known_shape *known = handle->first;
        handle->first = known->next;
        forget(handle, known);
    }
    gemm_settings_free(&handle->settings);
    gemm_site_close(&handle->site);
    free(handle->json);
    free(handle);
}

/* Reading the other side's memory would end the process, or ruin its context. */
static autotune_status check_places(const engine *on, const gemm_operands *operands) {
    static const char *const names[] = {"a or b", "a or b", "c", "bias"};
    const void *const pointers[] = {operands->a, operands->b, operands->c, operands->bias};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        char place[32] = "the host";
        if (pointers[i] &&
            device_locate(pointers[i], place, sizeof place) != on->backend->is_accelerator)
            return INVALID("%s is in the memory of %s, but the handle's device is %s; set "
                           "autotune_gemm_options.device",
                           names[i], place, on->device.kind->name);
    }
    return AUTOTUNE_OK;
}

static autotune_status add_shape(autotune_gemm_handle *self, const gemm_shape *shape,
                                 known_shape **added) {
    known_shape *known = calloc(1, sizeof *known);
    if (!known)
        return OUT_OF_MEMORY("a matrix product");
    known->shape = *shape;
    kept_error outcome = {0};
    error_keep(&outcome, gemm_plan_open(&known->plan, &self->site, shape));
    if (outcome.status == AUTOTUNE_OK && !tsearch(known, &self->tree, gemm_shape_compare))
        error_keep(&outcome, OUT_OF_MEMORY("a matrix product"));
    if (outcome.status != AUTOTUNE_OK) {
        forget(self, known);
        return error_raise(&outcome);
    }
    *added = *self->end = known;
    self->end = &known->next;
    return AUTOTUNE_OK;
}

static autotune_status is_capturing(autotune_gemm_handle *self, bool *capturing) {
    const gemm_kind *kind = self->site.kind;
    *capturing = false;
    return kind->is_capturing ? kind->is_capturing(&self->site, self->stream, capturing)
                              : AUTOTUNE_OK;
}

/* A shape that cannot be tuned still runs, and its result says why it was not. */
static autotune_status look_up(autotune_gemm_handle *self, known_shape *known) {
    char signature[GEMM_SIGNATURE_SIZE];
    bool capturing = false;
    gemm_signature(&known->shape, signature);
    TRY(is_capturing(self, &capturing));
    if (capturing && !known->warned)
        LOG_WARNING("%s: a capture keeps the default variant; call it once beforehand", signature);
    known->warned |= capturing;
    if (capturing)
        return self->site.kind->choose(&known->plan, DEFAULT_VARIANT);
    autotune_status status = gemm_search(&known->plan, &self->settings, &known->result);
    if (status != AUTOTUNE_ERROR_MEMORY && status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    LOG_WARNING("%s: running the default variant: %s", signature, autotune_last_error());
    json_t *why = json_from_text(autotune_last_error());
    json_t *result = json_pack("{ss ss s{ss} so}", "source", "baseline", "signature", signature,
                               "config", GEMM_KNOB, DEFAULT_VARIANT, "error", why);
    if (!result)
        return OUT_OF_MEMORY("a product's result");
    status = self->site.kind->choose(&known->plan, DEFAULT_VARIANT);
    if (status == AUTOTUNE_OK)
        known->result = json_incref(result);
    json_decref(result);
    return status;
}

static autotune_status supply_zeros(autotune_gemm_handle *self, known_shape *known,
                                    gemm_operands *operands) {
    const gemm_shape *shape = &known->shape;
    bool capturing = false;
    if (!known->zeros)
        TRY(is_capturing(self, &capturing));
    if (capturing)
        return INVALID("a product whose k or alpha is 0 must be called once before a capture");
    if (!known->zeros)
        TRY(engine_allocate(&self->site.engine,
                            size_max(shape->m, shape->n) * element_size(shape->type),
                            &known->zeros));
    operands->a = operands->b = known->zeros;
    return AUTOTUNE_OK;
}

/* Operands without A and B stand for a product of zeros, which is not worth tuning. */
static autotune_status run(autotune_gemm_handle *self, const gemm_shape *shape,
                           gemm_operands *operands) {
    known_shape *const *found = (known_shape *const *)tfind(shape, &self->tree, gemm_shape_compare);
    known_shape *known = found ? *found : NULL;
    if (!known) {
        TRY(check_places(&self->site.engine, operands));
        TRY(add_shape(self, shape, &known));
    }
    if (!operands->a)
        TRY(supply_zeros(self, known, operands));
    else if (!known->result)
        TRY(look_up(self, known));
    known->calls++;
    return self->site.kind->run(&known->plan, operands, self->stream);
}

autotune_status autotune_gemm(autotune_gemm_handle *handle, const autotune_gemm_shape *shape,
                              float alpha, const void *a, const void *b, float beta, void *c,
                              const void *bias) {
    if (!handle)
        return NO_HANDLE();
    gemm_call call = {.operands = {a, b, bias, c, alpha, beta}};
    TRY(gemm_call_read(&call, shape));
    if (call.is_empty)
        return AUTOTUNE_OK;
    call.shape.threads = handle->site.engine.threads;
    handle->site.kind->simplify(&call.shape);
    autotune_status status = run(handle, &call.shape, &call.operands);
    if (status == AUTOTUNE_OK)
        return status;
    char signature[GEMM_SIGNATURE_SIZE];
    return FAIL_WITHIN(status, "%s", gemm_signature(&call.shape, signature));
}

autotune_status autotune_gemm_set_mode(autotune_gemm_handle *handle, autotune_mode mode) {
    if (!handle)
        return NO_HANDLE();
    TRY(gemm_settings_set_mode(&handle->settings, mode));
    for (known_shape *known = handle->first; known; known = known->next) {
        json_decref(known->result);
        known->result = NULL;
    }
    return AUTOTUNE_OK;
}

const char *autotune_gemm_json(autotune_gemm_handle *handle) {
    if (!handle) {
        (void)NO_HANDLE();
        return NULL;
    }
    const engine *on = &handle->site.engine;
    json_t *results = json_array();
    for (const known_shape *known = handle->first; known; known = known->next)
        if (known->result)
            results = json_push(results, json_put(json_incref(known->result), "calls",
                                                  json_integer((json_int_t)known->calls)));
    json_t *all =
        json_pack("{so s{ss so so} so so}", "device", json_from_text(on->device.identity),
                  "validators", "autotune", autotune_version(), "device",
                  json_from_text(on->device.versions), "workload", json_from_text(on->version),
                  "settings", gemm_settings_to_json(&handle->settings), "results", results);
    free(handle->json);
    handle->json = json_to_text(all, JSON_STYLE);
    json_decref(all);
    if (!handle->json)
        autotune_set_error("out of memory for the results");
    return handle->json;
}
