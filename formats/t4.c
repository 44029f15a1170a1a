/* t4.c - the T4 results format, which Kernel Tuner and KTT share. */
#include "formats/foreign.h"

#include "base/array.h"
#include "base/error.h"
#include "formats/json_file.h"

#include <math.h>
#include <string.h>

bool t4_is(const json_t *root) {
    return json_member(root, "results") != NULL;
}

/* Leaves `unit_ms` alone if no unit is named. Kernel Tuner writes "miliseconds". */
static autotune_status read_unit(const json_t *named, double *unit_ms) {
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1},    {"milliseconds", 1},    {"miliseconds", 1},
                 {"s", 1e3},   {"seconds", 1e3},       {"us", 1e-3},
                 {"ns", 1e-6}, {"microseconds", 1e-3}, {"nanoseconds", 1e-6}};
    if (json_string_length(named) == 0)
        return AUTOTUNE_OK;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcasecmp(units[i].name, json_string_value(named)) == 0) {
            *unit_ms = units[i].ms;
            return AUTOTUNE_OK;
        }
    }
    return INVALID("unknown unit of time '%.40s'", json_string_value(named));
}

static bool says(const json_t *object, const char *key, const char *word) {
    const char *text = json_string_value(json_member(object, key));
    if (!text)
        return false;
    text += strspn(text, " ");
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && !text[length + strspn(text + length, " ")];
}

/* The measurement named "time", or else the mean of the runs. */
static autotune_status read_time(const json_t *result, double unit_ms, double *ms) {
    const json_t *measurements = json_member(result, "measurements");
    for (size_t i = 0; i < json_array_size(measurements); i++) {
        const json_t *each = json_array_get(measurements, i);
        if (!says(each, "name", "time"))
            continue;
        TRY(read_unit(json_member(each, "unit"), &unit_ms));
        return foreign_read_time(json_member(each, "value"), unit_ms, ms);
    }
    const json_t *runs = json_member(json_member(result, "times"), "runtimes");
    if (json_array_size(runs) == 0)
        return INVALID("it has neither a measurement named 'time' nor 'runtimes'");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        TRY(foreign_read_time(json_array_get(runs, i), unit_ms, ms));
        sum += *ms;
    }
    *ms = sum / (double)json_array_size(runs);
    return AUTOTUNE_OK;
}

static autotune_status read_result(json_t *hint, const json_t *result, double unit_ms) {
    const json_t *correctness = json_member(result, "correctness");
    bool wrong = json_is_false(correctness) ||
                 (json_is_number(correctness) && json_number_value(correctness) == 0);
    bool invalid = json_member(result, "invalidity") && !says(result, "invalidity", "correct");
    double ms = INFINITY;
    if (!wrong && !invalid)
        TRY(read_time(result, unit_ms, &ms));
    return hint_add(hint, json_member(result, "configuration"), ms);
}

static autotune_status read_results(json_t *hint, const json_t *root) {
    const json_t *results = json_member(root, "results");
    double unit_ms = 1;
    TRY(read_unit(json_member(json_member(root, "metadata"), "timeunit"), &unit_ms));
    if (json_array_size(results) == 0)
        return INVALID("'results' must be a list with at least one result");
    for (size_t i = 0; i < json_array_size(results); i++) {
        autotune_status status = read_result(hint, json_array_get(results, i), unit_ms);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "results[%zu]", i);
    }
    return AUTOTUNE_OK;
}

autotune_status t4_read(const json_t *root, json_t **hint) {
    json_t *made = hint_new("t4", "", "", NULL);
    autotune_status status = made ? read_results(made, root) : OUT_OF_MEMORY("a hint");
    *hint = status == AUTOTUNE_OK ? json_incref(made) : NULL;
    json_decref(made);
    return status;
}
