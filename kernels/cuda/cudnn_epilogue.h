/* cudnn_epilogue.h - our kernel that takes a convolution's result from the scratch memory, and adds
 * its bias or widens it to fp32. cuDNN has engines for those in only some types and layouts. */
#ifndef KERNELS_CUDA_CUDNN_EPILOGUE_H
#define KERNELS_CUDA_CUDNN_EPILOGUE_H

#include "kernels/backend.h"

typedef struct cudnn_epilogue {
    kernel kernel; /* not open if the problem needs none */
    void *zeros, *ones;
} cudnn_epilogue;

/* On a structure of zeros. Close it in any case. */
autotune_status cudnn_epilogue_open(cudnn_epilogue *self, engine *on,
                                    const kernel_problem *problem);
autotune_status cudnn_epilogue_run(const cudnn_epilogue *self, void *scratch,
                                   void *const *operands);
void cudnn_epilogue_close(cudnn_epilogue *self, engine *on);

#endif
