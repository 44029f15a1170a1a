/* schema.c - the tables, and how an older file reaches them. docs/cache.md describes each column.
 *
 * A released migration never changes: add another, and a fixture under tests/fixtures. */
#include "db/sql.h"

#include "base/array.h"
#include "base/error.h"

#include <stdio.h>

enum { APPLICATION_ID = 0x4154554E }; /* "ATUN" */

/* migrations[n] takes version n to n + 1. Columns declared JSON_TEXT are parsed when read. */
static const char *const migrations[] = {
    "CREATE TABLE entries (\n"
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,\n"
    "  key TEXT NOT NULL,\n"
    "  state TEXT NOT NULL,\n"
    "  created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),\n"
    "  signature TEXT NOT NULL,\n"
    "  model_hash TEXT NOT NULL,\n"
    "  family TEXT NOT NULL,\n"
    "  device TEXT NOT NULL,\n"
    "  ranks INTEGER NOT NULL,\n"
    "  space JSON_TEXT NOT NULL,\n"
    "  tolerances JSON_TEXT NOT NULL,\n"
    "  memory_limit_bytes INTEGER,\n"
    "  validators JSON_TEXT NOT NULL,\n"
    "  nested BOOLEAN NOT NULL,\n"
    "  timer TEXT,\n"
    "  strategy TEXT,\n"
    "  budget_s REAL,\n"
    "  baseline JSON_TEXT,\n"
    "  config JSON_TEXT,\n"
    "  baseline_ms REAL,\n"
    "  best_ms REAL,\n"
    "  speedup REAL,\n"
    "  speedup_ci JSON_TEXT,\n"
    "  peak_bytes INTEGER,\n"
    "  finalists JSON_TEXT,\n"
    "  search_s REAL,\n"
    "  break_even_steps INTEGER,\n"
    "  complete BOOLEAN,\n"
    "  \"check\" TEXT,\n"
    "  check_note TEXT,\n"
    "  checked_steps INTEGER);\n"
    "CREATE TABLE trials (\n"
    "  entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,\n"
    "  number INTEGER NOT NULL,\n"
    "  config JSON_TEXT NOT NULL,\n"
    "  status TEXT NOT NULL,\n"
    "  reason TEXT,\n"
    "  inherited BOOLEAN NOT NULL,\n"
    "  started_s REAL NOT NULL,\n"
    "  step_ms REAL,\n"
    "  peak_bytes INTEGER,\n"
    "  samples_ms JSON_TEXT NOT NULL,\n"
    "  profile JSON_TEXT,\n"
    "  PRIMARY KEY (entry, number));\n"
    "CREATE TABLE executables (\n"
    "  entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,\n"
    "  executable TEXT NOT NULL,\n"
    "  PRIMARY KEY (entry, executable)) WITHOUT ROWID;\n"
    "CREATE TABLE misses (\n"
    "  key TEXT PRIMARY KEY,\n"
    "  signature TEXT NOT NULL,\n"
    "  device TEXT NOT NULL,\n"
    "  space JSON_TEXT NOT NULL,\n"
    "  count INTEGER NOT NULL DEFAULT 1,\n"
    "  last_seen TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')));\n"
    "CREATE TABLE hints (\n"
    "  digest TEXT PRIMARY KEY,\n"
    "  format TEXT NOT NULL,\n"
    "  name TEXT NOT NULL,\n"
    "  device TEXT NOT NULL,\n"
    "  signature TEXT,\n"
    "  knobs JSON_TEXT NOT NULL,\n"
    "  results JSON_TEXT NOT NULL);\n"
    "CREATE TABLE measurements (\n"
    "  digest TEXT PRIMARY KEY,\n"
    "  label TEXT NOT NULL,\n"
    "  created TEXT NOT NULL,\n"
    "  signature TEXT NOT NULL,\n"
    "  device TEXT NOT NULL,\n"
    "  validators JSON_TEXT NOT NULL,\n"
    "  config JSON_TEXT NOT NULL,\n"
    "  rounds_ms JSON_TEXT NOT NULL);\n"
    /* Last, as VACUUM makes them, so that each table starts on the page that salvage expects. */
    "CREATE INDEX entries_by_key ON entries (key);\n"
    "CREATE INDEX entries_by_family ON entries (family);",
};

enum { CURRENT_VERSION = COUNT_OF(migrations) };

static autotune_status read_version(db *self, int *version) {
    json_t *row = NULL;
    TRY(sql_row(self,
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) AS "
                "objects FROM pragma_application_id, pragma_user_version",
                json_null(), &row));
    int owner = (int)json_number_at(row, "application_id");
    *version = (int)json_number_at(row, "user_version");
    bool blank = owner == 0 && *version == 0 && json_number_at(row, "objects") == 0;
    json_decref(row);
    if (!blank && (owner != APPLICATION_ID || *version < 1))
        return FAIL(AUTOTUNE_ERROR_IO, "%s: a database, but not an autotune cache", self->path);
    if (*version > CURRENT_VERSION)
        return FAIL(AUTOTUNE_ERROR_IO,
                    "%s: schema version %d is newer than this autotune, which reads up to %d; "
                    "upgrade autotune",
                    self->path, *version, CURRENT_VERSION);
    return AUTOTUNE_OK;
}

static autotune_status migrate(db *self) {
    int version = 0;
    TRY(read_version(self, &version)); /* another process may have got here first */
    for (; version < CURRENT_VERSION; version++)
        TRY(sql_run(self, migrations[version], json_null(), NULL));
    char stamp[96];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, CURRENT_VERSION);
    return sql_run(self, stamp, json_null(), NULL);
}

autotune_status schema_prepare(db *self, bool create, bool *blank) {
    int version = 0;
    TRY(read_version(self, &version));
    *blank = version == 0 && !create;
    if (*blank || version == CURRENT_VERSION)
        return AUTOTUNE_OK;
    TRY(sql_begin(self));
    return sql_end(self, migrate(self));
}
