/* attention.c - attention as batched products on cuBLASLt, around our own softmax.
 *
 * Heads are first packed into matrices of their own, so that one product serves the whole batch.
 * Queries then go a slice at a time. That bounds the memory for scores, and a causal slice skips
 * the keys after it, which is nearly half of the work.
 *
 * The softmax is never rounded, so the products that read it are true fp32 in every precision. */
#include "kernels/cuda/attention_stages.h"
#include "kernels/cuda/cublaslt_product.h"
#include "kernels/cuda/cuda_engine.h"

#include "base/array.h"

#include <math.h>
#include <stdlib.h>

enum { OPERAND_ALIGNMENT = 256 };

/* By what they sum over. The last is for the backward op alone. */
enum { OVER_FEATURES, OVER_KEYS, OVER_QUERIES, PRODUCTS };

typedef struct slice {
    size_t first; /* query */
    cublaslt_product products[PRODUCTS];
} slice;

typedef struct attention {
    attention_layout layout;
    bool backward;
    float scale; /* of the scores */
    own_kernel kernels;
    void *scratch;
    struct {
        char *start;
        size_t part_bytes, row_bytes;
    } areas[ATTENTION_OPERANDS];
    size_t slice_count;
    slice slices[];
} attention;

static bool supports(const kernel_variant *self, const kernel_problem *p, int threads) {
    (void)threads;
    const kernel_style *style = self->data;
    if (p->op != KERNEL_ATTENTION && p->op != KERNEL_ATTENTION_BACKWARD)
        return false;
    return !style->slice ||
           attention_lay_out(p, *style).slice != attention_lay_out(p, (kernel_style){0}).slice;
}

static autotune_status borrow_areas(attention *plan, engine *on) {
    const attention_layout *layout = &plan->layout;
    size_t starts[ATTENTION_OPERANDS];
    size_t size = 0;
    for (int i = PACKED; i < ATTENTION_OPERANDS; i++) {
        size_t row_bytes = (i < SCORES ? layout->head_pitch : layout->score_pitch) * sizeof(float);
        size_t rows = layout->matrices * (i < SCORES ? layout->length : layout->slice);
        plan->areas[i].row_bytes = row_bytes;
        plan->areas[i].part_bytes = rows * row_bytes;
        starts[i] = size;
        size += round_up(attention_parts(i, plan->backward) * rows * row_bytes, OPERAND_ALIGNMENT);
    }
    TRY(scratch_borrow(on, size, &plan->scratch));
    for (int i = PACKED; i < ATTENTION_OPERANDS; i++)
        plan->areas[i].start = (char *)plan->scratch + starts[i];
    return AUTOTUNE_OK;
}

/* cuBLASLt sees each matrix transposed. Its A is always one of tokens by features. */
static gemm_shape shape_of(const kernel *self, size_t first, int product) {
    const attention_layout *layout = &((const attention *)self->plan)->layout;
    size_t queries = size_min(layout->slice, layout->length - first);
    size_t keys = self->problem.flags & WITH_CAUSAL ? first + queries : layout->length;
    gemm_shape shape = (gemm_shape[PRODUCTS]){
        [OVER_FEATURES] = {keys, queries, layout->head_size, .transposed = {true, false}},
        [OVER_KEYS] = {layout->head_size, queries, keys},
        [OVER_QUERIES] = {layout->head_size, keys, queries, .transposed = {false, true}},
    }[product];
    for (int matrix = 0; matrix < GEMM_MATRICES; matrix++) {
        bool of_scores = matrix == (product == OVER_FEATURES ? GEMM_C : GEMM_B);
        shape.leading[matrix] = of_scores ? layout->score_pitch : layout->head_pitch;
        shape.strides[matrix] =
            shape.leading[matrix] * (of_scores ? layout->slice : layout->length);
    }
    shape.batch = layout->matrices;
    shape.type = shape.c_type = AUTOTUNE_F32;
    /* TF32 holds either 16-bit type exactly. */
    shape.tf32 = product == OVER_FEATURES &&
                 (self->problem.flags & WITH_TF32 || self->problem.type != AUTOTUNE_F32);
    return shape;
}

static autotune_status open_products(const kernel *self) {
    attention *plan = self->plan;
    for (size_t i = 0; i < plan->slice_count; i++) {
        slice *each = &plan->slices[i];
        each->first = i * plan->layout.slice;
        for (int product = 0; product < (plan->backward ? PRODUCTS : OVER_QUERIES); product++) {
            cublaslt_request request = {shape_of(self, each->first, product),
                                        .workspace_size = CUBLASLT_WORKSPACE_SIZE};
            TRY(gemm_shape_complete(&request.shape));
            TRY(cublaslt_product_open(&each->products[product], self->engine, &request, 1));
        }
    }
    return AUTOTUNE_OK;
}

