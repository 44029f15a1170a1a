/* Products of 16-bit integers, on the inputs that a fixed point is bad at. */
#include "base/array.h"
#include "base/random.h"
#include "kernels/backend.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <string.h>

TestSuite(int16, SANDBOXED);

enum { ROWS = 53, COLUMNS = 45, DEPTH = 1001 };

static float a[ROWS][DEPTH], b[DEPTH][COLUMNS], c[ROWS][COLUMNS];

static void fill_at_random(uint64_t seed) {
    random_stream random = {seed};
    for (size_t k = 0; k < DEPTH; k++) {
        for (size_t i = 0; i < ROWS; i++)
            a[i][k] = (float)random_normal(&random);
        for (size_t j = 0; j < COLUMNS; j++)
            b[k][j] = (float)random_normal(&random);
    }
}

static double term(size_t i, size_t j, size_t k) {
    return (double)a[i][k] * b[k][j];
}

/* Each instruction set's kernel, with the usual and the deepest blocks, and a either way round. */
static void multiply_each_way(void (*judge)(const char *name)) {
    static const char *const names[] = {"int16-portable", "int16-portable:steps512",
                                        "int16-avx2",     "int16-avx2:steps512",
                                        "int16-avx512",   "int16-avx512:steps512"};
    static float turned[DEPTH][ROWS];
    for (size_t n = 0; n < (size_t)ROWS * DEPTH; n++)
        turned[n / ROWS][n % ROWS] = a[n % ROWS][n / ROWS];
    engine on;
    EXPECT_OK(engine_open(&on, "cpu", 2));
    for (size_t n = 0; n < 2 * COUNT_OF(names); n++) {
        kernel subject;
        kernel_problem product = {KERNEL_MATMUL,
                                  AUTOTUNE_F32,
                                  AUTOTUNE_F32,
                                  ROWS,
                                  COLUMNS,
                                  DEPTH,
                                  WITH_INT16 | (n % 2 ? WITH_A_TRANSPOSED : 0U)};
        if (kernel_open(&subject, &on, &product, names[n / 2]) != AUTOTUNE_OK) {
            cr_expect_null(strstr(names[n / 2], "portable"), "%s", autotune_last_error());
            continue;
        }
        EXPECT_OK(kernel_run(&subject,
                             (void *[MOST_OPERANDS]){c, n % 2 ? (void *)turned : (void *)a, b}));
        judge(subject.name);
        kernel_close(&subject);
    }
    engine_close(&on);
}

/* A result's error, over what rounding each of its terms by 1 would give. */
static double error_at(size_t i, size_t j) {
    double sum = 0;
    double size = 0;
    for (size_t k = 0; k < DEPTH; k++) {
        sum += term(i, j, k);
        size = hypot(size, term(i, j, k));
    }
    return fabs(c[i][j] - sum) / size;
}

/* TF32 errs by 3e-4 on average, and the worst of so many results by four times that. */
static void expect_the_errors_of_tf32(const char *name) {
    double squares = 0;
    for (size_t n = 0; n < (size_t)ROWS * COLUMNS; n++) {
        double error = error_at(n / COLUMNS, n % COLUMNS);
        cr_assert_lt(error, 2e-3, "%s: result %zu is off by %g", name, n, error);
        squares += error * error;
    }
    cr_expect_lt(sqrt(squares / (ROWS * COLUMNS)), 4e-4, "%s", name);
}

Test(int16, the_scale_of_a_row_or_a_column_does_not_matter) {
    fill_at_random(1);
    for (size_t k = 0; k < DEPTH; k++) {
        for (size_t i = 0; i < ROWS; i++)
            a[i][k] *= powf(10, (float)(i % 25) - 12);
        for (size_t j = 0; j < COLUMNS; j++)
            b[k][j] *= powf(10, (float)(j % 25) - 12);
    }
    multiply_each_way(expect_the_errors_of_tf32);
}

Test(int16, a_small_feature_with_large_weights_counts_in_full) {
    fill_at_random(2);
    for (size_t k = 0; k < DEPTH; k++) {
        float scale = powf(10, (float)(k % 9) - 4);
        for (size_t i = 0; i < ROWS; i++)
            a[i][k] *= scale;
        for (size_t j = 0; j < COLUMNS; j++)
            b[k][j] /= scale;
    }
    multiply_each_way(expect_the_errors_of_tf32);
}

