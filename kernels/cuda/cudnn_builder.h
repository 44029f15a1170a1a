/* cudnn_builder.h - a problem as one of cuDNN's graphs. Needs no GPU.
 *
 * The builder owns every descriptor and keeps the first failure, so its callers check nothing. */
#ifndef KERNELS_CUDA_CUDNN_BUILDER_H
#define KERNELS_CUDA_CUDNN_BUILDER_H

#include "kernels/cuda/cudnn_api.h"
#include "kernels/problem.h"

enum { MOST_BINDINGS = 16, MOST_OPERATIONS = 32 };

/* A tensor that is no operand is in the scratch memory, or is a number on the host. */
enum { IN_SCRATCH = MOST_OPERANDS, BY_VALUE };

/* Where a tensor is in a run. Its unique id is its index among the bindings, plus one. */
typedef struct cudnn_binding {
    int operand;
    size_t offset; /* in bytes */
    float value;
} cudnn_binding;

typedef struct cudnn_builder {
    kept_error error;
    descriptor *owned;
    size_t owned_count;
    descriptor operations[MOST_OPERATIONS];
    cudnn_binding bindings[MOST_BINDINGS];
    size_t operation_count, binding_count;
} cudnn_builder;

typedef struct cudnn_shape {
    cudnnDataType_t type;
    int64_t sizes[4], strides[4];
} cudnn_shape;

typedef struct cudnn_tensor {
    descriptor handle;
    cudnn_shape shape;
} cudnn_tensor;

/* One whose values are NULL is left out. */
typedef struct cudnn_attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} cudnn_attribute;

#define ARRAY_OF(name, kind, count, values)                                                        \
    { CUDNN_ATTR_##name, CUDNN_TYPE_##kind, (int64_t)(count), (const void *)(values) }
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type */
#define VALUE_OF(name, kind, type, value) ARRAY_OF(name, kind, 1, (type[]){value})
#define LINK_TO(name, target) VALUE_OF(name, BACKEND_DESCRIPTOR, descriptor, target)
#define IN_FP32(name) VALUE_OF(name, DATA_TYPE, cudnnDataType_t, CUDNN_DATA_FLOAT)
#define ATTRIBUTES(...)                                                                            \
    (const cudnn_attribute[]){__VA_ARGS__},                                                        \
        sizeof((const cudnn_attribute[]){__VA_ARGS__}) / sizeof(cudnn_attribute)

/* Creates, fills and finalizes a descriptor. It is NULL on failure. */
autotune_status descriptor_make(descriptor *made, cudnnBackendDescriptorType_t type,
                                const cudnn_attribute *attributes, size_t count);

descriptor builder_describe(cudnn_builder *self, cudnnBackendDescriptorType_t type,
                            const cudnn_attribute *attributes, size_t count);
#define DESCRIBE(self, type, ...)                                                                  \
    builder_describe(self, CUDNN_BACKEND_##type##_DESCRIPTOR, ATTRIBUTES(__VA_ARGS__))

void builder_add(cudnn_builder *self, descriptor operation);
void builder_free(cudnn_builder *self);

cudnnDataType_t cudnn_type(autotune_type type);
cudnn_shape shape_of_images(cudnnDataType_t type, size_t samples, image_shape image,
                            bool channels_last);

cudnn_tensor builder_operand(cudnn_builder *self, cudnn_shape shape, int operand, size_t offset);
cudnn_tensor builder_number(cudnn_builder *self, float value);
/* One that passes between operations, and is never stored. */
cudnn_tensor builder_virtual(cudnn_builder *self, cudnn_shape shape);

/* `b` may be {0}. Returns `y`. */
cudnn_tensor builder_pointwise(cudnn_builder *self, cudnnPointwiseMode_t mode, cudnn_tensor y,
                               cudnn_tensor x, cudnn_tensor b);

/* The graphs, each in its own file. */
void describe_convolution(cudnn_builder *self, const kernel_problem *problem);
void describe_attention(cudnn_builder *self, const kernel_problem *problem);
void describe_batch_norm(cudnn_builder *self, const kernel_problem *problem);

bool convolution_suits_cudnn(const kernel_problem *problem);
bool attention_suits_cudnn(const kernel_problem *problem);
bool batch_norm_suits_cudnn(const kernel_problem *problem);

/* The bytes of a convolution's result if that goes to the scratch memory, in the inputs' type, to
 * be given its bias or widened to fp32. Otherwise 0. */
size_t convolution_scratch_size(const kernel_problem *problem);
/* The same for the one number that attention's gradient keeps for each query. */
size_t attention_scratch_size(const kernel_problem *problem);

#endif
