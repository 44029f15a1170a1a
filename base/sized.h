/* sized.h - public structs that start with their size, from older or newer callers. */
#ifndef BASE_SIZED_H
#define BASE_SIZED_H

#include <autotune.h>

/* Copies the caller's struct into ours. Fields that it lacks, or all of them if it is NULL, are
 * zero. Fields that we lack must be zero. */
autotune_status sized_read(void *ours, size_t our_size, const void *theirs, const char *name);

#endif
