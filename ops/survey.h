/* survey.h - every form of every op that a model can ask of a back end. */
#ifndef OPS_SURVEY_H
#define OPS_SURVEY_H

#include "kernels/backend.h"

typedef struct survey {
    const precision *precision;
    unsigned optional_flags; /* of the back end */
    size_t rows, columns, depth;
    autotune_status (*visit)(void *context, const kernel_problem *problem);
    void *context;
} survey;

/* Visits each form at one size, until a visit fails. */
autotune_status survey_problems(const survey *self);

/* Images of height x width, in blocks of `block` channels (0 for all); or sequences of `height`
 * tokens from a vocabulary of `width`, with `channels` features. */
typedef struct layer_survey {
    const precision *precision;
    unsigned samples, channels, height, width, out_channels, block;
    autotune_status (*visit)(void *context, const kernel_problem *problem);
    void *context;
    unsigned optional_flags; /* of the back end, where the forms that need them are wanted */
} layer_survey;

autotune_status survey_sequences(const layer_survey *self);
autotune_status survey_images(const layer_survey *self);

#endif
