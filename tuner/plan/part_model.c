#include "tuner/plan/part_model.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SWEEPS = 4 };

/* In logarithms: how far a value's first word, or another, may move a time. */
static const double leading_reach = 0.2, later_reach = 0.04;
static const double optimism = 1.5;       /* standard errors */
static const double rumoured_gain = 0.05; /* of a word that won elsewhere */
static const double usual_loss = 0.015;   /* of a later word that nothing is known of */
static const double least_likeness = 0.02;

typedef struct dictionary {
    const char *words[MOST_WORDS];
    size_t count;
} dictionary;

/* Words beyond the dictionary's room count as its last. */
static uint64_t read_words(dictionary *known, const char *text, uint64_t *leading) {
    uint64_t words = 0;
    for (const char *word = text; word; word = strchr(word, ':') ? strchr(word, ':') + 1 : NULL) {
        size_t length = strcspn(word, ":");
        size_t w = 0;
        while (w < known->count && w + 1 < MOST_WORDS &&
               (strcspn(known->words[w], ":") != length ||
                strncmp(known->words[w], word, length) != 0))
            w++;
        if (w == known->count)
            known->words[known->count++] = word;
        words |= 1ULL << w;
        *leading |= word == text ? 1ULL << w : 0;
    }
    return words;
}

/* 1 for the same name, and a half where one number is four times as large. */
static double likeness_of(const char *one, const char *other) {
    return exp2(-text_distance(one, other) / 2);
}

static void hear_rumours(part *of, const char *name, dictionary *known, const json_t *winners) {
    const char *other = NULL;
    json_t *won = NULL;
    json_object_foreach((json_t *)winners, other, won) {
        double likeness = json_is_string(won) ? likeness_of(name, other) : 0;
        uint64_t words =
            likeness > 0 ? read_words(known, json_string_value(won), &(uint64_t){0}) : 0;
        for (size_t w = 0; w < MOST_WORDS && words >> w; w++)
            of->rumours[w] = fmax(of->rumours[w], words >> w & 1 ? likeness : 0);
    }
}

autotune_status part_model_open(part_model *self, const autotune_space *space,
                                const json_t *winners) {
    dictionary known = {0};
    self->likeness = calloc(self->count * self->count + 1, sizeof *self->likeness);
    if (!self->likeness)
        return OUT_OF_MEMORY("the parts' search");
    for (size_t p = 0; p < self->count; p++) {
        part *of = &self->parts[p];
        const knob *at = &space->knobs[of->knob];
        for (part_value *each = of->values; each < of->values + of->count; each++)
            each->words = read_words(&known, at->values[each->index], &self->leading);
        for (size_t q = 0; q < self->count; q++)
            self->likeness[p * self->count + q] =
                fmax(least_likeness, likeness_of(at->name, space->knobs[self->parts[q].knob].name));
    }
    for (part *of = self->parts; of < self->parts + self->count; of++)
        hear_rumours(of, space->knobs[of->knob].name, &known, winners);
    return AUTOTUNE_OK;
}

void part_model_close(part_model *self) {
    free(self->likeness);
}

static double sum_over(uint64_t words, const double *of_words) {
    double sum = 0;
    for (; words; words &= words - 1)
        sum += of_words[__builtin_ctzll(words)];
    return sum;
}

/* Of a value, from that of the part's first. */
static double predict(const part *of, const part_value *asked) {
    return of->values[0].cost + sum_over(asked->words, of->effects) -
           sum_over(of->values[0].words, of->effects);
}

/* Words' effects do not quite add up, even on a quiet machine. */
static double error_of(const part_model *self) {
    return fmax(self->noise, USUAL_PART_NOISE);
}

/* How many samples it takes to outweigh what was expected of a word. */
static double stiffness(const part_model *self, size_t word) {
    return pow(error_of(self) / (self->leading >> word & 1 ? leading_reach : later_reach), 2);
}

static double expected_effect(const part_model *self, size_t p, size_t word) {
    const part *of = &self->parts[p];
    double sum = (self->leading >> word & 1 ? 0 : usual_loss * least_likeness) -
                 rumoured_gain * of->rumours[word];
    double weight = of->rumours[word] + least_likeness;
    for (size_t q = 0; q < self->count; q++) {
        double trust =
            q != p && self->parts[q].weights[word] > 0 ? self->likeness[p * self->count + q] : 0;
        sum += trust * self->parts[q].effects[word];
        weight += trust;
    }
    return sum / weight;
}

/* Least squares, with each effect drawn to what is expected. */
static void fit_word(const part_model *self, part *of, size_t word, double expected) {
    double pull = stiffness(self, word);
    double sum = pull * (expected - of->effects[word]);
    of->weights[word] = 0;
    for (const part_value *each = of->values + 1; each < of->values + of->count; each++) {
        if (!isfinite(each->cost) || !(each->words >> word & 1))
            continue;
        sum += each->cost - predict(of, each);
        of->weights[word]++;
    }
    of->effects[word] += sum / (pull + of->weights[word]);
}

void part_model_fit(part_model *self) {
    for (size_t p = 0; p < self->count; p++) {
        part *of = &self->parts[p];
        double expected[MOST_WORDS];
        uint64_t words = 0;
        for (size_t v = 1; v < of->count && isfinite(of->values[0].cost); v++)
            words |= of->values[v].words & ~of->values[0].words;
        for (size_t sweep = 0; sweep < SWEEPS; sweep++) {
            for (uint64_t left = words; left; left &= left - 1) {
                size_t word = (size_t)__builtin_ctzll(left);
                expected[word] = sweep ? expected[word] : expected_effect(self, p, word);
                fit_word(self, of, word, expected[word]);
            }
        }
    }
}

size_t part_model_suggest(const part_model *self, const part *of, double to_beat) {
    double variances[MOST_WORDS];
    size_t best = of->count;
    for (size_t word = 0; word < MOST_WORDS; word++)
        variances[word] = pow(error_of(self), 2) / (stiffness(self, word) + of->weights[word]);
    for (size_t v = 1; v < of->count; v++) {
        const part_value *each = &of->values[v];
        double doubt = sqrt(sum_over(each->words & ~of->values[0].words, variances));
        double hope = predict(of, each) - optimism * doubt;
        if (!each->sample_count && !each->is_out && hope < to_beat) {
            to_beat = hope;
            best = v;
        }
    }
    return best;
}
