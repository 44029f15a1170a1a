/* point_set.h - distinct points, numbered in the order added and found in constant time. */
#ifndef SEARCH_POINT_SET_H
#define SEARCH_POINT_SET_H

#include <autotune.h>
#include <stdbool.h>

#define NO_POINT SIZE_MAX

/* Start from {.width = the number of knobs}. */
typedef struct point_set {
    size_t width, count;
    int *points;
    size_t *slots; /* a point's number plus one, or 0 */
    size_t slot_count;
} point_set;

/* Valid until the next point is added. */
static inline const int *point_set_at(const point_set *self, size_t index) {
    return self->points + index * self->width;
}

/* A point's number, or NO_POINT. */
size_t point_set_find(const point_set *self, const int *point);

static inline bool point_set_has(const point_set *self, const int *point) {
    return point_set_find(self, point) != NO_POINT;
}

/* Adds a point unless it is there, and gives its number. `index` may be NULL. */
autotune_status point_set_add(point_set *self, const int *point, size_t *index);

/* Leaves it empty, and ready for use. */
void point_set_clear(point_set *self);

#endif
