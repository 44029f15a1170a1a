/* inspect.c - autotune-db inspect */
#include "cli/autotune-db/selection.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/autotune-db/explanation.h"
#include "cli/autotune-db/staleness.h"
#include "cli/output.h"

#include <math.h>

enum { OWN_ALL = OWN_AFTER_FILTERS, OWN_MISSES, OWN_HINTS };

static void print_entry(const json_t *entry) {
    char text[1024];
    print_field("entry", "%.0f, from %s", json_number_at(entry, "id"),
                json_text_at(entry, "created"));
    print_field("signature", "%s", json_text_at(entry, "signature"));
    print_field("device", "%s", json_text_at(entry, "device"));
    print_field("baseline", "%s",
                json_format_pairs(json_object_get(entry, "baseline"), text, sizeof text));
    print_verdict(entry);
    if (is_finished(entry))
        print_field("search", "%.0f trials in %s, by the %s strategy, on the %s timer",
                    json_number_at(entry, "trials"),
                    describe_seconds(json_number_at(entry, "search_s"), text, sizeof text),
                    json_text_at(entry, "strategy"), json_text_at(entry, "timer"));
    else
        print_field("search", "unfinished after %.0f trials", json_number_at(entry, "trials"));
    double peak = json_number_at(entry, "peak_bytes") / (1 << 20);
    double limit = json_number_at(entry, "memory_limit_bytes") / (1 << 20);
    if (peak > 0)
        print_field("memory", limit > 0 ? "%.1f MiB, of a limit of %.1f MiB" : "%.1f MiB", peak,
                    limit);
    const char *label = "valid for";
    const char *name = NULL;
    json_t *version = NULL;
    json_object_foreach(json_object_get(entry, "validators"), name, version) {
        if (json_string_length(version) == 0)
            continue;
        print_field(label, "%s: %s", name, json_string_value(version));
        label = "";
    }
    label = "stale";
    json_object_foreach(json_object_get(entry, "stale"), name, version) {
        print_field(label, "%s is now '%s'", name, json_string_value(version));
        label = "";
    }
}

static autotune_status print_entries(const json_t *entries) {
    bool any_stale = false;
    for (size_t i = 0; i < json_array_size(entries); i++)
        any_stale |= is_stale(json_array_get(entries, i));
    table list = {.headings = (const char *[]){">ID", "SIGNATURE", ">SPEEDUP", ">STEP MS", "WINNER",
                                               "DEVICE", any_stale ? "STALE" : NULL, NULL}};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        char changes[80];
        double ms = is_finished(entry) ? json_number_at(entry, "best_ms") : 0;
        table_add(&list, "%.0f", json_number_at(entry, "id"));
        table_add(&list, "%s", json_text_at(entry, "signature"));
        table_add(&list, is_finished(entry) ? "%.2fx" : "-", json_number_at(entry, "speedup"));
        table_add(&list, ms > 0 ? "%.4g" : "-", ms);
        table_add(&list, is_finished(entry) ? "%s%s" : "(unfinished)",
                  describe_changes(json_object_get(entry, "config"),
                                   json_object_get(entry, "baseline"), changes, sizeof changes),
                  json_text_is(entry, "check", "weak") ? " (weak check)" : "");
        table_add(&list, "%s", json_text_at(entry, "device"));
        if (any_stale)
            table_add(&list, is_stale(entry) ? "%s" : "-",
                      stale_names(entry, changes, sizeof changes));
    }
    return table_finish(&list);
}

static autotune_status print_misses(const json_t *misses) {
    table list = {.headings = (const char *[]){">MISSES", "LAST", "SIGNATURE", "DEVICE", NULL}};
    for (size_t i = 0; i < json_array_size(misses); i++) {
        const json_t *miss = json_array_get(misses, i);
        table_add(&list, "%.0f", json_number_at(miss, "count"));
        table_add(&list, "%s", json_text_at(miss, "last_seen"));
        table_add(&list, "%s", json_text_at(miss, "signature"));
        table_add(&list, "%s", json_text_at(miss, "device"));
    }
    return table_finish(&list);
}

