/* controlled.c - the elementwise ops that read the step's control: dropout, and the running mean
 * of accumulated gradients. */
#include "kernels/cpu/vector/vector.h"
#include "kernels/dropout.h"

static double dropout_part(const job *at) {
    const kernel_problem p = at->kernel->problem;
    span mine = span_of(p.rows * p.columns, 64, at->part, at->parts);
    dropout_key key = dropout_key_for(at->operands[2], p.layer.stream);
    unsigned threshold = dropout_threshold(p.layer.rate);
    float gain = 1 / (1 - p.layer.rate);
    words lanes = __builtin_convertvector(lane_numbers(), words);
    for (size_t i = mine.begin; i < mine.end; i += LANES) {
        words bits = (lanes + (unsigned)i) ^ key.first;
        DROPOUT_SCRAMBLE(bits);
        bits += key.second;
        DROPOUT_SCRAMBLE(bits);
        store(at->operands[0], p.type, i, mine.end - i,
              CHOOSE(bits >= threshold, load(at->operands[1], p.type, i, mine.end - i) * gain,
                     splat(0)));
    }
    return 0;
}

void NAMED(dropout)(const kernel *self, void *const *operands) {
    run_parts(self, operands, parts_for(self, self->problem.rows * self->problem.columns),
              dropout_part);
}

static double blend_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    span mine = span_of(p->rows * p->columns, 64, at->part, at->parts);
    float share = ((const update_control *)at->operands[2])->share;
    float *means = at->operands[0];
    const float *values = at->operands[1];
    for (size_t i = mine.begin; i < mine.end; i += LANES) {
        floats x = load(values, AUTOTUNE_F32, i, mine.end - i);
        floats mean = share == 1 ? x : load(means, AUTOTUNE_F32, i, mine.end - i);
        store(means, AUTOTUNE_F32, i, mine.end - i, mean + share * (x - mean));
    }
    return 0;
}

void NAMED(blend)(const kernel *self, void *const *operands) {
    run_parts(self, operands, parts_for(self, self->problem.rows * self->problem.columns),
              blend_part);
}
