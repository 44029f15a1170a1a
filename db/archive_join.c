/* archive_join.c - adds an archive to a cache. Every conflict is settled by a maximum or a union,
 * which is why neither the order of joins nor their repetition can show in the result. */
#include "db/archive.h"

#include "base/error.h"
#include "base/hash.h"

#include <string.h>

typedef struct joining {
    db *into;
    db_changes *changes;
    json_t *keys; /* those whose entries are in `rivals` */
    json_t
        *rivals; /* from a hash of a key, a state and validators, to the entries that have them */
} joining;

static json_t *without(json_t *record, const char *key) {
    json_object_del(record, key);
    return record;
}

/* It survives what JSON tools do to a file: sorting the keys, and writing 1.0 as 1. Executables are
 * left out, since an entry gains them later. */
static autotune_status digest_of(const json_t *record, char digest[HASH_TEXT_SIZE]) {
    json_t *lasting = without(json_shallow_copy(record), "executables");
    char *text = json_to_text(lasting, JSON_STYLE | JSON_COMPACT);
    json_t *reals = text ? json_loads(text, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    char *canonical = json_to_text(reals, JSON_STYLE | JSON_COMPACT | JSON_SORT_KEYS);
    hash sum = {0};
    hash_text(&sum, canonical ? canonical : "");
    hash_format(&sum, digest);
    autotune_status status = canonical ? AUTOTUNE_OK : OUT_OF_MEMORY("a record");
    free(canonical);
    json_decref(reals);
    free(text);
    json_decref(lasting);
    return status;
}

static autotune_status add_executables(db *self, int64_t id, const json_t *entry) {
    const json_t *names = json_object_get(entry, "executables");
    for (size_t i = 0; i < json_array_size(names); i++)
        TRY(db_add_executable(self, id, json_string_value(json_array_get(names, i))));
    return AUTOTUNE_OK;
}

/* The ids of the entries with this one's key, state and validators. `self` keeps the list. */
static autotune_status rivals_of(joining *self, const json_t *entry, json_t **ids) {
    char name[HASH_TEXT_SIZE];
    json_t *question = json_pack("{sO sO sO}", "key", json_object_get(entry, "key"), "state",
                                 json_object_get(entry, "state"), "validators",
                                 json_object_get(entry, "validators"));
    autotune_status status = question ? digest_of(question, name) : OUT_OF_MEMORY("an entry");
    json_decref(question);
    TRY(status);
    if (!json_object_get(self->rivals, name))
        json_object_set_new(self->rivals, name, json_array());
    *ids = json_object_get(self->rivals, name);
    return *ids ? AUTOTUNE_OK : OUT_OF_MEMORY("an entry");
}

static autotune_status note_rival(joining *self, const json_t *entry, int64_t id) {
    json_t *ids = NULL;
    TRY(rivals_of(self, entry, &ids));
    return json_array_append_new(ids, json_integer(id)) == 0 ? AUTOTUNE_OK
                                                             : OUT_OF_MEMORY("an entry");
}

/* Once for a key, since a kernel that is edited often has thousands of entries under one. */
static autotune_status learn_key(joining *self, json_t *entry) {
    json_t *rows = NULL;
    if (json_object_get(self->keys, json_text_at(entry, "key")))
        return AUTOTUNE_OK;
    if (json_object_set(self->keys, json_text_at(entry, "key"), json_true()) != 0)
        return OUT_OF_MEMORY("an entry");
    autotune_status status =
        sql_run(self->into, "SELECT id, key, state, validators FROM entries WHERE key = :key",
                json_incref(entry), &rows);
    for (size_t i = 0; i < json_array_size(rows) && status == AUTOTUNE_OK; i++)
        status = note_rival(self, json_array_get(rows, i),
                            json_integer_at(json_array_get(rows, i), "id"));
    json_decref(rows);
    return status;
}

static autotune_status add_entry(joining *join, const json_t *entry) {
    db *self = join->into;
    /* Lookups compare validators as text, and a search writes them in this order. */
    char *validators =
        json_to_text(json_object_get(entry, "validators"), JSON_COMPACT | JSON_SORT_KEYS);
    json_t *columns = json_put(json_shallow_copy(entry), "validators", json_string(validators));
    free(validators);
    TRY(sql_insert(self, "entries", without(without(columns, "trials"), "executables")));
    int64_t id = sqlite3_last_insert_rowid(self->handle);
    TRY(note_rival(join, entry, id));
    const json_t *trials = json_object_get(entry, "trials");
    for (size_t i = 0; i < json_array_size(trials); i++) {
        json_t *row = json_shallow_copy(json_array_get(trials, i));
        TRY(sql_insert(self, "trials", json_put(row, "entry", json_integer(id))));
    }
    return add_executables(self, id, entry);
}

/* Above 0 if `a` is the better answer: the search that ran to its end, else the one that was given
 * longer, else the newer. */
static int compare_answers(const json_t *a, const json_t *b) {
    bool a_complete = json_is_true(json_object_get(a, "complete"));
    bool b_complete = json_is_true(json_object_get(b, "complete"));
    double longer = json_number_at(a, "budget_s") - json_number_at(b, "budget_s");
    if (a_complete != b_complete)
        return a_complete - b_complete;
    if (!a_complete && longer != 0)
        return longer > 0 ? 1 : -1;
    return strcmp(json_text_at(a, "created"), json_text_at(b, "created"));
}

/* Rivals have the entry's key, validators and state. A search that is not done may be running, so
 * it is never replaced. */
static autotune_status contest(joining *join, const json_t *entry, const json_t *rivals) {
    db *self = join->into;
    db_changes *changes = join->changes;
    char ours[HASH_TEXT_SIZE];
    char theirs[HASH_TEXT_SIZE];
    bool done = json_text_is(entry, "state", "done");
    bool replaces = false;
    for (size_t i = 0; i < json_array_size(rivals); i++) {
        json_t *rival = json_array_get(rivals, i);
        int64_t id = json_integer_at(rival, "id");
        TRY(archive_fill_entry(self, rival));
        if (json_equal(entry, rival)) { /* as most are when a merge is repeated; digests are slow */
            changes->unchanged++;
            return AUTOTUNE_OK;
        }
        TRY(digest_of(entry, ours));
        TRY(digest_of(rival, theirs));
        int order = compare_answers(entry, rival);
        int by_digest = strcmp(ours, theirs);
        if (by_digest == 0 || (done && (order ? order : by_digest) < 0)) {
            changes->unchanged++;
            return by_digest == 0 ? add_executables(self, id, entry) : AUTOTUNE_OK;
        }
        if (done)
            TRY(db_delete_entry(self, id));
        replaces |= done;
    }
    ++*(replaces ? &changes->replaced : &changes->added);
    return add_entry(join, entry);
}

static autotune_status join_entry(joining *self, const char *table, json_t *entry) {
    (void)table;
    json_t *ids = NULL;
    TRY(learn_key(self, entry));
    TRY(rivals_of(self, entry, &ids));
    json_t *rivals = json_array();
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < json_array_size(ids) && status == AUTOTUNE_OK; i++) {
        json_t *rival = NULL; /* stays so for one that has been replaced */
        status = db_get_entry(self->into, json_integer_value(json_array_get(ids, i)), &rival);
        if (rival && json_array_append_new(rivals, rival) != 0)
            status = OUT_OF_MEMORY("an entry");
    }
    if (status == AUTOTUNE_OK)
        status = contest(self, entry, rivals);
    json_decref(rivals);
    return status;
}

