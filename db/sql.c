#include "db/sql.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>

static const char *remedy_for(int code) {
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return "; if it is a cache, `autotune-db check` salvages it";
    return code == SQLITE_BUSY ? "; another process holds on to it" : "";
}

autotune_status sql_failure(db *self) {
    int code = self->last_code = sqlite3_errcode(self->handle);
    if (code == SQLITE_NOMEM)
        return FAIL(AUTOTUNE_ERROR_MEMORY, "%s: out of memory", self->path);
    int cause = code == SQLITE_CANTOPEN || code == SQLITE_IOERR || code == SQLITE_FULL
                    ? sqlite3_system_errno(self->handle)
                    : 0;
    return FAIL(AUTOTUNE_ERROR_IO, "%s: %s%s%s%s", self->path, sqlite3_errmsg(self->handle),
                cause ? ": " : "", cause ? strerror(cause) : "", remedy_for(code));
}

/* To the digits of JSON_STYLE, so that the cache's JSON holds all that the cache does. */
static double round_for_json(double number) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.*g", JSON_DIGITS, number);
    return strtod(digits, NULL);
}

static int bind_value(sqlite3_stmt *statement, int index, const json_t *item) {
    if (!item || json_is_null(item))
        return sqlite3_bind_null(statement, index);
    if (json_is_integer(item) || json_is_boolean(item))
        return sqlite3_bind_int64(statement, index, json_integer_value(item) + json_is_true(item));
    if (json_is_real(item))
        return sqlite3_bind_double(statement, index, round_for_json(json_real_value(item)));
    if (json_is_string(item))
        return sqlite3_bind_text(statement, index, json_string_value(item), -1, SQLITE_STATIC);
    char *text = json_to_text(item, JSON_STYLE | JSON_COMPACT);
    return text ? sqlite3_bind_text(statement, index, text, -1, free) : SQLITE_NOMEM;
}

static bool declared_as(sqlite3_stmt *statement, int column, const char *type) {
    const char *declared = sqlite3_column_decltype(statement, column);
    return declared && strcmp(declared, type) == 0;
}

static json_t *column_value(sqlite3_stmt *statement, int column) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL)
        return json_null();
    if (declared_as(statement, column, "BOOLEAN"))
        return json_boolean(sqlite3_column_int(statement, column));
    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(statement, column));
    if (type == SQLITE_FLOAT)
        return json_from_number(sqlite3_column_double(statement, column));
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return declared_as(statement, column, "JSON_TEXT") ? json_loads(text, 0, NULL)
                                                       : json_from_text(text);
}

static autotune_status read_row(db *self, sqlite3_stmt *statement, json_t *rows) {
    json_t *row = json_object();
    for (int column = 0; row && column < sqlite3_column_count(statement); column++) {
        const char *name = sqlite3_column_name(statement, column);
        row = json_put(row, name, column_value(statement, column));
        if (!row)
            return FAIL(AUTOTUNE_ERROR_IO, "%s: cannot read a record's '%s'", self->path, name);
    }
    sql_tell(self, "reading records", json_array_size(rows), 0);
    return json_array_append_new(rows, row) == 0 ? AUTOTUNE_OK : OUT_OF_MEMORY("a cache record");
}

static autotune_status run_statement(db *self, sqlite3_stmt *statement, const json_t *parameters,
                                     json_t *rows) {
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const char *name = sqlite3_bind_parameter_name(statement, i) + 1;
        if (bind_value(statement, i, json_object_get(parameters, name)) != SQLITE_OK)
            return FAIL(AUTOTUNE_ERROR_IO, "%s: cannot store '%s'", self->path, name);
    }
    int code = SQLITE_ROW;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW)
        TRY(read_row(self, statement, rows));
    return code == SQLITE_DONE ? AUTOTUNE_OK : sql_failure(self);
}

autotune_status sql_run(db *self, const char *sql, json_t *parameters, json_t **rows) {
    json_t *found = json_array();
    autotune_status status = parameters && found ? AUTOTUNE_OK : OUT_OF_MEMORY("a cache record");
    while (status == AUTOTUNE_OK && *sql) {
        sqlite3_stmt *statement = NULL;
        if (sqlite3_prepare_v2(self->handle, sql, -1, &statement, &sql) != SQLITE_OK)
            status = sql_failure(self);
        else if (statement)
            status = run_statement(self, statement, parameters, found);
        sqlite3_finalize(statement);
    }
    if (rows)
        *rows = status == AUTOTUNE_OK ? json_incref(found) : NULL;
    json_decref(found);
    json_decref(parameters);
    return status;
}

autotune_status sql_row(db *self, const char *sql, json_t *parameters, json_t **row) {
    json_t *rows = NULL;
    autotune_status status = sql_run(self, sql, parameters, &rows);
    *row = json_incref(json_array_get(rows, 0));
    json_decref(rows);
    return status;
}

autotune_status sql_insert(db *self, const char *table, json_t *record) {
    char columns[1024] = "";
    char values[1024] = "";
    char sql[2200];
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(record, name, value) {
        text_append(columns, sizeof columns, "%s\"%s\"", *columns ? "," : "", name);
        text_append(values, sizeof values, "%s:%s", *values ? "," : "", name);
    }
    snprintf(sql, sizeof sql, "INSERT INTO %s (%s) VALUES (%s)", table, columns, values);
    return sql_run(self, sql, record, NULL);
}

autotune_status sql_begin(db *self) {
    return sql_run(self, "BEGIN IMMEDIATE", json_null(), NULL);
}

autotune_status sql_end(db *self, autotune_status status) {
    if (status == AUTOTUNE_OK)
        status = sql_run(self, "COMMIT", json_null(), NULL);
    if (status != AUTOTUNE_OK)
        sqlite3_exec(self->handle, "ROLLBACK", NULL, NULL, NULL);
    return status;
}
