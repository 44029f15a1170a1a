/* threads.c - each CUDA thread is a fiber. A warp runs as far as it can before the next starts, and
 * every other launch takes blocks and warps backwards: a missing barrier shows in one of the two.
 *
 * Built without sanitizers, which do not follow the jumps between stacks. */
#include "tests/cuda/doubles/threads.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK_SIZE = 128 << 10 };

typedef enum fiber_state { READY, AT_EXCHANGE, AT_BARRIER, DONE } fiber_state;

typedef struct fiber {
    void *place[5]; /* for __builtin_longjmp, which unlike swapcontext makes no system call */
    bool exists;
    fiber_state state;
    unsigned given, flip, got;
} fiber;

gpu_index gpu_thread, gpu_block, gpu_block_size, gpu_grid_size;

static fiber fibers[MOST_THREADS];
static fiber *running;
static void *scheduler[5];
static void (*kernel)(const void *parameters);
static const void *kernel_parameters;

static __attribute__((noinline)) void jump(void **to) {
    __builtin_longjmp(to, 1);
}

static __attribute__((noinline)) void yield(fiber_state state) {
    running->state = state;
    if (!__builtin_setjmp(running->place))
        jump(scheduler);
}

static void live(void) {
    for (;;) {
        kernel(kernel_parameters);
        yield(DONE);
    }
}

static __attribute__((noinline)) void give_birth(void) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = STACK_SIZE;
    context.uc_stack.ss_sp =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (context.uc_stack.ss_sp == MAP_FAILED)
        abort();
    makecontext(&context, live, 0);
    running->exists = true;
    setcontext(&context);
}

static __attribute__((noinline)) void resume(unsigned thread) {
    gpu_index size = gpu_block_size;
    gpu_thread = (gpu_index){thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
    running = &fibers[thread];
    if (__builtin_setjmp(scheduler))
        return;
    if (running->exists)
        jump(running->place);
    give_birth();
}

void gpu_wait_for_block(void) {
    yield(AT_BARRIER);
}

unsigned gpu_exchange(unsigned word, unsigned flip) {
    running->given = word;
    running->flip = flip;
    yield(AT_EXCHANGE);
    return running->got;
}

static unsigned count_in(unsigned first, unsigned end, fiber_state state) {
    unsigned count = 0;
    for (unsigned thread = first; thread < end; thread++)
        count += fibers[thread].state == state;
    return count;
}

static bool run_warp(unsigned first, unsigned end) {
    for (;;) {
        for (unsigned thread = first; thread < end; thread++)
            if (fibers[thread].state == READY)
                resume(thread);
        unsigned exchanging = count_in(first, end, AT_EXCHANGE);
        if (exchanging != WARP)
            return exchanging == 0;
        for (unsigned lane = 0; lane < WARP; lane++) {
            fiber *each = &fibers[first + lane];
            each->got = fibers[first + (lane ^ each->flip) % WARP].given;
            each->state = READY;
        }
    }
}

static bool run_block(unsigned threads, bool backwards) {
    unsigned warps = (threads + WARP - 1) / WARP;
    do {
        for (unsigned thread = 0; thread < threads; thread++)
            fibers[thread].state = READY;
        for (unsigned i = 0; i < warps; i++) {
            unsigned first = (backwards ? warps - 1 - i : i) * WARP;
            if (!run_warp(first, first + WARP < threads ? first + WARP : threads))
                return false;
        }
    } while (count_in(0, threads, AT_BARRIER) == threads);
    return count_in(0, threads, DONE) == threads;
}

int gpu_run_grid(gpu_index grid, gpu_index block, void (*thread)(const void *parameters),
                 const void *parameters) {
    static bool backwards;
    backwards = !backwards;
    gpu_grid_size = grid;
    gpu_block_size = block;
    kernel = thread;
    kernel_parameters = parameters;
    unsigned blocks = grid.x * grid.y * grid.z;
    for (unsigned i = 0; i < blocks; i++) {
        unsigned at = backwards ? blocks - 1 - i : i;
        gpu_block = (gpu_index){at % grid.x, at / grid.x % grid.y, at / grid.x / grid.y};
        if (!run_block(block.x * block.y * block.z, backwards))
            return 0;
    }
    return 1;
}
