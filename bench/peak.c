/* peak.c - the CPU's peak FLOP/s: every core multiplies and adds in its registers alone. It prints
 * a JSON object with a rate for each precision that it has a loop for.
 *
 * Usage: build/bench/peak */
#include "base/clock.h"
#include "base/error.h"
#include "kernels/backend.h"

#include <math.h>
#include <stdio.h>

#ifdef __x86_64__
#include <immintrin.h>

/* Enough independent sums to hide the latency, and few enough for AVX2's registers. */
enum { CHAINS = 12, TURNS = 1 << 20, ATTEMPTS = 40 };

/* The empty assembly keeps the compiler from merging the chains, or dropping them. */
#define MULTIPLY_AND_ADD(vector, update)                                                           \
    vector one = {1};                                                                              \
    vector sums[CHAINS] = {{0}};                                                                   \
    __asm__("" : "+v"(one));                                                                       \
    for (int turn = 0; turn < TURNS; turn++) {                                                     \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) {                                \
            vector sum = sums[i];                                                                  \
            sum = (update);                                                                        \
            __asm__ volatile("" : "+v"(sum));                                                      \
            sums[i] = sum;                                                                         \
        }                                                                                          \
    }

__attribute__((target("avx2,fma"))) static void fp32_avx2(void) {
    MULTIPLY_AND_ADD(__m256, _mm256_fmadd_ps(one, one, sum))
}

__attribute__((target("avx512f"))) static void fp32_avx512(void) {
    MULTIPLY_AND_ADD(__m512, _mm512_fmadd_ps(one, one, sum))
}

__attribute__((target("avx512f,avx512bf16"))) static void bf16_avx512(void) {
    MULTIPLY_AND_ADD(__m512, _mm512_dpbf16_ps(sum, (__m512bh)one, (__m512bh)one))
}

/* The assembly keeps the product inside the loop. */
__attribute__((target("avx2"))) static inline __m256i add_pairs(__m256i sum, __m256i one) {
    __asm__ volatile("" : "+v"(one));
    return _mm256_add_epi32(sum, _mm256_madd_epi16(one, one));
}

__attribute__((target("avx2"))) static void int16_avx2(void) {
    MULTIPLY_AND_ADD(__m256i, add_pairs(sum, one))
}

__attribute__((target("avx512f,avx512vnni"))) static void int16_avx512(void) {
    MULTIPLY_AND_ADD(__m512i, _mm512_dpwssd_epi32(sum, one, one))
}

static double best_rate(void (*loop)(void), int products, int threads) {
    double least = INFINITY;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double began = clock_seconds();
#pragma omp parallel num_threads(threads)
        loop();
        least = fmin(least, clock_seconds() - began);
    }
    return 2.0 * products * CHAINS * TURNS * threads / least;
}

static void print_rates(int threads) {
    if (__builtin_cpu_supports("avx512f"))
        printf("\"fp32\": %.4g", best_rate(fp32_avx512, 16, threads));
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        printf("\"fp32\": %.4g", best_rate(fp32_avx2, 8, threads));
    if (__builtin_cpu_supports("avx512vnni"))
        printf(", \"int16\": %.4g", best_rate(int16_avx512, 32, threads));
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        printf(", \"int16\": %.4g", best_rate(int16_avx2, 16, threads));
    if (__builtin_cpu_supports("avx512bf16"))
        printf(", \"bf16\": %.4g", best_rate(bf16_avx512, 32, threads));
}
#else
static void print_rates(int threads) {
    (void)threads;
}
#endif

int main(void) {
    engine cpu;
    autotune_status status = engine_open(&cpu, "cpu", 0);
    if (status == AUTOTUNE_OK) {
        putchar('{');
        print_rates(cpu.threads);
        puts("}");
    } else {
        fprintf(stderr, "%s\n", autotune_last_error());
    }
    engine_close(&cpu);
    return status != AUTOTUNE_OK;
}
