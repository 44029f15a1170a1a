/* source.h - a user's source file, and the options that it is compiled with. */
#ifndef OPS_USER_KERNEL_SOURCE_H
#define OPS_USER_KERNEL_SOURCE_H

#include "formats/t1.h"

typedef struct user_source {
    const t1_spec *spec;
    const t1_function *function;
    char *text, *folder;
    json_t *options; /* the spec's, with "-I" and "-D" joined to their values, and -I absolute */
    bool asks_for_kernel_tuner; /* its own defaults yield only to that tuner's macro */
} user_source;

/* Free it in any case. */
autotune_status user_source_read(user_source *self, const t1_spec *spec,
                                 const t1_function *function);
void user_source_free(user_source *self);

/* The file's name without its folder. */
const char *user_source_name(const user_source *self);

#endif
