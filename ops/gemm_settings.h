/* gemm_settings.h - a GEMM handle's options, with the environment and the defaults filled in. */
#ifndef OPS_GEMM_SETTINGS_H
#define OPS_GEMM_SETTINGS_H

#include "kernels/gemm.h"

#include <autotune/gemm.h>

typedef struct gemm_settings {
    autotune_options search; /* its strings are our own copies */
    size_t algorithms, rotating_bytes;
} gemm_settings;

/* Free them in any case. */
autotune_status gemm_settings_read(gemm_settings *self, const autotune_gemm_options *given,
                                   const gemm_site *site);
void gemm_settings_free(gemm_settings *self);
autotune_status gemm_settings_set_mode(gemm_settings *self, autotune_mode mode);
json_t *gemm_settings_to_json(const gemm_settings *self);

/* Errors start with `source`, the name of where the text came from. */
autotune_status gemm_read_tolerance(const char *source, const char *text, autotune_options *into);
/* A size such as "256M"; or -1 for "0". */
autotune_status gemm_read_rotation(const char *source, const char *text, int64_t *bytes);

#endif
