/* knobs.h - the space that a model is searched over, and what a point in it means. */
#ifndef MODEL_KNOBS_H
#define MODEL_KNOBS_H

#include "model/thrift.h"

typedef struct tuned_op {
    kernel_problem problem;
    char name[PROBLEM_NAME_SIZE];
    unsigned settings; /* a bit for each precision and layout under which the step has it */
    double work;       /* of all its uses in a step */
} tuned_op;

typedef struct model_knobs {
    autotune_space *space;
    thrift savings;
    tuned_op *ops; /* each has a knob of its name, and these are the space's parts */
    size_t op_count;
    char *shortlist; /* the latest */
} model_knobs;

/* A `memory_limit` of 0 is none. Free them in any case. */
autotune_status knobs_declare(model_knobs *self, autotune_trainer *trainer, uint64_t memory_limit);
void knobs_free(model_knobs *self);

/* As a workload's `shortlist`. */
const char *knobs_shortlist(model_knobs *self, const engine *on, const char *knob);

autotune_status knobs_apply(const model_knobs *self, const autotune_config *config,
                            autotune_trainer *trainer);

#endif
