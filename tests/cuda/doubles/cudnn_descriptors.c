/* cudnn_descriptors.c - cuDNN's double: descriptors, and the attributes that each kind takes. */
#include "tests/cuda/doubles/cudnn.h"
#include "tests/cuda/doubles/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The header marks the handles' attributes, which every cuDNN 9 still takes. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

typedef struct rule {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count; /* 0: any */
    bool optional;
    cudnnBackendDescriptorType_t target; /* of a link to one descriptor */
} rule;

#define KIND(name) CUDNN_BACKEND_##name##_DESCRIPTOR
#define RULE(owner, name, type, ...)                                                               \
    { KIND(owner), CUDNN_ATTR_##name, CUDNN_TYPE_##type, __VA_ARGS__ }
#define OWN(owner, name, type, ...) RULE(owner, owner##_##name, type, __VA_ARGS__)
#define LINK(owner, name, target, optional)                                                        \
    RULE(owner, name, BACKEND_DESCRIPTOR, 1, optional, KIND(target))
#define PORT(owner, name) LINK(OPERATION_##owner, OPERATION_##name, TENSOR, false)
#define SPARE_PORT(owner, name) LINK(OPERATION_##owner, OPERATION_##name, TENSOR, true)
#define CONVOLUTION_RULES(owner, prefix, x, w, y)                                                  \
    RULE(OPERATION_##owner, OPERATION_##prefix##_ALPHA, FLOAT, 1),                                 \
        RULE(OPERATION_##owner, OPERATION_##prefix##_BETA, FLOAT, 1),                              \
        LINK(OPERATION_##owner, OPERATION_##prefix##_CONV_DESC, CONVOLUTION, false),               \
        PORT(owner, prefix##_##x), PORT(owner, prefix##_##w), PORT(owner, prefix##_##y)

static const rule rules[] = {
    OWN(TENSOR, DATA_TYPE, DATA_TYPE, 1),
    OWN(TENSOR, DIMENSIONS, INT64, RANK),
    OWN(TENSOR, STRIDES, INT64, RANK),
    OWN(TENSOR, UNIQUE_ID, INT64, 1),
    OWN(TENSOR, BYTE_ALIGNMENT, INT64, 1),
    OWN(TENSOR, IS_VIRTUAL, BOOLEAN, 1, true),
    OWN(TENSOR, IS_BY_VALUE, BOOLEAN, 1, true),
    OWN(CONVOLUTION, COMP_TYPE, DATA_TYPE, 1),
    OWN(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE, 1),
    OWN(CONVOLUTION, SPATIAL_DIMS, INT64, 1),
    OWN(CONVOLUTION, DILATIONS, INT64, 2),
    OWN(CONVOLUTION, FILTER_STRIDES, INT64, 2),
    OWN(CONVOLUTION, PRE_PADDINGS, INT64, 2),
    OWN(CONVOLUTION, POST_PADDINGS, INT64, 2),
    OWN(POINTWISE, MODE, POINTWISE_MODE, 1),
    OWN(POINTWISE, MATH_PREC, DATA_TYPE, 1),
    OWN(POINTWISE, AXIS, INT64, 1, true),
    OWN(MATMUL, COMP_TYPE, DATA_TYPE, 1),
    OWN(REDUCTION, COMP_TYPE, DATA_TYPE, 1),
    OWN(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE, 1),
    CONVOLUTION_RULES(CONVOLUTION_FORWARD, CONVOLUTION_FORWARD, X, W, Y),
    CONVOLUTION_RULES(CONVOLUTION_BACKWARD_DATA, CONVOLUTION_BWD_DATA, DX, W, DY),
    CONVOLUTION_RULES(CONVOLUTION_BACKWARD_FILTER, CONVOLUTION_BWD_FILTER, X, DW, DY),
    LINK(OPERATION_POINTWISE, OPERATION_POINTWISE_PW_DESCRIPTOR, POINTWISE, false),
    PORT(POINTWISE, POINTWISE_XDESC),
    PORT(POINTWISE, POINTWISE_YDESC),
    SPARE_PORT(POINTWISE, POINTWISE_BDESC),
    SPARE_PORT(POINTWISE, POINTWISE_TDESC),
    LINK(OPERATION_MATMUL, OPERATION_MATMUL_DESC, MATMUL, false),
    PORT(MATMUL, MATMUL_ADESC),
    PORT(MATMUL, MATMUL_BDESC),
    PORT(MATMUL, MATMUL_CDESC),
    LINK(OPERATION_REDUCTION, OPERATION_REDUCTION_DESC, REDUCTION, false),
    PORT(REDUCTION, REDUCTION_XDESC),
    PORT(REDUCTION, REDUCTION_YDESC),
    PORT(RESHAPE, RESHAPE_XDESC),
    PORT(RESHAPE, RESHAPE_YDESC),
    RULE(OPERATION_NORM_FORWARD, OPERATION_NORM_FWD_MODE, NORM_MODE, 1),
    RULE(OPERATION_NORM_FORWARD, OPERATION_NORM_FWD_PHASE, NORM_FWD_PHASE, 1),
    PORT(NORM_FORWARD, NORM_FWD_XDESC),
    PORT(NORM_FORWARD, NORM_FWD_YDESC),
    PORT(NORM_FORWARD, NORM_FWD_SCALE_DESC),
    PORT(NORM_FORWARD, NORM_FWD_BIAS_DESC),
    PORT(NORM_FORWARD, NORM_FWD_MEAN_DESC),
    PORT(NORM_FORWARD, NORM_FWD_INV_VARIANCE_DESC),
    PORT(NORM_FORWARD, NORM_FWD_EPSILON_DESC),
    PORT(NORM_FORWARD, NORM_FWD_EXP_AVG_FACTOR_DESC),
    PORT(NORM_FORWARD, NORM_FWD_INPUT_RUNNING_MEAN_DESC),
    PORT(NORM_FORWARD, NORM_FWD_INPUT_RUNNING_VAR_DESC),
    PORT(NORM_FORWARD, NORM_FWD_OUTPUT_RUNNING_MEAN_DESC),
    PORT(NORM_FORWARD, NORM_FWD_OUTPUT_RUNNING_VAR_DESC),
    RULE(OPERATION_NORM_BACKWARD, OPERATION_NORM_BWD_MODE, NORM_MODE, 1),
    PORT(NORM_BACKWARD, NORM_BWD_XDESC),
    PORT(NORM_BACKWARD, NORM_BWD_DYDESC),
    PORT(NORM_BACKWARD, NORM_BWD_DXDESC),
    PORT(NORM_BACKWARD, NORM_BWD_SCALE_DESC),
    PORT(NORM_BACKWARD, NORM_BWD_MEAN_DESC),
    PORT(NORM_BACKWARD, NORM_BWD_INV_VARIANCE_DESC),
    PORT(NORM_BACKWARD, NORM_BWD_DSCALE_DESC),
    PORT(NORM_BACKWARD, NORM_BWD_DBIAS_DESC),
    OWN(OPERATIONGRAPH, HANDLE, HANDLE, 1),
    OWN(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR, 0),
    LINK(ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH, OPERATIONGRAPH, false),
    OWN(ENGINEHEUR, MODE, HEUR_MODE, 1),
    OWN(EXECUTION_PLAN, HANDLE, HANDLE, 1),
    LINK(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG, ENGINECFG, true),
    OWN(EXECUTION_PLAN, JSON_REPRESENTATION, CHAR, 0, true),
    OWN(VARIANT_PACK, UNIQUE_IDS, INT64, 0),
    OWN(VARIANT_PACK, DATA_POINTERS, VOID_PTR, 0),
    OWN(VARIANT_PACK, WORKSPACE, VOID_PTR, 1),
};

static const rule *const rules_end = rules + sizeof rules / sizeof *rules;

static _Thread_local const char *last_reason = "";

cudnnStatus_t dnn_fail(cudnnStatus_t status, const char *reason) {
    last_reason = reason;
    return status;
}

void cudnnGetLastErrorString(char *message, size_t max_size) {
    snprintf(message, max_size, "%s", last_reason);
    last_reason = "";
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    if (status == CUDNN_STATUS_BAD_PARAM)
        return "CUDNN_STATUS_BAD_PARAM";
    return status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED" : "CUDNN_STATUS";
}

size_t cudnnGetVersion(void) {
    if (gpu_has_fault("cudnn-9.10.1"))
        return 91001;
    return gpu_has_fault("cudnn-9.15.0") ? 91500 : 91900;
}

size_t cudnnGetCudartVersion(void) {
    return gpu_has_fault("foreign-cudnn") ? CUDA_VERSION - 1000 : CUDA_VERSION;
}

static void *copy_of(const void *data, size_t size) {
    void *copy = malloc(size);
    if (!copy)
        abort();
    return memcpy(copy, data, size);
}

void dnn_keep_graph(dnn_descriptor *self, const dnn_graph *graph) {
    free(self->graph);
    self->graph = copy_of(graph, sizeof *graph);
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor) {
    dnn_descriptor *self = gpu_object_new(sizeof *self);
    self->type = descriptorType;
    self->holders = 1;
    *descriptor = self;
    return CUDNN_STATUS_SUCCESS;
}

/* NOLINTNEXTLINE(misc-no-recursion): links are at most five deep */
cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    dnn_descriptor *self = descriptor;
    if (--self->holders > 0)
        return CUDNN_STATUS_SUCCESS;
    for (dnn_attribute *each = self->attributes; each->values; each++) {
        for (int64_t i = 0; each->type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < each->count; i++)
            cudnnBackendDestroyDescriptor(((void **)each->values)[i]);
        free(each->values);
    }
    free(self->graph);
    gpu_object_free(self);
    return CUDNN_STATUS_SUCCESS;
}

const dnn_attribute *dnn_find(const dnn_descriptor *self, cudnnBackendAttributeName_t name) {
    static int64_t zeros[RANK];
    static const dnn_attribute unset = {.values = zeros};
    for (const dnn_attribute *each = self->attributes; each->values; each++)
        if (each->name == name)
            return each;
    return &unset;
}

static size_t size_of(cudnnBackendAttributeType_t type) {
    if (type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR)
        return 1;
    bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    return wide ? 8 : 4;
}

static cudnnStatus_t hold(const rule *by, dnn_descriptor *const *links, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        REQUIRE(links[i] && links[i]->finalized && (!by->count || links[i]->type == by->target),
                "a link to what is not a finalized descriptor of the right kind");
    for (int64_t i = 0; i < count; i++)
        links[i]->holders++;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements) {
    dnn_descriptor *self = descriptor;
    const rule *by = rules;
    while (by < rules_end && (by->owner != self->type || by->name != attributeName))
        by++;
    REQUIRE(by < rules_end, "an attribute that this descriptor does not have");
    REQUIRE(!self->finalized && !dnn_find(self, attributeName)->count, "an attribute set too late");
    REQUIRE(attributeType == by->type && arrayOfElements && elementCount > 0 &&
                (!by->count || elementCount == by->count),
            "an attribute of the wrong type or length");
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR)
        PASS(hold(by, (dnn_descriptor *const *)arrayOfElements, elementCount));
    dnn_attribute *slot = self->attributes;
    while (slot->values)
        slot++;
    *slot = (dnn_attribute){attributeName, attributeType, elementCount,
                            copy_of(arrayOfElements, (size_t)elementCount * size_of(by->type))};
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t complete(dnn_descriptor *self) {
    dnn_graph alone = {0};
    switch (self->type) {
    case KIND(TENSOR):
        return dnn_check_tensor(self);
    case KIND(OPERATIONGRAPH):
        return dnn_finalize_graph(self);
    case KIND(ENGINEHEUR):
        dnn_keep_graph(self, LINK_IN(self, ENGINEHEUR_OPERATION_GRAPH)->graph);
        return CUDNN_STATUS_SUCCESS;
    case KIND(EXECUTION_PLAN):
        return dnn_finalize_plan(self);
    case KIND(VARIANT_PACK):
        REQUIRE(COUNT_IN(self, VARIANT_PACK_UNIQUE_IDS) ==
                    COUNT_IN(self, VARIANT_PACK_DATA_POINTERS),
                "not as many pointers as ids");
        return CUDNN_STATUS_SUCCESS;
    default:
        return dnn_add_operation(&alone, self);
    }
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    dnn_descriptor *self = descriptor;
    for (const rule *each = rules; each < rules_end; each++)
        REQUIRE(each->owner != self->type || each->optional || dnn_find(self, each->name)->count,
                "an attribute is missing");
    PASS(complete(self));
    self->finalized = true;
    return CUDNN_STATUS_SUCCESS;
}
