/* gemm_cases.h - the public GEMM on any device, against a reference that shares none of its code.
 */
#ifndef TESTS_GEMM_CASES_H
#define TESTS_GEMM_CASES_H

#include "tests/support/sandbox.h"

#include <autotune/gemm.h>
#include <stdbool.h>

typedef struct gemm_case {
    autotune_gemm_shape shape; /* without its `size` */
    float alpha, beta;
    bool bias;
    size_t offset; /* of each pointer from its allocation, in elements */
} gemm_case;

/* With a small rotation and a few steps for each candidate. `search` may be NULL. */
autotune_gemm_handle *gemm_open_on(const char *device_name, const autotune_options *search);

/* Runs a product, and asserts that C is right and that nothing around its elements has changed.
 * All that must not be read is NaN. On an error it asserts nothing. */
autotune_status gemm_try(autotune_gemm_handle *handle, const char *device_name,
                         const gemm_case *subject);

json_t *gemm_results(autotune_gemm_handle *handle);

/* Every layout and kind of call, for one type, on each variant that the device offers. */
void gemm_expect_all_variants_right(const char *device_name, autotune_type type, bool tf32);
void gemm_expect_empty_products_right(const char *device_name);

/* Records a few shapes, has `autotune gemm` tune them, and finds them all in the cache. */
void gemm_expect_offline_tuning_leaves_no_miss(const char *device_name);

#endif
