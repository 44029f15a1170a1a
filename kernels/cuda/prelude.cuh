// prelude.cuh - what every kernel shares. source.c defines, ahead of it:
//   NAME           the kernel's
//   ROWS, COLUMNS  of the problem
//   IN, OUT        the types of its first input and of its results
//   BLOCK          threads in a block, a multiple of 32
//   RESIDENT       blocks that must fit a multiprocessor at once
//   WIDTH          elements that a thread handles at once: 1, 2, 4 or 8
//   OFFSET         an unsigned type that counts twice the largest operand's elements
//   STAGE          which of the problem's kernels this is; they run in order, from 0
// It needs none of the toolkit's headers, which a machine with only the libraries lacks.
#pragma once

#include "kernels/control.h"

#define INLINE static __device__ __forceinline__
#define KERNEL                                                                                     \
    extern "C" __global__ void __launch_bounds__(BLOCK, RESIDENT) NAME(const arguments given)
#define EACH_OF(j, n) _Pragma("unroll") for (int j = 0; j < (n); j++)
#define EACH(j) EACH_OF(j, WIDTH)

typedef unsigned long long count;
typedef OFFSET offset; // dividing is much cheaper in 32 bits

// Each pointer is aligned to 256 bytes.
struct arguments {
    void *operands[10];
    unsigned *tickets; // the problem's own, which start as zeros
    float *partials;   // shared with other problems: they last from the first stage to the last
    count number;      // a dropout's stream, or the first query of attention's slice
};

constexpr count ELEMENTS = (count)ROWS * COLUMNS;
constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xFFFFFFFF;

#define MINUS_INFINITY __uint_as_float(0xFF800000u)
#define NOT_A_NUMBER __uint_as_float(0x7FC00000u)

struct f32 {
    typedef unsigned bits;
    INLINE float widen(unsigned word) {
        return __uint_as_float(word);
    }
    INLINE unsigned narrow(float value) {
        return __float_as_uint(value);
    }
};

struct bf16 {
    typedef unsigned short bits;
    INLINE float widen(unsigned word) {
        return __uint_as_float(word << 16);
    }
    INLINE unsigned narrow(float value) {
        bits result;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(value));
        return result;
    }
};

struct f16 {
    typedef unsigned short bits;
    INLINE float widen(unsigned word) {
        bits half = (bits)word;
        float result;
        asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(half));
        return result;
    }
    INLINE unsigned narrow(float value) {
        bits result;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
        return result;
    }
};

template <int N> struct vector { float of[N]; };

typedef vector<WIDTH> floats;

// N elements as whole words, which move in the widest loads and stores there are.
template <class T, int N> struct layout {
    static constexpr int PER_WORD = 4 / sizeof(typename T::bits);
    static constexpr int WORDS = (N + PER_WORD - 1) / PER_WORD;
    struct alignas(WORDS < 4 ? 4 * WORDS : 16) packet {
        unsigned words[WORDS];
    };
};

// Both touch `left` elements at most, from a multiple of N. The others load as zero.
template <class T, int N = WIDTH>
INLINE vector<N> load(const void *data, count at, count left = N) {
    typedef layout<T, N> shape;
    const typename T::bits *from = (const typename T::bits *)data + at;
    vector<N> x;
    if (N > 1 && left >= N) {
        const typename shape::packet whole = *(const typename shape::packet *)from;
        EACH_OF(j, N)
        x.of[j] = T::widen(whole.words[j / shape::PER_WORD] >> j % shape::PER_WORD * 16);
    } else {
        EACH_OF(j, N) x.of[j] = (count)j < left ? T::widen(from[j]) : 0.0f;
    }
    return x;
}

