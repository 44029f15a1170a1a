/* programs.h - running what the build made, as a user would. A line is a path, under the build
 * folder unless it is absolute, and arguments, with single spaces between. */
#ifndef TESTS_PROGRAMS_H
#define TESTS_PROGRAMS_H

#include "tests/support/sandbox.h"

#include <sys/types.h>

typedef struct outcome {
    int status;
    const char *out, *err;
} outcome;

/* `out` and `err` name files. */
pid_t start_program(const char *line, const char *out, const char *err);
/* The exit status, or minus the signal that ended it. */
int await(pid_t child);

outcome run(const char *line, int expected_status);
json_t *run_json(const char *line);

/* Waits until a file holds some words, and returns its text from there on. */
const char *await_words(const char *path, const char *words);

size_t count_of(const char *text, const char *words);
size_t count_files(const char *pattern);

#endif
