/* control.h - what changes from step to step. It lives on the device, so that a captured step can
 * replay. The CUDA kernels include this file too, so it includes nothing. */
#ifndef KERNELS_CONTROL_H
#define KERNELS_CONTROL_H

/* The loss scale follows PyTorch's GradScaler. */
enum { FIRST_LOSS_SCALE = 65536, STEPS_BEFORE_GROWTH = 2000 };

typedef struct update_control {
    double gradient_squares;
    long long step;
    float learning_rate;
    /* Set by KERNEL_ADVANCE. */
    float gradient_scale, step_size, second_correction;
    /* Only fp16 uses these three. */
    float loss_scale;
    int good_steps; /* since the scale last changed */
    int skipping;   /* this step's gradients overflowed, so it must change nothing */
    unsigned seed;  /* of dropout */
    /* When gradients accumulate: which micro-batch this is, and its share of the samples so far. */
    unsigned pass;
    float share;
} update_control;

#endif
