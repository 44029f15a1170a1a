#include "tuner/check/nudge.h"

#include "base/array.h"
#include "base/element.h"
#include "base/random.h"
#include "base/vectors.h"

enum { SMALLEST_TENSOR = 8 }; /* fewer elements are rates, or powers of beta */

/* Whole numbers are counters, labels or masks: to nudge them would change what the step does, and
 * not how it rounds. */
static bool holds_a_fraction(const double *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] != 0 && fabs(values[i]) < 0x1p52 && values[i] != (double)(int64_t)values[i])
            return true;
    return false;
}

/* Uniform in [-1, 1), from 32-bit steps that vectorise. */
static inline double draw(uint32_t position) {
    position = (position ^ position >> 16) * 0x7FEB352DU;
    position = (position ^ position >> 15) * 0x846CA68BU;
    return (int32_t)(position ^ position >> 16) * 0x1p-31;
}

ALSO_FOR_AVX2
static void scatter(double *values, uint32_t count, double size, uint32_t position) {
#pragma omp simd
    for (uint32_t i = 0; i < count; i++)
        values[i] *= 1 + size * draw(position + i);
}

autotune_status nudge_read(nudge by, const slice *part, const buffer *from, size_t window,
                           const void **data) {
    TRY(slice_read(part, from, window, data));
    if (by.size == 0 || from->type == AUTOTUNE_BYTES || from->count < SMALLEST_TENSOR)
        return AUTOTUNE_OK;
    uint64_t origin = random_bits(&(random_stream){(uint64_t)by.seed << 32 | part->item});
    bool coarse = element_size(from->type) == 2; /* rounding to nearest would undo the nudge */
    void *nudged = slice_window(part, window);
    for (size_t first = 0; first < part->count; first += CHUNK) {
        double values[CHUNK];
        uint32_t count = (uint32_t)size_min(CHUNK, part->count - first);
        uint32_t position = (uint32_t)(origin + part->first + first);
        elements_load(from->type, *data, first, count, values);
        bool moves = holds_a_fraction(values, count);
        if (moves)
            scatter(values, count, by.size, position);
        for (uint32_t i = 0; moves && coarse && i < count; i++)
            if (isfinite(values[i]) && values[i] != 0)
                values[i] += draw(~(position + i)) * element_ulp(from->type, values[i]) / 2;
        elements_store(from->type, nudged, first, count, values);
    }
    *data = nudged;
    return AUTOTUNE_OK;
}
