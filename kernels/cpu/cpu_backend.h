#ifndef KERNELS_CPU_BACKEND_H
#define KERNELS_CPU_BACKEND_H

#include "kernels/backend.h"

extern const backend cpu_backend;

/* oneDNN's matrix product: as it comes; its runner-up; on weights packed at each call; and one
 * single-threaded product for each thread's share of the rows, or of the columns. */
extern const kernel_variant onednn_variant, onednn_second_variant, onednn_packed_variant,
    onednn_rows_variant, onednn_columns_variant;

/* Our own kernels for every op: one source, built for each instruction set. */
extern const kernel_variant variant_avx512, variant_avx2, variant_portable;

/* Their products and convolutions, on inputs that are rounded to 16-bit integers. */
extern const kernel_variant int16_variant_avx512, int16_variant_avx2, int16_variant_portable;

extern const kernel_variant winograd_variant_avx512, winograd_variant_avx2,
    winograd_variant_portable;

/* oneDNN's convolution on the images as they lie; its runner-up; and, for NCHW, in the layout
 * that it likes best, converting at each call. */
extern const kernel_variant onednn_convolution_variant, onednn_second_convolution_variant,
    onednn_reordered_convolution_variant;

/* The data of our own variants. */
typedef struct vector_needs {
    unsigned features;     /* a mask of cpu_feature */
    unsigned channel_unit; /* of Winograd's convolution */
} vector_needs;

/* Built for the plainest processor, since they decide whether the others may run. */
bool vector_variant_supports(const kernel_variant *self, const kernel_problem *problem,
                             int threads);
bool int16_supports(const kernel_variant *self, const kernel_problem *problem, int threads);
bool winograd_supports(const kernel_variant *self, const kernel_problem *problem, int threads);

/* By the same kernel on wider vectors; or by oneDNN, if it would gather each channel alone. */
bool vector_variant_is_outdone(const kernel_variant *self, const kernel_problem *problem);

/* Where the default passes over a variant; bench/profile.c shows whether it should. */
bool int16_is_poor_at(const kernel_problem *problem);
bool winograd_is_poor_at(const kernel_problem *problem);
bool onednn_is_poor_at(const kernel_problem *problem);

#endif