static autotune_status open_attention(kernel *self) {
    kernel_style style = *(const kernel_style *)self->variant->data;
    attention_layout layout = attention_lay_out(&self->problem, style);
    size_t slice_count = divide_up(layout.length, layout.slice);
    attention *plan = calloc(1, sizeof *plan + slice_count * sizeof(slice));
    self->plan = plan;
    if (!plan)
        return OUT_OF_MEMORY("attention");
    plan->layout = layout;
    plan->backward = self->problem.op == KERNEL_ATTENTION_BACKWARD;
    plan->scale = (float)(1 / sqrt((double)layout.head_size));
    plan->slice_count = slice_count;
    TRY(borrow_areas(plan, self->engine));
    TRY(own_kernel_open(&plan->kernels, self->engine, &self->problem, style));
    return IN_CONTEXT(&self->engine->device, open_products(self));
}

/* A row of the first matrix in one part of a scratch operand. */
static void *place(const attention *plan, int operand, size_t part, size_t row) {
    return plan->areas[operand].start + part * plan->areas[operand].part_bytes +
           row * plan->areas[operand].row_bytes;
}

static autotune_status multiply(const slice *at, int product, void *c, const void *a, const void *b,
                                float alpha, float beta) {
    const cublaslt_product *chosen = &at->products[product];
    return cublaslt_product_run(chosen, &(gemm_operands){a, b, NULL, c, alpha, beta}, NULL,
                                chosen->engine->device.stream);
}

static autotune_status run_slice(const kernel *self, const slice *at, void *const *operands) {
    const attention *plan = self->plan;
    const void *queries = place(plan, PACKED, PART_QUERIES, at->first);
    const void *keys = place(plan, PACKED, PART_KEYS, 0);
    const void *values = place(plan, PACKED, PART_VALUES, 0);
    const void *dy = plan->backward ? place(plan, PACKED, PART_DY, at->first) : NULL;
    void *slopes = plan->backward ? place(plan, SCORES, 1, 0) : NULL;
    void *result = place(plan, RESULTS, 0, at->first);
    TRY(multiply(at, OVER_FEATURES, operands[SCORES], keys, queries, plan->scale, 0));
    if (plan->backward)
        TRY(multiply(at, OVER_FEATURES, slopes, values, dy, 1, 0));
    TRY(own_stage_launch(&plan->kernels, self->engine, STAGE_SOFTMAX, operands, at->first));
    if (!plan->backward)
        return multiply(at, OVER_KEYS, result, values, operands[SCORES], 1, 0);
    float kept = at == &plan->slices[plan->slice_count - 1] ? 0 : 1;
    TRY(multiply(at, OVER_KEYS, result, keys, slopes, plan->scale, 0));
    TRY(multiply(at, OVER_QUERIES, place(plan, RESULTS, PART_KEYS, 0), queries, slopes, plan->scale,
                 kept));
    return multiply(at, OVER_QUERIES, place(plan, RESULTS, PART_VALUES, 0), dy, operands[SCORES], 1,
                    kept);
}

/* The last slice goes first: it sees every key, so the others can add to what it wrote. */
static autotune_status run_stages(const kernel *self, void *const *operands) {
    const attention *plan = self->plan;
    TRY(own_stage_launch(&plan->kernels, self->engine, STAGE_PACK, operands, 0));
    for (size_t i = plan->slice_count; i-- > 0;)
        TRY(run_slice(self, &plan->slices[i], operands));
    return own_stage_launch(&plan->kernels, self->engine, STAGE_UNPACK, operands, 0);
}

static autotune_status run_attention(const kernel *self, void *const *operands) {
    const attention *plan = self->plan;
    void *all[MOST_OPERANDS] = {NULL};
    for (int i = 0; i < ATTENTION_OPERANDS; i++)
        all[i] = i < PACKED ? operands[i] : plan->areas[i].start;
    return IN_CONTEXT(&self->engine->device, run_stages(self, all));
}

static void close_attention(kernel *self) {
    attention *plan = self->plan;
    if (!plan)
        return;
    for (size_t i = 0; i < plan->slice_count; i++)
        for (int product = 0; product < PRODUCTS; product++)
            cublaslt_product_close(&plan->slices[i].products[product]);
    own_kernel_close(&plan->kernels, self->engine);
    scratch_give_back(self->engine, plan->scratch);
    free(plan);
}

#define VARIANT(name, queries)                                                                     \
    {                                                                                              \
        name, supports, open_attention, run_attention, close_attention,                            \
            &(const kernel_style){.slice = (queries)},                                             \
    }

const kernel_variant attention_variants[ATTENTION_VARIANTS] = {
    VARIANT("sliced", 0),
    VARIANT("sliced-64", 64),
    VARIANT("sliced-128", 128),
    VARIANT("sliced-512", 512),
};
