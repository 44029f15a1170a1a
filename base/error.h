/* error.h - how failures travel: a status up the stack, its cause in autotune_last_error(). */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <autotune.h>

enum { ERROR_MESSAGE_SIZE = 1024 };

#define FAIL(status, ...) (autotune_set_error(__VA_ARGS__), (status))
#define INVALID(...) FAIL(AUTOTUNE_ERROR_INVALID, __VA_ARGS__)
#define OUT_OF_MEMORY(what) FAIL(AUTOTUNE_ERROR_MEMORY, "out of memory for %s", what)

/* Puts words in front of the current message. */
#define FAIL_WITHIN(status, format, ...)                                                           \
    FAIL(status, format ": %s", __VA_ARGS__, autotune_last_error())

#define TRY(call)                                                                                  \
    do {                                                                                           \
        autotune_status try_status = (call);                                                       \
        if (try_status != AUTOTUNE_OK)                                                             \
            return try_status;                                                                     \
    } while (0)

/* An error held back: by a builder whose caller checks nothing, or across a clean-up. */
typedef struct kept_error {
    autotune_status status;
    char message[ERROR_MESSAGE_SIZE];
} kept_error;

/* Keeps `status` and the current message if they are the first failure. Returns `status`. */
autotune_status error_keep(kept_error *kept, autotune_status status);

/* Makes the kept failure current again, and returns its status. */
autotune_status error_raise(const kept_error *kept);

#endif
