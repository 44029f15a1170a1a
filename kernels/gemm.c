#include "kernels/gemm.h"

#include "base/array.h"
#include "base/error.h"

#include <string.h>

#ifdef AUTOTUNE_CUDA
static const gemm_kind *const kinds[] = {&cuda_gemm, &cpu_gemm};
#else
static const gemm_kind *const kinds[] = {&cpu_gemm};
#endif

const gemm_kind *gemm_kind_for(const device *on) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i]->device_kind, on->kind->name) == 0)
            return kinds[i];
    return NULL;
}

autotune_status gemm_site_open(gemm_site *self, const char *device_name, int threads) {
    *self = (gemm_site){0};
    TRY(engine_open(&self->engine, device_name, threads));
    self->kind = gemm_kind_for(&self->engine.device);
    if (!self->kind)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "there is no GEMM for %s", self->engine.device.identity);
    return self->kind->start(self);
}

void gemm_site_close(gemm_site *self) {
    engine_release(&self->engine, self->scratch);
    engine_close(&self->engine);
}

autotune_status gemm_site_reserve(gemm_site *self, size_t scratch_size) {
    if (scratch_size <= self->scratch_size)
        return AUTOTUNE_OK;
    void *larger = NULL;
    TRY(engine_allocate(&self->engine, scratch_size, &larger));
    engine_release(&self->engine, self->scratch);
    self->scratch = larger;
    self->scratch_size = scratch_size;
    return AUTOTUNE_OK;
}

autotune_status gemm_plan_open(gemm_plan *self, gemm_site *site, const gemm_shape *shape) {
    *self = (gemm_plan){site, *shape, json_array()};
    TRY(gemm_plan_list(self, DEFAULT_VARIANT));
    return site->kind->open(self);
}

void gemm_plan_close(gemm_plan *self) {
    if (self->own)
        self->site->kind->close(self);
    json_decref(self->variants);
    *self = (gemm_plan){0};
}

autotune_status gemm_plan_list(gemm_plan *self, const char *variant) {
    for (size_t i = 0; i < json_array_size(self->variants); i++)
        if (strcmp(json_string_value(json_array_get(self->variants, i)), variant) == 0)
            return AUTOTUNE_OK;
    self->variants = json_push(self->variants, json_string(variant));
    return self->variants ? AUTOTUNE_OK : OUT_OF_MEMORY("a product's variants");
}
