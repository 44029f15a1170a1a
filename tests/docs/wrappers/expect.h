/* expect.h - how a wrapper says that its block did not do its job. */
#ifndef TESTS_DOCS_EXPECT_H
#define TESTS_DOCS_EXPECT_H

#include <autotune.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect_that(condition, #condition)

static inline void expect_that(int holds, const char *condition) {
    if (holds)
        return;
    fprintf(stderr, "expected %s; the last error is '%s'\n", condition, autotune_last_error());
    exit(1);
}

#endif
