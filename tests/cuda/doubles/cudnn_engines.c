/* cudnn_engines.c - cuDNN's double: its engines, the heuristic that offers them, and plans. */
#include "tests/cuda/doubles/cudnn.h"
#include "tests/cuda/doubles/gpu.h"

#include <stdio.h>
#include <string.h>

/* In the heuristic's order. Those that we must pass over are the fastest; of the rest the first is
 * not, so that there is something to find. Each does what its notes say. */
const dnn_engine dnn_engines[] = {
    {NOTE(TENSOR_CORE) | NOTE(NONDETERMINISTIC), 0.1F, 0},
    {NOTE(WINOGRAD), 0.1F, 1 << 12},
    {NOTE(TENSOR_CORE), 0.5F, 1 << 12},
    {NOTE(TENSOR_CORE), 0.25F, 1 << 16},
    {NOTE(NONDETERMINISTIC), 0.2F, 0},
    {0, 0.1F, 0, .declines = true},
    {0, 0.1F, (size_t)1 << 40},
    {0, 1, 1 << 14},
    {NOTE(STRICT_NAN_PROP), 0.7F, 0, .is_fallback = true},
};

enum { ENGINES = sizeof dnn_engines / sizeof *dnn_engines };

static bool has(const dnn_graph *graph, cudnnBackendDescriptorType_t kind) {
    for (int n = 0; n < graph->operation_count; n++)
        if (graph->operations[n].kind == kind)
            return true;
    return false;
}

static bool is_dense(const dnn_tensor *t, bool channels_last) {
    const int *order = channels_last ? (const int[]){1, 3, 2, 0} : (const int[]){3, 2, 1, 0};
    int64_t stride = 1;
    for (int i = 0; i < RANK; stride *= t->sizes[order[i++]])
        if (t->sizes[order[i]] > 1 && t->strides[order[i]] != stride)
            return false;
    return true;
}

static bool takes_convolution(const dnn_graph *graph, unsigned notes) {
    for (const dnn_tensor *t = graph->tensors; t < graph->tensors + graph->tensor_count; t++)
        if (t->type != graph->tensors->type || !(is_dense(t, true) || is_dense(t, false)))
            return false;
    return graph->operation_count == 1 &&
           !(notes & NOTE(NONDETERMINISTIC) &&
             has(graph, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR));
}

/* Its stored matrices have 16 bits, and a head's features side by side in whole 16 bytes. */
static bool takes_attention(const dnn_graph *graph) {
    for (const dnn_tensor *t = graph->tensors; t < graph->tensors + graph->tensor_count; t++) {
        if (t->is_virtual || (t->sizes[3] == 1 && t->type == CUDNN_DATA_FLOAT))
            continue;
        int features = t->strides[3] == 1 ? 3 : 2;
        if (t->type == CUDNN_DATA_FLOAT || t->strides[features] != 1 || t->sizes[features] % 8 ||
            t->sizes[features] > 256 || t->alignment < 16)
            return false;
    }
    return gpu_capability() >= 80 && !gpu_has_fault("no-fused-attention");
}

static bool takes(const dnn_graph *graph, const dnn_engine *engine) {
    const dnn_tensor *x = &graph->tensors[graph->operations->ports[PORT_X]];
    if (gpu_has_fault("no-engines"))
        return false;
    if (dnn_convolves(graph->operations))
        return takes_convolution(graph, engine->notes);
    if (has(graph, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR))
        return engine->notes == NOTE(TENSOR_CORE) && takes_attention(graph);
    if (engine->notes & ~NOTE(STRICT_NAN_PROP))
        return false;
    return graph->operation_count == 1 ||
           (graph->operations->kind == CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR &&
            is_dense(x, true) && x->sizes[1] % 8 == 0);
}

