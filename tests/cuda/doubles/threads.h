/* threads.h - a grid of CUDA threads on one host thread. Kernels see it through host_cuda.h. */
#ifndef TESTS_CUDA_DOUBLES_THREADS_H
#define TESTS_CUDA_DOUBLES_THREADS_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpu_index {
    unsigned x, y, z;
} gpu_index;

enum { MOST_PARAMETERS = 32, MOST_SHARED_BYTES = 100 << 10 };

/* What a compiled kernel exports, as kernel_description. */
typedef struct gpu_kernel {
    void (*thread)(const void *parameters);
    unsigned parameter_sizes[MOST_PARAMETERS + 1]; /* 0 ends them */
    unsigned most_threads;
    const char *name;
} gpu_kernel;

/* Of the thread that is running. */
extern gpu_index gpu_thread, gpu_block, gpu_block_size, gpu_grid_size;

void gpu_wait_for_block(void);
/* Waits for the whole warp, and returns what lane ^ `flip` gave. */
unsigned gpu_exchange(unsigned word, unsigned flip);

/* Returns 0 if some threads wait for others that never come. */
int gpu_run_grid(gpu_index grid, gpu_index block, void (*thread)(const void *parameters),
                 const void *parameters);

#ifdef __cplusplus
}
#endif

#endif