Test(int16, a_huge_sparse_column_does_not_blur_the_others) {
    fill_at_random(3);
    for (size_t k = 0; k < DEPTH; k++)
        b[k][7] *= k % 2 ? 1e6F : 0;
    multiply_each_way(expect_the_errors_of_tf32);
}

static void expect_sums_within_a_thousandth(const char *name) {
    for (size_t n = 0; n < (size_t)ROWS * COLUMNS; n++) {
        double sum = 0;
        for (size_t k = 0; k < DEPTH; k++)
            sum += term(n / COLUMNS, n % COLUMNS, k);
        cr_assert_leq(fabs(c[n / COLUMNS][n % COLUMNS] - sum), 1e-3 * fabs(sum),
                      "%s: result %zu is %g, not %g", name, n, c[n / COLUMNS][n % COLUMNS], sum);
    }
}

static void fill_with(float of_a, float of_b) {
    for (size_t k = 0; k < DEPTH; k++) {
        for (size_t i = 0; i < ROWS; i++)
            a[i][k] = of_a;
        for (size_t j = 0; j < COLUMNS; j++)
            b[k][j] = of_b;
    }
}

Test(int16, the_largest_sums_do_not_overflow_and_zeros_stay_zeros) {
    fill_with(-3, -5);
    multiply_each_way(expect_sums_within_a_thousandth);
    fill_with(0, 0);
    for (size_t n = 0; n < COLUMNS; n++)
        a[n][20 * n] = b[20 * n][n] = n % 2 ? 7 : -7;
    multiply_each_way(expect_sums_within_a_thousandth);
}

/* Beside a 1, each is under half a unit. Without them all, the result would be 2.5e-3 short. */
Test(int16, the_tail_of_a_softmax_still_adds_up) {
    fill_with(1e-5F, 1);
    for (size_t i = 0; i < ROWS; i++)
        a[i][i] = 1;
    multiply_each_way(expect_sums_within_a_thousandth);
}

static void expect_a_spoiled_row(const char *name) {
    for (size_t j = 0; j < COLUMNS; j++)
        cr_assert(!isfinite(c[5][j]) && isfinite(c[4][j]), "%s", name);
}

static void expect_a_spoiled_column(const char *name) {
    for (size_t i = 0; i < ROWS; i++)
        cr_assert(!isfinite(c[i][5]), "%s", name);
}

Test(int16, what_is_out_of_range_is_not_hidden) {
    const float strays[] = {NAN, INFINITY, -1e30F};
    for (size_t n = 0; n < COUNT_OF(strays); n++) {
        fill_at_random(4);
        a[5][DEPTH - 1] = strays[n];
        multiply_each_way(expect_a_spoiled_row);
        fill_at_random(4);
        b[DEPTH - 1][5] = strays[n];
        multiply_each_way(expect_a_spoiled_column);
    }
}

Test(int16, no_other_precision_is_given_these_kernels) {
    engine on;
    kernel_problem exact = {KERNEL_MATMUL, AUTOTUNE_F32, AUTOTUNE_F32, 64, 64, 64};
    EXPECT_OK(engine_open(&on, "cpu", 1));
    cr_expect_null(strstr(keep_memory(engine_kernel_names(&on, &exact, true)), "int16"));
    exact.flags = WITH_INT16;
    cr_expect_not_null(strstr(keep_memory(engine_kernel_names(&on, &exact, true)), "int16"));
    engine_close(&on);
}

Test(int16, a_convolution_without_channels_last_keeps_the_kernel_of_fp32) {
    engine on;
    kernel kernels[2];
    kernel_problem planar =
        image_problem(KERNEL_CONVOLUTION, AUTOTUNE_F32,
                      (image_geometry){2, {64, 9, 9, 1}, {64, .block = 1}, 3, 3, 2, 1});
    EXPECT_OK(engine_open(&on, "cpu", 1));
    EXPECT_OK(kernel_open(&kernels[0], &on, &planar, DEFAULT_VARIANT));
    planar.flags = WITH_INT16;
    EXPECT_OK(kernel_open(&kernels[1], &on, &planar, DEFAULT_VARIANT));
    cr_expect_str_eq(kernels[1].name, kernels[0].name);
    kernel_close(&kernels[0]);
    kernel_close(&kernels[1]);
    engine_close(&on);
}
