/* compare.c - autotune-db compare */
#include "cli/autotune-db/selection.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/autotune-db/comparison.h"
#include "cli/output.h"

#include <math.h>
#include <string.h>

enum { OWN_FAIL_ABOVE = OWN_AFTER_FILTERS };

#define UNCLEAR AUTOTUNE_ERROR_WORKLOAD

/* INFINITY if there is none. */
static autotune_status read_limit(const arguments *given, double *percent) {
    const char *text = given->own[OWN_FAIL_ABOVE].text;
    char number[64];
    *percent = INFINITY;
    if (!text)
        return AUTOTUNE_OK;
    size_t length = strlen(text);
    snprintf(number, sizeof number, "%.*s", (int)(length - (text[length - 1] == '%')), text);
    return length < sizeof number && text_to_real(number, percent) && *percent >= 0
               ? AUTOTUNE_OK
               : INVALID("--fail-above takes a percentage of 0 or more, not '%s'", text);
}

static autotune_status print_labels(const json_t *labels) {
    table list = {.headings =
                      (const char *[]){"LABEL", ">RUNS", "LAST", "SIGNATURE", "DEVICE", NULL}};
    for (size_t i = 0; i < json_array_size(labels); i++) {
        const json_t *label = json_array_get(labels, i);
        table_add(&list, "%s", json_text_at(label, "label"));
        table_add(&list, "%.0f", json_number_at(label, "runs"));
        table_add(&list, "%s", json_text_at(label, "created"));
        table_add(&list, "%s", json_text_at(label, "signature"));
        table_add(&list, "%s", json_text_at(label, "device"));
    }
    return table_finish(&list);
}

static autotune_status show_labels(const arguments *given, const json_t *measurements) {
    json_t *labels = list_labels(measurements);
    if (given->flags[FLAG_JSON].text || !labels)
        return print_new_json(labels);
    autotune_status status = json_array_size(labels) ? print_labels(labels) : AUTOTUNE_OK;
    if (json_array_size(labels) == 0)
        log_line(LOG_INFO, "there are no measurements; 'autotune bench --label' makes them");
    json_decref(labels);
    return status;
}

static void print_differences(const json_t *first, const json_t *other) {
    const char *label = json_text_at(other, "label");
    const json_t *before = json_object_get(first, "validators");
    json_t *after = json_object_get(other, "validators");
    const char *name = NULL;
    json_t *version = NULL;
    json_object_foreach(after, name, version) {
        if (!json_equal(version, json_object_get(before, name)))
            print_field("differs", "%s has %s '%s', for '%s'", label, name,
                        json_text_at(after, name), json_text_at(before, name));
    }
    char changes[160];
    if (!json_equal(json_object_get(other, "config"), json_object_get(first, "config")))
        print_field("differs", "%s runs %s", label,
                    describe_changes(json_object_get(other, "config"),
                                     json_object_get(first, "config"), changes, sizeof changes));
}

static autotune_status print_workload(const json_t *workload) {
    const json_t *rows = json_object_get(workload, "labels");
    print_field("model", "%s", json_text_at(workload, "signature"));
    print_field("device", "%s", json_text_at(workload, "device"));
    for (size_t i = 1; i < json_array_size(rows); i++)
        print_differences(json_array_get(rows, 0), json_array_get(rows, i));
    table list = {.headings = (const char *[]){"LABEL", ">RUNS", ">UNTUNED MS", ">TUNED MS",
                                               ">CHANGE", ">95% INTERVAL", "VERDICT", NULL}};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const json_t *interval = json_object_get(row, "change_ci");
        table_add(&list, "%s", json_text_at(row, "label"));
        table_add(&list, "%.0f", json_number_at(row, "runs"));
        table_add(&list, "%.4g", json_number_at(row, "baseline_ms"));
        table_add(&list, "%.4g", json_number_at(row, "tuned_ms"));
        table_add(&list, i ? "%+.1f%%" : "-", json_number_at(row, "change_percent"));
        table_add(&list, i ? "%+.1f%% to %+.1f%%" : "-",
                  json_number_value(json_array_get(interval, 0)),
                  json_number_value(json_array_get(interval, 1)));
        table_add(&list, "%s", json_text_at(row, "verdict"));
    }
    putchar('\n');
    return table_finish(&list);
}

