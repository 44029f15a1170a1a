/* search_quality.c - how close a strategy gets to the optimum of recorded spaces.
 *
 * Usage: build/bench/search_quality [OPTION]... FILE.csv...
 *   --strategy NAME  --seeds N (20)  --first-seed N (0)  --trials N (200)  --each (a row a file)
 *   --noise SHARE    multiply each reading by log-normal noise
 *   --warm           give each file the others of its kernel as priors: KERNEL_DEVICE.csv
 *   --one-prior      the same, but one of those others for each seed, in turn
 *   --misled         give each file itself as a prior, with each time moved a third of the way down
 *
 * The score is the optimum's time over the best true time among the rows tried. "believed" takes
 * the true time of the row with the best reading instead, which differs only under noise. */
#include "base/array.h"
#include "cli/playback.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const size_t marks[] = {25, 50, 100, 200};
enum { MARKS = COUNT_OF(marks), LAST_CHOICES = 10 };

typedef struct experiment {
    const strategy_kind *kind;
    size_t seeds, first_seed, trials;
    double noise;
    bool warm, one_prior, misled, each;
    playback *files;
    size_t file_count;
} experiment;

/* Sums over runs. */
typedef struct tally {
    double runs, tried[MARKS], believed[MARKS];
    double stop_trials, stop_score; /* where a search with no set length would have stopped */
    double last_choices_ms, slowest_choice_ms;
} tally;

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static const char *name_of(const playback *space) {
    return basename(space->file.path);
}

static autotune_status add_shifted(const playback *space, strategy *chooser) {
    recording shifted = space->file;
    shifted.ms = calloc(shifted.row_count, sizeof *shifted.ms);
    if (!shifted.ms)
        return OUT_OF_MEMORY("a prior");
    for (size_t row = 0; row < shifted.row_count; row++)
        shifted.ms[row] = space->file.ms[(row + shifted.row_count / 3) % shifted.row_count];
    autotune_status status = playback_add_prior(space, &shifted, 0, chooser);
    free(shifted.ms);
    return status;
}

static bool is_sibling(const playback *space, const playback *other) {
    size_t kernel_length = strcspn(name_of(space), "_") + 1;
    return other != space && strncmp(name_of(other), name_of(space), kernel_length) == 0;
}

static autotune_status add_priors(const experiment *self, const playback *space, uint64_t seed,
                                  strategy *chooser) {
    if (self->misled)
        return add_shifted(space, chooser);
    size_t siblings = 0;
    for (size_t f = 0; f < self->file_count; f++)
        siblings += is_sibling(space, &self->files[f]);
    for (size_t f = 0, source = 0; siblings && f < self->file_count; f++) {
        if (!is_sibling(space, &self->files[f]))
            continue;
        if (self->warm || (self->one_prior && seed % siblings == source))
            TRY(playback_add_prior(space, &self->files[f].file, source, chooser));
        source++;
    }
    return AUTOTUNE_OK;
}

static autotune_status play(const experiment *self, const playback *space, strategy *chooser,
                            random_stream *noise, tally *sums) {
    double best = 0;
    double believed = 0;
    double best_reading = INFINITY;
    bool stopped = false;
    for (size_t trial = 1; trial <= self->trials; trial++) {
        size_t row = 0;
        double began = cpu_ms();
        TRY(playback_ask(space, chooser, self->trials, &row));
        double spent = cpu_ms() - began;
        if (trial + LAST_CHOICES > self->trials) {
            sums->last_choices_ms += spent / LAST_CHOICES;
            sums->slowest_choice_ms = fmax(sums->slowest_choice_ms, spent);
        }
        if (row != NO_POINT) {
            double reading = space->file.ms[row] * exp(self->noise * random_normal(noise));
            TRY(playback_tell(space, chooser, row, reading));
            best = fmax(best, space->optimum_ms / space->file.ms[row]);
            believed = reading < best_reading ? space->optimum_ms / space->file.ms[row] : believed;
            best_reading = fmin(best_reading, reading);
        }
        for (size_t m = 0; m < MARKS; m++) {
            sums->tried[m] += marks[m] == trial ? best : 0;
            sums->believed[m] += marks[m] == trial ? believed : 0;
        }
        if (!stopped && (trial == self->trials || strategy_has_stalled(chooser))) {
            stopped = true;
            sums->stop_trials += (double)trial;
            sums->stop_score += best;
        }
    }
    sums->runs++;
    return AUTOTUNE_OK;
}

