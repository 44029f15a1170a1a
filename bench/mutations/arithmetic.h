/* arithmetic.h - how one path through the trainer computes. */
#ifndef BENCH_MUTATIONS_ARITHMETIC_H
#define BENCH_MUTATIONS_ARITHMETIC_H

#include "bench/mutations/bugs.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct arithmetic {
    bool fused; /* sums in another order, so that no bug is found by a mere difference in bits */
    bool bf16;  /* as autocast: products take and give bf16, and all else is fp32 */
    bug planted;
} arithmetic;

static inline float truncated(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits &= 0xFFFF0000;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float to_bf16(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits += 0x7FFF + (bits >> 16 & 1);
    memcpy(&value, &bits, sizeof value);
    return truncated(value);
}

static inline float rounded(arithmetic by, float value) {
    return by.bf16 ? to_bf16(value) : value;
}

#endif