typedef struct findings {
    kept_error slower, unclear; /* the first change over the limit that is no noise; that may be */
    bool assumed;
} findings;

static autotune_status doubt(const json_t *row, const char *change) {
    double more = json_number_at(row, "runs_to_settle");
    if (more == 0)
        return FAIL(UNCLEAR, "%s, but noise could explain that, even after %d more runs a label",
                    change, MOST_FURTHER_RUNS);
    return FAIL(UNCLEAR,
                "%s, but noise could explain that; about %.0f more run%s of each label "
                "would settle it",
                change, more, more == 1 ? "" : "s");
}

static void judge(const json_t *workload, double limit, findings *found) {
    const json_t *rows = json_object_get(workload, "labels");
    for (size_t i = 1; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        double percent = json_number_at(row, "change_percent");
        char change[ERROR_MESSAGE_SIZE / 2];
        found->assumed |= json_is_true(json_object_get(row, "spread_assumed"));
        if (percent <= limit)
            continue;
        snprintf(change, sizeof change, "%s is %.1f%% slower than %s on %s, which is over %g%%",
                 json_text_at(row, "label"), percent,
                 json_text_at(json_array_get(rows, 0), "label"),
                 json_text_at(workload, "signature"), limit);
        if (json_text_is(row, "verdict", "slower"))
            error_keep(&found->slower, INVALID("%s", change));
        else
            error_keep(&found->unclear, doubt(row, change));
    }
}

static autotune_status show_workloads(const arguments *given, json_t *workloads) {
    double limit = 0;
    findings found = {0};
    TRY(read_limit(given, &limit));
    for (size_t i = 0; i < json_array_size(workloads); i++) {
        if (!given->flags[FLAG_JSON].text) {
            fputs(i ? "\n" : "", stdout);
            TRY(print_workload(json_array_get(workloads, i)));
            fflush(stdout);
        }
        judge(json_array_get(workloads, i), limit, &found);
    }
    const kept_error *failure = found.slower.status ? &found.slower : &found.unclear;
    if (given->flags[FLAG_JSON].text)
        TRY(print_new_json(json_pack("{sb sO}", "passed", failure->status == AUTOTUNE_OK,
                                     "workloads", workloads)));
    if (found.assumed)
        log_line(LOG_INFO, "the spread between runs is assumed; two runs a label would measure it");
    return error_raise(failure);
}

static autotune_status show(const cache_view *cache, const arguments *given) {
    json_t *measurements = NULL;
    json_t *workloads = NULL;
    TRY(select_records(cache, given, db_list_measurements, &measurements));
    autotune_status status = given->operand ? compare_labels(measurements, given->operands,
                                                             given->operand_count, &workloads)
                                            : show_labels(given, measurements);
    if (workloads)
        status = show_workloads(given, workloads);
    json_decref(workloads);
    json_decref(measurements);
    return status;
}

static autotune_status validate(const arguments *given) {
    double limit = 0;
    if (given->operand_count == 1 || (!given->operand && given->own[OWN_FAIL_ABOVE].text))
        return INVALID("compare needs two or more labels; with none, it lists them");
    for (size_t i = 0; i < given->operand_count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(given->operands[i], given->operands[j]) == 0)
                return INVALID("the label '%s' is given twice", given->operands[i]);
    return read_limit(given, &limit);
}

static autotune_status run(const arguments *given) {
    return cache_show(given, show);
}

const command compare_command = {
    .name = "compare",
    .operand = "[LABEL...]",
    .summary = "set labelled measurements side by side",
    .details =
        "Compares the tuned step of each later label with that of the first, for each model\n"
        "and device that they share. 'autotune bench --label' makes the measurements; run it\n"
        "several times for each label. With no label, it lists them.",
    .example = "compare stable fix backout --fail-above 5",
    .own = {FILTER_FLAGS, [OWN_FAIL_ABOVE] =
                              {"--fail-above", "PERCENT",
                               "exit with 1 if a label is slower by more; 3 if that is unclear",
                               TEXT}},
    .validate = validate,
    .run = run,
    .unclear = UNCLEAR,
};
