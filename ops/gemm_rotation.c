#include "ops/gemm_rotation.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

enum { SPACING_UNIT = 256, MOST_GROWTH = 4 /* of the memory, for the sake of gaps */ };
enum { PATTERN_LENGTH = 65521 /* a prime, so that no two columns are alike */ };

static autotune_type type_of(const gemm_shape *shape, int operand) {
    return gemm_type(shape, operand == GEMM_BIAS ? GEMM_C : operand);
}

gemm_rotation gemm_rotation_for(engine *on, const gemm_shape *shape, size_t rotating_bytes) {
    gemm_rotation self = {on, *shape};
    size_t set_size = 0;
    size_t touched = 0; /* the gaps between columns push nothing out of a cache */
    for (int i = 0; i < (shape->bias ? GEMM_OPERANDS : GEMM_MATRICES); i++) {
        operand_ring *ring = &self.rings[i];
        size_t element = element_size(type_of(shape, i));
        ring->size = element * (i == GEMM_BIAS ? shape->m : gemm_extent(shape, i));
        ring->offset = shape->misalignment ? size_max(shape->misalignment, element) : 0;
        ring->spacing = round_up(ring->offset + ring->size, SPACING_UNIT);
        set_size += ring->spacing;
        if (i != GEMM_BIAS)
            touched += element * gemm_rows(shape, i) * gemm_columns(shape, i) *
                       (shape->strides[i] ? shape->batch : 1);
    }
    size_t counted = size_min(set_size, size_max(touched, set_size / MOST_GROWTH));
    /* A set that is larger than the whole needs no second: it sweeps the cache itself. */
    size_t sets = size_max(1, divide_up(rotating_bytes, counted));
    for (int i = 0; i < GEMM_OPERANDS; i++)
        self.rings[i].count = self.rings[i].size ? size_max(sets, i == GEMM_C ? 2 : 1) : 0;
    self.fresh_result = self.rings[GEMM_C];
    self.fresh_result.count = 1;
    return self;
}

double gemm_rotation_size(const gemm_rotation *self) {
    double size = (double)self->fresh_result.spacing;
    for (int i = 0; i < GEMM_OPERANDS; i++)
        size += (double)self->rings[i].spacing * (double)self->rings[i].count;
    return size;
}

static void *copy_at(const operand_ring *ring, size_t turn) {
    return ring->count ? ring->memory + turn % ring->count * ring->spacing + ring->offset : NULL;
}

/* Random numbers take too long to make for every element, so they come round again. */
static void invent(const gemm_shape *shape, int operand, char *data, size_t size) {
    autotune_type type = type_of(shape, operand);
    random_stream random = {(uint64_t)operand};
    size_t count = size_min(size / element_size(type), PATTERN_LENGTH);
    for (size_t i = 0; i < count; i++) {
        double real = random_signed(&random);
        if (shape->tf32) /* which algorithms round in different ways */
            real = round(real * 256) / 256;
        elements_store(type, data, i, 1, &real);
    }
    for (size_t done = count * element_size(type); done < size; done *= 2)
        memcpy(data + done, data, size_min(done, size - done));
}

/* The gaps between C's columns are 0, so that the check also sees a write to them. */
static void keep_columns(const gemm_shape *shape, const char *values, char *data) {
    size_t element = element_size(shape->c_type);
    for (size_t item = 0; item < shape->batch; item++) {
        for (size_t column = 0; column < shape->n; column++) {
            size_t at = element * (item * shape->strides[GEMM_C] + column * shape->leading[GEMM_C]);
            if (values)
                memcpy(data + at, values + at, element * shape->m);
            else
                memset(data + at, 0xFF, element * shape->m);
        }
    }
}

static autotune_status fill_ring(engine *on, operand_ring *ring, const void *contents) {
    size_t size = ring->count * ring->spacing;
    void *memory = NULL;
    TRY(engine_allocate(on, size, &memory));
    ring->memory = memory;
    TRY(engine_write(on, copy_at(ring, 0), contents, ring->size));
    for (size_t done = ring->spacing; done < size; done *= 2)
        TRY(engine_write(on, ring->memory + done, ring->memory, size_min(done, size - done)));
    return AUTOTUNE_OK;
}

static autotune_status fill_result(gemm_rotation *self, const char *values) {
    char *data = calloc(1, self->fresh_result.size);
    if (!data)
        return OUT_OF_MEMORY("a product's operands");
    keep_columns(&self->shape, self->shape.accumulates ? values : NULL, data);
    autotune_status status = fill_ring(self->engine, &self->fresh_result, data);
    if (status == AUTOTUNE_OK)
        status = fill_ring(self->engine, &self->rings[GEMM_C], data);
    free(data);
    return status;
}

autotune_status gemm_rotation_fill(gemm_rotation *self) {
    for (int i = 0; i < GEMM_OPERANDS && self->rings[i].count; i++) {
        char *values = malloc(self->rings[i].size);
        if (!values)
            return OUT_OF_MEMORY("a product's operands");
        invent(&self->shape, i, values, self->rings[i].size);
        autotune_status status = i == GEMM_C ? fill_result(self, values)
                                             : fill_ring(self->engine, &self->rings[i], values);
        free(values);
        TRY(status);
    }
    return AUTOTUNE_OK;
}

void gemm_rotation_free(gemm_rotation *self) {
    for (int i = 0; i < GEMM_OPERANDS; i++)
        engine_release(self->engine, self->rings[i].memory);
    engine_release(self->engine, self->fresh_result.memory);
}

/* A beta below 1 keeps C finite, however often it comes round. */
gemm_operands gemm_rotation_at(const gemm_rotation *self, size_t turn) {
    return (gemm_operands){.a = copy_at(&self->rings[GEMM_A], turn),
                           .b = copy_at(&self->rings[GEMM_B], turn),
                           .bias = copy_at(&self->rings[GEMM_BIAS], turn),
                           .c = copy_at(&self->rings[GEMM_C], turn),
                           .alpha = self->shape.scales ? 0.75F : 1,
                           .beta = self->shape.accumulates ? 0.5F : 0};
}

autotune_status gemm_rotation_refresh(const gemm_rotation *self, void *c) {
    return engine_write(self->engine, c, copy_at(&self->fresh_result, 0), self->fresh_result.size);
}
