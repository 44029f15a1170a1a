/* includes.h - follows a source's #include lines, whatever #if they are under. A compiler can name
 * only the headers of one variant, and the next may take another branch. */
#ifndef OPS_USER_KERNEL_INCLUDES_H
#define OPS_USER_KERNEL_INCLUDES_H

#include "ops/user_kernel/source.h"

typedef struct include_findings {
    bool has_computed_name; /* an #include names its file by a macro */
    bool mentions_kernel_tuner;
} include_findings;

/* Adds to `inputs` what the options name, and each file that an #include could mean: beside its
 * includer, in a folder that an option names, or in one of the compiler's `folders`, which may be
 * NULL. */
autotune_status includes_follow(const user_source *source, const json_t *folders, json_t *inputs,
                                include_findings *found);

#endif
