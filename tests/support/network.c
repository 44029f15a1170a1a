#include "tests/support/network.h"

#include "base/hash.h"
#include "base/random.h"
#include "search/config.h"
#include "tests/support/fake_clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLASSES = 10, SHIFTS = 12 };

/* SHIFT adds the same amount to every logit, so its true gradient is zero, like a key bias's. */
enum { W1, B1, W2, SHIFT, TENSORS };

typedef struct tensor {
    size_t count;
    float *value, *gradient, *first, *second;
} tensor;

struct network {
    network_shape shape;
    tensor tensors[TENSORS];
    float *data, *hidden, *hidden_gradient, *errors;
    float loss;
    int64_t steps;
    bool bf16, reverse;
    char fault[32];
};

static float *floats(size_t count) {
    float *memory = calloc(count + 1, sizeof *memory);
    if (!memory)
        abort();
    return memory;
}

network *network_new(network_shape shape) {
    network *self = calloc(1, sizeof *self);
    if (!self)
        abort();
    random_stream random = {shape.seed};
    const size_t counts[] = {shape.hidden * shape.inputs, shape.hidden, CLASSES * shape.hidden,
                             SHIFTS};
    self->shape = shape;
    for (size_t t = 0; t < TENSORS; t++) {
        size_t n = counts[t];
        self->tensors[t] = (tensor){n, floats(n), floats(n), floats(n), floats(n)};
        for (size_t i = 0; i < n; i++)
            self->tensors[t].value[i] =
                (float)(random_signed(&random) /
                        sqrt((double)(t < W2 ? shape.inputs : shape.hidden)));
    }
    self->data = floats(2 * shape.batch * shape.inputs);
    for (size_t i = 0; i < 2 * shape.batch * shape.inputs; i++)
        self->data[i] = (float)random_normal(&random);
    self->hidden = floats(shape.batch * shape.hidden);
    self->hidden_gradient = floats(shape.batch * shape.hidden);
    self->errors = floats(shape.batch * CLASSES);
    fake_clock_spend(0);
    return self;
}

void network_free(network *self) {
    for (tensor *t = self->tensors; t < self->tensors + TENSORS; t++) {
        free(t->value);
        free(t->gradient);
        free(t->first);
        free(t->second);
    }
    free(self->data);
    free(self->hidden);
    free(self->hidden_gradient);
    free(self->errors);
    free(self);
}

static bool has(const network *self, const char *fault) {
    return strcmp(self->fault, fault) == 0;
}

