#include "search/point_set.h"

#include "base/array.h"
#include "base/error.h"
#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_SLOTS = 64 };

/* The slot that holds a point, or the empty one where it belongs. */
static size_t *slot_of(const point_set *self, const int *point) {
    size_t size = self->width * sizeof *point;
    hash sum = {0};
    hash_bytes(&sum, point, size);
    size_t mask = self->slot_count - 1;
    size_t at = sum.low & mask;
    while (self->slots[at] && memcmp(point_set_at(self, self->slots[at] - 1), point, size) != 0)
        at = (at + 1) & mask;
    return &self->slots[at];
}

size_t point_set_find(const point_set *self, const int *point) {
    size_t slot = self->count ? *slot_of(self, point) : 0;
    return slot ? slot - 1 : NO_POINT;
}

static autotune_status grow_slots(point_set *self) {
    size_t count = size_max(FEWEST_SLOTS, 2 * self->slot_count);
    size_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return OUT_OF_MEMORY("a set of configurations");
    free(self->slots);
    self->slots = slots;
    self->slot_count = count;
    for (size_t i = 0; i < self->count; i++)
        *slot_of(self, point_set_at(self, i)) = i + 1;
    return AUTOTUNE_OK;
}

autotune_status point_set_add(point_set *self, const int *point, size_t *index) {
    if (2 * self->count >= self->slot_count)
        TRY(grow_slots(self));
    size_t *slot = slot_of(self, point);
    if (!*slot) {
        size_t size = self->width * sizeof *point;
        int *copy = array_push(&self->points, &self->count, size);
        if (!copy)
            return OUT_OF_MEMORY("a set of configurations");
        memcpy(copy, point, size);
        *slot = self->count;
    }
    if (index)
        *index = *slot - 1;
    return AUTOTUNE_OK;
}

void point_set_clear(point_set *self) {
    free(self->points);
    free(self->slots);
    *self = (point_set){.width = self->width};
}
