#include "cli/autotune-db/comparison.h"

#include "base/error.h"
#include "base/log.h"
#include "profiler/runs.h"

static bool is_run_of(const json_t *record, const char *label, const json_t *workload) {
    return json_text_is(record, "label", label) &&
           json_text_is(record, "signature", json_text_at(workload, "signature")) &&
           json_text_is(record, "device", json_text_at(workload, "device"));
}

static json_t *find_run(const json_t *records, const char *label, const json_t *workload) {
    for (size_t i = 0; i < json_array_size(records); i++)
        if (is_run_of(json_array_get(records, i), label, workload))
            return json_array_get(records, i);
    return NULL;
}

json_t *list_labels(const json_t *measurements) {
    json_t *labels = json_array();
    for (size_t i = json_array_size(measurements); labels && i-- > 0;) {
        const json_t *run = json_array_get(measurements, i);
        json_t *runs = json_object_get(find_run(labels, json_text_at(run, "label"), run), "runs");
        if (runs)
            json_integer_set(runs, json_integer_value(runs) + 1);
        else
            labels =
                json_push(labels, json_pack("{ss si ss ss ss}", "label", json_text_at(run, "label"),
                                            "runs", 1, "created", json_text_at(run, "created"),
                                            "signature", json_text_at(run, "signature"), "device",
                                            json_text_at(run, "device")));
    }
    return labels;
}

typedef struct labelled_runs {
    const json_t *newest; /* NULL if there are none */
    run_group baseline, tuned;
} labelled_runs;

static autotune_status add_run(run_group *group, const json_t *run, const char *step) {
    const json_t *rounds = json_object_get(json_object_get(run, "rounds_ms"), step);
    size_t count = json_array_size(rounds);
    if (count == 0)
        return INVALID("a run of '%s' has no times", json_text_at(run, "label"));
    double *ms = calloc(count, sizeof *ms);
    if (!ms)
        return OUT_OF_MEMORY("a run");
    for (size_t i = 0; i < count; i++)
        ms[i] = json_number_value(json_array_get(rounds, i));
    runs_add(group, ms, count);
    free(ms);
    return AUTOTUNE_OK;
}

static autotune_status gather(const json_t *measurements, const char *label, const json_t *workload,
                              labelled_runs *runs) {
    *runs = (labelled_runs){0};
    for (size_t i = 0; i < json_array_size(measurements); i++) {
        const json_t *run = json_array_get(measurements, i);
        if (!is_run_of(run, label, workload))
            continue;
        if (runs->newest && !json_equal(json_object_get(run, "validators"),
                                        json_object_get(runs->newest, "validators")))
            LOG_WARNING("the runs of '%s' are of different versions; 'autotune-db prune --label' "
                        "clears a label for reuse",
                        label);
        runs->newest = run;
        TRY(add_run(&runs->baseline, run, "baseline"));
        TRY(add_run(&runs->tuned, run, "tuned"));
    }
    return AUTOTUNE_OK;
}

static json_t *percent(double ratio) {
    return json_from_number(100 * (ratio - 1));
}

static json_t *describe(const labelled_runs *runs, const labelled_runs *reference) {
    const json_t *newest = runs->newest;
    json_t *row = json_pack(
        "{ss sI so so sO sO sn sn sn sn ss}", "label", json_text_at(newest, "label"), "runs",
        (json_int_t)runs->tuned.count, "baseline_ms", json_from_number(runs_time(&runs->baseline)),
        "tuned_ms", json_from_number(runs_time(&runs->tuned)), "config",
        json_object_get(newest, "config"), "validators", json_object_get(newest, "validators"),
        "change_percent", "change_ci", "spread_assumed", "runs_to_settle", "verdict", "reference");
    if (runs == reference)
        return row;
    run_change change = runs_compare(&reference->tuned, &runs->tuned);
    const char *verdict = change.high < 1 ? "faster" : "unclear";
    row = json_put(row, "change_percent", percent(change.ratio));
    row = json_put(row, "change_ci", json_pack("[oo]", percent(change.low), percent(change.high)));
    row = json_put(row, "spread_assumed", json_boolean(change.assumed));
    size_t more = change.low <= 1 && change.high >= 1
                      ? runs_to_settle(&reference->tuned, &runs->tuned, MOST_FURTHER_RUNS)
                      : 0;
    if (more)
        row = json_put(row, "runs_to_settle", json_integer((json_int_t)more));
    return json_put(row, "verdict", json_string(change.low > 1 ? "slower" : verdict));
}

static autotune_status add_workload(const json_t *measurements, const json_t *workload,
                                    const char *const *labels, size_t count, json_t *workloads) {
    json_t *rows = json_array();
    if (json_array_append_new(
            workloads, json_pack("{ss ss so}", "signature", json_text_at(workload, "signature"),
                                 "device", json_text_at(workload, "device"), "labels", rows)) != 0)
        return OUT_OF_MEMORY("the comparison");
    labelled_runs reference;
    labelled_runs other;
    for (size_t i = 0; i < count; i++) {
        labelled_runs *runs = i ? &other : &reference;
        TRY(gather(measurements, labels[i], workload, runs));
        if (!runs->newest)
            LOG_WARNING("'%s' has no run of %s on %s", labels[i],
                        json_text_at(workload, "signature"), json_text_at(workload, "device"));
        else if (json_array_append_new(rows, describe(runs, &reference)) != 0)
            return OUT_OF_MEMORY("the comparison");
    }
    if (json_array_size(rows) < 2)
        json_array_remove(workloads, json_array_size(workloads) - 1);
    return AUTOTUNE_OK;
}

/* `known` is from list_labels(). */
static autotune_status require_shared(const json_t *known, const char *first, const char *label) {
    bool exists = false;
    for (size_t i = 0; i < json_array_size(known); i++) {
        const json_t *each = json_array_get(known, i);
        exists |= json_text_is(each, "label", label);
        if (json_text_is(each, "label", label) && find_run(known, first, each))
            return AUTOTUNE_OK;
    }
    if (!exists)
        return INVALID("no measurement is labelled '%s'; 'autotune-db compare' lists them", label);
    return INVALID("'%s' and '%s' have no model and device in common; 'autotune-db compare' lists "
                   "what each has",
                   first, label);
}

autotune_status compare_labels(const json_t *measurements, const char *const *labels, size_t count,
                               json_t **workloads) {
    json_t *known = list_labels(measurements);
    json_t *made = json_array();
    autotune_status status = known && made ? AUTOTUNE_OK : OUT_OF_MEMORY("the comparison");
    for (size_t i = 0; i < count && status == AUTOTUNE_OK; i++)
        status = require_shared(known, labels[0], labels[i]);
    for (size_t i = json_array_size(known); i-- > 0 && status == AUTOTUNE_OK;)
        if (json_text_is(json_array_get(known, i), "label", labels[0]))
            status = add_workload(measurements, json_array_get(known, i), labels, count, made);
    *workloads = status == AUTOTUNE_OK ? json_incref(made) : NULL;
    json_decref(made);
    json_decref(known);
    return status;
}
