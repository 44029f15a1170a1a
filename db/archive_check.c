/* archive_check.c - holds an archive to the schema, before any of it is stored. */
#include "db/archive.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

#include <math.h>
#include <string.h>
#include <time.h>

static bool is_text(const json_t *value) {
    return json_is_string(value);
}

static bool is_whole(const json_t *value) {
    return json_is_integer(value);
}

static bool is_number(const json_t *value) {
    return json_is_number(value);
}

static bool is_boolean(const json_t *value) {
    return json_is_boolean(value);
}

static bool is_object(const json_t *value) {
    return json_is_object(value);
}

static bool is_duration(const json_t *value) {
    return json_number_value(value) > 0;
}

static bool is_state(const json_t *value) {
    return is_text(value) &&
           text_index((const char *[]){"done", "searching", NULL}, json_string_value(value)) >= 0;
}

/* Dates are compared as text, so only one spelling will do. */
static bool is_date(const json_t *value) {
    struct tm parts = {0};
    char again[DB_DATE_SIZE];
    return is_text(value) && strptime(json_string_value(value), DB_DATE_FORMAT, &parts) &&
           strftime(again, sizeof again, DB_DATE_FORMAT, &parts) &&
           strcmp(again, json_string_value(value)) == 0;
}

static bool is_list_of(const json_t *list, bool (*fits)(const json_t *item)) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!fits(json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

static bool is_object_of(const json_t *object, bool (*fits)(const json_t *member)) {
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach((json_t *)object, key, member) {
        if (!fits(member))
            return false;
    }
    return json_is_object(object);
}

static bool is_pairs(const json_t *value) {
    return is_object_of(value, is_text);
}

static bool is_names(const json_t *value) {
    return is_list_of(value, is_text);
}

static bool is_numbers(const json_t *value) {
    return is_list_of(value, is_number);
}

static bool is_interval(const json_t *value) {
    return is_numbers(value) && json_array_size(value) == 2;
}

static bool is_samples(const json_t *value) {
    return is_object_of(value, is_numbers);
}

static bool is_series(const json_t *value) {
    return is_list_of(value, is_duration) && json_array_size(value) > 0;
}

static bool is_rounds(const json_t *value) {
    return is_object_of(value, is_series) && json_object_get(value, "tuned") &&
           json_object_get(value, "baseline");
}

static bool is_finalist(const json_t *value) {
    return is_pairs(json_object_get(value, "config")) &&
           is_duration(json_object_get(value, "speedup"));
}

static bool is_finalists(const json_t *value) {
    return is_list_of(value, is_finalist);
}

static bool is_result(const json_t *value) {
    const json_t *ms = json_object_get(value, "ms");
    return is_pairs(json_object_get(value, "config")) && (json_is_null(ms) || is_duration(ms)) &&
           is_boolean(json_object_get(value, "failed"));
}

static bool is_results(const json_t *value) {
    return is_list_of(value, is_result);
}

static bool is_knob(const json_t *value) {
    const json_t *values = json_object_get(value, "values");
    return is_text(json_object_get(value, "name")) && is_names(values) && json_array_size(values);
}

static bool is_space(const json_t *value) {
    return is_list_of(json_object_get(value, "knobs"), is_knob);
}

typedef struct shape {
    const char *of; /* a column's name, or else its type */
    bool (*fits)(const json_t *value);
    const char *description;
} shape;

static const shape shapes[] = {
    {"state", is_state, "\"done\" or \"searching\""},
    {"created", is_date, "a date such as 2030-01-31T23:59:00Z"},
    {"last_seen", is_date, "a date such as 2030-01-31T23:59:00Z"},
    {"config", is_pairs, "an object of strings"},
    {"baseline", is_pairs, "an object of strings"},
    {"validators", is_pairs, "an object of strings"},
    {"space", is_space, "an object whose knobs each have a name and values"},
    {"speedup_ci", is_interval, "two numbers"},
    {"finalists", is_finalists, "a list, each with a config and a speedup"},
    {"samples_ms", is_samples, "an object of lists of numbers"},
    {"rounds_ms", is_rounds, "an object with lists of times above 0 for baseline and tuned"},
    {"knobs", is_names, "a list of strings"},
    {"results", is_results, "a list, each with config, ms and failed"},
    {"TEXT", is_text, "a string"},
    {"INTEGER", is_whole, "a whole number"},
    {"REAL", is_number, "a number"},
    {"BOOLEAN", is_boolean, "true or false"},
    {"JSON_TEXT", is_object, "an object"}};

/* Any date of RFC 3339's, as the cache writes it; or NULL. */
static json_t *in_utc(const char *text) {
    struct tm parts = {0};
    char date[DB_DATE_SIZE];
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    rest = rest && *rest && strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
    rest = rest ? strptime(rest + (*rest == '.' ? strspn(rest, ".0123456789") : 0), "%z", &parts)
                : NULL;
    if (!rest || *rest)
        return NULL;
    long offset = parts.tm_gmtoff;
    time_t moment = timegm(&parts) - offset;
    return strftime(date, sizeof date, DB_DATE_FORMAT, gmtime_r(&moment, &parts))
               ? json_string(date)
               : NULL;
}

/* Puts back what a tool that read and wrote the JSON may have spelt in its own way. */
static void respell(json_t *record, const json_t *column) {
    const char *name = json_text_at(column, "name");
    const json_t *value = json_object_get(record, name);
    double real = json_real_value(value);
    json_t *usual = NULL;
    if (json_is_real(value) && json_text_is(column, "type", "INTEGER") && real == floor(real) &&
        fabs(real) <= 0x1p53)
        usual = json_integer((json_int_t)real);
    else if ((strcmp(name, "created") == 0 || strcmp(name, "last_seen") == 0) && is_text(value))
        usual = in_utc(json_string_value(value));
    if (usual)
        json_object_set_new(record, name, usual);
}

static autotune_status check_column(const json_t *column, const json_t *value) {
    const char *name = json_text_at(column, "name");
    if (!value || (json_is_null(value) && json_integer_at(column, "required")))
        return INVALID("'%s' is missing", name);
    for (const shape *each = shapes; each < shapes + COUNT_OF(shapes); each++)
        if (strcmp(each->of, name) == 0 || json_text_is(column, "type", each->of))
            return json_is_null(value) || each->fits(value)
                       ? AUTOTUNE_OK
                       : INVALID("'%s' must be %s", name, each->description);
    return AUTOTUNE_OK;
}

static bool has_column(const json_t *columns, const char *name) {
    for (size_t i = 0; i < json_array_size(columns); i++)
        if (json_text_is(json_array_get(columns, i), "name", name))
            return true;
    return false;
}

/* `others` are the keys that are no columns. */
static autotune_status check_record(json_t *record, const json_t *columns,
                                    const char *const *others) {
    if (!json_is_object(record))
        return INVALID("it must be an object");
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(record, key, value) {
        if (!has_column(columns, key) && text_index(others, key) < 0)
            return INVALID("unknown key '%.100s'", key);
    }
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        respell(record, column);
        TRY(check_column(column, json_object_get(record, json_text_at(column, "name"))));
    }
    return AUTOTUNE_OK;
}

