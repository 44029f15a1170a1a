#include "tuner/snapshot.h"

#include "base/array.h"
#include "base/element.h"
#include "device/cpu.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK = 512, SMALLEST_TENSOR = 8 };

/* In huge pages: faulting gigabytes in by small ones takes seconds of the budget. */
static autotune_status add_copy(buffer_set *copy, const buffer *live) {
    buffer item = *live;
    if (cpu_device.allocate(NULL, buffer_size(live), &item.data) != AUTOTUNE_OK)
        return FAIL(AUTOTUNE_ERROR_MEMORY, "out of memory for a copy of '%s' (%zu bytes)",
                    live->name, buffer_size(live));
    autotune_status status = buffer_set_add(copy, &item);
    if (status != AUTOTUNE_OK)
        free(item.data);
    return status;
}

static autotune_status take(buffer_set *copy, const buffer_set *live, device *on, bool with_bytes) {
    for (size_t i = 0; i < live->count; i++) {
        buffer from = live->items[i];
        if (from.type == AUTOTUNE_BYTES && !with_bytes)
            from.count = 0;
        if (i == copy->count)
            TRY(add_copy(copy, &from));
        TRY(on->kind->read(on, copy->items[i].data, from.data, buffer_size(&from)));
    }
    return AUTOTUNE_OK;
}

autotune_status snapshot_take(buffer_set *copy, const buffer_set *live, device *on) {
    return take(copy, live, on, true);
}

autotune_status snapshot_take_compared(buffer_set *copy, const buffer_set *state, device *on) {
    return take(copy, state, on, false);
}

autotune_status snapshot_restore(const buffer_set *copy, const buffer_set *live, device *on) {
    for (size_t i = 0; i < copy->count; i++) {
        const buffer *from = &copy->items[i];
        /* It is at `i`, unless the list has changed and the search is ending in an error. */
        for (size_t offset = 0; offset < live->count; offset++) {
            const buffer *to = &live->items[(i + offset) % live->count];
            if (strcmp(to->name, from->name) == 0 && buffer_size(to) == buffer_size(from)) {
                TRY(on->kind->write(on, to->data, from->data, buffer_size(from)));
                break;
            }
        }
    }
    return AUTOTUNE_OK;
}

/* A few scalars are rates or powers of beta, and whole numbers are counters, labels or masks.
 * Nudging those would change what the step does, not how it rounds. */
static bool looks_like_tensor(const buffer *item) {
    if (item->type == AUTOTUNE_BYTES || item->count < SMALLEST_TENSOR)
        return false;
    for (size_t first = 0; first < item->count; first += CHUNK) {
        double values[CHUNK];
        size_t count = size_min(CHUNK, item->count - first);
        elements_load(item->type, item->data, first, count, values);
        for (size_t i = 0; i < count; i++)
            if (fabs(values[i]) < 0x1p52 && values[i] != (double)(int64_t)values[i])
                return true;
    }
    return false;
}

static void perturb(buffer *item, double size, random_stream *random) {
    bool coarse = element_size(item->type) == 2; /* rounding to nearest would undo the nudge */
    for (size_t first = 0; first < item->count; first += CHUNK) {
        double values[CHUNK];
        size_t count = size_min(CHUNK, item->count - first);
        elements_load(item->type, item->data, first, count, values);
        for (size_t i = 0; i < count; i++) {
            values[i] *= 1 + size * random_signed(random);
            if (coarse && isfinite(values[i]) && values[i] != 0)
                values[i] += random_signed(random) * element_ulp(item->type, values[i]) / 2;
        }
        elements_store(item->type, item->data, first, count, values);
    }
}

void snapshot_perturb(buffer_set *copy, double size, random_stream *random) {
    for (size_t i = 0; i < copy->count; i++)
        if (looks_like_tensor(&copy->items[i]))
            perturb(&copy->items[i], size, random);
}

bool snapshot_can_perturb(const buffer_set *copy) {
    for (size_t i = 0; i < copy->count; i++)
        if (looks_like_tensor(&copy->items[i]))
            return true;
    return false;
}

void snapshot_free(buffer_set *copy) {
    for (size_t i = 0; i < copy->count; i++)
        free(copy->items[i].data);
    buffer_set_clear(copy);
}
