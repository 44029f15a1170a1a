/* cudnn_operations.c - cuDNN's double: what tensors, operations and graphs must satisfy. */
#include "tests/cuda/doubles/cudnn.h"

#include <string.h>

#define OPERATION(name) CUDNN_BACKEND_OPERATION_##name##_DESCRIPTOR
#define AT(name) CUDNN_ATTR_OPERATION_##name
#define BIT(port) (1U << (port))

/* The attribute of each port. The first attribute in the header is 0, and is no port. */
static const struct form {
    cudnnBackendDescriptorType_t kind;
    unsigned outputs;
    cudnnBackendAttributeName_t ports[PORTS];
    cudnnBackendAttributeName_t settings, alpha, beta;
} forms[] = {
#define CONVOLUTION(kind, prefix, output, x, y, w)                                                 \
    {                                                                                              \
        OPERATION(kind), BIT(output), {AT(prefix##_##x), AT(prefix##_##y), AT(prefix##_##w)},      \
            AT(prefix##_CONV_DESC), AT(prefix##_ALPHA), AT(prefix##_BETA)                          \
    }
    CONVOLUTION(CONVOLUTION_FORWARD, CONVOLUTION_FORWARD, PORT_Y, X, Y, W),
    CONVOLUTION(CONVOLUTION_BACKWARD_DATA, CONVOLUTION_BWD_DATA, PORT_X, DX, DY, W),
    CONVOLUTION(CONVOLUTION_BACKWARD_FILTER, CONVOLUTION_BWD_FILTER, PORT_W, X, DY, DW),
    {OPERATION(POINTWISE),
     BIT(PORT_Y),
     {AT(POINTWISE_XDESC), AT(POINTWISE_YDESC), AT(POINTWISE_BDESC), AT(POINTWISE_TDESC)},
     AT(POINTWISE_PW_DESCRIPTOR)},
    {OPERATION(MATMUL), BIT(PORT_Y), {AT(MATMUL_ADESC), AT(MATMUL_CDESC), AT(MATMUL_BDESC)}},
    {OPERATION(REDUCTION),
     BIT(PORT_Y),
     {AT(REDUCTION_XDESC), AT(REDUCTION_YDESC)},
     AT(REDUCTION_DESC)},
    {OPERATION(RESHAPE), BIT(PORT_Y), {AT(RESHAPE_XDESC), AT(RESHAPE_YDESC)}},
    {OPERATION(NORM_FORWARD),
     BIT(PORT_Y) | BIT(PORT_MEAN) | BIT(PORT_INVERSE) | BIT(PORT_NEW_MEAN) | BIT(PORT_NEW_VARIANCE),
     {AT(NORM_FWD_XDESC), AT(NORM_FWD_YDESC), AT(NORM_FWD_SCALE_DESC), AT(NORM_FWD_BIAS_DESC),
      AT(NORM_FWD_MEAN_DESC), AT(NORM_FWD_INV_VARIANCE_DESC), AT(NORM_FWD_EPSILON_DESC),
      AT(NORM_FWD_EXP_AVG_FACTOR_DESC), AT(NORM_FWD_INPUT_RUNNING_MEAN_DESC),
      AT(NORM_FWD_INPUT_RUNNING_VAR_DESC), AT(NORM_FWD_OUTPUT_RUNNING_MEAN_DESC),
      AT(NORM_FWD_OUTPUT_RUNNING_VAR_DESC)}},
    {OPERATION(NORM_BACKWARD),
     BIT(PORT_DX) | BIT(PORT_DSCALE) | BIT(PORT_SHIFT),
     {AT(NORM_BWD_XDESC), AT(NORM_BWD_DYDESC), AT(NORM_BWD_SCALE_DESC), AT(NORM_BWD_DBIAS_DESC),
      AT(NORM_BWD_MEAN_DESC), AT(NORM_BWD_INV_VARIANCE_DESC), AT(NORM_BWD_DXDESC),
      AT(NORM_BWD_DSCALE_DESC)}},
};

static dnn_tensor tensor_of(const dnn_descriptor *self) {
    dnn_tensor made = {
        VALUE_IN(self, TENSOR_UNIQUE_ID, int64_t), VALUE_IN(self, TENSOR_BYTE_ALIGNMENT, int64_t),
        .type = VALUE_IN(self, TENSOR_DATA_TYPE, cudnnDataType_t),
        VALUE_IN(self, TENSOR_IS_VIRTUAL, bool), VALUE_IN(self, TENSOR_IS_BY_VALUE, bool)};
    memcpy(made.sizes, VALUES_IN(self, TENSOR_DIMENSIONS, int64_t), sizeof made.sizes);
    memcpy(made.strides, VALUES_IN(self, TENSOR_STRIDES, int64_t), sizeof made.strides);
    return made;
}

cudnnStatus_t dnn_check_tensor(const dnn_descriptor *self) {
    dnn_tensor t = tensor_of(self);
    for (int i = 0; i < RANK; i++)
        REQUIRE(t.sizes[i] > 0 && t.strides[i] > 0, "a size or a stride that is not positive");
    REQUIRE(t.alignment > 0 && (t.alignment & (t.alignment - 1)) == 0, "an odd alignment");
    REQUIRE(!t.by_value || (!t.is_virtual && dnn_count(&t) == 1 && t.type == CUDNN_DATA_FLOAT),
            "a tensor by value that is not one float");
    return CUDNN_STATUS_SUCCESS;
}

static bool same_sizes(const dnn_tensor *a, const dnn_tensor *b) {
    return memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0;
}

static cudnnStatus_t add_tensor(dnn_graph *graph, dnn_tensor t, int *index) {
    for (*index = 0; *index < graph->tensor_count; ++*index) {
        const dnn_tensor *known = &graph->tensors[*index];
        if (known->id != t.id)
            continue;
        REQUIRE(same_sizes(known, &t) && known->type == t.type &&
                    memcmp(known->strides, t.strides, sizeof t.strides) == 0,
                "two tensors with one id");
        return CUDNN_STATUS_SUCCESS;
    }
    REQUIRE(graph->tensor_count < GRAPH_TENSORS, "too many tensors");
    graph->tensors[graph->tensor_count++] = t;
    return CUDNN_STATUS_SUCCESS;
}

static bool spreads_to(const dnn_tensor *part, const dnn_tensor *whole) {
    for (int i = 0; i < RANK; i++)
        if (part->sizes[i] != 1 && part->sizes[i] != whole->sizes[i])
            return false;
    return true;
}

static cudnnStatus_t check_convolution(dnn_operation *op, const dnn_descriptor *how,
                                       const dnn_tensor *t) {
    op->mode = VALUE_IN(how, CONVOLUTION_CONV_MODE, int);
    REQUIRE(VALUE_IN(how, CONVOLUTION_COMP_TYPE, cudnnDataType_t) == CUDNN_DATA_FLOAT &&
                VALUE_IN(how, CONVOLUTION_SPATIAL_DIMS, int64_t) == 2,
            "a convolution that is not summed in fp32 over two dimensions");
    REQUIRE(t[PORT_X].sizes[0] == t[PORT_Y].sizes[0] && t[PORT_X].sizes[1] == t[PORT_W].sizes[1] &&
                t[PORT_Y].sizes[1] == t[PORT_W].sizes[0],
            "samples or channels that do not agree");
    for (int i = 0; i < 2; i++) {
        op->stride[i] = VALUES_IN(how, CONVOLUTION_FILTER_STRIDES, int64_t)[i];
        op->padding[i] = VALUES_IN(how, CONVOLUTION_PRE_PADDINGS, int64_t)[i];
        op->dilation[i] = VALUES_IN(how, CONVOLUTION_DILATIONS, int64_t)[i];
        int64_t room = t[PORT_X].sizes[2 + i] + op->padding[i] +
                       VALUES_IN(how, CONVOLUTION_POST_PADDINGS, int64_t)[i] -
                       (t[PORT_W].sizes[2 + i] - 1) * op->dilation[i] - 1;
        REQUIRE(op->stride[i] > 0 && room >= 0 &&
                    t[PORT_Y].sizes[2 + i] == room / op->stride[i] + 1,
                "a result of the wrong height or width");
    }
    return CUDNN_STATUS_SUCCESS;
}

static int inputs_of(int mode) {
    switch (mode) {
    case CUDNN_POINTWISE_EXP:
    case CUDNN_POINTWISE_LOG:
    case CUDNN_POINTWISE_RELU_FWD:
    case CUDNN_POINTWISE_GEN_INDEX:
        return 1;
    case CUDNN_POINTWISE_ADD:
    case CUDNN_POINTWISE_SUB:
    case CUDNN_POINTWISE_MUL:
    case CUDNN_POINTWISE_DIV:
    case CUDNN_POINTWISE_CMP_GE:
        return 2;
    default:
        return mode == CUDNN_POINTWISE_BINARY_SELECT ? 3 : 0;
    }
}

static cudnnStatus_t check_pointwise(dnn_operation *op, const dnn_descriptor *how,
                                     const dnn_tensor *t) {
    op->mode = VALUE_IN(how, POINTWISE_MODE, int);
    op->axis = VALUE_IN(how, POINTWISE_AXIS, int64_t);
    REQUIRE(inputs_of(op->mode) == 1 + (op->ports[PORT_B] >= 0) + (op->ports[PORT_T] >= 0),
            "the wrong number of inputs");
    REQUIRE(op->axis >= 0 && op->axis < RANK, "no such axis");
    for (int port = 0; port <= PORT_T; port++)
        REQUIRE(op->ports[port] < 0 || spreads_to(&t[port], &t[PORT_Y]),
                "an input that cannot be broadcast");
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_product(const dnn_tensor *t) {
    const int64_t *a = t[PORT_X].sizes;
    const int64_t *b = t[PORT_B].sizes;
    const int64_t *c = t[PORT_Y].sizes;
    REQUIRE(a[0] == c[0] && b[0] == c[0] && a[1] == c[1] && b[1] == c[1] && a[2] == c[2] &&
                a[3] == b[2] && b[3] == c[3],
            "matrices whose sizes do not agree");
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_norm(const dnn_operation *op, const dnn_descriptor *self,
                                const dnn_tensor *t) {
    bool forward = op->kind == OPERATION(NORM_FORWARD);
    REQUIRE(forward ? VALUE_IN(self, OPERATION_NORM_FWD_MODE, int) == CUDNN_BATCH_NORM &&
                          VALUE_IN(self, OPERATION_NORM_FWD_PHASE, int) == CUDNN_NORM_FWD_TRAINING
                    : VALUE_IN(self, OPERATION_NORM_BWD_MODE, int) == CUDNN_BATCH_NORM,
            "a norm that is not a batch norm in training");
    for (int port = PORT_Y; port < PORTS && op->ports[port] >= 0; port++) {
        if (port == PORT_Y || (!forward && port == PORT_DX))
            REQUIRE(same_sizes(&t[port], &t[PORT_X]), "images of different sizes");
        else if (forward && (port == PORT_EPSILON || port == PORT_FACTOR))
            REQUIRE(t[port].by_value, "a norm's number that is not passed by value");
        else
            REQUIRE(t[port].type == CUDNN_DATA_FLOAT && dnn_count(&t[port]) == t[port].sizes[1] &&
                        t[port].sizes[1] == t[PORT_X].sizes[1],
                    "statistics that are not one float for each channel");
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check(dnn_operation *op, const struct form *form, const dnn_descriptor *self,
                           const dnn_tensor *t) {
    const dnn_descriptor *how = *(dnn_descriptor *const *)dnn_find(self, form->settings)->values;
    switch (op->kind) {
    case OPERATION(POINTWISE):
        return check_pointwise(op, how, t);
    case OPERATION(MATMUL):
        return check_product(t);
    case OPERATION(REDUCTION):
        op->mode = VALUE_IN(how, REDUCTION_OPERATOR, int);
        REQUIRE(spreads_to(&t[PORT_Y], &t[PORT_X]) &&
                    (op->mode == CUDNN_REDUCE_TENSOR_ADD || op->mode == CUDNN_REDUCE_TENSOR_MAX),
                "a reduction to the wrong sizes, or of an unknown kind");
        return CUDNN_STATUS_SUCCESS;
    case OPERATION(RESHAPE):
        REQUIRE(t[PORT_X].sizes[2] == t[PORT_Y].sizes[3] &&
                    t[PORT_X].sizes[3] == t[PORT_Y].sizes[2] &&
                    t[PORT_X].strides[2] == t[PORT_Y].strides[3] &&
                    t[PORT_X].strides[3] == t[PORT_Y].strides[2] &&
                    dnn_count(&t[PORT_X]) == dnn_count(&t[PORT_Y]),
                "a reshape that is not a transpose");
        return CUDNN_STATUS_SUCCESS;
    case OPERATION(NORM_FORWARD):
    case OPERATION(NORM_BACKWARD):
        return check_norm(op, self, t);
    default:
        op->alpha = *(const float *)dnn_find(self, form->alpha)->values;
        REQUIRE(*(const float *)dnn_find(self, form->beta)->values == 0,
                "a beta, which nothing of ours asks for");
        return check_convolution(op, how, t);
    }
}

cudnnStatus_t dnn_add_operation(dnn_graph *graph, const dnn_descriptor *operation) {
    for (const struct form *form = forms; form < forms + sizeof forms / sizeof *forms; form++) {
        if (form->kind != operation->type)
            continue;
        REQUIRE(graph->operation_count < GRAPH_OPERATIONS, "too many operations");
        dnn_operation *op = &graph->operations[graph->operation_count++];
        dnn_tensor tensors[PORTS] = {0};
        *op = (dnn_operation){form->kind, .outputs = form->outputs};
        for (int port = 0; port < PORTS; port++) {
            const dnn_attribute *link = dnn_find(operation, form->ports[port]);
            op->ports[port] = -1;
            if (!link->count)
                continue;
            tensors[port] = tensor_of(*(dnn_descriptor *const *)link->values);
            PASS(add_tensor(graph, tensors[port], &op->ports[port]));
        }
        return check(op, form, operation, tensors);
    }
    return CUDNN_STATUS_SUCCESS;
}

/* The real one would sort the operations; here they must come in order. */
static cudnnStatus_t check_flow(const dnn_graph *graph) {
    bool written[GRAPH_TENSORS] = {0};
    bool read[GRAPH_TENSORS] = {0};
    for (int n = 0; n < graph->operation_count; n++) {
        const dnn_operation *op = &graph->operations[n];
        for (int port = 0; port < PORTS; port++) {
            int i = op->ports[port];
            if (i < 0)
                continue;
            bool output = op->outputs & BIT(port);
            REQUIRE(output ? !written[i] && !read[i] : written[i] || !graph->tensors[i].is_virtual,
                    "a tensor that is written twice, or read before it is written");
            (output ? written : read)[i] = true;
        }
    }
    for (int i = 0; i < graph->tensor_count; i++)
        REQUIRE(read[i] || !graph->tensors[i].is_virtual, "a virtual tensor that leads nowhere");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_finalize_graph(dnn_descriptor *self) {
    dnn_graph graph = {0};
    for (int64_t i = 0; i < COUNT_IN(self, OPERATIONGRAPH_OPS); i++)
        PASS(dnn_add_operation(&graph, VALUES_IN(self, OPERATIONGRAPH_OPS, dnn_descriptor *)[i]));
    REQUIRE(graph.operation_count == COUNT_IN(self, OPERATIONGRAPH_OPS), "not all are operations");
    PASS(check_flow(&graph));
    dnn_keep_graph(self, &graph);
    return CUDNN_STATUS_SUCCESS;
}
