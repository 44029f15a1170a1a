/* kernel.h - what an autotune_kernel holds. */
#ifndef OPS_USER_KERNEL_KERNEL_H
#define OPS_USER_KERNEL_KERNEL_H

#include "ops/user_kernel/variants.h"

#include <autotune/kernel.h>

/* How each header that we write starts. */
#define USER_HEADER_MARK "/* Written by autotune"

struct autotune_kernel {
    t1_spec spec;
    variant_set variants;
    variant_set reference; /* has no toolchain unless the spec has a ReferenceKernel */
    variant *usual, *current;
    size_t jobs;
    char *signature;
    hash call;          /* of its launch, its data and its answers */
    char version[256];  /* "" until it is needed */
    char *prefix;       /* of its knobs in the space that it has joined; NULL before that */
    json_t *shortlists; /* knob to values, once it has been tuned for them */
};

/* space.c */

/* The spec's Defaults, and for knobs that have none the first values that meet the conditions.
 * If the Defaults break one, they are all ignored. */
autotune_status user_space_find_default(const t1_spec *spec, json_t **config);

/* Adds the knobs, each with its value in `first` as the baseline, and the conditions. */
autotune_status user_space_declare(const t1_spec *spec, const json_t *first, const char *prefix,
                                   autotune_space *space);

/* The kernel's own part of a configuration. */
autotune_status user_space_extract(const t1_spec *spec, const autotune_config *config,
                                   const char *prefix, json_t **own);

/* identity.c: sets the signature. */
autotune_status user_kernel_identify(autotune_kernel *self);
/* Sets the version, once. That runs the compiler, so it waits for a search and its time-out. */
autotune_status user_kernel_find_version(autotune_kernel *self);

/* kernel.c: makes a variant the current one, and loads it. */
autotune_status user_kernel_select(autotune_kernel *self, const autotune_config *config,
                                   const char *prefix);

#endif
