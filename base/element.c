#include "base/element.h"

#include "base/vectors.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    double epsilon, smallest; /* the smallest subnormal */
} types[] = {
    [AUTOTUNE_F32] = {"f32", 4, 0x1p-23, 0x1p-149}, [AUTOTUNE_F64] = {"f64", 8, 0x1p-52, 0x1p-1074},
    [AUTOTUNE_F16] = {"f16", 2, 0x1p-10, 0x1p-24},  [AUTOTUNE_BF16] = {"bf16", 2, 0x1p-7, 0x1p-133},
    [AUTOTUNE_BYTES] = {"bytes", 1, 0, 0},
};

bool element_type_is_valid(autotune_type type) {
    return type >= AUTOTUNE_F32 && type <= AUTOTUNE_BYTES;
}

size_t element_size(autotune_type type) {
    return types[type].size;
}

const char *element_name(autotune_type type) {
    return types[type].name;
}

double element_epsilon(autotune_type type) {
    return types[type].epsilon;
}

double element_ulp(autotune_type type, double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits &= UINT64_C(0x7FF) << 52; /* the power of two at or below the value */
    memcpy(&value, &bits, sizeof value);
    double gap = value * types[type].epsilon;
    return gap > types[type].smallest ? gap : types[type].smallest;
}

static double round_to(autotune_type type, double value) {
    double gap = element_ulp(type, value);
    return isfinite(value) ? nearbyint(value / gap) * gap : value;
}

static double from_bf16(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint16_t to_bf16(double value) {
    float rounded = (float)round_to(AUTOTUNE_BF16, value);
    uint32_t bits = 0;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint16_t)(bits >> 16);
}

static double from_f16(uint16_t half) {
    int exponent = half >> 10 & 0x1F;
    int fraction = half & 0x3FF;
    double size = exponent ? (fraction + 0x400) * 0x1p-25 * (1U << exponent) : fraction * 0x1p-24;
    if (exponent == 0x1F)
        size = fraction ? NAN : INFINITY;
    return half & 0x8000 ? -size : size;
}

static uint16_t to_f16(double value) {
    double size = fabs(round_to(AUTOTUNE_F16, value));
    int sign = signbit(value) ? 0x8000 : 0;
    if (isnan(size))
        return 0x7E00;
    if (size > 65504)
        return (uint16_t)(sign | 0x7C00);
    double gap = element_ulp(AUTOTUNE_F16, size);
    /* A normal number's leading bit carries into the exponent field. */
    return (uint16_t)(sign | (((ilogb(gap) + 24) << 10) + (int)(size / gap)));
}

#define CONVERT_EACH(assignment)                                                                   \
    for (size_t i = 0; i < count; i++)                                                             \
        (assignment);                                                                              \
    break

ALSO_FOR_AVX2
static void load_f32(const float *data, size_t count, double *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = data[i];
}

void elements_load(autotune_type type, const void *data, size_t first, size_t count, double *out) {
    switch (type) {
    case AUTOTUNE_F32:
        load_f32((const float *)data + first, count, out);
        break;
    case AUTOTUNE_F64:
        CONVERT_EACH(out[i] = ((const double *)data)[first + i]);
    case AUTOTUNE_F16:
        CONVERT_EACH(out[i] = from_f16(((const uint16_t *)data)[first + i]));
    case AUTOTUNE_BF16:
        CONVERT_EACH(out[i] = from_bf16(((const uint16_t *)data)[first + i]));
    default:
        CONVERT_EACH(out[i] = ((const uint8_t *)data)[first + i]);
    }
}

void elements_store(autotune_type type, void *data, size_t first, size_t count, const double *in) {
    switch (type) {
    case AUTOTUNE_F32:
        CONVERT_EACH(((float *)data)[first + i] = (float)in[i]);
    case AUTOTUNE_F64:
        CONVERT_EACH(((double *)data)[first + i] = in[i]);
    case AUTOTUNE_F16:
        CONVERT_EACH(((uint16_t *)data)[first + i] = to_f16(in[i]));
    case AUTOTUNE_BF16:
        CONVERT_EACH(((uint16_t *)data)[first + i] = to_bf16(in[i]));
    default:
        CONVERT_EACH(((uint8_t *)data)[first + i] = (uint8_t)in[i]);
    }
}
