/* programs.h - running what the build made, as a user would. Each takes a path under the build
 * folder, and arguments, with single spaces between. */
#ifndef TESTS_PROGRAMS_H
#define TESTS_PROGRAMS_H

#include "tests/support/sandbox.h"

typedef struct outcome {
    int status;
    const char *out, *err;
} outcome;

/* Returns the exit status. `out` and `err` name files. */
int spawn(const char *line, const char *out, const char *err);
outcome run(const char *line, int expected_status);
json_t *run_json(const char *line);

#endif
