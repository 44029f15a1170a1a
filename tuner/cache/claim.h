/* claim.h - a locked file beside the cache, for each search that is under way. It lets one process
 * search for all that want the same answer, and it holds that search's notes. */
#ifndef TUNER_CLAIM_H
#define TUNER_CLAIM_H

#include <stdbool.h>

typedef enum claim_outcome {
    CLAIM_AT_ONCE,
    CLAIM_AFTER_WAITING, /* another process held it, and may have left the answer */
    CLAIM_UNLOCKED,      /* it cannot be made or locked, or its holder shows no sign of life */
    CLAIM_STILL_BUSY
} claim_outcome;

typedef struct claim {
    char *path; /* NULL if there is no file */
    int file;
    bool locked;
} claim;

/* Waits up to `seconds` for a holder that is alive, and `patience` for one that is not. */
claim_outcome claim_take(claim *self, const char *cache_path, const char *name, double seconds,
                         double patience);

/* -1 if there is none. */
int claim_file(const claim *self);

/* Removes the file, unless its notes are still wanted. */
void claim_release(claim *self, bool keep_notes);

#endif
