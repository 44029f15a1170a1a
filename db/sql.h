/* sql.h - running SQL with JSON for its parameters and rows. Private to db/. */
#ifndef DB_SQL_H
#define DB_SQL_H

#include "db/db.h"

#include <sqlite3.h>
#include <time.h>

struct db {
    sqlite3 *handle;
    char *path;
    int last_code; /* of the last failure */
    db_patience *patience;
    double refundable;    /* stalled time that a commit would prove was only a queue */
    struct timespec seen; /* the file's time, at the last look */
    db_watcher *watcher;  /* or NULL */
};

static inline void sql_tell(const db *self, const char *activity, size_t done, size_t total) {
    if (self->watcher)
        self->watcher(activity, done, total);
}

/* Reports SQLite's last error. */
autotune_status sql_failure(db *self);

/* Runs each statement of `sql`, binding :name from the members of `parameters`, which it takes
 * over. NULL there means that building them ran out of memory. `rows` may be NULL. */
autotune_status sql_run(db *self, const char *sql, json_t *parameters, json_t **rows);

/* The same, for the first row or NULL. */
autotune_status sql_row(db *self, const char *sql, json_t *parameters, json_t **row);

/* Adds a row from a record, which it takes over. The record's keys must be known to be columns. */
autotune_status sql_insert(db *self, const char *table, json_t *record);

/* sql_end() commits if `status` is OK, and otherwise rolls back and returns `status`. */
autotune_status sql_begin(db *self);
autotune_status sql_end(db *self, autotune_status status);

/* Checks that the file is ours and brings it to the current version. `blank`: it has no schema
 * and, without `create`, was given none. */
autotune_status schema_prepare(db *self, bool create, bool *blank);

#endif
