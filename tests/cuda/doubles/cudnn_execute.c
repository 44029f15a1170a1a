/* cudnn_execute.c - cuDNN's double: handles, and running a plan on the memory that a pack names. */
#include "base/element.h"
#include "tests/cuda/doubles/cudnn.h"
#include "tests/cuda/doubles/gpu.h"

#include <stdlib.h>
#include <string.h>

#define REFUSE(...) (gpu_refuse(CUDA_SUCCESS, __VA_ARGS__), CUDNN_STATUS_BAD_PARAM)

struct cudnnContext {
    CUstream stream;
};

typedef struct job {
    dnn_graph graph;
    void *addresses[GRAPH_TENSORS];
    float numbers[GRAPH_TENSORS]; /* those passed by value are read at the call */
    void *workspace;
} job;

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    if (gpu_ready_outside_capture(__func__) != CUDA_SUCCESS)
        return CUDNN_STATUS_NOT_INITIALIZED;
    *handle = gpu_object_new(sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    gpu_object_free(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

static autotune_type type_of(cudnnDataType_t type) {
    if (type == CUDNN_DATA_BFLOAT16)
        return AUTOTUNE_BF16;
    return type == CUDNN_DATA_HALF ? AUTOTUNE_F16 : AUTOTUNE_F32;
}

float dnn_round(cudnnDataType_t type, float value) {
    double wide = value;
    float stored = 0;
    elements_store(type_of(type), &stored, 0, 1, &wide);
    elements_load(type_of(type), &stored, 0, 1, &wide);
    return (float)wide;
}

static size_t place_of(const dnn_tensor *t, int64_t element) {
    int64_t place = 0;
    for (int i = RANK - 1; i >= 0; element /= t->sizes[i--])
        place += element % t->sizes[i] * t->strides[i];
    return (size_t)place;
}

static size_t extent_of(const dnn_tensor *t) {
    return (place_of(t, dnn_count(t) - 1) + 1) * element_size(type_of(t->type));
}

static bool overlap(const char *a, size_t a_size, const char *b, size_t b_size) {
    return (uintptr_t)a < (uintptr_t)b + b_size && (uintptr_t)b < (uintptr_t)a + a_size;
}

static bool memory_is_sound(const job *self) {
    size_t size = dnn_engines[self->graph.engine].workspace_size;
    for (int i = 0; i < self->graph.tensor_count; i++) {
        const dnn_tensor *t = &self->graph.tensors[i];
        const char *at = self->addresses[i];
        if (!t->is_virtual && !t->by_value &&
            ((uintptr_t)at % (uintptr_t)t->alignment || !gpu_holds(at, extent_of(t)) ||
             (size && overlap(at, extent_of(t), self->workspace, size))))
            return false;
    }
    return !size || ((uintptr_t)self->workspace % 256 == 0 && gpu_holds(self->workspace, size));
}

/* A real convolution or attention reads its inputs long after it starts to write. */
static bool writes_over_an_input(const job *self, const bool *written) {
    const dnn_graph *graph = &self->graph;
    bool in_place = graph->operations->kind == CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR;
    for (int out = 0; out < graph->tensor_count; out++)
        for (int in = 0; in < graph->tensor_count && written[out]; in++)
            if (!written[in] && self->addresses[in] && self->addresses[out] &&
                !(in_place && dnn_count(&graph->tensors[in]) == graph->tensors[in].sizes[1]) &&
                overlap(self->addresses[in], extent_of(&graph->tensors[in]), self->addresses[out],
                        extent_of(&graph->tensors[out])))
                return true;
    return false;
}

static void find_outputs(const dnn_graph *graph, bool *written) {
    for (int n = 0; n < graph->operation_count; n++)
        for (int port = 0; port < PORTS; port++)
            if (graph->operations[n].outputs >> port & 1)
                written[graph->operations[n].ports[port]] = true;
}

static float *load(const job *self, int index, bool written) {
    const dnn_tensor *t = &self->graph.tensors[index];
    float *values = calloc((size_t)dnn_count(t), sizeof *values);
    if (!values)
        abort();
    for (int64_t i = 0; i < dnn_count(t) && !written; i++) {
        double value = self->numbers[index];
        if (!t->by_value)
            elements_load(type_of(t->type), self->addresses[index], place_of(t, i), 1, &value);
        values[i] = (float)value;
    }
    return values;
}

static void run(void *data) {
    const job *self = data;
    const dnn_graph *graph = &self->graph;
    float *values[GRAPH_TENSORS] = {0};
    bool written[GRAPH_TENSORS] = {0};
    if (!memory_is_sound(self)) {
        gpu_crash(gpu_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a plan's memory has been freed"));
        return;
    }
    find_outputs(graph, written);
    memset(self->workspace, 0xFF, dnn_engines[graph->engine].workspace_size);
    for (int i = 0; i < graph->tensor_count; i++)
        values[i] = load(self, i, written[i]);
    for (int n = 0; n < graph->operation_count; n++)
        dnn_compute(graph, &graph->operations[n], values);
    for (int index = 0; index < graph->tensor_count; index++) {
        const dnn_tensor *t = &graph->tensors[index];
        for (int64_t i = 0; written[index] && !t->is_virtual && i < dnn_count(t); i++)
            elements_store(type_of(t->type), self->addresses[index], place_of(t, i), 1,
                           &(double){values[index][i]});
        free(values[index]);
    }
}

static cudnnStatus_t bind(job *self, const dnn_descriptor *pack) {
    const int64_t *ids = VALUES_IN(pack, VARIANT_PACK_UNIQUE_IDS, int64_t);
    int64_t count = COUNT_IN(pack, VARIANT_PACK_UNIQUE_IDS);
    int64_t used = 0;
    for (int index = 0; index < self->graph.tensor_count; index++) {
        const dnn_tensor *t = &self->graph.tensors[index];
        if (t->is_virtual)
            continue;
        int64_t i = 0;
        while (i < count && ids[i] != t->id)
            i++;
        void *address = i < count ? VALUES_IN(pack, VARIANT_PACK_DATA_POINTERS, void *)[i] : NULL;
        if (!address || (t->by_value && gpu_holds(address, 1)))
            return REFUSE("tensor %ld has no pointer, or is by value on the device", (long)t->id);
        if (t->by_value)
            self->numbers[index] = *(const float *)address;
        else
            self->addresses[index] = address;
        used++;
    }
    self->workspace = VALUE_IN(pack, VARIANT_PACK_WORKSPACE, void *);
    return used == count ? CUDNN_STATUS_SUCCESS : REFUSE("a pointer for no tensor of the plan");
}

static uint64_t made_up_nanoseconds(const dnn_graph *graph) {
    int64_t elements = 0;
    for (int i = 0; i < graph->tensor_count; i++)
        elements += dnn_count(&graph->tensors[i]);
    return 2000 + (uint64_t)(20 * dnn_engines[graph->engine].slowness * (double)elements);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
    const dnn_descriptor *plan = executionPlan;
    const dnn_descriptor *pack = variantPack;
    if (gpu_ready() != CUDA_SUCCESS)
        return CUDNN_STATUS_EXECUTION_FAILED;
    REQUIRE(plan->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && plan->finalized &&
                pack->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR && pack->finalized,
            "a plan or a pack that is not finalized");
    job queued = {*plan->graph};
    bool written[GRAPH_TENSORS] = {0};
    PASS(bind(&queued, pack));
    find_outputs(plan->graph, written);
    if (!memory_is_sound(&queued) || writes_over_an_input(&queued, written))
        return REFUSE("a plan's memory is too small, misaligned, shared or not on the device");
    gpu_work work = {WORK_KERNEL, "cudnn_double", .nanoseconds = made_up_nanoseconds(plan->graph),
                     run,         &queued,        sizeof queued};
    return gpu_queue(handle->stream, work) == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS
                                                           : CUDNN_STATUS_EXECUTION_FAILED;
}
