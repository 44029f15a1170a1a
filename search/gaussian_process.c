#include "search/gaussian_process.h"

#include "base/array.h"
#include "base/error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = PROCESS_MOST_POINTS };

/* A positive number that is learnt, by Adam on its logarithm under a normal prior. */
typedef struct parameter {
    float value;
    double logarithm, expected, spread;
    double momentum, energy;
} parameter;

typedef struct dimension {
    parameter weight;
    float values[MOST];
} dimension;

/* The matrices are lower triangles. */
struct gaussian_process {
    size_t width, count, steps_taken;
    parameter noise;
    double scale; /* the variance that the covariance is in units of */
    float guesses[MOST], residuals[MOST];
    float loads[MOST];        /* the inverse covariance times the residuals */
    float factor[MOST][MOST]; /* Cholesky's, of the covariance */
    float slopes[MOST][MOST]; /* of the covariance, against the squared distance */
    float inverse_factor[MOST][MOST];
    dimension dimensions[];
};

/* Of the outcomes' overall level, and of how far the guesses are to be trusted. */
static const float level_variance = 1;
static const float trust_variance = 3;

static const double usual_noise = 0.003;
static const double noise_spread = 1.5; /* these and the rate are for the logarithms */
static const double weight_spread = 0.9;
static const double learning_rate = 0.2;

static parameter parameter_about(double expected, double spread) {
    return (parameter){(float)expected, log(expected), log(expected), spread};
}

autotune_status process_open(size_t width, gaussian_process **made) {
    gaussian_process *self = calloc(1, sizeof *self + width * sizeof(dimension));
    *made = self;
    if (!self)
        return OUT_OF_MEMORY("a model of the space");
    self->width = width;
    self->noise = parameter_about(usual_noise, noise_spread);
    return AUTOTUNE_OK;
}

void process_close(gaussian_process *self) {
    free(self);
}

void process_expect(gaussian_process *self, size_t feature, double weight) {
    self->dimensions[feature].weight = parameter_about(weight, weight_spread);
}

void process_put(gaussian_process *self, size_t index, const float *row, float guess,
                 float outcome) {
    for (size_t f = 0; f < self->width; f++)
        self->dimensions[f].values[index] = row[f];
    self->guesses[index] = guess;
    self->residuals[index] = outcome - guess;
}

typedef float quad __attribute__((vector_size(4 * sizeof(float))));

static quad load(const float *from) {
    quad four;
    memcpy(&four, from, sizeof four);
    return four;
}

/* A compiler may not reorder a sum, so this one is vectorized by hand. */
static float dot(const float *a, const float *b, size_t count) {
    quad even = {0};
    quad odd = {0};
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        even += load(a + i) * load(b + i);
        odd += load(a + i + 4) * load(b + i + 4);
    }
    even += odd;
    float sum = (even[0] + even[1]) + (even[2] + even[3]);
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_scaled(float *restrict to, const float *restrict from, float scale, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] += scale * from[i];
}

static void add_gaps(float *restrict to, const float *restrict values, float value, float weight,
                     size_t count) {
    for (size_t i = 0; i < count; i++) {
        float square = (values[i] - value) * (values[i] - value);
        /* The lesser of it and 1, without a branch. */
        to[i] += 0.5F * weight * (square + 1 - fabsf(square - 1));
    }
}

/* Turns squared distances into covariances. `slopes` may be NULL. */
static void covary(const gaussian_process *self, float guess, float *row, float *slopes,
                   size_t count) {
    float trust = trust_variance * guess;
    for (size_t i = 0; i < count; i++)
        row[i] = 1 / (1 + row[i]);
    for (size_t i = 0; slopes && i < count; i++)
        slopes[i] = -row[i] * row[i];
    for (size_t i = 0; i < count; i++)
        row[i] += level_variance + trust * self->guesses[i];
}

/* Solves the first `count` rows of the factor against `vector`, in place. */
static void solve_forward(const gaussian_process *self, float *vector, size_t count) {
    for (size_t i = 0; i < count; i++)
        vector[i] = (vector[i] - dot(self->factor[i], vector, i)) / self->factor[i][i];
}

static float own_variance(float guess) {
    return 1 + level_variance + trust_variance * guess * guess;
}

