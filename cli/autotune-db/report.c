/* report.c - autotune-db report */
#include "cli/autotune-db/selection.h"

#include "base/error.h"
#include "cli/autotune-db/charts.h"
#include "cli/autotune-db/destination.h"
#include "cli/autotune-db/explanation.h"
#include "cli/autotune-db/html.h"
#include "cli/autotune-db/staleness.h"
#include "cli/output.h"

enum { OWN_OUTPUT = OWN_AFTER_FILTERS, OWN_ALL };

/* A budget may end before the first timing. */
static bool was_timed(const json_t *entry) {
    return is_finished(entry) && json_number_at(entry, "best_ms") > 0;
}

static void write_contents(FILE *out, const json_t *entries) {
    html_begin_table(out, ">Entry|Signature|Device|>Speedup|>Step ms|Stale");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        double id = json_number_at(entry, "id");
        char names[128];
        fprintf(out,
                "<tr><td class=\"number\">%.0f</td><td class=\"text\"><a href=\"#entry-%.0f\">", id,
                id);
        html_text(out, json_text_at(entry, "signature"));
        fputs("</a></td>", out);
        html_element(out, "td class=\"text\"", json_text_at(entry, "device"));
        if (was_timed(entry))
            fprintf(out, "<td class=\"number\">%.2fx</td><td class=\"number\">%.4g</td>",
                    json_number_at(entry, "speedup"), json_number_at(entry, "best_ms"));
        else
            html_element(out, "td class=\"number\" colspan=\"2\"",
                         is_finished(entry) ? "not timed" : "unfinished");
        html_element(out, "td class=\"warning\"", stale_names(entry, names, sizeof names));
        fputs("</tr>\n", out);
    }
    html_end_table(out);
}

static void write_warnings(FILE *out, const json_t *entry) {
    const char *name = NULL;
    json_t *current = NULL;
    json_object_foreach(json_object_get(entry, "stale"), name, current) {
        fputs("<p class=\"warning\">Stale: ", out);
        html_text(out, name);
        fputs(" was ", out);
        html_element(out, "code", json_text_at(json_object_get(entry, "validators"), name));
        fputs(", and is now ", out);
        html_element(out, "code", json_string_value(current));
        fputs(".</p>\n", out);
    }
    if (*json_text_at(entry, "check_note")) {
        fputs("<p class=\"warning\">The check was weak: ", out);
        html_text(out, json_text_at(entry, "check_note"));
        fputs("</p>\n", out);
    }
    if (json_text_is(entry, "check", "off"))
        fputs("<p class=\"warning\">The check was off.</p>\n", out);
    if (!is_finished(entry))
        fputs("<p class=\"warning\">This search is unfinished.</p>\n", out);
    else if (!json_is_true(json_object_get(entry, "complete")))
        fputs("<p>The budget ran out first; a larger one will go on from here.</p>\n", out);
}

static void write_verdict(FILE *out, const json_t *entry) {
    const json_t *interval = json_object_get(entry, "speedup_ci");
    double speedup = json_number_at(entry, "speedup");
    fputs("<div class=\"figures\">", out);
    if (speedup == 1)
        fputs("<div><b>A tie</b>nothing was clearly faster</div>", out);
    else
        fprintf(out, "<div><b>%.3fx</b>95%% interval: %.3f to %.3f</div>", speedup,
                json_number_value(json_array_get(interval, 0)),
                json_number_value(json_array_get(interval, 1)));
    char took[32];
    fprintf(out, "<div><b>%.4g ms</b>a step, from %.4g ms</div><div><b>%zu trials</b>in %s</div>",
            json_number_at(entry, "best_ms"), json_number_at(entry, "baseline_ms"),
            json_array_size(json_object_get(entry, "trials")),
            describe_seconds(json_number_at(entry, "search_s"), took, sizeof took));
    if (speedup > 1)
        fprintf(out, "<div><b>%.0f steps</b>pay for the search</div>",
                json_number_at(entry, "break_even_steps"));
    fputs("</div>\n<p>Winner: ", out);
    html_changes(out, entry, json_object_get(entry, "config"));
    fputs("</p>\n", out);
}