/* Adding the counts up would count the same misses again at each merge. */
static autotune_status join_miss(joining *join, const char *table, json_t *miss) {
    db *self = join->into;
    db_changes *changes = join->changes;
    json_t *known = NULL;
    TRY(sql_row(self, "SELECT 1 FROM misses WHERE key = :key", json_incref(miss), &known));
    bool is_new = !known;
    json_decref(known);
    changes->added += is_new;
    if (is_new)
        return sql_insert(self, table, json_incref(miss));
    TRY(sql_run(self,
                "UPDATE misses SET count = max(count, :count), last_seen = max(last_seen, "
                ":last_seen) WHERE key = :key AND (count < :count OR last_seen < :last_seen)",
                json_incref(miss), NULL));
    ++*(sqlite3_changes(self->handle) ? &changes->replaced : &changes->unchanged);
    return AUTOTUNE_OK;
}

static autotune_status join_by_digest(joining *join, const char *table, json_t *record) {
    db *self = join->into;
    db_changes *changes = join->changes;
    char digest[HASH_TEXT_SIZE];
    char sql[96];
    json_t *known = NULL;
    TRY(digest_of(record, digest));
    snprintf(sql, sizeof sql, "SELECT 1 FROM %s WHERE digest = :digest", table);
    TRY(sql_row(self, sql, json_pack("{ss}", "digest", digest), &known));
    bool is_new = !known;
    json_decref(known);
    ++*(is_new ? &changes->added : &changes->unchanged);
    if (!is_new)
        return AUTOTUNE_OK;
    return sql_insert(self, table,
                      json_put(json_shallow_copy(record), "digest", json_string(digest)));
}

static autotune_status join_tables(joining *self, const json_t *archive) {
    static const struct {
        const char *name;
        autotune_status (*join)(joining *self, const char *table, json_t *record);
    } tables[] = {{"entries", join_entry},
                  {"misses", join_miss},
                  {"hints", join_by_digest},
                  {"measurements", join_by_digest}};
    for (size_t t = 0; t < sizeof tables / sizeof *tables; t++) {
        const json_t *records = json_object_get(archive, tables[t].name);
        for (size_t i = 0; i < json_array_size(records); i++) {
            sql_tell(self->into, "joining records", i, json_array_size(records));
            TRY(tables[t].join(self, tables[t].name, json_array_get(records, i)));
        }
    }
    return AUTOTUNE_OK;
}

autotune_status db_join(db *self, const json_t *archive, db_changes *changes) {
    *changes = (db_changes){0};
    TRY(archive_check(self, archive));
    TRY(sql_begin(self));
    joining join = {self, changes, json_object(), json_object()};
    autotune_status status = sql_end(self, join_tables(&join, archive));
    json_decref(join.keys);
    json_decref(join.rivals);
    return status;
}
