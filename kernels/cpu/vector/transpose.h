/* transpose.h - LANES vectors, turned about their diagonal in registers. */
#ifndef KERNELS_CPU_VECTOR_TRANSPOSE_H
#define KERNELS_CPU_VECTOR_TRANSPOSE_H

#include "kernels/cpu/vector/simd.h"

#if defined(__AVX512F__)

/* Interleaving the two halves of the list, once for each bit of a lane's number. */
INLINE void transpose(floats *vectors) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++) {
        floats mixed[LANES];
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) {
            mixed[2 * i] = _mm512_permutex2var_ps(vectors[i], low, vectors[i + 8]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(vectors[i], high, vectors[i + 8]);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES; i++)
            vectors[i] = mixed[i];
    }
}

#elif defined(__AVX2__)

/* Four vectors' worth of 4x4 squares, each within its own half of the register. */
INLINE void transpose_quarters(const floats *in, floats *out) {
    floats a = _mm256_unpacklo_ps(in[0], in[2]);
    floats b = _mm256_unpackhi_ps(in[0], in[2]);
    floats c = _mm256_unpacklo_ps(in[1], in[3]);
    floats d = _mm256_unpackhi_ps(in[1], in[3]);
    out[0] = _mm256_unpacklo_ps(a, c);
    out[1] = _mm256_unpackhi_ps(a, c);
    out[2] = _mm256_unpacklo_ps(b, d);
    out[3] = _mm256_unpackhi_ps(b, d);
}

INLINE void transpose(floats *vectors) {
    floats top[4];
    floats bottom[4];
    transpose_quarters(vectors, top);
    transpose_quarters(vectors + 4, bottom);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        vectors[i] = _mm256_permute2f128_ps(top[i], bottom[i], 0x20);
        vectors[i + 4] = _mm256_permute2f128_ps(top[i], bottom[i], 0x31);
    }
}

#else

INLINE void transpose(floats *vectors) {
    const floats in[] = {vectors[0], vectors[1], vectors[2], vectors[3]};
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++)
        vectors[i] = (floats){in[0][i], in[1][i], in[2][i], in[3][i]};
}

#endif

#endif
