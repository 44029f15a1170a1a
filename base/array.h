/* array.h - growable arrays, as a pointer and a count. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Appends a zeroed item and returns it, or returns NULL and leaves the array as it was.
 * `items` is the address of the array's pointer. The capacity is implied by the count. */
void *array_push(void *items, size_t *count, size_t item_size);

#define ARRAY_PUSH(items, count) array_push(&(items), &(count), sizeof *(items))

static inline size_t size_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t divide_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit;
}

static inline size_t round_up(size_t size, size_t unit) {
    return divide_up(size, unit) * unit;
}

#endif
