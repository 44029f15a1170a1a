/* dropout.h - which elements a dropout keeps. The mask is a function of counters, so every back end
 * and precision draws the same one, and the backward pass draws it again. The CUDA kernels include
 * this file too. */
#ifndef KERNELS_DROPOUT_H
#define KERNELS_DROPOUT_H

#include "kernels/control.h"

#ifdef __CUDACC_RTC__
#define DROPOUT_FUNCTION static __device__ inline
#else
#define DROPOUT_FUNCTION static inline
#endif

typedef struct dropout_key {
    unsigned first, second;
} dropout_key;

/* MurmurHash3's finaliser, as a macro so that it serves vectors too. */
#define DROPOUT_SCRAMBLE(bits)                                                                     \
    ((bits) ^= (bits) >> 16, (bits) *= 0x85EBCA6BU, (bits) ^= (bits) >> 13, (bits) *= 0xC2B2AE35U, \
     (bits) ^= (bits) >> 16)

DROPOUT_FUNCTION unsigned dropout_absorb(unsigned state, unsigned counter) {
    state += counter + 0x9E3779B9U;
    DROPOUT_SCRAMBLE(state);
    return state;
}

DROPOUT_FUNCTION dropout_key dropout_key_for(const update_control *control, unsigned stream) {
    unsigned step = (unsigned)control->step;
    unsigned seed = dropout_absorb(0, control->seed);
    dropout_key key;
    key.first = dropout_absorb(dropout_absorb(dropout_absorb(seed, step), control->pass), stream);
    key.second = dropout_absorb(dropout_absorb(dropout_absorb(~seed, stream), step), control->pass);
    return key;
}

DROPOUT_FUNCTION unsigned dropout_draw(dropout_key key, unsigned element) {
    unsigned bits = element ^ key.first;
    DROPOUT_SCRAMBLE(bits);
    bits += key.second;
    DROPOUT_SCRAMBLE(bits);
    return bits;
}

/* An element is kept if its draw is this or more. */
DROPOUT_FUNCTION unsigned dropout_threshold(float rate) {
    return (unsigned)(rate * 4294967296.0F);
}

#endif
