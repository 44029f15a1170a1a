/* gpu.h - the pretend GPU behind the doubles. The driver's double holds it; the others call it.
 *
 * Work runs only when something waits for it, device memory cannot be touched from the host, and
 * time is made up. CUDA_DOUBLE lists, with commas, the faults to plant:
 *   driver    old-driver, old-gpu, future-gpu, little-memory, crash, graphs-crash,
 *             two-gpus, three-gpus (the third is of another model)
 *   cuBLASLt  wrong-products, wrong-algorithm, crashing-algorithm
 *   NVRTC     spills, no-compiling
 *   CUPTI     cupti-busy, cupti-denied, cupti-silent, cupti-flaky, cupti-fading, cupti-13.1,
 *             cupti-foreign-clock
 *   NVML      no-nvml, throttled
 *   cuDNN     no-engines, no-fused-attention, wrong-engine, wrong-convolutions, stale-plans,
 *             foreign-cudnn, cudnn-9.10.1, cudnn-9.15.0
 *
 * With `hollow` it has an H100's memory and does no arithmetic, so that a job of any size can be
 * counted and timed: every call is still checked, but memory holds nothing and reads as zeros. */
#ifndef TESTS_CUDA_DOUBLES_GPU_H
#define TESTS_CUDA_DOUBLES_GPU_H

#include <cuda.h>
#include <stdbool.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        CUresult check_result = (call);                                                            \
        if (check_result != CUDA_SUCCESS)                                                          \
            return check_result;                                                                   \
    } while (0)

/* context.c */

bool gpu_has_fault(const char *name);
int gpu_capability(void);

/* For a misuse of the API. It also prints a line that fails the test, in case the caller hides the
 * result: the real thing may let such a call pass. */
CUresult gpu_refuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fails without a current context, or after a sticky error. */
CUresult gpu_ready(void);
void gpu_crash(CUresult sticky);

/* Told of each cuCtxGetCurrent(), which stands for any call; NULL while nothing listens. */
extern void (*gpu_call_observer)(void);

/* Counts what must be destroyed before the context is. */
void gpu_keep_context(void); /* it may outlive the program, with all that is in it */
void gpu_count_object(int change);
void *gpu_object_new(size_t size);
void gpu_object_free(void *object);

/* memory.c */

/* Whether `size` bytes lie in one live allocation on the device. */
bool gpu_holds(const void *pointer, size_t size);
/* Whether a kernel's parameter points to freed memory; or, if it is surely a pointer, the host's.
 */
bool gpu_is_bad_pointer(uintptr_t word, bool surely);
/* Lets work touch device memory; and stops it again, looking for overruns. */
void gpu_open_memory(void);
void gpu_close_memory(void);

/* Bytes between the host and the device, so far. */
typedef struct gpu_traffic {
    uint64_t pinned, pageable;
} gpu_traffic;

extern gpu_traffic gpu_crossed;

/* streams.c */

typedef struct gpu_work {
    enum { WORK_KERNEL, WORK_COPY, WORK_FILL, WORK_EVENT } kind;
    const char *name;
    uint64_t bytes, value;
    uint64_t nanoseconds; /* that it pretends to take */
    void (*run)(void *data);
    void *data; /* copied when the work is queued, as a launch's arguments are */
    size_t data_size;
    bool writes_host; /* so it runs even when hollow */
} gpu_work;

CUresult gpu_queue(CUstream stream, gpu_work work);
/* The same as gpu_ready(), for a call that a capture forbids. */
CUresult gpu_ready_outside_capture(const char *function);
CUresult gpu_drain(void);
bool gpu_is_busy(void);

/* Told of all work as it runs; NULL while nothing traces. */
extern void (*gpu_observer)(const gpu_work *work, uint64_t start, uint64_t end, bool in_graph);

/* When hollow, what the next kernel takes beyond its launch. */
extern uint64_t gpu_next_kernel_nanoseconds;
/* Told of the time that the host spends in calls and waits; or NULL. */
extern void (*gpu_time_observer)(double ms);

/* launch.c: queues a kernel whose threads each call `thread` on a copy of `parameters`. */
CUresult gpu_launch(CUstream stream, const char *name, const unsigned grid[3],
                    const unsigned block[3], void (*thread)(const void *parameters),
                    const void *parameters, size_t size, bool only_pointers);

/* What NVRTC's double makes: this, and then a shared object for the host. */
typedef struct code_header {
    char magic[8];
    int capability;
    bool portable; /* it stands for PTX */
    size_t size;
} code_header;

#define CODE_MAGIC "double"

#endif
