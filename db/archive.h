/* archive.h - what dumping, checking and joining an archive share. Private to db/. */
#ifndef DB_ARCHIVE_H
#define DB_ARCHIVE_H

#include "db/sql.h"

/* Gives a row of `entries` its trials and executables, and takes its id away. */
autotune_status archive_fill_entry(db *self, json_t *entry);

/* Whether each record has the columns of its table, each of the right shape. It writes their
 * dates and whole numbers anew, as the cache has them. */
autotune_status archive_check(db *self, const json_t *archive);

#endif
