/* log.h - lines on stderr, at the level that AUTOTUNE_LOG names. Warnings count as info. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <autotune.h>

typedef enum log_level { LOG_QUIET, LOG_INFO, LOG_DEBUG } log_level;

log_level log_threshold(void);

/* Fails if AUTOTUNE_LOG names no level. */
autotune_status log_validate(void);

void log_line(log_level level, const char *format, ...) AUTOTUNE_PRINTF(2);

#define LOG_WARNING(...) log_line(LOG_INFO, "warning: " __VA_ARGS__)

#endif