static void write_rejections(FILE *out, const json_t *entry) {
    const json_t *trials = json_object_get(entry, "trials");
    bool any = false;
    fputs("<h3>Rejections</h3>\n", out);
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        if (!is_rejected(trial))
            continue;
        if (!any)
            html_begin_table(out, ">Trial|Status|Changes|Reason");
        any = true;
        fprintf(out, "<tr><td class=\"number\">%.0f</td>", json_number_at(trial, "number"));
        html_element(out, "td class=\"warning\"", json_text_at(trial, "status"));
        fputs("<td class=\"text\">", out);
        html_changes(out, entry, json_object_get(trial, "config"));
        fputs("</td>", out);
        html_element(out, "td class=\"text\"", json_text_at(trial, "reason"));
        fputs("</tr>\n", out);
    }
    if (any)
        html_end_table(out);
    else
        fputs("<p>None.</p>\n", out);
}

static void write_entry(FILE *out, const json_t *entry) {
    double id = json_number_at(entry, "id");
    fprintf(out, "<section id=\"entry-%.0f\">\n", id);
    html_element(out, "h2", json_text_at(entry, "signature"));
    fprintf(out, "\n<p>Entry %.0f, from ", id);
    html_text(out, json_text_at(entry, "created"));
    fputs(", on ", out);
    html_text(out, json_text_at(entry, "device"));
    fputs("</p>\n", out);
    write_warnings(out, entry);
    if (was_timed(entry))
        write_verdict(out, entry);
    chart_progress(out, entry);
    chart_finalists(out, entry);
    chart_contributions(out, entry);
    chart_knobs(out, entry);
    chart_step_parts(out, entry);
    write_rejections(out, entry);
    fputs("</section>\n", out);
}

static void write_page(FILE *out, const json_t *entries, size_t hidden) {
    html_begin_page(out);
    if (json_array_size(entries) == 0)
        fputs("<p>There are no entries to show.</p>\n", out);
    if (json_array_size(entries) > 1)
        write_contents(out, entries);
    if (hidden)
        fprintf(out, "<p><code>--all</code> adds %zu single ops and unfinished searches.</p>\n",
                hidden);
    for (size_t i = 0; i < json_array_size(entries); i++)
        write_entry(out, json_array_get(entries, i));
    html_end_page(out);
}

static autotune_status write_report(FILE *out, const cache_view *cache, const arguments *given) {
    json_t *entries = NULL;
    TRY(select_entries(cache, given, &entries));
    size_t hidden = given->operand || given->own[OWN_ALL].text ? 0 : keep_answers(entries);
    autotune_status status = explain_entries(cache, entries, true);
    if (status == AUTOTUNE_OK && given->flags[FLAG_JSON].text)
        status = write_json(out, entries);
    else if (status == AUTOTUNE_OK)
        write_page(out, entries, hidden);
    json_decref(entries);
    return status;
}

static autotune_status show(const cache_view *cache, const arguments *given) {
    return deliver(given->own[OWN_OUTPUT].text, write_report, cache, given);
}

static autotune_status run(const arguments *given) {
    return cache_show(given, show);
}

const command report_command = {
    .name = "report",
    .operand = "[ID]",
    .summary = "write the searches as one HTML page",
    .details = "Writes a page that needs no other file and runs no script. For each entry, or the\n"
               "one with the ID, it has the search's progress, the finalists, each knob's effect,\n"
               "where the step's time goes, and the rejections. --json gives the data behind it.",
    .example = "report --model mlp --output report.html",
    .own = {FILTER_FLAGS,
            [OWN_OUTPUT] = {"--output", "FILE", "where to write (default: stdout)", TEXT},
            [OWN_ALL] = {"--all", "", "also show single ops and unfinished searches", SWITCH}},
    .validate = cache_validate_id,
    .run = run,
};
