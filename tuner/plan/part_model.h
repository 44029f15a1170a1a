/* part_model.h - guesses what a part's untried values would cost. A value is a list of words with
 * colons between, and each word is taken to scale the time by a factor. A part's own samples set
 * its factors, starting from those of the parts whose names are most like its own. */
#ifndef TUNER_PLAN_PART_MODEL_H
#define TUNER_PLAN_PART_MODEL_H

#include "search/space.h"

enum { MOST_WORDS = 64 };
#define USUAL_PART_NOISE 0.04 /* in the logarithm of one sample */

typedef struct part_value {
    int index; /* among its knob's */
    uint64_t words;
    size_t sample_count;
    double cost; /* the logarithm of its time; INFINITY if that is unknown, or if it cannot run */
    bool is_out;
} part_value;

typedef struct part {
    size_t knob, place; /* among the space's knobs, and among its parts */
    part_value *values; /* the knob's first choice comes first */
    size_t count;
    size_t start, now; /* among those */
    int untimed;       /* rounds in a row */
    /* For each word. */
    double effects[MOST_WORDS], weights[MOST_WORDS];
    double rumours[MOST_WORDS]; /* from earlier searches */
} part;

/* Start from the first two members. */
typedef struct part_model {
    part *parts;
    size_t count;
    double *likeness; /* of each pair of parts */
    double noise;
    uint64_t leading; /* the words that values start with */
} part_model;

/* `winners` has the values that earlier searches gave to knobs, or is NULL. Close it in any case.
 */
autotune_status part_model_open(part_model *self, const autotune_space *space,
                                const json_t *winners);
void part_model_close(part_model *self);

/* After new samples. */
void part_model_fit(part_model *self);

/* The untried value with the best hope, if that is below `to_beat`; else the part's `count`. */
size_t part_model_suggest(const part_model *self, const part *of, double to_beat);

#endif
