#include "cli/autotune-db/charts.h"

#include "cli/autotune-db/explanation.h"
#include "cli/autotune-db/html.h"

#include <math.h>

#define TEXT_CELL "td class=\"text\""
#define NUMBER_CELL(format) "<td class=\"number\">" format "</td>"
#define BEGIN_PLOT "<td class=\"plot\"><svg aria-hidden=\"true\">"
#define END_PLOT_AND_ROW "</svg></td></tr>\n"

static void draw_rule(FILE *out, const char *style, double percent) {
    fprintf(out, "<line class=\"%s\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"-4\" y2=\"22\"/>", style,
            percent, percent);
}

static void draw_dot(FILE *out, const char *style, double percent) {
    fprintf(out, "<circle class=\"%s\" cx=\"%.2f%%\" cy=\"9\" r=\"4\"/>", style, percent);
}

static void draw_bar(FILE *out, double from, double to) {
    fprintf(out, "<rect x=\"%.2f%%\" width=\"%.2f%%\" y=\"3\" height=\"12\" rx=\"2\"/>",
            fmin(from, to), fabs(to - from));
}

/* The last row of a table whose plots follow `columns` other columns. */
static void end_with_scale(FILE *out, int columns, axis scale, const char *unit) {
    double ticks[MOST_TICKS];
    double last = INFINITY;
    fprintf(out, "<tr><td colspan=\"%d\"></td>" BEGIN_PLOT, columns);
    for (size_t i = axis_ticks(scale, ticks); i-- > 0;) {
        double percent = axis_percent(scale, ticks[i]);
        if (last - percent < 22)
            continue;
        fprintf(out, "<text x=\"%.2f%%\" y=\"13\" text-anchor=\"%s\">%.4g%s</text>", percent,
                percent > 90 ? "end" : "middle", ticks[i], unit);
        last = percent;
    }
    fputs(END_PLOT_AND_ROW, out);
    html_end_table(out);
}

static double interval_end(const json_t *finalist, size_t end) {
    const json_t *known = json_array_get(json_object_get(finalist, "speedup_ci"), end);
    return json_is_number(known) ? json_number_value(known) : json_number_at(finalist, "speedup");
}

void chart_finalists(FILE *out, const json_t *entry) {
    const json_t *finalists = json_object_get(entry, "finalists");
    axis scale = {1, 1};
    if (json_array_size(finalists) == 0)
        return;
    for (size_t i = 0; i < 2 * json_array_size(finalists); i++)
        axis_include(&scale, interval_end(json_array_get(finalists, i / 2), i % 2));
    fputs("<h3>Finalists</h3>\n<p>Speedup over the baseline, with its 95% interval. The winner is "
          "in bold.</p>\n",
          out);
    html_begin_table(out, "Changes|>Speedup|>Interval|");
    for (size_t i = 0; i < json_array_size(finalists); i++) {
        const json_t *each = json_array_get(finalists, i);
        const json_t *config = json_object_get(each, "config");
        bool won = json_equal(config, json_object_get(entry, "config"));
        fprintf(out, "<tr%s><" TEXT_CELL ">", won ? " class=\"winner\"" : "");
        html_changes(out, entry, config);
        fprintf(out, "</td>" NUMBER_CELL("%.3fx") NUMBER_CELL("%.3f to %.3f") BEGIN_PLOT,
                json_number_at(each, "speedup"), interval_end(each, 0), interval_end(each, 1));
        draw_rule(out, "zero", axis_percent(scale, 1));
        fprintf(out, "<line class=\"range\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"9\" y2=\"9\"/>",
                axis_percent(scale, interval_end(each, 0)),
                axis_percent(scale, interval_end(each, 1)));
        draw_dot(out, won ? "winner" : "", axis_percent(scale, json_number_at(each, "speedup")));
        fputs(END_PLOT_AND_ROW, out);
    }
    end_with_scale(out, 3, scale, "x");
}

void chart_contributions(FILE *out, const json_t *entry) {
    const json_t *contributions = json_object_get(entry, "contributions");
    axis scale = {1, 1};
    if (json_array_size(contributions) == 0)
        return;
    for (size_t i = 0; i < json_array_size(contributions); i++)
        axis_include(&scale, json_number_at(json_array_get(contributions, i), "speedup"));
    fprintf(out,
            "<h3>What each knob gave</h3>\n<p>These leave %.3fx of the speedup to knobs that "
            "overlap or work together, and to noise.</p>\n",
            unexplained_speedup(entry));
    if (doubt_about_contributions(entry))
        html_element(out, "p class=\"warning\"", doubt_about_contributions(entry));
    html_begin_table(out, "Knob|From|To|Known from|>Gave|");
    for (size_t i = 0; i < json_array_size(contributions); i++) {
        const json_t *each = json_array_get(contributions, i);
        fputs("<tr>", out);
        html_element(out, TEXT_CELL, json_text_at(each, "knob"));
        html_element(out, TEXT_CELL, json_text_at(each, "from"));
        html_element(out, TEXT_CELL, json_text_at(each, "to"));
        html_element(out, "td class=\"prose\"", describe_basis(each));
        fprintf(out, NUMBER_CELL("%.3fx") BEGIN_PLOT, json_number_at(each, "speedup"));
        draw_rule(out, "zero", axis_percent(scale, 1));
        draw_bar(out, axis_percent(scale, 1), axis_percent(scale, json_number_at(each, "speedup")));
        fputs(END_PLOT_AND_ROW, out);
    }
    end_with_scale(out, 5, scale, "x");
}

