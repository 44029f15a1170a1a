/* attention_stages.h - what attention.c and its kernels agree on. */
#ifndef KERNELS_CUDA_ATTENTION_STAGES_H
#define KERNELS_CUDA_ATTENTION_STAGES_H

enum { STAGE_PACK, STAGE_SOFTMAX, STAGE_UNPACK, ATTENTION_STAGES };

/* The operands in scratch memory, after the problem's own. Each is a few parts, and each part has
 * an fp32 matrix for every head of every sample. */
enum {
    PACKED = 5, /* [token][feature] of each PART */
    RESULTS,    /* the same of y, or of the gradients of the first three PARTs */
    /* [query of the slice][key]: the scores, which their softmax replaces. Backward, a second part
     * has the softmax's gradient, which that of the scores replaces. */
    SCORES,
    ATTENTION_OPERANDS
};

enum { PART_QUERIES, PART_KEYS, PART_VALUES, PART_DY };

#endif
