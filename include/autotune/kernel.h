/* autotune/kernel.h - tune the #define knobs and the launch shape of your own kernel, in C or CUDA,
 * from a spec in the T1 format. docs/kernels.md is the guide. Link with -lautotune_model
 * -lautotune.
 *
 * A kernel has one current variant: at first the spec's default, and later what was last tuned or
 * applied. It is for one thread at a time. A spec names code that will be compiled and run. */
#ifndef AUTOTUNE_KERNEL_H
#define AUTOTUNE_KERNEL_H

#include <autotune.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct autotune_kernel autotune_kernel;

typedef struct autotune_kernel_options {
    size_t size;
    const char *device; /* "cpu" for C, and "cuda" for CUDA; or "cuda:N" */
    void *stream;       /* where a CUDA kernel is launched */
    size_t jobs;        /* variants compiled at once; the usable cores, up to 16 */
} autotune_kernel_options;

/* Reads the spec and the source, and compiles nothing yet. `options` may be NULL. */
AUTOTUNE_API autotune_status autotune_kernel_open(const char *spec_path,
                                                  const autotune_kernel_options *options,
                                                  autotune_kernel **kernel);
AUTOTUNE_API void autotune_kernel_close(autotune_kernel *kernel);

/* autotune_search() on the kernel alone, with data made as the spec says. The winner becomes the
 * current variant. `options` and `result` may be NULL. */
AUTOTUNE_API autotune_status autotune_kernel_tune(autotune_kernel *kernel,
                                                  const autotune_options *options,
                                                  autotune_result **result);

/* Runs the current variant on your own data, of the spec's sizes. There is one pointer for each of
 * the spec's Arguments: to a vector's elements on the device, or to a scalar's value on the host.
 * A CUDA launch is only queued. */
AUTOTUNE_API autotune_status autotune_kernel_run(autotune_kernel *kernel, void *const *arguments,
                                                 size_t count);

/* The current variant for your own build: as the text of a C header, or as compiler arguments that
 * end with NULL. Both are valid until the kernel is next tuned, applied or closed. */
AUTOTUNE_API const char *autotune_kernel_header(const autotune_kernel *kernel);
AUTOTUNE_API const char *const *autotune_kernel_flags(const autotune_kernel *kernel);

/* In the search of a whole step */

/* Adds the kernel's knobs and conditions to a space, each knob's name after `prefix`, which may be
 * NULL. A changed source changes the space. The kernel must outlive the space. */
AUTOTUNE_API autotune_status autotune_kernel_join(autotune_kernel *kernel, autotune_space *space,
                                                  const char *prefix);

/* For workload.apply: makes the variant in a configuration of that space the current one. */
AUTOTUNE_API autotune_status autotune_kernel_apply(autotune_kernel *kernel,
                                                   const autotune_config *config);

/* For workload.shortlist: tunes the kernel alone, once, and gives a knob's values among the
 * finalists. NULL for another's knob, and with a warning if the tuning fails. */
AUTOTUNE_API const char *autotune_kernel_shortlist(autotune_kernel *kernel, const char *knob);

#ifdef __cplusplus
}
#endif

#endif
