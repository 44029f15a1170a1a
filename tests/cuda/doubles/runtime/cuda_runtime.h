// cuda_runtime.h - what nvcc would add to the real API's header, so that the host's compiler can
// build a runtime-API program. The build rewrites kernel<<<shape>>> as LAUNCH(kernel, shape).
#pragma once

#include <cuda_runtime_api.h>
#include <math.h>
#include <tuple>

#include "tests/cuda/doubles/host_cuda.h"

extern "C" void runtime_launch(cudaStream_t stream, const char *name, dim3 grid, dim3 block,
                               void (*thread)(const void *), const void *parameters, size_t size);

template <auto kernel> struct launcher;

template <class... Parameters, void (*kernel)(Parameters...)> struct launcher<kernel> {
    const char *name;
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;

    void operator()(Parameters... given) const {
        typedef std::tuple<Parameters...> packed;
        const packed all(given...);
        runtime_launch(
            stream, name, grid, block,
            [](const void *copy) { std::apply(kernel, *(const packed *)copy); }, &all, sizeof all);
    }
};

#define LAUNCH(kernel, grid, block, shared_bytes, stream)                                          \
    (launcher<kernel>{#kernel, dim3(grid), dim3(block), shared_bytes, stream})
