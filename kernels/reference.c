#include "kernels/reference.h"

#include "kernels/dropout.h"

#include <math.h>

static double relu(double x) {
    return x < 0 ? 0 : x;
}

static double gelu_tanh(double x) {
    return tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

double reference_gelu_slope(double x) {
    double t = gelu_tanh(x);
    return (1 + t) / 2 + x / 2 * (1 - t * t) * sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x);
}

static double gelu(double x) {
    return x / 2 * (1 + gelu_tanh(x));
}

static void column_sum(size_t rows, size_t columns, double *sums, const double *x) {
    for (size_t j = 0; j < columns; j++) {
        sums[j] = 0;
        for (size_t i = 0; i < rows; i++)
            sums[j] += x[i * columns + j];
    }
}

static void matmul(const kernel_problem *p, double *c, const double *a, const double *b,
                   const double *bias, double *extra) {
    for (size_t i = 0; i < p->rows; i++) {
        for (size_t j = 0; j < p->columns; j++) {
            double sum = p->flags & WITH_BIAS ? bias[j] : 0;
            for (size_t k = 0; k < p->depth; k++)
                sum += a[p->flags & WITH_A_TRANSPOSED ? k * p->rows + i : i * p->depth + k] *
                       b[p->flags & WITH_B_TRANSPOSED ? j * p->depth + k : k * p->columns + j];
            sum += p->flags & WITH_RESIDUAL ? extra[i * p->columns + j] : 0;
            if (p->flags & WITH_GELU_SLOPE)
                sum *= reference_gelu_slope(extra[i * p->columns + j]);
            if (p->flags & WITH_GELU) {
                extra[i * p->columns + j] = sum;
                sum = gelu(sum);
            }
            c[i * p->columns + j] = p->flags & WITH_RELU ? relu(sum) : sum;
        }
    }
    if (p->flags & WITH_A_SUM)
        column_sum(p->depth, p->rows, extra, a);
}

static double follow_link(const chain_link *link, double x, double other) {
    switch (link->op) {
    case KERNEL_RELU:
        return relu(x);
    case KERNEL_GELU:
        return gelu(x);
    case KERNEL_ADD:
        return link->relu ? relu(x + other) : x + other;
    case KERNEL_RELU_BACKWARD:
        return other > 0 ? x : 0;
    case KERNEL_GELU_BACKWARD:
        return x * reference_gelu_slope(other);
    default:
        return x;
    }
}

static void elementwise(const kernel_problem *p, void *const *operands) {
    kernel_chain chain = problem_chain(p);
    for (size_t i = 0; i < p->rows * p->columns; i++) {
        double x = ((double *)operands[1])[i];
        for (const chain_link *link = chain.links; link < chain.links + chain.length; link++) {
            x = follow_link(link, x, link->other ? ((double *)operands[link->other])[i] : x);
            if (link->store)
                ((double *)operands[link->store])[i] = x;
        }
        ((double *)operands[0])[i] = x;
    }
    if (chain.sums)
        column_sum(p->rows, p->columns, operands[chain.sums], operands[0]);
}

static void sum_squares(const kernel_problem *p, update_control *control, double *gradients) {
    for (size_t i = 0; i < p->rows * p->columns; i++) {
        gradients[i] /= p->flags & WITH_LOSS_SCALE ? control->loss_scale : 1;
        control->gradient_squares += gradients[i] * gradients[i];
    }
}

