/* recall.h - answers that the cache could not store, kept for the life of the process. */
#ifndef TUNER_RECALL_H
#define TUNER_RECALL_H

#include "base/json.h"

/* Each takes the cache's path, which may be NULL, and an entry with its key and validators. */

/* A copy of the answer, or NULL. */
json_t *recall_find(const char *path, const json_t *entry);
void recall_keep(const char *path, const json_t *entry);
void recall_forget(const char *path, const json_t *entry);

#endif
