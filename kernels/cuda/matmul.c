/* matmul.c - matrix products on cuBLASLt.
 *
 * It takes matrices as column-major, so it sees each of ours transposed. For c = a b it is asked
 * for c' = b' a': its A is our b, its B is our a, and its m is our number of columns. */
#include "kernels/cuda/cublaslt.h"
#include "kernels/cuda/cuda_engine.h"

#include <stdlib.h>

enum { C, A, B, BIAS, EXTRA }; /* our operands */
enum { CHOICES = 8, SMALL_WORKSPACE = 1 << 20 };
enum { AFTER_PRODUCT = WITH_BIAS | WITH_RELU | WITH_GELU };

typedef struct style {
    int choice; /* in the heuristic's order, which holds for one GPU and library version */
    uint64_t workspace_size;
    bool split; /* our own kernels do what the epilogue would */
} style;

typedef struct product {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[3];
    cublasLtMatmulAlgo_t algorithm;
    unsigned fused; /* the problem's flags that cuBLASLt serves */
    /* Of a split product: */
    void *unfinished; /* in fp32, so that the result is rounded only once */
    own_kernel epilogue, sums;
} product;

static bool supports(const kernel_variant *self, const kernel_problem *p, int threads) {
    (void)threads;
    if (p->op != KERNEL_MATMUL)
        return false;
    if (((const style *)self->data)->split)
        return p->flags & (AFTER_PRODUCT | WITH_A_SUM);
    bool bias_fits =
        !(p->flags & WITH_BIAS) || p->flags & WITH_NARROW_BIAS || p->out_type == AUTOTUNE_F32;
    return bias_fits && (!(p->flags & WITH_GELU) || p->columns % 8 == 0);
}

static cudaDataType data_type(autotune_type type) {
    if (type == AUTOTUNE_F32)
        return CUDA_R_32F;
    return type == AUTOTUNE_BF16 ? CUDA_R_16BF : CUDA_R_16F;
}

