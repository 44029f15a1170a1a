/* c_compiler.h - running the system's C compiler: $CC, or cc. */
#ifndef OPS_USER_KERNEL_C_COMPILER_H
#define OPS_USER_KERNEL_C_COMPILER_H

#include "ops/user_kernel/toolchain.h"

autotune_status c_compiler_describe(char *text, size_t size);

/* With our usual options, then `before`, the order's, and `after`. NULL ends both lists. Free the
 * log in any case. */
autotune_status c_compiler_run(const build_order *order, const char *const *before,
                               const char *const *after, char **log);

#endif
