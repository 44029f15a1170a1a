/* runtime.c - the CUDA runtime's double, over the driver's: as much as the example calls. Like the
 * real one, it makes the primary context current, and keeps it to the end. */
#include "tests/cuda/doubles/gpu.h"

#include <cuda_runtime_api.h>

void runtime_launch(cudaStream_t stream, const char *name, dim3 grid, dim3 block,
                    void (*thread)(const void *), const void *parameters, size_t size);

static CUresult last_error;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    CUcontext context = NULL;
    CUresult result = cuInit(0);
    if (result != CUDA_SUCCESS)
        return (cudaError_t)result;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent(context);
    gpu_keep_context();
    return (cudaError_t)cuStreamCreate(pStream, flags);
}

void runtime_launch(cudaStream_t stream, const char *name, dim3 grid, dim3 block,
                    void (*thread)(const void *), const void *parameters, size_t size) {
    CUresult result =
        gpu_launch(stream, name, (unsigned[]){grid.x, grid.y, grid.z},
                   (unsigned[]){block.x, block.y, block.z}, thread, parameters, size, false);
    last_error = last_error ? last_error : result;
}

cudaError_t cudaGetLastError(void) {
    CUresult result = last_error;
    last_error = CUDA_SUCCESS;
    return (cudaError_t)result;
}

const char *cudaGetErrorString(cudaError_t error) {
    const char *meaning = NULL;
    cuGetErrorString((CUresult)error, &meaning);
    return meaning;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    return (cudaError_t)cuMemAlloc((CUdeviceptr *)devPtr, size);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    return (cudaError_t)cuMemsetD8Async((CUdeviceptr)devPtr, (unsigned char)value, count, stream);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return (cudaError_t)(kind == cudaMemcpyHostToDevice
                             ? cuMemcpyHtoDAsync((CUdeviceptr)dst, src, count, stream)
                             : cuMemcpyDtoHAsync(dst, (CUdeviceptr)src, count, stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return (cudaError_t)cuStreamSynchronize(stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    return (cudaError_t)cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    return (cudaError_t)cuStreamEndCapture(stream, pGraph);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
    return (cudaError_t)cuGraphInstantiateWithFlags(pGraphExec, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    return (cudaError_t)cuGraphLaunch(graphExec, stream);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return (cudaError_t)cuGraphDestroy(graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    return (cudaError_t)cuGraphExecDestroy(graphExec);
}
