/* salvage.c - finding damage in a cache file, and copying what can be read into a new one.
 *
 * All reading is done on a copy in memory, so the damaged file is never written to. */
#include "db/sql.h"

#include "base/array.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAGE_SIZE = 4096,
    LONGEST_GAP = 100000 /* rows in a row that cannot be read, before a table is given up */
};

/* Executables are left behind, so each salvaged winner is checked again before it is served. */
static const char *const tables[] = {"entries", "trials", "misses", "hints", "measurements"};

/* Visits each row that can be read. A failed read steps over one row number and tries again. */
static autotune_status scan(db *from, const char *table,
                            autotune_status (*visit)(void *user, const char *table, json_t *row),
                            void *user, size_t *failures) {
    char sql[128];
    snprintf(sql, sizeof sql,
             "SELECT rowid AS place, * FROM %s WHERE rowid > :after "
             "ORDER BY rowid LIMIT 1",
             table);
    for (json_int_t after = 0, gap = 0; gap < LONGEST_GAP && after < INT64_MAX;) {
        json_t *row = NULL;
        autotune_status status = sql_row(from, sql, json_pack("{sI}", "after", after), &row);
        if (status == AUTOTUNE_ERROR_MEMORY || (status == AUTOTUNE_OK && !row))
            return status;
        json_int_t place = json_integer_value(json_object_get(row, "place"));
        bool readable = place > after;
        *failures += !readable && gap == 0;
        gap = readable ? 0 : gap + 1;
        after = readable ? place : after + 1;
        json_object_del(row, "place");
        status = readable ? visit(user, table, row) : AUTOTUNE_OK;
        json_decref(row);
        TRY(status);
    }
    return AUTOTUNE_OK;
}

static autotune_status ignore_row(void *user, const char *table, json_t *row) {
    (void)user;
    (void)table;
    (void)row;
    return AUTOTUNE_OK;
}

static json_t *add_findings(json_t *problems, db *self, const char *sql) {
    json_t *rows = NULL;
    if (sql_run(self, sql, json_null(), &rows) != AUTOTUNE_OK)
        return json_push(problems, json_from_text(autotune_last_error()));
    for (size_t i = 0; i < json_array_size(rows); i++)
        problems =
            json_push(problems, json_incref(json_object_get(json_array_get(rows, i), "problem")));
    json_decref(rows);
    return problems;
}

autotune_status db_find_damage(db *self, json_t **problems) {
    json_t *found =
        add_findings(json_array(), self,
                     "SELECT integrity_check AS problem FROM pragma_integrity_check(20) "
                     "WHERE integrity_check != 'ok'");
    found = add_findings(found, self,
                         "SELECT count(*) || ' rows of ' || \"table\" || ' belong to no entry' AS "
                         "problem FROM pragma_foreign_key_check GROUP BY \"table\"");
    for (size_t i = 0; i < COUNT_OF(tables) && found && json_array_size(found) == 0; i++) {
        size_t failures = 0;
        if (scan(self, tables[i], ignore_row, NULL, &failures) != AUTOTUNE_OK || failures)
            found = json_push(found, json_sprintf("some %s cannot be read", tables[i]));
    }
    *problems = found;
    return found ? AUTOTUNE_OK : OUT_OF_MEMORY("the findings");
}

typedef struct rescue {
    db *to;
    json_t *counts; /* for each table */
    size_t rows;    /* in all */
} rescue;

/* A row that breaks a constraint, such as a trial whose entry was lost, is left behind. */
static autotune_status copy_row(void *user, const char *table, json_t *row) {
    rescue *self = user;
    autotune_status status = sql_insert(self->to, table, json_incref(row));
    if (status != AUTOTUNE_OK)
        return self->to->last_code == SQLITE_CONSTRAINT || self->to->last_code == SQLITE_MISMATCH
                   ? AUTOTUNE_OK
                   : status;
    json_t *count = json_object_get(self->counts, table);
    json_integer_set(count, json_integer_value(count) + 1);
    self->rows++;
    return AUTOTUNE_OK;
}

