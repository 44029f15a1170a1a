/* rounding.h - takes fp32 numbers through a narrower type and back, where they are. */
#ifndef MODEL_ROUNDING_H
#define MODEL_ROUNDING_H

#include "kernels/backend.h"

autotune_status round_in_place(engine *on, float *values, size_t count, autotune_type type);

#endif