static inline float rounded(const network *self, float value) {
    uint32_t bits = 0;
    if (!self->bf16 || isnan(value))
        return value;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float dot(const network *self, const float *a, size_t a_step, const float *b, size_t b_step,
                 size_t count) {
    float sum = 0;
    for (size_t n = 0; n < count; n++) {
        size_t k = self->reverse ? count - 1 - n : n;
        sum += rounded(self, a[k * a_step]) * rounded(self, b[k * b_step]);
    }
    return sum;
}

static void forward_hidden(network *self, const float *x) {
    const network_shape *s = &self->shape;
    size_t written = s->batch * s->hidden - (has(self, "stale-scratch") ? 3 : 0);
    for (size_t i = 0; i < written; i++) {
        size_t unit = i % s->hidden;
        float sum = self->tensors[B1].value[unit] + dot(self, x + i / s->hidden * s->inputs, 1,
                                                        self->tensors[W1].value + unit * s->inputs,
                                                        1, s->inputs);
        self->hidden[i] = rounded(self, s->relu ? fmaxf(sum, 0) : tanhf(sum));
    }
}

static void forward_loss(network *self, size_t turn) {
    const network_shape *s = &self->shape;
    self->loss = 0;
    for (size_t i = 0; i < s->batch; i++) {
        float *row = self->errors + i * CLASSES;
        float shift = dot(self, self->tensors[SHIFT].value, 1, self->data + i, 1, SHIFTS);
        float sum = 0;
        for (size_t j = 0; j < CLASSES; j++) {
            row[j] = expf(
                shift + rounded(self, dot(self, self->hidden + i * s->hidden, 1,
                                          self->tensors[W2].value + j * s->hidden, 1, s->hidden)));
            sum += row[j];
        }
        size_t label = (i * 7 + turn * 3) % CLASSES;
        self->loss -= logf(row[label] / sum) / (float)s->batch;
        for (size_t j = 0; j < CLASSES; j++)
            row[j] = rounded(self, (row[j] / sum - (float)(j == label)) / (float)s->batch);
    }
}

static void backward(network *self, const float *x) {
    const network_shape *s = &self->shape;
    tensor *t = self->tensors;
    const float one = 1;
    for (size_t i = 0; i < t[W2].count; i++)
        t[W2].gradient[i] = dot(self, self->errors + i / s->hidden, CLASSES,
                                self->hidden + i % s->hidden, s->hidden, s->batch);
    memset(t[SHIFT].gradient, 0, SHIFTS * sizeof(float));
    for (size_t i = 0; i < s->batch * SHIFTS; i++)
        t[SHIFT].gradient[i % SHIFTS] +=
            self->data[i / SHIFTS + i % SHIFTS] *
            dot(self, self->errors + i / SHIFTS * CLASSES, 1, &one, 0, CLASSES);
    for (size_t i = 0; i < s->batch * s->hidden; i++) {
        float h = self->hidden[i];
        self->hidden_gradient[i] = (s->relu ? (float)(h > 0) : 1 - h * h) *
                                   dot(self, self->errors + i / s->hidden * CLASSES, 1,
                                       t[W2].value + i % s->hidden, s->hidden, CLASSES);
    }
    for (size_t i = 0; i < t[B1].count; i++)
        t[B1].gradient[i] = dot(self, self->hidden_gradient + i, s->hidden, &one, 0, s->batch);
    for (size_t i = 0; i < t[W1].count - has(self, "unwritten"); i++)
        t[W1].gradient[i] = dot(self, self->hidden_gradient + i / s->inputs, s->hidden,
                                x + i % s->inputs, s->inputs, s->batch);
}

static void scale(const tensor *t, size_t first, float factor) {
    for (size_t i = first; i < t->count; i++)
        t->gradient[i] *= factor;
}

static void spoil_gradients(network *self) {
    const tensor *w1 = &self->tensors[W1];
    float largest = 0;
    for (size_t i = 0; i < w1->count; i++)
        largest = fmaxf(largest, fabsf(w1->gradient[i]));
    if (has(self, "one-element")) /* a lone error, no larger than the values around it */
        w1->gradient[w1->count / 3] += (self->bf16 ? 1 : 0.05F) * largest;
    if (has(self, "nan"))
        w1->gradient[w1->count / 2] = NAN;
    if (has(self, "doubled") || (has(self, "late") && self->steps >= 2) ||
        (has(self, "very-late") && self->steps >= 7) || (has(self, "paired") && self->reverse))
        scale(&self->tensors[W2], 0, 2);
    if (has(self, "flipped"))
        scale(&self->tensors[B1], 0, -1);
    if (has(self, "zeroed-tail"))
        scale(&self->tensors[W2], self->tensors[W2].count - self->shape.hidden, 0);
}

static float rate_for(const network *self, size_t which) {
    float rate = self->shape.adam ? 1e-3F : 0.05F;
    if (self->steps <= self->shape.warm_up)
        rate *= (float)(self->steps - 1) / (float)self->shape.warm_up;
    if (has(self, "no-update") || (has(self, "no-bias-update") && which == B1))
        return 0;
    if (has(self, "half-update"))
        return rate / 2;
    return has(self, "long-update") ? rate * 1.2F : rate;
}

static void update(network *self) {
    float first_correction = 1 - powf(0.9F, (float)self->steps);
    float second_correction = 1 - powf(0.999F, (float)self->steps);
    float decay = has(self, "no-decay") ? 0 : has(self, "double-decay") ? 0.02F : 0.01F;
    for (size_t which = 0; which < TENSORS; which++) {
        const tensor *t = &self->tensors[which];
        float rate = rate_for(self, which);
        size_t skipped = which == W1 && has(self, "one-weight") ? t->count - 1 : t->count;
        for (size_t i = 0; i < t->count; i++) {
            float direction = t->gradient[i];
            if (self->shape.adam) {
                t->first[i] = 0.9F * t->first[i] + 0.1F * direction;
                t->second[i] = 0.999F * t->second[i] + 0.001F * direction * direction;
                direction = t->first[i] / first_correction /
                            (sqrtf(t->second[i] / second_correction) + 1e-8F);
            }
            if (i != skipped)
                t->value[i] -= rate * (direction + decay * t->value[i]);
        }
    }
}

static int step(void *user) {
    network *self = user;
    size_t turn = has(self, "stale-input") ? 0 : (size_t)self->steps % 2;
    const float *x = self->data + turn * self->shape.batch * self->shape.inputs;
    forward_hidden(self, x);
    forward_loss(self, turn);
    backward(self, x);
    spoil_gradients(self);
    self->steps++;
    update(self);
    fake_clock_spend((has(self, "none") ? 8 : 2) - (self->bf16 ? 1 : 0) -
                     (self->reverse ? 0.5 : 0));
    return 0;
}

static bool is(const autotune_config *config, const char *knob, const char *value) {
    const char *actual = json_string_value(json_object_get(config->values, knob));
    return actual && strcmp(actual, value) == 0;
}

static int apply(void *user, const autotune_config *config) {
    network *self = user;
    const char *fault = json_string_value(json_object_get(config->values, "fault"));
    snprintf(self->fault, sizeof self->fault, "%s", fault ? fault : "none");
    self->bf16 = is(config, "precision", "bf16");
    self->reverse = is(config, "order", "reverse");
    if (has(self, "apply-rounds"))
        self->tensors[W1].value[0] *= 1 + 0x1p-20F;
    return 0;
}

static void add(autotune_buffers *list, const char *name, const char *part, float *data,
                size_t count, autotune_role role) {
    char full[32];
    snprintf(full, sizeof full, "%s%s", name, part);
    autotune_buffers_add(list, full, data, count, AUTOTUNE_F32, role);
}

static void buffers(void *user, autotune_buffers *list) {
    static const char *const names[] = {"w1", "b1", "w2", "shift"};
    network *self = user;
    for (size_t i = 0; i < TENSORS; i++) {
        const tensor *t = &self->tensors[i];
        add(list, names[i], "", t->value, t->count, AUTOTUNE_STATE);
        add(list, names[i], ".gradient", t->gradient, t->count, AUTOTUNE_OUTPUT);
        if (self->shape.adam) {
            add(list, names[i], ".first", t->first, t->count, AUTOTUNE_STATE);
            add(list, names[i], ".second", t->second, t->count, AUTOTUNE_STATE);
        }
    }
    add(list, "loss", "", &self->loss, 1, AUTOTUNE_OUTPUT);
    add(list, "hidden", "", self->hidden, self->shape.batch * self->shape.hidden, AUTOTUNE_SCRATCH);
    autotune_buffers_add(list, "steps", &self->steps, sizeof self->steps, AUTOTUNE_BYTES,
                         AUTOTUNE_STATE);
}

autotune_workload network_workload(network *self) {
    return (autotune_workload){
        sizeof(autotune_workload), "network", NULL, self, apply, step, buffers};
}

uint64_t network_fingerprint(const network *self) {
    hash sum = {0};
    for (const tensor *t = self->tensors; t < self->tensors + TENSORS; t++) {
        hash_bytes(&sum, t->value, t->count * sizeof(float));
        hash_bytes(&sum, t->first, t->count * sizeof(float));
        hash_bytes(&sum, t->second, t->count * sizeof(float));
    }
    hash_number(&sum, (uint64_t)self->steps);
    return sum.low;
}
