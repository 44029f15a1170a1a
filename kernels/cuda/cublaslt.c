#include "kernels/cuda/cublaslt.h"

cublaslt_functions cublaslt;

#define SYMBOL(function) NVIDIA_SYMBOL(cublaslt, function)
static nvidia_library library = {NVIDIA_SONAME("libcublasLt"),
                                 "install the CUDA toolkit, or pip's nvidia-cublas",
                                 (const nvidia_symbol[]){CUBLASLT_FUNCTIONS(SYMBOL){0}}};

autotune_status cublaslt_load(void) {
    return nvidia_load(&library);
}

autotune_status cublaslt_status(cublasStatus_t result, const char *function) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return AUTOTUNE_OK;
    return FAIL(result == CUBLAS_STATUS_ALLOC_FAILED ? AUTOTUNE_ERROR_MEMORY
                                                     : AUTOTUNE_ERROR_DEVICE,
                "%s: %s", function, cublaslt.cublasLtGetStatusName(result));
}
