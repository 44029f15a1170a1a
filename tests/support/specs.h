/* specs.h - T1 specs and kernels, written into the sandbox. */
#ifndef TESTS_SPECS_H
#define TESTS_SPECS_H

#include "tests/support/sandbox.h"

#include <autotune/kernel.h>

#define SPEC_FILE "spec.json"
#define EXAMPLE_KERNELS FIXTURE_DIR "/../../examples/kernels"

void write_format(const char *path, const char *format, ...) AUTOTUNE_PRINTF(2);

/* The members of its ConfigurationSpace and of its KernelSpecification, with ` for each ". */
void write_spec(const char *space, const char *format, ...) AUTOTUNE_PRINTF(2);

/* An example's spec for matrices of another size, with its sources where they are. */
void write_example_spec(const char *name, int columns, int rows, int depth);

autotune_kernel *open_spec(void);

/* Opens, tunes and frees the kernel. `options` may be NULL. */
autotune_status try_spec(const autotune_options *options, json_t **result);
json_t *tune_spec(const autotune_options *options);

/* The trial with this value of a knob, in the entry that a result names. */
void expect_trial(const json_t *result, const char *knob, const char *value, const char *status,
                  const char *reason);

#endif