static autotune_status print_hints(const json_t *hints) {
    table list = {.headings = (const char *[]){"FORMAT", ">RESULTS", "FOR", "DEVICE", NULL}};
    for (size_t i = 0; i < json_array_size(hints); i++) {
        const json_t *hint = json_array_get(hints, i);
        const json_t *knobs = json_object_get(hint, "knobs");
        const char *name = json_text_at(hint, *json_text_at(hint, "name") ? "name" : "signature");
        char names[64] = "";
        for (size_t k = 0; k < json_array_size(knobs) && k < 3; k++)
            text_append(names, sizeof names, "%s, ", json_string_value(json_array_get(knobs, k)));
        table_add(&list, "%s", json_text_at(hint, "format"));
        table_add(&list, "%.0f", json_number_at(hint, "results"));
        if (*name)
            table_add(&list, "%s", name);
        else
            table_add(&list, "%s%zu knobs in all", names, json_array_size(knobs));
        table_add(&list, *json_text_at(hint, "device") ? "%s" : "-", json_text_at(hint, "device"));
    }
    return table_finish(&list);
}

static autotune_status show_list(const cache_view *cache, const arguments *given) {
    bool misses = given->own[OWN_MISSES].text;
    bool entries = !misses && !given->own[OWN_HINTS].text;
    record_lister *other = misses ? db_list_misses : db_list_hints;
    json_t *rows = NULL;
    TRY(select_records(cache, given, entries ? db_list_entries : other, &rows));
    size_t hidden = entries && !given->own[OWN_ALL].text ? keep_answers(rows) : 0;
    autotune_status status = entries ? mark_stale(cache, rows) : AUTOTUNE_OK;
    if (status == AUTOTUNE_OK && given->flags[FLAG_JSON].text)
        status = print_json(rows);
    else if (status == AUTOTUNE_OK && json_array_size(rows))
        status = entries ? print_entries(rows) : (misses ? print_misses : print_hints)(rows);
    fflush(stdout);
    if (json_array_size(rows) == 0)
        log_line(LOG_INFO, "%s %s", cache->path,
                 cache->file ? "has none to list" : "holds no cache yet");
    if (hidden && !given->flags[FLAG_JSON].text)
        log_line(LOG_INFO, "--all lists %zu more: single ops and unfinished searches", hidden);
    json_decref(rows);
    return status;
}

static autotune_status print_contributions(const json_t *entry) {
    const json_t *contributions = json_object_get(entry, "contributions");
    if (json_array_size(contributions) == 0)
        return AUTOTUNE_OK;
    table list = {.headings = (const char *[]){">GAVE", "KNOB", "CHANGE", "KNOWN FROM", NULL}};
    double by_parts = 1;
    for (size_t i = 0; i < json_array_size(contributions); i++) {
        const json_t *each = json_array_get(contributions, i);
        if (json_text_is(each, "basis", "part")) {
            by_parts *= json_number_at(each, "speedup");
            continue;
        }
        table_add(&list, "%.3fx", json_number_at(each, "speedup"));
        table_add(&list, "%s", json_text_at(each, "knob"));
        table_add(&list, "%s to %s", json_text_at(each, "from"), json_text_at(each, "to"));
        table_add(&list, "%s", describe_basis(each));
    }
    if (by_parts != 1) {
        table_add(&list, "%.3fx", by_parts);
        table_add(&list, "(the parts)");
        table_add(&list, "as below");
        table_add(&list, "their own times inside the step");
    }
    if (fabs(unexplained_speedup(entry) - 1) >= 5e-4) {
        table_add(&list, "%.3fx", unexplained_speedup(entry));
        table_add(&list, "(the rest)");
        table_add(&list, "-");
        table_add(&list, "knobs that overlap or work together, and noise");
    }
    putchar('\n');
    TRY(table_finish(&list));
    if (doubt_about_contributions(entry))
        puts(doubt_about_contributions(entry));
    return AUTOTUNE_OK;
}