static bool was_timed_with(const json_t *trial, const char *knob, const json_t *value) {
    return is_timed(trial) &&
           json_equal(json_object_get(json_object_get(trial, "config"), knob), value);
}

/* 0 if no trial with the value was timed. */
static double best_with(const json_t *trials, const char *knob, const json_t *value,
                        size_t *count) {
    axis times = {0};
    *count = 0;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        if (was_timed_with(json_array_get(trials, i), knob, value)) {
            axis_include(&times, json_number_at(json_array_get(trials, i), "step_ms"));
            ++*count;
        }
    }
    return times.low;
}

static size_t count_timed_values(const json_t *trials, const json_t *knob) {
    const json_t *values = json_object_get(knob, "values");
    size_t timed = 0;
    for (size_t v = 0, count = 0; v < json_array_size(values); v++)
        timed +=
            best_with(trials, json_text_at(knob, "name"), json_array_get(values, v), &count) > 0;
    return timed;
}

static void draw_knob(FILE *out, const json_t *entry, const json_t *knob, axis scale) {
    const json_t *trials = json_object_get(entry, "trials");
    const json_t *values = json_object_get(knob, "values");
    const char *name = json_text_at(knob, "name");
    bool first = true;
    for (size_t v = 0, count = 0; v < json_array_size(values); v++) {
        const json_t *value = json_array_get(values, v);
        double best_ms = best_with(trials, name, value, &count);
        if (count == 0)
            continue;
        bool won = json_equal(value, json_object_get(json_object_get(entry, "config"), name));
        fputs(won ? "<tr class=\"winner\">" : "<tr>", out);
        if (first) {
            fprintf(out, "<" TEXT_CELL " rowspan=\"%zu\">", count_timed_values(trials, knob));
            html_text(out, name);
            fputs("</td>", out);
        }
        first = false;
        html_element(out, TEXT_CELL, json_string_value(value));
        fprintf(out, NUMBER_CELL("%zu") NUMBER_CELL("%.4g") BEGIN_PLOT, count, best_ms);
        for (size_t i = 0; i < json_array_size(trials); i++) {
            const json_t *trial = json_array_get(trials, i);
            if (was_timed_with(trial, name, value))
                draw_dot(out, json_text_is(trial, "status", "winner") ? "winner" : "trial",
                         axis_percent(scale, json_number_at(trial, "step_ms")));
        }
        fputs(END_PLOT_AND_ROW, out);
    }
}

void chart_knobs(FILE *out, const json_t *entry) {
    const json_t *trials = json_object_get(entry, "trials");
    const json_t *knobs = json_object_get(json_object_get(entry, "space"), "knobs");
    axis scale = {0};
    bool begun = false;
    for (size_t i = 0; i < json_array_size(trials); i++)
        if (is_timed(json_array_get(trials, i)))
            axis_include(&scale, json_number_at(json_array_get(trials, i), "step_ms"));
    for (size_t k = 0; k < json_array_size(knobs); k++) {
        if (count_timed_values(trials, json_array_get(knobs, k)) < 2)
            continue;
        if (!begun) {
            fputs("<h3>Each knob's values</h3>\n<p>The step time of every trial that had a value; "
                  "left is faster. Other knobs vary too.</p>\n",
                  out);
            html_begin_table(out, "Knob|Value|>Trials|>Best ms|");
        }
        begun = true;
        draw_knob(out, entry, json_array_get(knobs, k), scale);
    }
    if (begun)
        end_with_scale(out, 4, scale, " ms");
}

void chart_step_parts(FILE *out, const json_t *entry) {
    const json_t *parts = json_object_get(entry, "step_parts");
    const json_t *largest = json_array_get(parts, 0);
    bool untraced = json_text_is(largest, "kind", "op");
    fputs("<h3>Where the step's time goes</h3>\n", out);
    if (!largest) {
        fputs("<p>Unknown: the step was not traced, and has no parts that were timed.</p>\n", out);
        return;
    }
    fputs(untraced ? "<p>The step was not traced. These are its tuned ops, each in all its uses, "
                     "and not the whole of it.</p>\n"
                   : "<p>One traced step of the winner.</p>\n",
          out);
    html_begin_table(out, untraced ? "Op|>ms|>Of the step|" : "Kernel|>Launches|>ms|>Of the step|");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        double launches = json_number_at(part, "launches");
        double share = json_number_at(part, "share");
        fputs("<tr>", out);
        html_element(out, TEXT_CELL, json_text_at(part, "name"));
        if (!untraced)
            fprintf(out, launches > 0 ? NUMBER_CELL("%.0f") : NUMBER_CELL(""), launches);
        fprintf(out, NUMBER_CELL("%.4f") NUMBER_CELL("%.1f%%") BEGIN_PLOT,
                json_number_at(part, "ms"), 100 * share);
        draw_bar(out, 0, share > 0 ? 100 * share / json_number_at(largest, "share") : 0);
        fputs(END_PLOT_AND_ROW, out);
    }
    html_end_table(out);
}
