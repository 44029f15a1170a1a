/* traffic.h - what a step asks of a GPU, counted from its plan. Needs no GPU. */
#ifndef BENCH_SUPPORT_TRAFFIC_H
#define BENCH_SUPPORT_TRAFFIC_H

#include "base/json.h"
#include "model/program.h"

/* Each operand once each way, what a batch norm's second stage reads again, and the scores that
 * attention's gradient stores and loads. It takes no account of the cache. */
double traffic_bytes(const kernel_problem *problem);

/* The step's "ops", "flop" and "bytes". */
json_t *traffic_of_step(const program *step);

#endif