static autotune_status run_once(const experiment *self, const playback *space, uint64_t seed,
                                tally *sums) {
    strategy chooser;
    random_stream noise = {~seed << 32};
    autotune_status status = strategy_open(&chooser, self->kind, space->space, seed);
    if (status == AUTOTUNE_OK)
        status = add_priors(self, space, seed, &chooser);
    if (status == AUTOTUNE_OK)
        status = play(self, space, &chooser, &noise, sums);
    strategy_close(&chooser);
    return status;
}

static void print_row(const experiment *self, const char *label, const double *scores,
                      const double *less, double runs) {
    printf("%-28s", label);
    for (size_t m = 0; m < MARKS && marks[m] <= self->trials; m++)
        printf(" %6.3f", (scores[m] - (less ? less[m] : 0)) / runs);
    putchar('\n');
}

static autotune_status run_all(const experiment *self) {
    tally sums = {0};
    printf("%-28s", "evaluations");
    for (size_t m = 0; m < MARKS && marks[m] <= self->trials; m++)
        printf(" %6zu", marks[m]);
    putchar('\n');
    for (size_t f = 0; f < self->file_count; f++) {
        tally before = sums;
        for (size_t seed = 0; seed < self->seeds; seed++)
            TRY(run_once(self, &self->files[f], self->first_seed + seed, &sums));
        if (self->each)
            print_row(self, name_of(&self->files[f]), sums.tried, before.tried,
                      (double)self->seeds);
    }
    print_row(self, self->kind->name, sums.tried, NULL, sums.runs);
    if (self->noise > 0)
        print_row(self, "believed", sums.believed, NULL, sums.runs);
    printf("stopping early: %.3f after %.0f trials\n", sums.stop_score / sums.runs,
           sums.stop_trials / sums.runs);
    printf("the last %d choices: %.2f ms of CPU time on average, %.2f at most\n", LAST_CHOICES,
           sums.last_choices_ms / sums.runs, sums.slowest_choice_ms);
    return AUTOTUNE_OK;
}

static autotune_status read_options(experiment *self, int argc, char **argv) {
    static const struct option options[] = {{"strategy", 1, NULL, 'k'},   {"seeds", 1, NULL, 's'},
                                            {"first-seed", 1, NULL, 'f'}, {"trials", 1, NULL, 't'},
                                            {"noise", 1, NULL, 'n'},      {"warm", 0, NULL, 'w'},
                                            {"misled", 0, NULL, 'm'},     {"each", 0, NULL, 'e'},
                                            {"one-prior", 0, NULL, 'o'},  {0}};
    const char *name = NULL;
    int letter = 0;
    while ((letter = getopt_long(argc, argv, "", options, NULL)) != -1 && letter != '?') {
        double number = optarg ? fmin(fmax(strtod(optarg, NULL), 0), 1e9) : 0;
        name = letter == 'k' ? optarg : name;
        self->seeds = letter == 's' ? (size_t)number : self->seeds;
        self->first_seed = letter == 'f' ? (size_t)number : self->first_seed;
        self->trials = letter == 't' ? (size_t)number : self->trials;
        self->noise = letter == 'n' ? number : self->noise;
        self->warm |= letter == 'w';
        self->misled |= letter == 'm';
        self->one_prior |= letter == 'o';
        self->each |= letter == 'e';
    }
    if (letter == '?' || optind == argc || self->seeds == 0 || self->trials == 0)
        return INVALID("usage: %s [OPTION]... FILE.csv...; its source lists the options", argv[0]);
    return strategy_find(name, &self->kind);
}

int main(int argc, char **argv) {
    experiment self = {.seeds = 20, .trials = 200, .files = calloc(argc, sizeof(playback))};
    autotune_status status = self.files ? read_options(&self, argc, argv) : OUT_OF_MEMORY("files");
    for (int i = optind; i < argc && status == AUTOTUNE_OK; i++)
        status = playback_open(&self.files[self.file_count++], argv[i]);
    if (status == AUTOTUNE_OK)
        status = run_all(&self);
    if (status != AUTOTUNE_OK)
        fprintf(stderr, "%s\n", autotune_last_error());
    for (size_t f = 0; f < self.file_count; f++)
        playback_close(&self.files[f]);
    free(self.files);
    return status != AUTOTUNE_OK;
}
