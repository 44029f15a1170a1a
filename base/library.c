/* library.c - what must exist once in a process, and so lives in libautotune alone. */
#include "base/error.h"
#include "base/plain_locale.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_MESSAGE_SIZE];

const char *autotune_last_error(void) {
    return last_error;
}

void autotune_set_error(const char *format, ...) {
    char message[ERROR_MESSAGE_SIZE]; /* an argument may be the previous message */
    message[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    locale_t earlier = plain_locale_enter(); /* a trial's reason goes into the cache */
    if (format)
        vsnprintf(message, sizeof message, format, arguments);
    plain_locale_leave(earlier);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

const char *autotune_version(void) {
    return AUTOTUNE_VERSION_TEXT;
}