/* Returns the mean loss. `gradient` may be NULL. */
static double cross_entropy(const kernel_problem *p, const double *logits, const int32_t *labels,
                            double *gradient, const update_control *control) {
    double weight =
        (p->flags & WITH_LOSS_SCALE ? control->loss_scale : 1) / (double)problem_all_rows(p);
    size_t classes = problem_classes(p);
    double loss = 0;
    for (size_t i = 0; i < p->rows; i++) {
        const double *row = logits + i * p->columns;
        double largest = -INFINITY;
        double sum = 0;
        for (size_t j = 0; j < classes; j++)
            largest = fmax(largest, row[j]);
        for (size_t j = 0; j < classes; j++)
            sum += exp(row[j] - largest);
        loss += log(sum) + largest - row[labels[i]];
        for (size_t j = 0; gradient && j < p->columns; j++)
            gradient[i * p->columns + j] =
                j < classes ? (exp(row[j] - largest) / sum - (j == (size_t)labels[i])) * weight : 0;
    }
    return loss / (double)problem_all_rows(p);
}

static void update_element(const kernel_problem *p, void *const *operands, size_t i) {
    const update_rule *rule = &p->rule;
    const update_control *control = operands[2];
    double *weights = operands[0];
    double *first = operands[3];
    double *second = operands[4];
    double gradient =
        ((double *)operands[1])[i] * control->gradient_scale + rule->gradient_decay * weights[i];
    unsigned stages = control->skipping ? 0 : p->flags;
    if (stages & WITH_FIRST_MOMENT)
        first[i] = rule->beta1 * first[i] + rule->rest1 * gradient;
    if (stages & WITH_SECOND_MOMENT)
        second[i] = rule->beta2 * second[i] + rule->rest2 * gradient * gradient;
    if (stages & WITH_DECAY)
        weights[i] *= 1 - (double)control->learning_rate * rule->weight_decay;
    if (stages & WITH_STEP) {
        double direction = rule->adaptive || rule->beta1 != 0 ? first[i] : gradient;
        if (rule->adaptive)
            direction /= sqrt(second[i]) * control->second_correction + rule->epsilon;
        weights[i] -= control->step_size * direction;
    }
    if (p->flags & WITH_CAST)
        ((double *)operands[5])[i] = weights[i];
}

static void blend(size_t count, double *mean, const double *x, const update_control *control) {
    for (size_t i = 0; i < count; i++)
        mean[i] = control->share == 1 ? x[i] : mean[i] + control->share * (x[i] - mean[i]);
}

static void dropout(const kernel_problem *p, double *y, const double *x,
                    const update_control *control) {
    dropout_key key = dropout_key_for(control, p->layer.stream);
    for (size_t i = 0; i < p->rows * p->columns; i++) {
        bool kept = dropout_draw(key, (unsigned)i) >= dropout_threshold(p->layer.rate);
        y[i] = kept ? x[i] / (1 - (double)p->layer.rate) : 0;
    }
}

void reference_run(const kernel_problem *problem, void *const *operands) {
    size_t count = problem->rows * problem->columns;
    double *out = operands[0];
    const double *in = operands[1];
    switch (problem->op) {
    case KERNEL_MATMUL:
        matmul(problem, out, in, operands[2], operands[3], operands[4]);
        break;
    case KERNEL_COLUMN_SUM:
        column_sum(problem->rows, problem->columns, out, in);
        break;
    case KERNEL_CROSS_ENTROPY:
        *out = cross_entropy(problem, in, operands[2],
                             problem->flags & WITH_GRADIENT ? operands[3] : NULL, operands[4]);
        break;
    case KERNEL_CROSS_ENTROPY_BACKWARD:
        cross_entropy(problem, in, operands[2], out, operands[4]);
        break;
    case KERNEL_SUM_SQUARES:
        sum_squares(problem, operands[0], operands[1]);
        break;
    case KERNEL_ADVANCE:
        update_advance(problem, operands[0]);
        break;
    case KERNEL_UPDATE:
        for (size_t i = 0; i < count; i++)
            update_element(problem, operands, i);
        break;
    case KERNEL_BLEND:
        blend(count, out, in, operands[2]);
        break;
    case KERNEL_DROPOUT:
        dropout(problem, out, in, operands[2]);
        break;
    default:
        if (problem_is_elementwise(problem))
            elementwise(problem, operands);
        else
            reference_layer(problem, operands);
    }
}
