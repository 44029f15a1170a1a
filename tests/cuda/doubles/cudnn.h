/* cudnn.h - what the files of cuDNN's double share.
 *
 * It interprets a graph operation by operation, so it knows nothing of what we mean by one. */
#ifndef TESTS_CUDA_DOUBLES_CUDNN_H
#define TESTS_CUDA_DOUBLES_CUDNN_H

#include <cudnn_graph.h>
#include <stdbool.h>

enum { RANK = 4, GRAPH_TENSORS = 48, GRAPH_OPERATIONS = 32, PORTS = 12, ATTRIBUTES_EACH = 16 };

typedef struct dnn_tensor {
    int64_t id, alignment, sizes[RANK], strides[RANK];
    cudnnDataType_t type;
    bool is_virtual, by_value;
} dnn_tensor;

/* An operation's tensors, by the part that each plays. A gradient plays the part of its tensor. */
enum { PORT_X, PORT_Y, PORT_B, PORT_T };
enum { PORT_W = PORT_B };
enum { PORT_SCALE = 2, PORT_SHIFT, PORT_MEAN, PORT_INVERSE, PORT_EPSILON, PORT_FACTOR };
enum { PORT_OLD_MEAN = 8, PORT_OLD_VARIANCE, PORT_NEW_MEAN, PORT_NEW_VARIANCE };
enum { PORT_DX = PORT_EPSILON, PORT_DSCALE };

typedef struct dnn_operation {
    cudnnBackendDescriptorType_t kind;
    int mode;         /* of a pointwise operation, a reduction or a convolution */
    int ports[PORTS]; /* among the graph's tensors, or -1 */
    unsigned outputs; /* a bit for each port */
    int64_t axis, stride[2], padding[2], dilation[2];
    float alpha;
} dnn_operation;

/* It holds no pointers, so it can be queued and serialised as it is. */
typedef struct dnn_graph {
    dnn_tensor tensors[GRAPH_TENSORS];
    dnn_operation operations[GRAPH_OPERATIONS];
    int tensor_count, operation_count;
    int engine; /* in a config or a plan */
} dnn_graph;

typedef struct dnn_attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    void *values;
} dnn_attribute;

typedef struct dnn_descriptor {
    cudnnBackendDescriptorType_t type;
    bool finalized;
    int holders;
    dnn_attribute attributes[ATTRIBUTES_EACH];
    dnn_graph *graph; /* of an operation graph, and of all that is made from one */
} dnn_descriptor;

typedef struct dnn_engine {
    unsigned notes; /* a bit for each numerical note */
    float slowness;
    size_t workspace_size;
    bool declines; /* it is offered, but makes no plan */
    bool is_fallback;
} dnn_engine;

#define NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

#define PASS(call)                                                                                 \
    do {                                                                                           \
        cudnnStatus_t pass_status = (call);                                                        \
        if (pass_status != CUDNN_STATUS_SUCCESS)                                                   \
            return pass_status;                                                                    \
    } while (0)

/* cudnn_descriptors.c */

/* For what the real one reports too. What it would let pass goes to gpu_refuse(). */
cudnnStatus_t dnn_fail(cudnnStatus_t status, const char *reason);
#define REQUIRE(condition, reason)                                                                 \
    PASS((condition) ? CUDNN_STATUS_SUCCESS : dnn_fail(CUDNN_STATUS_BAD_PARAM, reason))

/* One that was never set has a count of 0, and reads as zeros. */
const dnn_attribute *dnn_find(const dnn_descriptor *self, cudnnBackendAttributeName_t name);
#define COUNT_IN(self, name) (dnn_find(self, CUDNN_ATTR_##name)->count)
#define VALUES_IN(self, name, type) ((type const *)dnn_find(self, CUDNN_ATTR_##name)->values)
#define VALUE_IN(self, name, type) (*VALUES_IN(self, name, type))
#define LINK_IN(self, name) VALUE_IN(self, name, dnn_descriptor *)

void dnn_keep_graph(dnn_descriptor *self, const dnn_graph *graph);

/* cudnn_operations.c */

cudnnStatus_t dnn_check_tensor(const dnn_descriptor *self);
/* Adds it to the graph, if its tensors agree. What is not an operation is passed over. */
cudnnStatus_t dnn_add_operation(dnn_graph *graph, const dnn_descriptor *operation);
cudnnStatus_t dnn_finalize_graph(dnn_descriptor *self);

/* cudnn_engines.c */

extern const dnn_engine dnn_engines[];
cudnnStatus_t dnn_finalize_plan(dnn_descriptor *self);

/* cudnn_arithmetic.c */

/* `values` has each tensor's elements, dense and in the order of its sizes. Outputs start as 0. */
void dnn_compute(const dnn_graph *graph, const dnn_operation *operation, float *const *values);
float dnn_round(cudnnDataType_t type, float value);

static inline int64_t dnn_count(const dnn_tensor *t) {
    return t->sizes[0] * t->sizes[1] * t->sizes[2] * t->sizes[3];
}

static inline bool dnn_convolves(const dnn_operation *op) {
    return op->kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ||
           op->kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ||
           op->kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
}

#endif
