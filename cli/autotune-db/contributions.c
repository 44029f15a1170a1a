/* contributions.c - what each knob gave to a win. Two trials that differ in that knob alone show it
 * best. A search need not have run such a pair, and then a fit to all its trials stands in. */
#include "cli/autotune-db/explanation.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

/* The timed trials. A value is its place in its knob's list; an absent knob has its first. */
typedef struct trial_grid {
    const json_t *knobs;
    size_t width, count, most_values;
    size_t *values; /* a row for each trial, then the baseline's, then the winner's */
    size_t *baseline, *winner;
    double *log_ms;
    double *effects; /* on log_ms, of each value of each knob; NULL until it is needed */
} trial_grid;

static const json_t *values_of(const trial_grid *grid, size_t k) {
    return json_object_get(json_array_get(grid->knobs, k), "values");
}

static void fill_row(const trial_grid *grid, const json_t *config, size_t *row) {
    for (size_t k = 0; k < grid->width; k++) {
        const json_t *value =
            json_object_get(config, json_text_at(json_array_get(grid->knobs, k), "name"));
        for (size_t v = 0; v < json_array_size(values_of(grid, k)); v++)
            row[k] = json_equal(value, json_array_get(values_of(grid, k), v)) ? v : row[k];
    }
}

static autotune_status fill_grid(trial_grid *grid, const json_t *entry, const json_t *trials) {
    size_t room = json_array_size(trials) + 2;
    grid->knobs = json_object_get(json_object_get(entry, "space"), "knobs");
    grid->width = json_array_size(grid->knobs);
    grid->values = calloc(room * grid->width + 1, sizeof *grid->values);
    grid->log_ms = calloc(room, sizeof *grid->log_ms);
    if (!grid->values || !grid->log_ms)
        return OUT_OF_MEMORY("the trials");
    for (size_t k = 0; k < grid->width; k++)
        if (json_array_size(values_of(grid, k)) > grid->most_values)
            grid->most_values = json_array_size(values_of(grid, k));
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        /* A baseline that needs too much memory was timed all the same. */
        if (!is_timed(trial) && !(i == 0 && json_number_at(trial, "step_ms") > 0))
            continue;
        fill_row(grid, json_object_get(trial, "config"), grid->values + grid->count * grid->width);
        grid->log_ms[grid->count++] = log(json_number_at(trial, "step_ms"));
    }
    grid->baseline = grid->values + grid->count * grid->width;
    grid->winner = grid->baseline + grid->width;
    fill_row(grid, json_object_get(entry, "baseline"), grid->baseline);
    fill_row(grid, json_object_get(entry, "config"), grid->winner);
    return AUTOTUNE_OK;
}

/* In how many knobs, other than `k`, two rows differ. */
static size_t distance(const trial_grid *grid, const size_t *a, const size_t *b, size_t k) {
    size_t count = 0;
    for (size_t other = 0; other < grid->width; other++)
        count += other != k && a[other] != b[other];
    return count;
}

/* From the pairs nearest to the winner. False if there is no pair. */
static bool gain_in_pairs(const trial_grid *grid, size_t k, double *gain, size_t *nearest) {
    double sum = 0;
    size_t pairs = 0;
    *nearest = SIZE_MAX;
    for (size_t i = 0; i < grid->count; i++) {
        const size_t *with = grid->values + i * grid->width;
        size_t away = distance(grid, with, grid->winner, k);
        for (size_t j = 0; j < grid->count && with[k] == grid->winner[k] && away <= *nearest; j++) {
            const size_t *without = grid->values + j * grid->width;
            if (without[k] != grid->baseline[k] || distance(grid, with, without, k))
                continue;
            sum = (away < *nearest ? 0 : sum) + grid->log_ms[j] - grid->log_ms[i];
            pairs = (away < *nearest ? 0 : pairs) + 1;
            *nearest = away;
        }
    }
    *gain = pairs ? sum / (double)pairs : 0;
    return pairs > 0;
}

/* Moves one knob's effects to what is left unexplained, and returns the largest move. The slight
 * pull to 0 shares an effect evenly among knobs that never changed apart. */
static double refit_knob(trial_grid *grid, size_t k, double *unexplained, double *moves) {
    static const double pull = 0.05;
    double *effects = grid->effects + k * grid->most_values;
    double *weights = moves + grid->most_values;
    double largest = 0;
    for (size_t v = 0; v < grid->most_values; v++) {
        moves[v] = -pull * effects[v];
        weights[v] = pull;
    }
    for (size_t i = 0; i < grid->count; i++) {
        moves[grid->values[i * grid->width + k]] += unexplained[i];
        weights[grid->values[i * grid->width + k]]++;
    }
    for (size_t v = 0; v < grid->most_values; v++) {
        moves[v] /= weights[v];
        effects[v] += moves[v];
        largest = fmax(largest, fabs(moves[v]));
    }
    for (size_t i = 0; i < grid->count; i++)
        unexplained[i] -= moves[grid->values[i * grid->width + k]];
    return largest;
}

