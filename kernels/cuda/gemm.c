/* gemm.c - the general product's variants on a GPU: the algorithms that cuBLASLt's heuristic
 * offers. They are named by their attributes, as TunableOp names them. */
#include "kernels/gemm.h"

#include "base/array.h"
#include "base/text.h"
#include "device/cuda/cuda_device.h"
#include "kernels/cuda/cublaslt_product.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_SIZE = 192 };

static autotune_status start(gemm_site *site) {
    const cuda_context *context = site->engine.device.context;
    int bytes = 0;
    TRY(DRIVER(cuDeviceGetAttribute, &bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, context->handle));
    site->cache_size = (size_t)bytes;
    /* Once loaded, cuDNN is a validator. A trainer that uses it must still be served what a process
     * without it has tuned, so every process loads it, if it is there. */
    char version[64];
    cuda_describe_cudnn(version, sizeof version);
    return AUTOTUNE_OK;
}

static void simplify(gemm_shape *shape) {
    shape->scales = false;
}

static double top_speed(const gemm_shape *shape) {
    (void)shape;
    return 1e16;
}

static autotune_status is_capturing(gemm_site *site, void *stream, bool *capturing) {
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    TRY(IN_CONTEXT(&site->engine.device, DRIVER(cuStreamIsCapturing, stream, &state)));
    *capturing = state != CU_STREAM_CAPTURE_STATUS_NONE;
    return AUTOTUNE_OK;
}

static autotune_status name_algorithm(const cublasLtMatmulAlgo_t *algorithm, char name[NAME_SIZE]) {
    static const struct {
        const char *label;
        cublasLtMatmulAlgoConfigAttributes_t attribute;
        enum { SIGNED, UNSIGNED, SHORT } type;
    } parts[] = {
        {"id", CUBLASLT_ALGO_CONFIG_ID, SIGNED},
        {"tile", CUBLASLT_ALGO_CONFIG_TILE_ID, UNSIGNED},
        {"stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, UNSIGNED},
        {"splitk", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, SIGNED},
        {"red", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, UNSIGNED},
        {"swizzle", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, UNSIGNED},
        {"custom", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, UNSIGNED},
        {"inner", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, SHORT},
        {"cluster", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, SHORT},
    };
    snprintf(name, NAME_SIZE, "%s", GEMM_CUBLASLT_PREFIX);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint32_t word = 0;
        uint16_t half = 0;
        size_t written = 0;
        bool is_short = parts[i].type == SHORT;
        TRY(CUBLASLT(cublasLtMatmulAlgoConfigGetAttribute, algorithm, parts[i].attribute,
                     is_short ? (void *)&half : &word, is_short ? sizeof half : sizeof word,
                     &written));
        long long value = parts[i].type == SIGNED ? (int32_t)word : (long long)(word | half);
        text_append(name, NAME_SIZE, "%s%s_%lld", i ? "_" : "", parts[i].label, value);
    }
    return AUTOTUNE_OK;
}

/* Of algorithms that share a name only the first stays, so each has its variant's position. */
static autotune_status open_plan(gemm_plan *self) {
    cublaslt_product *product = calloc(1, sizeof *product);
    self->own = product;
    if (!product)
        return OUT_OF_MEMORY("a matrix product");
    const engine *on = &self->site->engine;
    cublaslt_request request = {self->shape, .workspace_size = CUBLASLT_WORKSPACE_SIZE};
    TRY(IN_CONTEXT(&on->device, cublaslt_product_open(product, on, &request, MOST_ALGORITHMS)));
    for (size_t i = 1; i < product->algorithm_count; i++) {
        char name[NAME_SIZE];
        size_t position = json_array_size(self->variants);
        TRY(name_algorithm(&product->algorithms[i], name));
        TRY(gemm_plan_list(self, name));
        product->algorithms[position] = product->algorithms[i];
    }
    product->algorithm_count = json_array_size(self->variants);
    return AUTOTUNE_OK;
}

static autotune_status choose(gemm_plan *self, const char *variant) {
    cublaslt_product *product = self->own;
    for (size_t i = 0; i < product->algorithm_count; i++) {
        if (strcmp(json_string_value(json_array_get(self->variants, i)), variant) == 0) {
            product->chosen = i;
            return AUTOTUNE_OK;
        }
    }
    return FAIL(AUTOTUNE_ERROR_DEVICE, "cuBLASLt does not offer %s for this", variant);
}

static autotune_status run(const gemm_plan *self, const gemm_operands *operands, void *stream) {
    return IN_CONTEXT(&self->site->engine.device,
                      cublaslt_product_run(self->own, operands, NULL, stream));
}

static void close_plan(gemm_plan *self) {
    cublaslt_product_close(self->own);
    free(self->own);
}

const gemm_kind cuda_gemm = {
    .device_kind = "cuda",
    .start = start,
    .simplify = simplify,
    .top_speed = top_speed,
    .is_capturing = is_capturing,
    .open = open_plan,
    .choose = choose,
    .run = run,
    .close = close_plan,
};
