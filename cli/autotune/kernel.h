/* kernel.h - the parts of autotune kernel. */
#ifndef CLI_AUTOTUNE_KERNEL_H
#define CLI_AUTOTUNE_KERNEL_H

#include "cli/command.h"
#include "ops/user_kernel/kernel.h"

/* kernel_dry_run.c */

autotune_status kernel_describe_spec(const arguments *given);

/* kernel_output.c */

/* Fails if writing there would destroy a file that we did not write. */
autotune_status kernel_vet_header_path(const arguments *given, const char *path);
/* Whole or not at all. A file that holds this text already keeps its time, to spare a rebuild. */
autotune_status kernel_write_header(const arguments *given, const char *path, const char *text);

/* On one line, quoted for a shell where they need it. */
void kernel_print_flags(const char *const *flags);

void kernel_print_shape(const unsigned shape[T1_SHAPE_SIZE]);
/* JSON null for a shape of zeros. */
json_t *kernel_shape_to_json(const unsigned shape[T1_SHAPE_SIZE]);

#endif
