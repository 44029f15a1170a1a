/* gemm_search.h - one general product as a workload. */
#ifndef OPS_GEMM_SEARCH_H
#define OPS_GEMM_SEARCH_H

#include "ops/gemm_settings.h"

/* Leaves the plan with its winner chosen, and `result` with autotune_result_json()'s object. A hit
 * in the cache allocates no operands.
 *
 * AUTOTUNE_ERROR_MEMORY and AUTOTUNE_ERROR_WORKLOAD mean that this shape cannot be tuned here,
 * which does not keep its default variant from running. */
autotune_status gemm_search(gemm_plan *plan, const gemm_settings *settings, json_t **result);

#endif
