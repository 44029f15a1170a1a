/* settings.h - the constants of our own products, which a search may set for each shape. */
#ifndef KERNELS_CPU_SETTINGS_H
#define KERNELS_CPU_SETTINGS_H

#include "kernels/backend.h"

/* A block of b has so many steps of the depth, and columns. A blind product does not prefetch. */
enum { PRODUCT_STEPS, PRODUCT_COLUMNS, PRODUCT_SPLIT, PRODUCT_IS_BLIND };
enum { USUAL_STEPS_OF_BLOCK = 256, USUAL_COLUMNS_OF_BLOCK = 256 };

/* What the threads share out. Usually it is the longer of the first two. */
enum { SPLIT_USUAL, SPLIT_ROWS, SPLIT_COLUMNS, SPLIT_BOTH, SPLIT_DEPTH };

/* The cells that are taken at once: to share a pass over the filter, and to sum its gradient. The
 * smaller of the filter and the input is usually the one that is transformed once for all. */
enum { WINOGRAD_CELLS, WINOGRAD_DEPTH, WINOGRAD_SHARES_LARGER, WINOGRAD_IS_BLIND };

extern const kernel_setting product_settings[], winograd_settings[];

bool product_is_moved_by(const kernel_setting *setting, const kernel_problem *problem, int threads);
bool winograd_is_moved_by(const kernel_setting *setting, const kernel_problem *problem,
                          int threads);

/* Of 4x4 outputs, in all the images. */
size_t winograd_cells(const image_geometry *of);

#endif
