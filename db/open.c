/* open.c - finding and opening the cache file. */
#include "db/sql.h"

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

autotune_status db_locate(const char *chosen, char **path) {
    if (!chosen || !*chosen)
        chosen = text_from_environment("AUTOTUNE_DB");
    if (!chosen)
        return path_in_cache_folder("cache.db", path);
    *path = strdup(chosen);
    return *path ? AUTOTUNE_OK : OUT_OF_MEMORY("a path");
}

/* SQLite takes a one-byte file for an empty database, and would write over it. */
static autotune_status look_before_opening(const char *path, bool *missing) {
    struct stat found;
    *missing = stat(path, &found) != 0;
    if (*missing && errno != ENOENT)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
    if (!*missing && (!S_ISREG(found.st_mode) || found.st_size == 1))
        return FAIL(AUTOTUNE_ERROR_IO, "%s: not a database file", path);
    return AUTOTUNE_OK;
}

/* Time is counted in naps, so a crowded machine that holds up the lock's owner holds us up too. */
static int wait_for_lock(void *user, int attempts) {
    db *self = user;
    db_patience *patience = self->patience;
    struct stat found;
    if (stat(self->path, &found) == 0 &&
        memcmp(&found.st_mtim, &self->seen, sizeof self->seen) != 0) {
        self->seen = found.st_mtim;
        patience->stalled += self->refundable;
        self->refundable = 0;
    }
    int nap_ms = attempts < 4 ? 1 : 5;
    double cost = 1.05e-3 * nap_ms + 1e-4; /* a nap always runs over a little */
    if (patience->stalled < cost || patience->in_all < cost)
        return 0;
    poll(NULL, 0, nap_ms);
    patience->stalled -= cost;
    patience->in_all -= cost;
    self->refundable += cost;
    return 1;
}

/* The rollback journal, unlike WAL, works on network file systems and in read-only folders. */
static autotune_status open_handle(db *self, bool create, db_patience *patience, bool *blank) {
    if (create)
        TRY(path_make_folders(self->path));
    char *name = NULL; /* "./" keeps a name such as "file:x" or ":memory:" a plain file name */
    if (asprintf(&name, "%s%s", self->path[0] == '/' ? "" : "./", self->path) < 0)
        return OUT_OF_MEMORY("a path");
    int flags = SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0);
    int code = sqlite3_open_v2(name, &self->handle, flags, NULL);
    free(name);
    if (code != SQLITE_OK)
        return sql_failure(self);
    self->patience = patience;
    sqlite3_busy_handler(self->handle, wait_for_lock, self);
    TRY(sql_run(self, "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL", json_null(), NULL));
    return schema_prepare(self, create, blank);
}

autotune_status db_open(const char *path, bool create, db_patience *patience, db **opened) {
    *opened = NULL;
    bool absent = false;
    TRY(look_before_opening(path, &absent));
    if (absent && !create)
        return AUTOTUNE_OK;
    db *self = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("the cache");
    self->path = strdup(path);
    autotune_status status =
        self->path ? open_handle(self, create, patience, &absent) : OUT_OF_MEMORY("a path");
    if (status == AUTOTUNE_OK && !absent)
        *opened = self;
    else
        db_close(self);
    return status;
}

autotune_status db_open_scratch(db **opened) {
    db *self = *opened = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("a scratch cache");
    self->path = strdup("the scratch cache");
    if (!self->path)
        return OUT_OF_MEMORY("a path");
    if (sqlite3_open(":memory:", &self->handle) != SQLITE_OK)
        return sql_failure(self);
    bool blank = false;
    TRY(sql_run(self, "PRAGMA foreign_keys = ON", json_null(), NULL));
    return schema_prepare(self, true, &blank);
}

void db_watch(db *self, db_watcher *watcher) {
    if (self)
        self->watcher = watcher;
}

bool db_is_sqlite(const char *path) {
    static const char mark[] = "SQLite format 3";
    char start[sizeof mark];
    struct stat found; /* reading a pipe would use it up */
    return stat(path, &found) == 0 && S_ISREG(found.st_mode) &&
           text_read_line(path, start, sizeof start) && strcmp(start, mark) == 0;
}

bool db_is_corrupt(const char *path) {
    kept_error why = {0};
    error_keep(&why, AUTOTUNE_ERROR_IO);
    db self = {.path = (char *)path};
    bool blank = false;
    if (look_before_opening(path, &blank) == AUTOTUNE_OK && !blank)
        open_handle(&self, false, &(db_patience){0}, &blank);
    sqlite3_close(self.handle);
    error_raise(&why);
    return self.last_code == SQLITE_CORRUPT || self.last_code == SQLITE_NOTADB;
}

void db_close(db *self) {
    if (!self)
        return;
    sqlite3_close(self->handle);
    free(self->path);
    free(self);
}

bool db_is_writable(db *self) {
    /* Only a write finds a read-only folder or a full disk. */
    if (sql_begin(self) != AUTOTUNE_OK)
        return false;
    autotune_status status = sql_run(self, "PRAGMA user_version = 0", json_null(), NULL);
    sqlite3_exec(self->handle, "ROLLBACK", NULL, NULL, NULL);
    return status == AUTOTUNE_OK;
}
