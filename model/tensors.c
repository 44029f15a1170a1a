/* tensors.c - a trainer's named tensors, in and out. */
#include "model/trainer.h"

#include "base/random.h"

#include <stdlib.h>

float *trainer_tensor_address(const autotune_trainer *self, home where, const graph_node *node) {
    return (float *)self->homes[node->op == GRAPH_STATISTIC ? HOME_STATISTICS : where] +
           node->offset;
}

/* Users see a filter with its input channels second. Kernels are faster with them last. */
static bool is_turned(const graph_node *node) {
    return node->rank == 4 && node->shape[2] * node->shape[3] > 1;
}

static void turn(const graph_node *filter, float *to, const float *from, bool inwards) {
    size_t taps = filter->shape[2] * filter->shape[3];
    size_t rows = inwards ? filter->shape[1] : taps;
    size_t columns = inwards ? taps : filter->shape[1];
    for (size_t k = 0; k < filter->shape[0]; k++, to += rows * columns)
        for (size_t i = 0; i < rows; i++)
            for (size_t j = 0; j < columns; j++)
                to[j * rows + i] = *from++;
}

autotune_status trainer_read_tensor(autotune_trainer *self, home where, const graph_node *node,
                                    float *values) {
    size_t size = node_own_elements(node) * sizeof *values;
    const float *address = trainer_tensor_address(self, where, node);
    if (!is_turned(node))
        return engine_read(&self->engine, values, address, size);
    float *held = malloc(size);
    autotune_status status = held ? engine_read(&self->engine, held, address, size)
                                  : OUT_OF_MEMORY("a copy of a filter");
    if (status == AUTOTUNE_OK)
        turn(node, values, held, false);
    free(held);
    return status;
}

autotune_status trainer_write_tensor(autotune_trainer *self, home where, const graph_node *node,
                                     const float *values) {
    size_t size = node_own_elements(node) * sizeof *values;
    float *address = trainer_tensor_address(self, where, node);
    self->cast_is_stale = true;
    if (!is_turned(node))
        return engine_write(&self->engine, address, values, size);
    float *held = malloc(size);
    if (!held)
        return OUT_OF_MEMORY("a copy of a filter");
    turn(node, held, values, true);
    autotune_status status = engine_write(&self->engine, address, held, size);
    free(held);
    return status;
}

/* Each parameter has a stream of its own, so adding a layer leaves the others as they were. */
autotune_status trainer_fill_tensor(autotune_trainer *self, const graph_node *node,
                                    autotune_init init, double scale, uint64_t seed) {
    size_t count = node_own_elements(node);
    float *values = calloc(count, sizeof *values);
    if (!values)
        return OUT_OF_MEMORY("the initial weights");
    hash sum = {0};
    hash_number(&sum, seed);
    hash_text(&sum, node->name);
    random_stream random = {sum.low};
    for (size_t i = 0; i < count; i++) {
        double unit = 1;
        if (init != AUTOTUNE_INIT_CONSTANT)
            unit = (init == AUTOTUNE_INIT_NORMAL ? random_normal : random_signed)(&random);
        values[i] = (float)(scale * unit);
    }
    autotune_status status = trainer_write_tensor(self, HOME_WEIGHTS, node, values);
    free(values);
    return status;
}

const char *autotune_trainer_parameter(const autotune_trainer *trainer, size_t index,
                                       size_t *count) {
    for (size_t n = 0; trainer && n < trainer->graph->node_count; n++) {
        const graph_node *node = &trainer->graph->nodes[n];
        if (node->op != GRAPH_PARAMETER || index-- > 0)
            continue;
        if (count)
            *count = node_own_elements(node);
        return node->name;
    }
    return NULL;
}

static autotune_status locate(const autotune_trainer *self, const char *name, const float *values,
                              size_t count, const graph_node **node) {
    if (!self || !name || !values)
        return INVALID("the trainer, the parameter's name or its values are NULL");
    *node = graph_find_parameter(self->graph, name);
    if (!*node)
        return INVALID("model '%s' has no parameter '%s'", self->graph->name, name);
    if (count != node_own_elements(*node))
        return INVALID("parameter '%s' has %zu elements, not %zu", name, node_own_elements(*node),
                       count);
    return AUTOTUNE_OK;
}

autotune_status autotune_trainer_read(autotune_trainer *trainer, const char *name, float *values,
                                      size_t count) {
    const graph_node *node = NULL;
    TRY(locate(trainer, name, values, count, &node));
    return trainer_read_tensor(trainer, HOME_WEIGHTS, node, values);
}

autotune_status autotune_trainer_write(autotune_trainer *trainer, const char *name,
                                       const float *values, size_t count) {
    const graph_node *node = NULL;
    TRY(locate(trainer, name, values, count, &node));
    return trainer_write_tensor(trainer, HOME_WEIGHTS, node, values);
}
