/* simd.h - vectors of floats, as wide as the instruction set that this build is for.
 *
 * Every file of this folder is compiled once for each instruction set, with ISA defined as avx512,
 * avx2 or portable. NAMED() keeps their symbols apart. */
#ifndef KERNELS_CPU_VECTOR_SIMD_H
#define KERNELS_CPU_VECTOR_SIMD_H

#include <autotune.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define JOIN_(name, isa) name##_##isa
#define JOIN(name, isa) JOIN_(name, isa)
#define NAMED(name) JOIN(name, ISA)

#define INLINE static inline __attribute__((always_inline))

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX2__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef uint16_t halves __attribute__((vector_size(LANES * sizeof(uint16_t))));

INLINE floats splat(float value) {
    return value - (floats){0};
}

INLINE floats splat_bits(const float *from) {
    uint32_t bits = 0;
    memcpy(&bits, from, sizeof bits);
    return (floats)(bits | (words){0});
}

/* `mask` is a comparison's result. */
#define CHOOSE(mask, yes, no) choose((words)(mask), yes, no)

INLINE floats choose(words mask, floats yes, floats no) {
    return (floats)((mask & (words)yes) | (~mask & (words)no));
}

INLINE words widen(halves narrow) {
#if defined(__AVX512F__)
    return (words)_mm512_cvtepu16_epi32((__m256i)narrow);
#elif defined(__AVX2__)
    return (words)_mm256_cvtepu16_epi32((__m128i)narrow);
#else
    return __builtin_convertvector(narrow, words);
#endif
}

INLINE floats square_root(floats x) {
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#else
    for (int i = 0; i < LANES; i++)
        x[i] = sqrtf(x[i]);
    return x;
#endif
}

INLINE words is_nan(floats x) {
    return (words)(((words)x & 0x7FFFFFFF) > 0x7F800000);
}

INLINE halves to_bf16(floats x) {
#if defined(__AVX512F__)
    return (halves)_mm512_cvtneps_pbh(x);
#else
    words bits = (words)x;
    words rounded = bits + 0x7FFF + (bits >> 16 & 1);
    /* Rounding could carry a NaN's payload into an infinity or a zero. */
    words wide = (words)choose(is_nan(x), splat(NAN), (floats)rounded) >> 16;
#if defined(__AVX2__)
    return (halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)wide),
                                    _mm256_extracti128_si256((__m256i)wide, 1));
#else
    return __builtin_convertvector(wide, halves);
#endif
#endif
}

INLINE floats load_whole(const void *data, autotune_type type, size_t index) {
    floats value;
    halves half;
    if (type == AUTOTUNE_F32) {
        memcpy(&value, (const float *)data + index, sizeof value);
        return value;
    }
    memcpy(&half, (const uint16_t *)data + index, sizeof half);
    return (floats)(widen(half) << 16);
}

INLINE void store_whole(void *data, autotune_type type, size_t index, floats value) {
    if (type == AUTOTUNE_F32) {
        memcpy((float *)data + index, &value, sizeof value);
        return;
    }
    halves half = to_bf16(value);
    memcpy((uint16_t *)data + index, &half, sizeof half);
}

INLINE size_t width_of(autotune_type type) {
    return type == AUTOTUNE_F32 ? sizeof(float) : sizeof(uint16_t);
}

INLINE floats load_floats(const float *from) {
    return load_whole(from, AUTOTUNE_F32, 0);
}

INLINE void store_floats(float *to, floats value) {
    store_whole(to, AUTOTUNE_F32, 0, value);
}

INLINE void copy_element(void *to, size_t place, const void *from, size_t index,
                         autotune_type type) {
    if (type == AUTOTUNE_F32)
        memcpy((float *)to + place, (const float *)from + index, sizeof(float));
    else
        memcpy((uint16_t *)to + place, (const uint16_t *)from + index, sizeof(uint16_t));
}

INLINE floats lane_numbers(void) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_floats(numbers);
}

/* Both touch at most `left` elements. Lanes beyond them load as zero. */
INLINE floats load(const void *data, autotune_type type, size_t index, size_t left) {
    if (__builtin_expect(left >= LANES, 1))
        return load_whole(data, type, index);
#if defined(__AVX512F__)
    __mmask16 mask = (__mmask16)((1U << left) - 1);
    if (type == AUTOTUNE_F32)
        return _mm512_maskz_loadu_ps(mask, (const float *)data + index);
    return (floats)(widen((halves)_mm256_maskz_loadu_epi16(mask, (const uint16_t *)data + index))
                    << 16);
#else
#if defined(__AVX2__)
    if (type == AUTOTUNE_F32)
        return _mm256_maskload_ps((const float *)data + index,
                                  (__m256i)(lane_numbers() < (float)(int)left));
#endif
    char padded[sizeof(floats)] = {0};
    memcpy(padded, (const char *)data + index * width_of(type), left * width_of(type));
    return load_whole(padded, type, 0);
#endif
}

