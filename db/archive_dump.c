/* archive_dump.c - a whole cache as JSON. */
#include "db/archive.h"

#include "base/error.h"

json_t *db_new_archive(void) {
    return json_pack("{s[] s[] s[] s[]}", "entries", "misses", "hints", "measurements");
}

static autotune_status list_executables(db *self, const json_t *entry, json_t **names) {
    json_t *rows = NULL;
    TRY(sql_run(self, "SELECT executable FROM executables WHERE entry = :id ORDER BY executable",
                json_incref((json_t *)entry), &rows));
    *names = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++)
        *names =
            json_push(*names, json_incref(json_object_get(json_array_get(rows, i), "executable")));
    json_decref(rows);
    return AUTOTUNE_OK;
}

autotune_status archive_fill_entry(db *self, json_t *entry) {
    json_t *list = NULL;
    TRY(list_executables(self, entry, &list));
    if (json_object_set_new(entry, "executables", list) != 0)
        return OUT_OF_MEMORY("an entry");
    TRY(db_list_trials(self, json_integer_at(entry, "id"), &list));
    json_object_del(entry, "id");
    return json_object_set_new(entry, "trials", list) == 0 ? AUTOTUNE_OK
                                                           : OUT_OF_MEMORY("an entry");
}

static autotune_status dump_table(db *self, json_t *archive, const char *table, const char *order) {
    char sql[128];
    json_t *rows = NULL;
    snprintf(sql, sizeof sql, "SELECT * FROM %s ORDER BY %s", table, order);
    TRY(sql_run(self, sql, json_null(), &rows));
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_del(json_array_get(rows, i), "digest");
    return json_object_set_new(archive, table, rows) == 0 ? AUTOTUNE_OK : OUT_OF_MEMORY(table);
}

static autotune_status dump_tables(db *self, json_t *archive) {
    TRY(dump_table(self, archive, "entries", "created, key, validators, state, id"));
    const json_t *entries = json_object_get(archive, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        sql_tell(self, "reading trials of entries", i, json_array_size(entries));
        TRY(archive_fill_entry(self, json_array_get(entries, i)));
    }
    TRY(dump_table(self, archive, "misses", "key"));
    TRY(dump_table(self, archive, "hints", "digest"));
    return dump_table(self, archive, "measurements", "created, digest");
}

autotune_status db_dump(db *self, json_t **archive) {
    *archive = NULL;
    TRY(sql_run(self, "BEGIN", json_null(), NULL)); /* so that all is read from one moment */
    json_t *made = json_object();
    autotune_status status = sql_end(self, dump_tables(self, made));
    if (status == AUTOTUNE_OK)
        *archive = made;
    else
        json_decref(made);
    return status;
}
