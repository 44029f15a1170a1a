#include "kernels/reference.h"

#include <math.h>

static double relu(double x) {
    return x < 0 ? 0 : x;
}

static double gelu_tanh(double x) {
    return tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

static double gelu_slope(double x) {
    double t = gelu_tanh(x);
    return (1 + t) / 2 + x / 2 * (1 - t * t) * sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x);
}

static void matmul(const kernel_problem *p, double *c, const double *a, const double *b,
                   const double *bias) {
    for (size_t i = 0; i < p->rows; i++) {
        for (size_t j = 0; j < p->columns; j++) {
            double sum = p->flags & WITH_BIAS ? bias[j] : 0;
            for (size_t k = 0; k < p->depth; k++)
                sum += a[p->flags & WITH_A_TRANSPOSED ? k * p->rows + i : i * p->depth + k] *
                       b[p->flags & WITH_B_TRANSPOSED ? j * p->depth + k : k * p->columns + j];
            c[i * p->columns + j] = p->flags & WITH_RELU ? relu(sum) : sum;
        }
    }
}

static void column_sum(const kernel_problem *p, double *sums, const double *x) {
    for (size_t j = 0; j < p->columns; j++) {
        sums[j] = 0;
        for (size_t i = 0; i < p->rows; i++)
            sums[j] += x[i * p->columns + j];
    }
}

static double one_element(const kernel_problem *p, const double *a, const double *b, size_t i) {
    switch (p->op) {
    case KERNEL_RELU:
        return relu(a[i]);
    case KERNEL_GELU:
        return a[i] / 2 * (1 + gelu_tanh(a[i]));
    case KERNEL_ADD:
        return p->flags & WITH_RELU ? relu(a[i] + b[i]) : a[i] + b[i];
    case KERNEL_RELU_BACKWARD:
        return b[i] > 0 ? a[i] : 0;
    case KERNEL_GELU_BACKWARD:
        return a[i] * gelu_slope(b[i]);
    default:
        return a[i];
    }
}

/* Returns the mean loss. `gradient` may be NULL. */
static double cross_entropy(const kernel_problem *p, const double *logits, const int32_t *labels,
                            double *gradient) {
    double loss = 0;
    for (size_t i = 0; i < p->rows; i++) {
        const double *row = logits + i * p->columns;
        double largest = -INFINITY;
        double sum = 0;
        for (size_t j = 0; j < p->columns; j++)
            largest = fmax(largest, row[j]);
        for (size_t j = 0; j < p->columns; j++)
            sum += exp(row[j] - largest);
        loss += log(sum) + largest - row[labels[i]];
        for (size_t j = 0; gradient && j < p->columns; j++)
            gradient[i * p->columns + j] =
                (exp(row[j] - largest) / sum - (j == (size_t)labels[i])) / (double)p->rows;
    }
    return loss / (double)p->rows;
}

static void update_element(const kernel_problem *p, void *const *operands, size_t i) {
    const update_rule *rule = &p->rule;
    const update_control *control = operands[2];
    double *weights = operands[0];
    double *first = operands[3];
    double *second = operands[4];
    double gradient =
        ((double *)operands[1])[i] * control->gradient_scale + rule->gradient_decay * weights[i];
    if (p->flags & WITH_FIRST_MOMENT)
        first[i] = rule->beta1 * first[i] + rule->rest1 * gradient;
    if (p->flags & WITH_SECOND_MOMENT)
        second[i] = rule->beta2 * second[i] + rule->rest2 * gradient * gradient;
    if (p->flags & WITH_DECAY)
        weights[i] *= 1 - (double)control->learning_rate * rule->weight_decay;
    if (p->flags & WITH_STEP) {
        double direction = rule->adaptive || rule->beta1 != 0 ? first[i] : gradient;
        if (rule->adaptive)
            direction /= sqrt(second[i]) * control->second_correction + rule->epsilon;
        weights[i] -= control->step_size * direction;
    }
    if (p->flags & WITH_CAST)
        ((double *)operands[5])[i] = weights[i];
}

void reference_run(const kernel_problem *problem, void *const *operands) {
    size_t count = problem->rows * problem->columns;
    double *out = operands[0];
    const double *in = operands[1];
    switch (problem->op) {
    case KERNEL_MATMUL:
        matmul(problem, out, in, operands[2], operands[3]);
        break;
    case KERNEL_COLUMN_SUM:
        column_sum(problem, out, in);
        break;
    case KERNEL_CROSS_ENTROPY:
        *out = cross_entropy(problem, in, operands[2],
                             problem->flags & WITH_GRADIENT ? operands[3] : NULL);
        break;
    case KERNEL_CROSS_ENTROPY_BACKWARD:
        cross_entropy(problem, in, operands[2], out);
        break;
    case KERNEL_SUM_SQUARES:
        for (size_t i = 0; i < count; i++)
            ((update_control *)operands[0])->gradient_squares += in[i] * in[i];
        break;
    case KERNEL_ADVANCE:
        update_advance(&problem->rule, operands[0]);
        break;
    case KERNEL_UPDATE:
        for (size_t i = 0; i < count; i++)
            update_element(problem, operands, i);
        break;
    default:
        for (size_t i = 0; i < count; i++)
            out[i] = one_element(problem, in, operands[2], i);
        if (problem->flags & WITH_COLUMN_SUM)
            column_sum(problem, operands[3], out);
    }
}