/* Least squares, for a time that is a product of one factor for each knob. */
static autotune_status fit_effects(trial_grid *grid) {
    enum { MOST_SWEEPS = 4000 };
    grid->effects = calloc(grid->width * grid->most_values + 1, sizeof *grid->effects);
    double *unexplained = calloc(grid->count + 2 * grid->most_values + 1, sizeof *unexplained);
    bool ready = grid->effects && unexplained;
    for (size_t i = 0; ready && i < grid->count; i++)
        unexplained[i] = grid->log_ms[i] - grid->log_ms[0];
    double moved = 1;
    for (size_t sweep = 0; ready && sweep < MOST_SWEEPS && moved > 1e-6; sweep++) {
        moved = 0;
        for (size_t k = 0; k < grid->width; k++)
            moved = fmax(moved, refit_knob(grid, k, unexplained, unexplained + grid->count));
    }
    free(unexplained);
    return ready ? AUTOTUNE_OK : OUT_OF_MEMORY("a fit");
}

static autotune_status append_contribution(const trial_grid *grid, size_t k, double speedup,
                                           const char *basis, json_t *list) {
    json_t *item =
        json_pack("{ss sO sO so ss}", "knob", json_text_at(json_array_get(grid->knobs, k), "name"),
                  "from", json_array_get(values_of(grid, k), grid->baseline[k]), "to",
                  json_array_get(values_of(grid, k), grid->winner[k]), "speedup",
                  json_from_number(speedup), "basis", basis);
    return json_array_append_new(list, item) == 0 ? AUTOTUNE_OK : OUT_OF_MEMORY("a contribution");
}

static autotune_status add_contribution(trial_grid *grid, size_t k, json_t *list) {
    double gain = 0;
    size_t nearest = 0;
    bool paired = gain_in_pairs(grid, k, &gain, &nearest);
    if (!paired && !grid->effects)
        TRY(fit_effects(grid));
    if (!paired)
        gain = grid->effects[k * grid->most_values + grid->baseline[k]] -
               grid->effects[k * grid->most_values + grid->winner[k]];
    const char *basis = nearest == 0 ? "undone" : "pair";
    return append_contribution(grid, k, exp(gain), paired ? basis : "fit", list);
}

/* A part has been timed by itself, so its gain is taken out of the trials that have its value. */
static autotune_status add_part(trial_grid *grid, size_t k, const json_t *finding, double best_ms,
                                json_t *list) {
    double speedup = 1 + part_saving_ms(finding) / best_ms;
    TRY(append_contribution(grid, k, speedup, "part", list));
    for (size_t i = 0; i < grid->count; i++) {
        size_t *value = &grid->values[i * grid->width + k];
        grid->log_ms[i] += *value == grid->winner[k] ? log(speedup) : 0;
        *value = *value == grid->winner[k] ? grid->baseline[k] : *value;
    }
    grid->winner[k] = grid->baseline[k];
    return AUTOTUNE_OK;
}

static int largest_first(const json_t *a, const json_t *b) {
    double gap = json_number_at(b, "speedup") - json_number_at(a, "speedup");
    return (gap > 0) - (gap < 0);
}

autotune_status explain_knobs(json_t *entry, const json_t *trials, const json_t *findings) {
    json_t *list = json_array();
    if (json_object_set_new(entry, "contributions", list) != 0)
        return OUT_OF_MEMORY("the contributions");
    if (!json_is_object(json_object_get(entry, "config")))
        return AUTOTUNE_OK;
    trial_grid grid = {0};
    autotune_status status = fill_grid(&grid, entry, trials);
    for (size_t k = 0; k < grid.width && status == AUTOTUNE_OK; k++) {
        const json_t *finding =
            json_object_get(findings, json_text_at(json_array_get(grid.knobs, k), "name"));
        if (finding && grid.winner[k] != grid.baseline[k])
            status = add_part(&grid, k, finding, json_number_at(entry, "best_ms"), list);
    }
    for (size_t k = 0; k < grid.width && status == AUTOTUNE_OK && grid.count > 1; k++)
        if (grid.winner[k] != grid.baseline[k])
            status = add_contribution(&grid, k, list);
    free(grid.values);
    free(grid.log_ms);
    free(grid.effects);
    TRY(status);
    return json_sort(list, largest_first) ? AUTOTUNE_OK : OUT_OF_MEMORY("the contributions");
}

const char *describe_basis(const json_t *contribution) {
    if (json_text_is(contribution, "basis", "part"))
        return "its own time inside the step";
    if (json_text_is(contribution, "basis", "undone"))
        return "the winner with this change undone";
    return json_text_is(contribution, "basis", "pair") ? "other trials that differ in this alone"
                                                       : "a fit to all trials, so an estimate";
}

const char *doubt_about_contributions(const json_t *entry) {
    static const double tolerable = 1.1;
    const json_t *interval = json_object_get(entry, "speedup_ci");
    const json_t *fastest = json_array_get(json_object_get(entry, "finalists"), 0);
    bool wide = json_number_value(json_array_get(interval, 1)) >
                tolerable * json_number_value(json_array_get(interval, 0));
    return wide || json_number_at(fastest, "speedup") > tolerable * json_number_at(entry, "speedup")
               ? "The timings were noisy, by over 10%, so these figures are rough."
               : NULL;
}

double unexplained_speedup(const json_t *entry) {
    const json_t *list = json_object_get(entry, "contributions");
    double rest = json_number_at(entry, "speedup");
    for (size_t i = 0; i < json_array_size(list); i++)
        rest /= json_number_at(json_array_get(list, i), "speedup");
    return rest;
}
