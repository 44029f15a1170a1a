/* cudnn_attention.c - the graphs that cuDNN recognises as fused attention, and as its gradient.
 *
 * Tensors are [sample][head][token][feature], as strided views of the packed operands. */
#include "kernels/cuda/cudnn_builder.h"

#include "base/element.h"
#include "device/cuda/cuda_device.h"

#include <math.h>

enum { QUERIES, KEYS, VALUES };
enum { LARGEST_HEAD = 128 };

typedef struct attention {
    cudnn_builder *graph;
    const kernel_problem *problem;
    cudnnDataType_t type;
    int64_t samples, heads, length, size;
    cudnn_tensor queries, turned_keys, scale;
} attention;

/* NVIDIA disowns attention in 9.10.0 and 9.10.1. Up to 9.15.0, the keys that fill out the last tile
 * can turn a gradient into NaN. */
static bool is_sound_in_this_version(const kernel_problem *p) {
    enum { KEY_TILE = 128 };
    size_t version = 0;
    if (cuda_cudnn_version(&version) != AUTOTUNE_OK || version == 91000 || version == 91001)
        return false;
    return version > 91500 || p->op == KERNEL_ATTENTION || p->layer.length % KEY_TILE == 0;
}

/* Its fp32 graphs would run on tensor cores, and have no gradient. */
bool attention_suits_cudnn(const kernel_problem *p) {
    size_t size = p->columns / p->layer.heads;
    return p->type != AUTOTUNE_F32 && size % 8 == 0 && size <= LARGEST_HEAD &&
           p->layer.length > 1 && is_sound_in_this_version(p);
}

size_t attention_scratch_size(const kernel_problem *p) {
    return p->op == KERNEL_ATTENTION_BACKWARD ? p->rows * p->layer.heads * sizeof(float) : 0;
}

static cudnn_shape transposed(cudnn_shape s) {
    return (cudnn_shape){s.type,
                         {s.sizes[0], s.sizes[1], s.sizes[3], s.sizes[2]},
                         {s.strides[0], s.strides[1], s.strides[3], s.strides[2]}};
}

/* Dense, with `columns` for each token of each head. */
static cudnn_shape by_token(const attention *a, cudnnDataType_t type, int64_t columns) {
    return (cudnn_shape){type,
                         {a->samples, a->heads, a->length, columns},
                         {a->heads * a->length * columns, a->length * columns, columns, 1}};
}

/* Of an operand whose rows hold `parts` runs of all the heads. */
static cudnn_shape packed(const attention *a, int64_t parts) {
    int64_t row = parts * a->heads * a->size;
    return (cudnn_shape){
        a->type, {a->samples, a->heads, a->length, a->size}, {a->length * row, a->size, row, 1}};
}

static cudnn_tensor part_of(const attention *a, int operand, size_t part, bool turned) {
    return builder_operand(a->graph, turned ? transposed(packed(a, 3)) : packed(a, 3), operand,
                           part * a->problem->columns * element_size(a->problem->type));
}

static cudnn_tensor passing(const attention *a, cudnnDataType_t type, int64_t columns) {
    return builder_virtual(a->graph, by_token(a, type, columns));
}

static cudnn_tensor apply(const attention *a, cudnnPointwiseMode_t mode, cudnn_tensor x,
                          cudnn_tensor b) {
    return builder_pointwise(a->graph, mode, passing(a, CUDNN_DATA_FLOAT, x.shape.sizes[3]), x, b);
}

static cudnn_tensor multiply(const attention *a, cudnn_tensor c, cudnn_tensor left,
                             cudnn_tensor right) {
    descriptor how = DESCRIBE(a->graph, MATMUL, IN_FP32(MATMUL_COMP_TYPE));
    builder_add(a->graph, DESCRIBE(a->graph, OPERATION_MATMUL, LINK_TO(OPERATION_MATMUL_DESC, how),
                                   LINK_TO(OPERATION_MATMUL_ADESC, left.handle),
                                   LINK_TO(OPERATION_MATMUL_BDESC, right.handle),
                                   LINK_TO(OPERATION_MATMUL_CDESC, c.handle)));
    return c;
}

