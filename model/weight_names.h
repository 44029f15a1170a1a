/* weight_names.h - what other programs call a model's parameters. */
#ifndef MODEL_WEIGHT_NAMES_H
#define MODEL_WEIGHT_NAMES_H

#include "model/graph.h"

/* The parameter or statistic that a stored tensor's name stands for, or NULL. */
const graph_node *weight_named(const autotune_model *model, const char *stored);

/* Whether it names what PyTorch saves beside the weights, and we have no use for. */
bool weight_is_spare(const char *stored);

#endif
