/* gemm_rotation.h - made-up operands for timing a product: equal sets of them, used in turns, so
 * that each has left the device's cache by the time that it comes round again. */
#ifndef OPS_GEMM_ROTATION_H
#define OPS_GEMM_ROTATION_H

#include "kernels/gemm.h"

enum { GEMM_BIAS = GEMM_MATRICES, GEMM_OPERANDS };

typedef struct operand_ring {
    char *memory;
    size_t size, spacing, offset; /* of each copy, in bytes */
    size_t count;
} operand_ring;

typedef struct gemm_rotation {
    engine *engine;
    gemm_shape shape;
    operand_ring rings[GEMM_OPERANDS];
    operand_ring fresh_result; /* what C holds before a product: NaN unless it is read */
    size_t turn;
} gemm_rotation;

/* Lays them out, and allocates nothing. */
gemm_rotation gemm_rotation_for(engine *on, const gemm_shape *shape, size_t rotating_bytes);
double gemm_rotation_size(const gemm_rotation *self);

/* Free it in any case. */
autotune_status gemm_rotation_fill(gemm_rotation *self);
void gemm_rotation_free(gemm_rotation *self);

/* Two turns in a row never share their C. */
gemm_operands gemm_rotation_at(const gemm_rotation *self, size_t turn);
autotune_status gemm_rotation_refresh(const gemm_rotation *self, void *c);

#endif