static void factorize(gaussian_process *self) {
    size_t count = self->count;
    float noise = self->noise.value;
    for (size_t i = 0; i < count; i++) {
        float *row = self->factor[i];
        memset(row, 0, i * sizeof *row);
        for (const dimension *d = self->dimensions; d < self->dimensions + self->width; d++)
            add_gaps(row, d->values, d->values[i], d->weight.value, i);
        covary(self, self->guesses[i], row, self->slopes[i], i);
        solve_forward(self, row, i);
        row[i] = sqrtf(fmaxf(own_variance(self->guesses[i]) - dot(row, row, i), 0) + noise);
    }
    memcpy(self->loads, self->residuals, count * sizeof *self->loads);
    solve_forward(self, self->loads, count);
    self->scale = (1 + dot(self->loads, self->loads, count)) / (double)(count + 1);
    for (size_t i = count; i-- > 0;) {
        self->loads[i] /= self->factor[i][i];
        add_scaled(self->loads, self->factor[i], -self->loads[i], i);
    }
}

static void invert_factor(gaussian_process *self) {
    for (size_t i = 0; i < self->count; i++) {
        float *row = self->inverse_factor[i];
        memset(row, 0, i * sizeof *row);
        row[i] = 1 / self->factor[i][i];
        for (size_t j = 0; j < i; j++)
            add_scaled(row, self->inverse_factor[j], -self->factor[i][j] * row[i], j + 1);
    }
}

/* Multiplies each slope by the derivative of the log likelihood against that covariance, and
 * returns the derivative against the noise. */
static double weigh_slopes(gaussian_process *self) {
    double by_noise = 0;
    invert_factor(self);
    for (size_t i = 0; i < self->count; i++) {
        float row[MOST] = {0};
        add_scaled(row, self->loads, self->loads[i] / (float)self->scale, i + 1);
        for (size_t j = i; j < self->count; j++)
            add_scaled(row, self->inverse_factor[j], -self->inverse_factor[j][i], i + 1);
        for (size_t j = 0; j < i; j++)
            self->slopes[i][j] *= row[j];
        by_noise += row[i] / 2;
    }
    return by_noise;
}

static void ascend(parameter *self, double derivative, size_t step) {
    double gradient = derivative * self->value -
                      (self->logarithm - self->expected) / (self->spread * self->spread);
    self->momentum = 0.5 * self->momentum + 0.5 * gradient;
    self->energy += (gradient * gradient - self->energy) / fmin((double)step, 10);
    self->logarithm += learning_rate * self->momentum / (sqrt(self->energy) + 0.1);
    self->logarithm = fmin(fmax(self->logarithm, log(1e-3)), log(1e2));
    self->value = (float)exp(self->logarithm);
}

void process_learn(gaussian_process *self) {
    self->steps_taken++;
    ascend(&self->noise, weigh_slopes(self), self->steps_taken);
    for (dimension *d = self->dimensions; d < self->dimensions + self->width; d++) {
        double derivative = 0;
        for (size_t i = 1; i < self->count; i++) {
            float gaps[MOST];
            memset(gaps, 0, i * sizeof *gaps);
            add_gaps(gaps, d->values, d->values[i], 1, i);
            derivative += dot(gaps, self->slopes[i], i);
        }
        ascend(&d->weight, derivative, self->steps_taken);
    }
}

/* While the points are few, each changes the weights much, and more steps cost little. */
void process_fit(gaussian_process *self, size_t count) {
    self->count = count;
    factorize(self);
    for (size_t steps = count < MOST / 3 ? 2 : 0; steps; steps--) {
        process_learn(self);
        factorize(self);
    }
}

double process_fitted(const gaussian_process *self, size_t index) {
    return self->guesses[index] + self->residuals[index] - self->noise.value * self->loads[index];
}

static double expected_gain(double margin, double variance) {
    double deviation = sqrt(fmax(variance, 1e-9));
    double z = margin / deviation;
    return margin * erfc(-z * M_SQRT1_2) / 2 + deviation * exp(-z * z / 2) / sqrt(2 * M_PI);
}

double process_improvement(const gaussian_process *self, const float *row, float guess,
                           double target, double to_beat) {
    float shared[MOST] = {0};
    for (size_t f = 0; f < self->width; f++) {
        const dimension *d = &self->dimensions[f];
        add_gaps(shared, d->values, row[f], d->weight.value, self->count);
    }
    covary(self, guess, shared, NULL, self->count);
    double margin = target - guess - dot(shared, self->loads, self->count);
    /* Each point solved for can only lower the variance, and with it the gain. */
    double variance = own_variance(guess);
    for (size_t i = 0; i < self->count; i++) {
        shared[i] = (shared[i] - dot(self->factor[i], shared, i)) / self->factor[i][i];
        variance -= shared[i] * shared[i];
        if (i % 32 == 7 && expected_gain(margin, self->scale * variance) <= to_beat)
            return 0;
    }
    return expected_gain(margin, self->scale * variance);
}
