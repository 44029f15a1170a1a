#include "base/log.h"

#include "base/error.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static int named_level(void) {
    static const char *const names[] = {"quiet", "info", "debug", NULL};
    const char *name = text_from_environment("AUTOTUNE_LOG");
    return name ? text_index(names, name) : LOG_INFO;
}

log_level log_threshold(void) {
    int level = named_level();
    return level < 0 ? LOG_INFO : (log_level)level;
}

autotune_status log_validate(void) {
    if (named_level() < 0)
        return INVALID("AUTOTUNE_LOG is '%s'; use quiet, info or debug", getenv("AUTOTUNE_LOG"));
    return AUTOTUNE_OK;
}

void log_line(log_level level, const char *format, ...) {
    if (level > log_threshold())
        return;
    char line[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    fprintf(stderr, "autotune: %s\n", line);
}