INLINE void store(void *data, autotune_type type, size_t index, size_t left, floats value) {
    if (__builtin_expect(left >= LANES, 1)) {
        store_whole(data, type, index, value);
        return;
    }
#if defined(__AVX512F__)
    __mmask16 mask = (__mmask16)((1U << left) - 1);
    if (type == AUTOTUNE_F32)
        _mm512_mask_storeu_ps((float *)data + index, mask, value);
    else
        _mm256_mask_storeu_epi16((uint16_t *)data + index, mask, (__m256i)to_bf16(value));
#else
    char padded[sizeof(floats)];
    store_whole(padded, type, 0, value);
    memcpy((char *)data + index * width_of(type), padded, left * width_of(type));
#endif
}

/* At most `left` bytes, of which there is an even number. The rest load as zero. */
INLINE floats load_bytes(const void *from, size_t left) {
    if (__builtin_expect(left >= sizeof(floats), 1))
        return load_floats(from);
#if defined(__AVX512F__)
    return (floats)_mm512_maskz_loadu_epi16((1U << left / 2) - 1, from);
#else
    return load(from, AUTOTUNE_F32, 0, left / sizeof(float)); /* only pairs of bf16 are odd */
#endif
}

/* As they are, or widened to fp32. It may write a vector past their end. */
INLINE void copy_values(void *to, autotune_type as, const void *from, autotune_type type,
                        size_t count) {
    size_t size = count * width_of(as);
    if (as == type)
        for (size_t i = 0; i < size; i += sizeof(floats))
            store_floats((float *)((char *)to + i), load_bytes((const char *)from + i, size - i));
    else
        for (size_t i = 0; i < count; i += LANES)
            store_whole(to, AUTOTUNE_F32, i, load(from, AUTOTUNE_BF16, i, count - i));
}

INLINE float lane_sum(floats x) {
#if defined(__AVX512F__)
    return _mm512_reduce_add_ps(x);
#else
    float sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += x[i];
    return sum;
#endif
}

/* Both give `a` if either is NaN. */
INLINE floats larger(floats a, floats b) {
#if defined(__AVX512F__)
    return _mm512_max_ps(b, a);
#elif defined(__AVX2__)
    return _mm256_max_ps(b, a);
#else
    return CHOOSE(b > a, b, a);
#endif
}

INLINE floats smaller(floats a, floats b) {
#if defined(__AVX512F__)
    return _mm512_min_ps(b, a);
#elif defined(__AVX2__)
    return _mm256_min_ps(b, a);
#else
    return CHOOSE(b < a, b, a);
#endif
}

INLINE float lane_max(floats x) {
#if defined(__AVX512F__)
    return _mm512_reduce_max_ps(x);
#else
    float largest = x[0];
    for (int i = 1; i < LANES; i++)
        largest = x[i] > largest ? x[i] : largest;
    return largest;
#endif
}

/* NaN stays NaN, so that an overflow is not hidden. */
INLINE floats relu(floats x) {
    return larger(x, splat(0));
}

/* e^x to 2 ulp, as 2^n * e^r with |r| <= ln(2) / 2. It is 0 below -87, and levels off above 88. */
INLINE floats exponential(floats x) {
    const float round_to_integer = 0x1.8p23F;
    floats given = x;
    x = smaller(larger(x, splat(-87)), splat(88));
    floats shifted = x * (float)M_LOG2E + round_to_integer;
    floats n = shifted - round_to_integer;
    floats r = x - n * 0x1.62ep-1F - n * (float)(M_LN2 - 0x1.62ep-1);
    floats series = splat(1.0F / 5040);
    series = series * r + 1.0F / 720;
    series = series * r + 1.0F / 120;
    series = series * r + 1.0F / 24;
    series = series * r + 1.0F / 6;
    series = series * r + 0.5F;
    series = series * r + 1;
    series = series * r + 1;
#if defined(__AVX512F__)
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(given, splat(-87), _CMP_NLT_UQ), series, n);
#else
    floats power_of_two = (floats)(((words)shifted + 127) << 23);
    return CHOOSE(given < -87, splat(0), series * power_of_two);
#endif
}

#endif