/* Whole pages; a file that was cut short ends in zeros. */
static autotune_status read_pages(const char *path, unsigned char **bytes, size_t *size) {
    struct stat found;
    FILE *file = fopen(path, "rbe");
    bool sized = file && fstat(fileno(file), &found) == 0;
    *size = sized ? round_up((size_t)found.st_size + 1, PAGE_SIZE) : 0;
    *bytes = sized ? calloc(*size, 1) : NULL;
    bool read = *bytes && fread(*bytes, 1, (size_t)found.st_size, file) == (size_t)found.st_size;
    int cause = errno;
    if (file)
        fclose(file);
    return read ? AUTOTUNE_OK : FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(cause));
}

/* The first page holds the header and the schema, without which nothing else can be found. Every
 * cache of one version starts with the same tables on the same pages, so a new cache's will do. */
static autotune_status graft_first_page(unsigned char *pages, const char *fresh_path) {
    enum { PAGE_COUNT = 28 };
    unsigned char *fresh = NULL;
    size_t size = 0;
    autotune_status status = read_pages(fresh_path, &fresh, &size);
    if (status == AUTOTUNE_OK) {
        memcpy(pages, fresh, PAGE_SIZE);
        memset(pages + PAGE_COUNT, 0, 4); /* so that the size of the data counts */
    }
    free(fresh);
    return status;
}

/* `writable_schema` is SQLite's switch for reading on past a size or a schema that is wrong. */
static autotune_status open_pages(db *from, unsigned char *pages, size_t size) {
    sqlite3_close(from->handle);
    if (sqlite3_open(":memory:", &from->handle) != SQLITE_OK ||
        sqlite3_deserialize(from->handle, "main", pages, (sqlite3_int64)size, (sqlite3_int64)size,
                            SQLITE_DESERIALIZE_READONLY) != SQLITE_OK)
        return sql_failure(from);
    return sql_run(from,
                   "PRAGMA writable_schema = ON; SELECT * FROM entries, trials, misses LIMIT 0",
                   json_null(), NULL);
}

static autotune_status copy_tables(db *from, rescue *into, unsigned char *pages, size_t size) {
    if (open_pages(from, pages, size) != AUTOTUNE_OK) {
        TRY(graft_first_page(pages, into->to->path));
        TRY(open_pages(from, pages, size));
    }
    TRY(sql_begin(into->to));
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0, failures = 0; i < COUNT_OF(tables) && status == AUTOTUNE_OK; i++)
        status = scan(from, tables[i], copy_row, into, &failures);
    return sql_end(into->to, status);
}

autotune_status db_salvage(const char *path, const char *new_path, json_t **counts) {
    *counts = NULL;
    int made = open(new_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (made < 0)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", new_path, strerror(errno));
    close(made);
    db from = {.path = (char *)path};
    rescue into = {NULL, json_object()};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        into.counts = json_put(into.counts, tables[i], json_integer(0));
    unsigned char *pages = NULL;
    size_t size = 0;
    db_patience patience = {1, 1};
    autotune_status status =
        into.counts ? read_pages(path, &pages, &size) : OUT_OF_MEMORY("counts");
    if (status == AUTOTUNE_OK)
        status = db_open(new_path, true, &patience, &into.to);
    if (status == AUTOTUNE_OK)
        status = copy_tables(&from, &into, pages, size);
    if (status == AUTOTUNE_OK && into.rows == 0)
        status = FAIL(AUTOTUNE_ERROR_IO, "%s: nothing in it could be read as a cache", path);
    sqlite3_close(from.handle);
    free(pages);
    db_close(into.to);
    if (status == AUTOTUNE_OK)
        *counts = json_incref(into.counts);
    else
        unlink(new_path);
    json_decref(into.counts);
    return status;
}
