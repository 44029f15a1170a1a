/* knobs.h - the space that a model is searched over, and what a point in it means. */
#ifndef MODEL_KNOBS_H
#define MODEL_KNOBS_H

#include "model/trainer.h"

typedef struct tuned_op {
    kernel_problem problem;
    char name[PROBLEM_NAME_SIZE];
    unsigned settings; /* a bit for each precision and layout under which the step has it */
    double work;       /* of all its uses in a step */
} tuned_op;

typedef struct model_knobs {
    autotune_space *space;
    tuned_op *ops; /* each has a knob of its name */
    size_t op_count;
} model_knobs;

/* Free them in any case. */
autotune_status knobs_declare(model_knobs *self, const autotune_trainer *trainer);
void knobs_free(model_knobs *self);

const kernel_problem *knobs_find_op(const model_knobs *self, const char *name);
autotune_status knobs_apply(const model_knobs *self, const autotune_config *config,
                            autotune_trainer *trainer);

#endif