static uint32_t epilogue_for(unsigned flags) {
    bool bias = flags & WITH_BIAS;
    if (flags & WITH_A_SUM)
        return CUBLASLT_EPILOGUE_BGRADB;
    if (flags & WITH_GELU)
        return bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
    if (flags & WITH_RELU)
        return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

#define SET(self, attribute, type, value)                                                          \
    CUBLASLT(cublasLtMatmulDescSetAttribute, (self)->operation, CUBLASLT_MATMUL_DESC_##attribute,  \
             (const void *)(type[]){value}, sizeof(type))

static autotune_status point_epilogue_at(const product *self, void *bias, void *extra) {
    if (self->fused & (WITH_BIAS | WITH_A_SUM))
        TRY(SET(self, BIAS_POINTER, void *, self->fused &WITH_A_SUM ? extra : bias));
    if (self->fused & WITH_GELU)
        TRY(SET(self, EPILOGUE_AUX_POINTER, void *, extra));
    return AUTOTUNE_OK;
}

/* Of a row-major matrix that is stored as it is named, or transposed. */
static autotune_status lay_out(cublasLtMatrixLayout_t *layout, autotune_type type, size_t rows,
                               size_t columns, bool transposed) {
    size_t length = transposed ? rows : columns;
    return CUBLASLT(cublasLtMatrixLayoutCreate, layout, data_type(type), length,
                    transposed ? columns : rows, (int64_t)length);
}

static autotune_status describe(product *self, const kernel_problem *p) {
    bool a_transposed = p->flags & WITH_A_TRANSPOSED;
    bool b_transposed = p->flags & WITH_B_TRANSPOSED;
    TRY(CUBLASLT(cublasLtMatmulDescCreate, &self->operation,
                 p->flags & WITH_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                 CUDA_R_32F));
    TRY(SET(self, TRANSA, int32_t, b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    TRY(SET(self, TRANSB, int32_t, a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    TRY(SET(self, EPILOGUE, uint32_t, epilogue_for(self->fused)));
    if (self->fused & WITH_GELU)
        TRY(SET(self, EPILOGUE_AUX_LD, int64_t, (int64_t)p->columns));
    TRY(lay_out(&self->layouts[A], p->type, p->rows, p->depth, a_transposed));
    TRY(lay_out(&self->layouts[B], p->type, p->depth, p->columns, b_transposed));
    return lay_out(&self->layouts[C], self->unfinished ? AUTOTUNE_F32 : p->out_type, p->rows,
                   p->columns, false);
}

/* Our operands have the 256-byte alignment that a preference assumes. */
static autotune_status ask_heuristic(const kernel *self, cublasLtMatmulPreference_t preference) {
    product *plan = self->plan;
    const style *how = self->variant->data;
    const cuda_engine *own = self->engine->context;
    /* The other schemes keep partial sums in the output's type. */
    uint32_t reductions = self->problem.out_type == AUTOTUNE_F32
                              ? CUBLASLT_REDUCTION_SCHEME_MASK
                              : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    TRY(CUBLASLT(cublasLtMatmulPreferenceSetAttribute, preference,
                 CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &how->workspace_size,
                 sizeof how->workspace_size));
    TRY(CUBLASLT(cublasLtMatmulPreferenceSetAttribute, preference,
                 CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions, sizeof reductions));
    TRY(point_epilogue_at(plan, own->workspace, own->workspace)); /* only the alignment counts */

    cublasLtMatmulHeuristicResult_t choices[CHOICES] = {0};
    int count = 0;
    TRY(CUBLASLT(cublasLtMatmulAlgoGetHeuristic, own->cublaslt, plan->operation, plan->layouts[B],
                 plan->layouts[A], plan->layouts[C], plan->layouts[C], preference, CHOICES, choices,
                 &count));
    for (int i = 0, usable = 0; i < count; i++) {
        if (choices[i].state == CUBLAS_STATUS_SUCCESS && usable++ == how->choice) {
            plan->algorithm = choices[i].algo;
            return AUTOTUNE_OK;
        }
    }
    return FAIL(AUTOTUNE_ERROR_DEVICE, "cuBLASLt offers %d algorithm%s for this", count,
                count == 1 ? "" : "s");
}

static autotune_status choose_algorithm(const kernel *self) {
    cublasLtMatmulPreference_t preference = NULL;
    TRY(describe(self->plan, &self->problem));
    TRY(CUBLASLT(cublasLtMatmulPreferenceCreate, &preference));
    autotune_status status = ask_heuristic(self, preference);
    cublaslt.cublasLtMatmulPreferenceDestroy(preference);
    return status;
}

static autotune_status open_own_parts(kernel *self) {
    product *plan = self->plan;
    const kernel_problem *p = &self->problem;
    kernel_problem sums = {KERNEL_COLUMN_SUM, p->type, p->type, p->depth, p->rows};
    if (p->flags & WITH_A_SUM)
        TRY(own_kernel_open(&plan->sums, self->engine, &sums, (kernel_style){0}));
    if (!(p->flags & AFTER_PRODUCT))
        return AUTOTUNE_OK;
    TRY(engine_allocate(self->engine, p->rows * p->columns * sizeof(float), &plan->unfinished));
    return own_kernel_open(&plan->epilogue, self->engine, p, (kernel_style){0});
}

static autotune_status open_product(kernel *self) {
    product *plan = calloc(1, sizeof *plan);
    self->plan = plan;
    if (!plan)
        return OUT_OF_MEMORY("a matrix product");
    if (((const style *)self->variant->data)->split)
        TRY(open_own_parts(self));
    else
        plan->fused = self->problem.flags;
    return IN_CONTEXT(&self->engine->device, choose_algorithm(self));
}

static autotune_status multiply(const kernel *self, void *const *operands) {
    static const float one = 1;
    static const float zero = 0;
    const product *plan = self->plan;
    const cuda_engine *own = self->engine->context;
    void *result = plan->unfinished ? plan->unfinished : operands[C];
    TRY(point_epilogue_at(plan, operands[BIAS], operands[EXTRA]));
    return CUBLASLT(cublasLtMatmul, own->cublaslt, plan->operation, &one, operands[B],
                    plan->layouts[B], operands[A], plan->layouts[A], &zero, result,
                    plan->layouts[C], result, plan->layouts[C], &plan->algorithm, own->workspace,
                    ((const style *)self->variant->data)->workspace_size,
                    self->engine->device.stream);
}

static autotune_status run_product(const kernel *self, void *const *operands) {
    const product *plan = self->plan;
    TRY(IN_CONTEXT(&self->engine->device, multiply(self, operands)));
    if (plan->sums.function)
        TRY(own_kernel_launch(&plan->sums, self->engine,
                              (void *[MOST_OPERANDS]){operands[EXTRA], operands[A]}));
    if (!plan->unfinished)
        return AUTOTUNE_OK;
    return own_kernel_launch(&plan->epilogue, self->engine,
                             (void *[MOST_OPERANDS]){operands[C], plan->unfinished, NULL,
                                                     operands[BIAS], operands[EXTRA]});
}

static void close_product(kernel *self) {
    product *plan = self->plan;
    if (!plan)
        return;
    for (size_t i = 0; i < 3; i++)
        if (plan->layouts[i])
            cublaslt.cublasLtMatrixLayoutDestroy(plan->layouts[i]);
    if (plan->operation)
        cublaslt.cublasLtMatmulDescDestroy(plan->operation);
    own_kernel_close(&plan->epilogue, self->engine);
    own_kernel_close(&plan->sums, self->engine);
    engine_release(self->engine, plan->unfinished);
    free(plan);
}

#define VARIANT(name, ...)                                                                         \
    { name, supports, open_product, run_product, close_product, &(const style){__VA_ARGS__}, }

const kernel_variant cublaslt_variants[CUBLASLT_VARIANTS] = {
    VARIANT("cublaslt", 0, CUBLASLT_WORKSPACE_SIZE),
    VARIANT("cublaslt-split", 0, CUBLASLT_WORKSPACE_SIZE, true),
    VARIANT("cublaslt-2", 1, CUBLASLT_WORKSPACE_SIZE),
    VARIANT("cublaslt-3", 2, CUBLASLT_WORKSPACE_SIZE),
    VARIANT("cublaslt-4", 3, CUBLASLT_WORKSPACE_SIZE),
    VARIANT("cublaslt-5", 4, CUBLASLT_WORKSPACE_SIZE),
    VARIANT("cublaslt-6", 5, CUBLASLT_WORKSPACE_SIZE),
    VARIANT("cublaslt-7", 6, CUBLASLT_WORKSPACE_SIZE),
    VARIANT("cublaslt-8", 7, CUBLASLT_WORKSPACE_SIZE),
    VARIANT("cublaslt-small-workspace", 0, SMALL_WORKSPACE),
    VARIANT("cublaslt-no-workspace", 0, 0),
};
