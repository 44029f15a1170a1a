/* without_cudnn.c - built in place of the cudnn_*.c files where cuDNN's headers are missing. */
#include "kernels/cuda/cudnn_variants.h"

#include "base/error.h"

static bool supports(const kernel_variant *self, const kernel_problem *problem, int threads) {
    (void)threads;
    return self == cudnn_variants && problem_is_convolution(problem);
}

static autotune_status refuse(kernel *self) {
    (void)self;
    return FAIL(AUTOTUNE_ERROR_DEVICE, "convolutions on a GPU need cuDNN, and this build was made "
                                       "without the headers of cuDNN 9.8 or later");
}

static void close_nothing(kernel *self) {
    (void)self;
}

#define ABSENT                                                                                     \
    { "cudnn", supports, refuse, NULL, close_nothing }

const kernel_variant cudnn_variants[CUDNN_VARIANTS] = {ABSENT, ABSENT, ABSENT, ABSENT,
                                                       ABSENT, ABSENT, ABSENT, ABSENT};
const kernel_variant cudnn_norm_variants[CUDNN_NORM_VARIANTS] = {ABSENT, ABSENT};

void cudnn_session_end(engine *on) {
    (void)on;
}
