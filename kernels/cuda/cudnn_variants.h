/* cudnn_variants.h - what the back end sees of cuDNN. */
#ifndef KERNELS_CUDA_CUDNN_VARIANTS_H
#define KERNELS_CUDA_CUDNN_VARIANTS_H

#include "kernels/backend.h"

/* Its heuristic's first six choices for a convolution; the first two also for attention. Then, for
 * a convolution's gradients, its first two whose bits vary, if AUTOTUNE_NONDETERMINISTIC is 1. */
enum { CUDNN_CHOICES = 6, CUDNN_VARIANTS = CUDNN_CHOICES + 2 };
extern const kernel_variant cudnn_variants[CUDNN_VARIANTS];

/* Its first two for a batch norm. They follow our own kernels, which take less time to compile. */
enum { CUDNN_NORM_VARIANTS = 2 };
extern const kernel_variant cudnn_norm_variants[CUDNN_NORM_VARIANTS];

/* With the context current, and the stream idle. */
void cudnn_session_end(engine *on);

#endif