static autotune_status print_parts_gain(const json_t *entry) {
    const json_t *gain = json_object_get(entry, "over_switches");
    const json_t *choices = json_object_get(gain, "choices");
    char switches[256];
    if (!gain)
        return AUTOTUNE_OK;
    describe_changes(json_object_get(gain, "switches"), json_object_get(entry, "baseline"),
                     switches, sizeof switches);
    text_make_printable(switches);
    printf("\n%.3fx over every switch on: %s\n", json_number_at(gain, "speedup"), switches);
    if (json_array_size(choices) == 0)
        return AUTOTUNE_OK;
    table list = {.headings = (const char *[]){">GAVE", "KNOB", "CHOICE", NULL}};
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const json_t *each = json_array_get(choices, i);
        table_add(&list, "%.4fx", json_number_at(each, "speedup"));
        table_add(&list, "%s", json_text_at(each, "knob"));
        table_add(&list, "%s", json_text_at(each, "to"));
    }
    return table_finish(&list);
}

static autotune_status print_parts(const json_t *parts) {
    if (json_array_size(parts) == 0)
        return AUTOTUNE_OK;
    bool untraced = json_text_is(json_array_get(parts, 0), "kind", "op");
    static const char *const traced[] = {">MS", ">OF STEP", ">LAUNCHES", "KERNEL", NULL};
    static const char *const ops[] = {">MS", ">OF STEP", "OP, IN ALL ITS USES", NULL};
    table list = {.headings = untraced ? ops : traced};
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        double launches = json_number_at(part, "launches");
        table_add(&list, "%.4f", json_number_at(part, "ms"));
        table_add(&list, "%.1f%%", 100 * json_number_at(part, "share"));
        if (!untraced)
            table_add(&list, launches > 0 ? "%.0f" : "-", launches);
        table_add(&list, "%s", json_text_at(part, "name"));
    }
    putchar('\n');
    return table_finish(&list);
}

static autotune_status print_live_run(const json_t *entry) {
    const json_t *events = json_object_get(json_object_get(entry, "live"), "events");
    if (!events)
        return AUTOTUNE_OK;
    table list = {.headings = (const char *[]){">STEP", "LIVE RUN", ">STEP MS", "WHAT", NULL}};
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        char words[ERROR_MESSAGE_SIZE];
        double ms = json_number_at(event, "ms");
        table_add(&list, "%.0f", json_number_at(event, "step"));
        table_add(&list, "%s", json_text_at(event, "event"));
        table_add(&list, ms > 0 ? "%.4g" : "-", ms);
        table_add(&list, "%s", describe_event(entry, event, words, sizeof words));
    }
    putchar('\n');
    return table_finish(&list);
}

static autotune_status print_explained(const json_t *entry) {
    print_entry(entry);
    TRY(print_contributions(entry));
    TRY(print_parts_gain(entry));
    TRY(print_parts(json_object_get(entry, "step_parts")));
    return print_live_run(entry);
}

static autotune_status show_entry(const cache_view *cache, const arguments *given) {
    json_t *entries = NULL;
    TRY(select_entries(cache, given, &entries));
    const json_t *entry = json_array_get(entries, 0);
    autotune_status status = mark_stale(cache, entries);
    if (status == AUTOTUNE_OK)
        status = explain_entries(cache, entries, false);
    if (status == AUTOTUNE_OK)
        status = given->flags[FLAG_JSON].text ? print_json(entry) : print_explained(entry);
    json_decref(entries);
    return status;
}

static autotune_status validate(const arguments *given) {
    bool misses = given->own[OWN_MISSES].text;
    bool hints = given->own[OWN_HINTS].text;
    if (given->operand && (misses || hints))
        return INVALID("%s takes no ID", misses ? "--misses" : "--hints");
    if (misses && hints)
        return INVALID("give --misses or --hints, not both");
    return cache_validate_id(given);
}

static autotune_status run(const arguments *given) {
    return cache_show(given, given->operand ? show_entry : show_list);
}

const command inspect_command = {
    .name = "inspect",
    .operand = "[ID]",
    .summary = "list the entries, or explain one",
    .details =
        "Lists the cache's entries, with the validators that make any stale. With an ID, it\n"
        "shows what won, by how much, what each knob gave, and where the step's time goes.",
    .example = "inspect 1",
    .validate = validate,
    .own = {FILTER_FLAGS,
            [OWN_ALL] = {"--all", "", "also list single ops and unfinished searches", SWITCH},
            [OWN_MISSES] = {"--misses", "", "list what AUTOTUNE_MODE=record found untuned", SWITCH},
            [OWN_HINTS] = {"--hints", "", "list what was imported from other tuners", SWITCH}},
    .run = run,
};
