/* draft.h - a file that replaces another whole or not at all, even if the power fails. Errors give
 * the cause; the caller names the file. */
#ifndef FORMATS_DRAFT_H
#define FORMATS_DRAFT_H

#include <autotune.h>
#include <stdio.h>

typedef struct draft {
    FILE *stream;
    char *path, *target;
} draft;

/* Starts a file beside `target`, or beside what it links to. Close the draft in any case. */
autotune_status draft_open(draft *self, const char *target);
autotune_status draft_write(draft *self, const void *data, size_t size);
autotune_status draft_publish(draft *self);
/* Deletes it, unless it was published. */
void draft_close(draft *self);

#endif
