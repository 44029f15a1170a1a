/* element.h - the element types of buffers, and conversions to and from double. */
#ifndef BASE_ELEMENT_H
#define BASE_ELEMENT_H

#include <autotune.h>
#include <stdbool.h>

bool element_type_is_valid(autotune_type type);
size_t element_size(autotune_type type);
const char *element_name(autotune_type type);

/* The gap between 1 and the next value; 0 for bytes. */
double element_epsilon(autotune_type type);

/* The gap between `value` and its neighbour further from zero, for a floating-point type. */
double element_ulp(autotune_type type, double value);

/* Both work on `count` elements of `data`, from element `first`. Storing rounds to nearest even. */
void elements_load(autotune_type type, const void *data, size_t first, size_t count, double *out);
void elements_store(autotune_type type, void *data, size_t first, size_t count, const double *in);

#endif