/* `schema` keeps each table's, once they have been asked for. */
static autotune_status list_columns(db *self, json_t *schema, const char *table, json_t **columns) {
    *columns = json_object_get(schema, table);
    if (*columns)
        return AUTOTUNE_OK;
    TRY(sql_run(self,
                "SELECT name, type, \"notnull\" OR pk AS required FROM pragma_table_info(:table) "
                "WHERE name NOT IN ('id', 'entry', 'digest')",
                json_pack("{ss}", "table", table), columns));
    return json_object_set_new(schema, table, *columns) == 0 ? AUTOTUNE_OK
                                                             : OUT_OF_MEMORY("the schema");
}

static autotune_status check_table(db *self, json_t *schema, const json_t *holder,
                                   const char *table);

static autotune_status check_entry(db *self, json_t *schema, const json_t *entry) {
    static const char *const verdict[] = {"baseline", "config", "best_ms", "speedup", "speedup_ci"};
    for (size_t i = 0; i < COUNT_OF(verdict); i++)
        if (json_text_is(entry, "state", "done") &&
            json_is_null(json_object_get(entry, verdict[i])))
            return INVALID("it is done, but '%s' is missing", verdict[i]);
    if (!is_names(json_object_get(entry, "executables")))
        return INVALID("'executables' must be a list of strings");
    TRY(check_table(self, schema, entry, "trials"));
    const json_t *trials = json_object_get(entry, "trials");
    for (size_t i = 1; i < json_array_size(trials); i++)
        if (json_integer_at(json_array_get(trials, i), "number") <=
            json_integer_at(json_array_get(trials, i - 1), "number"))
            return INVALID("trials[%zu]: 'number' must be above the one before", i);
    return AUTOTUNE_OK;
}

static autotune_status check_table(db *self, json_t *schema, const json_t *holder,
                                   const char *table) {
    static const char *const within_entries[] = {"trials", "executables", NULL};
    static const char *const none[] = {NULL};
    const json_t *records = json_object_get(holder, table);
    if (!json_is_array(records))
        return INVALID("'%s' must be a list", table);
    json_t *columns = NULL;
    TRY(list_columns(self, schema, table, &columns));
    bool entries = strcmp(table, "entries") == 0;
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < json_array_size(records) && status == AUTOTUNE_OK; i++) {
        json_t *record = json_array_get(records, i);
        if (entries)
            sql_tell(self, "checking entries", i, json_array_size(records));
        status = check_record(record, columns, entries ? within_entries : none);
        if (status == AUTOTUNE_OK && entries)
            status = check_entry(self, schema, record);
        if (status != AUTOTUNE_OK)
            status = FAIL_WITHIN(status, "%s[%zu]", table, i);
    }
    return status;
}

autotune_status archive_check(db *self, const json_t *archive) {
    static const char *const tables[] = {"entries", "misses", "hints", "measurements"};
    json_t *schema = json_object();
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < COUNT_OF(tables) && status == AUTOTUNE_OK; i++)
        status = check_table(self, schema, archive, tables[i]);
    json_decref(schema);
    return status;
}
