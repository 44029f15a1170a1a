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

static bool spells(const json_t *written, const char *word) {
    return json_is_string(written) && json_key_spells(json_string_value(written), word);
}

static bool says(const json_t *object, const char *key, const char *word) {
    return spells(json_member(object, key), word);
}

/* 0 for anything but a unit of time. Kernel Tuner has written "miliseconds". */
static double milliseconds_in(const json_t *unit) {
    static const struct {
        double ms;
        const char *names[8];
    } units[] = {{1e3, {"s", "sec", "second", "seconds"}},
                 {1, {"ms", "msec", "millisecond", "milliseconds", "miliseconds"}},
                 {1e-3, {"us", "usec", "microsecond", "microseconds", "\u00B5s", "\u03BCs"}},
                 {1e-6, {"ns", "nsec", "nanosecond", "nanoseconds"}}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        for (const char *const *name = units[i].names; *name; name++)
            if (spells(unit, *name))
                return units[i].ms;
    return 0;
}

/* Leaves `unit_ms` alone if no unit is named. */
static autotune_status read_unit(const json_t *named, double *unit_ms) {
    if (!json_is_string(named) || spells(named, ""))
        return AUTOTUNE_OK;
    *unit_ms = milliseconds_in(named);
    return *unit_ms > 0 ? AUTOTUNE_OK
                        : INVALID("unknown unit of time '%.40s'", json_string_value(named));
}

/* The one named "time", or else the objective's if that is a time. */
static const json_t *find_time(const json_t *result) {
    const json_t *measurements = json_member(result, "measurements");
    const json_t *objectives = json_member(result, "objectives");
    const json_t *objective =
        json_is_array(objectives) ? json_array_get(objectives, 0) : objectives;
    const json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(measurements); i++) {
        const json_t *each = json_array_get(measurements, i);
        if (says(each, "name", "time"))
            return each;
        if (json_is_string(objective) && says(each, "name", json_string_value(objective)) &&
            milliseconds_in(json_member(each, "unit")) > 0)
            found = each;
    }
    return found;
}

/* With no unit for the file, the runs are in that of the result's other times. */
static autotune_status infer_unit(const json_t *result, double *unit_ms) {
    const json_t *measurements = json_member(result, "measurements");
    for (size_t i = 0; i < json_array_size(measurements); i++) {
        double its = milliseconds_in(json_member(json_array_get(measurements, i), "unit"));
        if (its > 0 && *unit_ms > 0 && its != *unit_ms)
            return INVALID("its measurements have several units of time, so that of 'runtimes' is "
                           "unclear; name it in metadata.timeunit");
        *unit_ms = its > 0 ? its : *unit_ms;
    }
    *unit_ms = *unit_ms > 0 ? *unit_ms : 1;
    return AUTOTUNE_OK;
}

/* A measurement, or else the mean of the runs. `unit_ms` is the file's, or 0. */
static autotune_status read_time(const json_t *result, double unit_ms, double *ms) {
    const json_t *measured = find_time(result);
    if (measured) {
        TRY(read_unit(json_member(measured, "unit"), &unit_ms));
        return foreign_read_time(json_member(measured, "value"), unit_ms > 0 ? unit_ms : 1, ms);
    }
    if (unit_ms == 0)
        TRY(infer_unit(result, &unit_ms));
    const json_t *runs = json_member(json_member(result, "times"), "runtimes");
    if (json_array_size(runs) == 0)
        return INVALID("it has neither 'runtimes' nor a measurement of its time");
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
    double unit_ms = 0;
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
