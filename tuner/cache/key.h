/* key.h - what a search is filed under, and what makes its answer stale. */
#ifndef TUNER_KEY_H
#define TUNER_KEY_H

#include "base/hash.h"
#include "search/space.h"
#include "tuner/run/runner.h"

/* The members of an entry that are known before measuring: its key, the parts that the key is a
 * hash of, and its validators. */
autotune_status key_describe(const runner *run, const autotune_space *space,
                             const autotune_options *settings, json_t **entry);

/* How unlike two entries of one family are: 1 for another device, and about 1 for each doubling
 * of a number in the signature. */
double key_distance(const json_t *entry, const json_t *relative);

#endif
