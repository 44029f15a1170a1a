/* progress.h - one line on stderr that rewrites itself, shown only on a terminal. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <autotune.h>

void progress_show(const char *format, ...) AUTOTUNE_PRINTF(1);
void progress_clear(void);

/* For db_watch(), and other walks over a cache. */
void progress_of_records(const char *activity, size_t done, size_t total);

/* For autotune_options.progress. */
int progress_of_search(void *user, const autotune_progress *progress);

#endif
