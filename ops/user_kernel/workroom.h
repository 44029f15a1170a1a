/* workroom.h - a private folder for one run of a C compiler, or for one shared object until it is
 * loaded. */
#ifndef OPS_USER_KERNEL_WORKROOM_H
#define OPS_USER_KERNEL_WORKROOM_H

#include <autotune.h>
#include <limits.h>

typedef struct workroom {
    char folder[PATH_MAX], source[PATH_MAX], object[PATH_MAX];
    char rule[PATH_MAX]; /* for make, as -MF writes it */
} workroom;

autotune_status workroom_open(workroom *self);
void workroom_close(const workroom *self);

autotune_status workroom_write(const char *path, const char *bytes, size_t size);

#endif