template <class T, int N>
INLINE void store(void *data, count at, const vector<N> &x, count left = N) {
    typedef layout<T, N> shape;
    typename T::bits *to = (typename T::bits *)data + at;
    if (N > 1 && left >= N) {
        unsigned w[8] = {};
        EACH_OF(j, N) w[j / shape::PER_WORD] |= T::narrow(x.of[j]) << j % shape::PER_WORD * 16;
        // An assignment would do, but inside a loop the compiler splits it into words.
        if (shape::WORDS == 1)
            *(unsigned *)to = w[0];
        if (shape::WORDS == 2)
            __stwb((uint2 *)to, uint2{w[0], w[1]});
        if (shape::WORDS >= 4)
            __stwb((uint4 *)to, uint4{w[0], w[1], w[2], w[3]});
        if (shape::WORDS == 8)
            __stwb((uint4 *)to + 1, uint4{w[4], w[5], w[6], w[7]});
    } else {
        EACH_OF(j, N) if ((count)j < left) to[j] = (typename T::bits)T::narrow(x.of[j]);
    }
}

template <class T> INLINE float load_one(const void *data, count at) {
    return load<T, 1>(data, at).of[0];
}

template <int N> INLINE vector<N> add(vector<N> a, const vector<N> &b) {
    EACH_OF(j, N) a.of[j] += b.of[j];
    return a;
}

// NaN stays NaN, so that an overflow is not hidden.
INLINE floats relu(floats x) {
    EACH(j) x.of[j] = x.of[j] < 0 ? 0.0f : x.of[j];
    return x;
}

INLINE floats relu_backward(floats dy, const floats &y) {
    EACH(j) dy.of[j] = y.of[j] <= 0 ? 0.0f : dy.of[j];
    return dy;
}

// For kernels that take their operands as one run of elements.
INLINE count first_element() {
    return ((count)blockIdx.x * BLOCK + threadIdx.x) * WIDTH;
}

// A constant where it can be, so that the code for a partial vector is not even compiled.
INLINE count elements_left(count at) {
    return ELEMENTS % WIDTH == 0 ? WIDTH : ELEMENTS - at;
}

struct sum_of {
    INLINE float two(float a, float b) {
        return a + b;
    }
};

struct largest_of {
    INLINE float two(float a, float b) {
        return fmaxf(a, b);
    }
};

// Over each THREADS threads in a row: a power of two within a warp, or whole warps. Every thread of
// the block calls it and gets its group's result. The order is fixed, so the bits repeat.
template <class Op, int THREADS> INLINE float reduce(float x) {
#pragma unroll
    for (int lane = (THREADS < WARP ? THREADS : WARP) / 2; lane > 0; lane /= 2)
        x = Op::two(x, __shfl_xor_sync(WHOLE_WARP, x, lane));
    if (THREADS <= WARP)
        return x;
    __shared__ float of_warp[BLOCK / WARP];
    __syncthreads(); // an earlier call's readers
    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = x;
    __syncthreads();
    const float *of_group = of_warp + threadIdx.x / THREADS * (THREADS / WARP);
    x = of_group[0];
#pragma unroll
    for (int warp = 1; warp < THREADS / WARP; warp++)
        x = Op::two(x, of_group[warp]);
    return x;
}

// True in the last of `blocks` blocks to call it, which then sees what the others wrote before.
// The ticket wraps to zero, ready for the next launch.
INLINE bool is_last_block(unsigned *ticket, unsigned blocks) {
    __shared__ bool last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        last = atomicInc(ticket, blocks - 1) == blocks - 1;
        __threadfence();
    }
    __syncthreads();
    return last;
}

// Sums `x` over the grid. True in the one thread that ends with the total in it.
INLINE bool sum_over_grid(const arguments &given, float &x) {
    x = reduce<sum_of, BLOCK>(x);
    if (gridDim.x == 1)
        return threadIdx.x == 0;
    volatile float *partials = given.partials;
    if (threadIdx.x == 0)
        partials[blockIdx.x] = x;
    if (!is_last_block(given.tickets, gridDim.x))
        return false;
    x = 0;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += BLOCK)
        x += partials[block];
    x = reduce<sum_of, BLOCK>(x);
    return threadIdx.x == 0;
}
