/* inputs.h - the files that go into a kernel: a JSON object from each one's real path to a stamp of
 * its state, in the order in which they were found. */
#ifndef OPS_USER_KERNEL_INPUTS_H
#define OPS_USER_KERNEL_INPUTS_H

#include "base/hash.h"
#include "base/json.h"

#include <autotune.h>
#include <limits.h>
#include <sys/types.h>

/* Sets `path` to what a name stands for in a folder, and returns its mode; or 0. */
mode_t inputs_resolve(const char *folder, const char *name, size_t length, char path[PATH_MAX]);

/* Adds it if it is a regular file, and not there yet. */
autotune_status inputs_add(json_t *inputs, const char *folder, const char *name, size_t length);

/* Their contents and not their names, so that a project may move. */
void inputs_hash(const json_t *inputs, hash *sum);
autotune_status inputs_hash_file(const char *path, hash *sum);

/* Whether none has been touched since it was added. */
bool inputs_are_current(const json_t *inputs);

#endif
