/* chart_progress.c - each trial's time against when it ran, and the best so far. */
#include "cli/autotune-db/charts.h"

#include "cli/autotune-db/explanation.h"
#include "cli/autotune-db/html.h"
#include "cli/output.h"

#include <math.h>

enum {
    WIDTH = 960,
    HEIGHT = 280,
    LEFT = 80,
    RIGHT = 930,
    REJECTED_ROW = 12,
    TOP = 28,
    BOTTOM = 240
};

typedef struct frame {
    axis ms;
    double seconds;
} frame;

bool is_rejected(const json_t *trial) {
    return !is_timed(trial) && !json_text_is(trial, "status", "running") &&
           !json_text_is(trial, "status", "unfinished");
}

static double x_of(frame area, double seconds) {
    return LEFT + 8 + (RIGHT - LEFT - 8) * fmax(seconds, 0) / area.seconds;
}

static double y_of(frame area, double ms) {
    return BOTTOM - (BOTTOM - TOP) * axis_percent(area.ms, ms) / 100;
}

static void draw_axes(FILE *out, frame area) {
    double ticks[MOST_TICKS];
    for (size_t i = axis_ticks(area.ms, ticks); i-- > 0;) {
        double y = y_of(area, ticks[i]);
        fprintf(out,
                "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
                "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%.4g ms</text>\n",
                LEFT, y, RIGHT, LEFT - 6, y + 4, ticks[i]);
    }
    fprintf(out, "<path class=\"grid\" d=\"M%d %dV%dH%d\" fill=\"none\"/>\n", LEFT, TOP, BOTTOM,
            RIGHT);
    double step = round_step(area.seconds / MOST_TICKS);
    for (int i = 0; i <= MOST_TICKS && i * step <= area.seconds; i++)
        fprintf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g s</text>\n",
                x_of(area, i * step), BOTTOM + 20, i * step);
}

static void draw_best(FILE *out, frame area, const json_t *trials) {
    double best_ms = INFINITY;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        double ms = json_number_at(trial, "step_ms");
        if (!is_timed(trial) || ms >= best_ms)
            continue;
        fprintf(out, isinf(best_ms) ? "<path class=\"best\" d=\"M%.1f %.1f" : "H%.1fV%.1f",
                x_of(area, json_number_at(trial, "started_s")), y_of(area, ms));
        best_ms = ms;
    }
    if (!isinf(best_ms))
        fprintf(out, "H%d\"/>\n", RIGHT);
}

static void draw_trial(FILE *out, frame area, const json_t *entry, const json_t *trial) {
    double x = x_of(area, json_number_at(trial, "started_s"));
    double ms = json_number_at(trial, "step_ms");
    bool won = json_text_is(trial, "status", "winner");
    if (is_timed(trial))
        fprintf(out, "<circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%d\"><title>%.4g ms",
                won ? "winner" : "trial", x, y_of(area, ms), won ? 7 : 4, ms);
    else
        fprintf(out, "<path class=\"rejected\" d=\"M%.1f %dl8 8m0-8l-8 8\"><title>Rejected", x - 4,
                REJECTED_ROW - 4);
    char changes[200];
    fprintf(out, ", trial %.0f: ", json_number_at(trial, "number"));
    html_text(out, describe_changes(json_object_get(trial, "config"),
                                    json_object_get(entry, "baseline"), changes, sizeof changes));
    fprintf(out, "</title></%s>\n", is_timed(trial) ? "circle" : "path");
}

void chart_progress(FILE *out, const json_t *entry) {
    const json_t *trials = json_object_get(entry, "trials");
    frame area = {.seconds = fmax(json_number_at(entry, "search_s"), 1e-3)};
    bool any_rejected = false;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        axis_include(&area.ms, is_timed(trial) ? json_number_at(trial, "step_ms") : 0);
        area.seconds = fmax(area.seconds, json_number_at(trial, "started_s"));
        any_rejected |= is_rejected(trial);
    }
    fprintf(out,
            "<h3>Progress</h3>\n<p>Each trial's step time, by when it began. The line is the best "
            "so far, and the large dot won. The time after the last trial went to confirming.</p>\n"
            "<div class=\"scroll\"><svg class=\"progress\" viewBox=\"0 0 %d %d\" role=\"img\" "
            "aria-label=\"Step time of each trial over the search\">\n",
            WIDTH, HEIGHT);
    draw_axes(out, area);
    if (any_rejected)
        fprintf(out, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">rejected</text>\n", LEFT - 6,
                REJECTED_ROW + 4);
    draw_best(out, area, trials);
    for (size_t i = 0; i < json_array_size(trials); i++)
        if (is_timed(json_array_get(trials, i)) || is_rejected(json_array_get(trials, i)))
            draw_trial(out, area, entry, json_array_get(trials, i));
    fputs("</svg></div>\n", out);
}