static cudnn_tensor reduce_rows(const attention *a, cudnnReduceTensorOp_t kind, cudnn_tensor x) {
    cudnn_tensor y = passing(a, CUDNN_DATA_FLOAT, 1);
    descriptor how = DESCRIBE(a->graph, REDUCTION, IN_FP32(REDUCTION_COMP_TYPE),
                              ARRAY_OF(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, 1, &kind));
    builder_add(a->graph,
                DESCRIBE(a->graph, OPERATION_REDUCTION, LINK_TO(OPERATION_REDUCTION_DESC, how),
                         LINK_TO(OPERATION_REDUCTION_XDESC, x.handle),
                         LINK_TO(OPERATION_REDUCTION_YDESC, y.handle)));
    return y;
}

/* Transposed, and in the inputs' type. */
static cudnn_tensor turn(const attention *a, cudnn_tensor x) {
    x.shape.type = a->type;
    cudnn_tensor y = builder_virtual(a->graph, transposed(x.shape));
    builder_add(a->graph,
                DESCRIBE(a->graph, OPERATION_RESHAPE, LINK_TO(OPERATION_RESHAPE_XDESC, x.handle),
                         LINK_TO(OPERATION_RESHAPE_YDESC, y.handle)));
    return y;
}

static cudnn_tensor index_along(const attention *a, int64_t axis, cudnn_tensor x) {
    cudnn_tensor y = passing(a, CUDNN_DATA_INT32, a->length);
    descriptor how = DESCRIBE(
        a->graph, POINTWISE,
        VALUE_OF(POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t, CUDNN_POINTWISE_GEN_INDEX),
        ARRAY_OF(POINTWISE_MATH_PREC, DATA_TYPE, 1, &y.shape.type),
        ARRAY_OF(POINTWISE_AXIS, INT64, 1, &axis));
    builder_add(a->graph, DESCRIBE(a->graph, OPERATION_POINTWISE,
                                   LINK_TO(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                                   LINK_TO(OPERATION_POINTWISE_XDESC, x.handle),
                                   LINK_TO(OPERATION_POINTWISE_YDESC, y.handle)));
    return y;
}

static cudnn_tensor hide_the_future(const attention *a, cudnn_tensor scores) {
    cudnn_tensor query = index_along(a, 2, scores);
    cudnn_tensor key = index_along(a, 3, scores);
    cudnn_tensor seen = builder_pointwise(a->graph, CUDNN_POINTWISE_CMP_GE,
                                          passing(a, CUDNN_DATA_BOOLEAN, a->length), query, key);
    cudnn_tensor nothing = builder_number(a->graph, -INFINITY);
    cudnn_tensor y = passing(a, CUDNN_DATA_FLOAT, a->length);
    descriptor how = DESCRIBE(a->graph, POINTWISE, IN_FP32(POINTWISE_MATH_PREC),
                              VALUE_OF(POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t,
                                       CUDNN_POINTWISE_BINARY_SELECT));
    builder_add(a->graph, DESCRIBE(a->graph, OPERATION_POINTWISE,
                                   LINK_TO(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                                   LINK_TO(OPERATION_POINTWISE_XDESC, scores.handle),
                                   LINK_TO(OPERATION_POINTWISE_BDESC, nothing.handle),
                                   LINK_TO(OPERATION_POINTWISE_TDESC, seen.handle),
                                   LINK_TO(OPERATION_POINTWISE_YDESC, y.handle)));
    return y;
}

static cudnn_tensor score(attention *a, int qkv) {
    a->queries = part_of(a, qkv, QUERIES, false);
    a->turned_keys = part_of(a, qkv, KEYS, true);
    a->scale = builder_number(a->graph, (float)(1 / sqrt((double)a->size)));
    cudnn_tensor x =
        multiply(a, passing(a, CUDNN_DATA_FLOAT, a->length), a->queries, a->turned_keys);
    x = apply(a, CUDNN_POINTWISE_MUL, x, a->scale);
    return a->problem->flags & WITH_CAUSAL ? hide_the_future(a, x) : x;
}

static void forward(attention *a) {
    enum { Y, QKV, TOTALS };
    const cudnn_tensor none = {0};
    cudnn_tensor y = builder_operand(a->graph, packed(a, 1), Y, 0);
    cudnn_tensor totals = builder_operand(a->graph, by_token(a, CUDNN_DATA_FLOAT, 1), TOTALS, 0);
    cudnn_tensor scores = score(a, QKV);
    cudnn_tensor largest = reduce_rows(a, CUDNN_REDUCE_TENSOR_MAX, scores);
    cudnn_tensor weights =
        apply(a, CUDNN_POINTWISE_EXP, apply(a, CUDNN_POINTWISE_SUB, scores, largest), none);
    cudnn_tensor sum = reduce_rows(a, CUDNN_REDUCE_TENSOR_ADD, weights);
    builder_pointwise(a->graph, CUDNN_POINTWISE_ADD, totals, largest,
                      apply(a, CUDNN_POINTWISE_LOG, sum, none));
    cudnn_tensor shares = builder_pointwise(a->graph, CUDNN_POINTWISE_DIV,
                                            passing(a, a->type, a->length), weights, sum);
    multiply(a, y, shares, part_of(a, QKV, VALUES, false));
}

/* The queries' gradient goes straight to its operand. Given an fp32 tensor on the way, cuDNN would
 * need no workspace, but would sum in it with atomics, and no note on the engine says so. */
static void backward(attention *a) {
    enum { DQKV, DY, QKV, Y, TOTALS };
    cudnn_tensor gradients[3];
    for (size_t part = QUERIES; part <= VALUES; part++)
        gradients[part] = part_of(a, DQKV, part, false);
    cudnn_tensor dy = builder_operand(a->graph, packed(a, 1), DY, 0);
    cudnn_tensor y = builder_operand(a->graph, packed(a, 1), Y, 0);
    cudnn_tensor totals = builder_operand(a->graph, by_token(a, CUDNN_DATA_FLOAT, 1), TOTALS, 0);
    cudnn_tensor turned_values = part_of(a, QKV, VALUES, true);

    cudnn_tensor mean =
        reduce_rows(a, CUDNN_REDUCE_TENSOR_ADD, apply(a, CUDNN_POINTWISE_MUL, dy, y));
    /* The pattern has dropout's factor here, and stores the result. */
    cudnn_tensor stored = builder_operand(a->graph, mean.shape, IN_SCRATCH, 0);
    mean =
        builder_pointwise(a->graph, CUDNN_POINTWISE_MUL, stored, mean, builder_number(a->graph, 1));
    cudnn_tensor shares = apply(a, CUDNN_POINTWISE_SUB, score(a, QKV), totals);
    shares = apply(a, CUDNN_POINTWISE_EXP, shares, (cudnn_tensor){0});
    multiply(a, gradients[VALUES], turn(a, shares), dy);

    cudnn_tensor slopes = multiply(a, passing(a, CUDNN_DATA_FLOAT, a->length), dy, turned_values);
    slopes = apply(a, CUDNN_POINTWISE_SUB, slopes, mean);
    slopes = apply(a, CUDNN_POINTWISE_MUL, slopes, shares);
    slopes = apply(a, CUDNN_POINTWISE_MUL, slopes, a->scale);
    multiply(a, gradients[KEYS], turn(a, slopes), a->queries);
    multiply(a, gradients[QUERIES], slopes, turn(a, a->turned_keys));
}

void describe_attention(cudnn_builder *self, const kernel_problem *problem) {
    const layer_settings *layer = &problem->layer;
    attention a = {self,
                   problem,
                   cudnn_type(problem->type),
                   (int64_t)(problem->rows / layer->length),
                   layer->heads,
                   layer->length,
                   (int64_t)(problem->columns / layer->heads)};
    (problem->op == KERNEL_ATTENTION ? forward : backward)(&a);
}