/* As with the real one, the count that it first gives is more than can be fetched. */
static cudnnStatus_t offer(const dnn_descriptor *heuristic, int64_t room, int64_t *count,
                           dnn_descriptor *const *configs) {
    bool fallback = VALUE_IN(heuristic, ENGINEHEUR_MODE, int) == CUDNN_HEUR_MODE_FALLBACK;
    *count = room ? 0 : ENGINES;
    for (int i = 0; i < ENGINES && *count < room; i++) {
        if (dnn_engines[i].is_fallback != fallback || !takes(heuristic->graph, &dnn_engines[i]))
            continue;
        dnn_descriptor *config = configs[(*count)++];
        REQUIRE(config && config->type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                "results need configs that have been created");
        dnn_keep_graph(config, heuristic->graph);
        config->graph->engine = i;
        config->finalized = true;
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t tell_engine(const dnn_descriptor *config, dnn_descriptor *engine) {
    REQUIRE(engine && engine->type == CUDNN_BACKEND_ENGINE_DESCRIPTOR,
            "an engine that has not been created");
    dnn_keep_graph(engine, config->graph);
    engine->finalized = true;
    return CUDNN_STATUS_SUCCESS;
}

static void tell_notes(unsigned notes, int64_t room, int64_t *count, int *out) {
    *count = 0;
    for (int note = 0; note < CUDNN_NUMERICAL_NOTE_TYPE_COUNT && *count < room; note++)
        if (notes >> note & 1)
            out[(*count)++] = note;
}

/* A plan's JSON is one string: its bytes, as two letters each. */
enum { JSON_SIZE = 2 * sizeof(dnn_graph) + 3 };

static void write_json(const dnn_graph *graph, char *json) {
    const unsigned char *bytes = (const unsigned char *)graph;
    for (size_t i = 0; i < 2 * sizeof *graph; i++)
        json[1 + i] = (char)('a' + (bytes[i / 2] >> i % 2 * 4 & 15));
    json[0] = json[JSON_SIZE - 2] = '"';
    json[JSON_SIZE - 1] = '\0';
}

static cudnnStatus_t read_json(dnn_descriptor *plan) {
    const char *json = VALUES_IN(plan, EXECUTION_PLAN_JSON_REPRESENTATION, char);
    dnn_graph graph = {0};
    if (COUNT_IN(plan, EXECUTION_PLAN_JSON_REPRESENTATION) != JSON_SIZE ||
        gpu_has_fault("stale-plans"))
        return dnn_fail(CUDNN_STATUS_NOT_SUPPORTED, "a plan of another version or device");
    for (size_t i = 0; i < 2 * sizeof graph; i++)
        ((unsigned char *)&graph)[i / 2] |= (unsigned char)((json[1 + i] - 'a') << i % 2 * 4);
    dnn_keep_graph(plan, &graph);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_finalize_plan(dnn_descriptor *self) {
    const dnn_descriptor *config = LINK_IN(self, EXECUTION_PLAN_ENGINE_CONFIG);
    if (gpu_ready_outside_capture("making a plan") != CUDA_SUCCESS)
        return CUDNN_STATUS_EXECUTION_FAILED;
    REQUIRE(!config != !COUNT_IN(self, EXECUTION_PLAN_JSON_REPRESENTATION),
            "a plan needs either a config or JSON");
    if (!config)
        return read_json(self);
    if (dnn_engines[config->graph->engine].declines)
        return dnn_fail(CUDNN_STATUS_NOT_SUPPORTED, "this engine declines");
    dnn_keep_graph(self, config->graph);
    return CUDNN_STATUS_SUCCESS;
}

#define ASKS(owner, name, kind)                                                                    \
    (self->type == CUDNN_BACKEND_##owner##_DESCRIPTOR &&                                           \
     attributeName == CUDNN_ATTR_##owner##_##name && attributeType == CUDNN_TYPE_##kind)

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements) {
    const dnn_descriptor *self = descriptor;
    REQUIRE(self->finalized && self->graph, "a descriptor with nothing to tell");
    const dnn_engine *engine = &dnn_engines[self->graph->engine];
    *elementCount = 1;
    if (ASKS(ENGINEHEUR, RESULTS, BACKEND_DESCRIPTOR))
        return offer(self, requestedElementCount, elementCount, (dnn_descriptor **)arrayOfElements);
    if (ASKS(ENGINECFG, ENGINE, BACKEND_DESCRIPTOR) && requestedElementCount == 1)
        return tell_engine(self, *(dnn_descriptor **)arrayOfElements);
    if (ASKS(ENGINE, NUMERICAL_NOTE, NUMERICAL_NOTE)) {
        tell_notes(engine->notes, requestedElementCount, elementCount, arrayOfElements);
    } else if (ASKS(EXECUTION_PLAN, WORKSPACE_SIZE, INT64) && requestedElementCount == 1) {
        *(int64_t *)arrayOfElements = (int64_t)engine->workspace_size;
    } else {
        REQUIRE(ASKS(EXECUTION_PLAN, JSON_REPRESENTATION, CHAR) &&
                    (requestedElementCount == 0 || requestedElementCount >= JSON_SIZE),
                "no such attribute, or no room for it");
        *elementCount = JSON_SIZE;
        if (requestedElementCount)
            write_json(self->graph, arrayOfElements);
    }
    return CUDNN_STATUS_SUCCESS;
}
