#include "tests/support/gemm_cases.h"

#include "base/array.h"
#include "base/element.h"
#include "base/random.h"
#include "db/db.h"
#include "kernels/backend.h"
#include "tests/support/programs.h"

#include <string.h>

enum { A, B, C, BIAS, OPERANDS, THREADS = 2 };

static const double untouched = 77;

autotune_gemm_handle *gemm_open_on(const char *device_name, const autotune_options *search) {
    autotune_options own = search ? *search : (autotune_options){0};
    own.size = sizeof own;
    own.candidate_steps = 40;
    autotune_gemm_options options = {sizeof options, device_name, .threads = THREADS,
                                     .rotating_bytes = 64 << 10, .search = &own};
    autotune_gemm_handle *handle = NULL;
    EXPECT_OK(autotune_gemm_open(&options, &handle));
    return handle;
}

json_t *gemm_results(autotune_gemm_handle *handle) {
    return json_object_get(keep_json(json_loads(autotune_gemm_json(handle), 0, NULL)), "results");
}

/* As the product sees it, after any transposing. */
typedef struct matrix {
    size_t rows, columns, row_step, column_step, stride, offset, count;
    autotune_type type;
    char *host;
} matrix;

static matrix lay_out(const gemm_case *subject, int which) {
    const autotune_gemm_shape *s = &subject->shape;
    const size_t sides[][2] = {{s->m, s->k}, {s->k, s->n}, {s->m, s->n}, {s->m, s->n}};
    const size_t leadings[] = {s->lda, s->ldb, s->ldc, 0};
    const size_t strides[] = {s->stride_a, s->stride_b, s->stride_c, 0};
    const int transposes[] = {s->transpose_a, s->transpose_b, 0, 0};
    bool by_rows = !s->row_major != !transposes[which];
    matrix m = {sides[which][0], sides[which][1], .stride = strides[which],
                .offset = subject->offset, .type = which >= C && s->c_type ? s->c_type : s->type};
    size_t leading = leadings[which] ? leadings[which] : sides[which][by_rows];
    leading = which == BIAS ? 0 : leading;
    m.row_step = by_rows ? leading : 1;
    m.column_step = by_rows ? 1 : leading;
    m.count = m.offset + s->batch * m.stride + m.rows * m.row_step + m.columns * m.column_step + 1;
    return m;
}

static size_t place(const matrix *m, size_t item, size_t row, size_t column) {
    return m->offset + item * m->stride + row * m->row_step + column * m->column_step;
}

static double value_at(const matrix *m, const void *data, size_t at) {
    double value = 0;
    elements_load(m->type, data, at, 1, &value);
    return value;
}

static void invent(const matrix *m, size_t batch, double gap, bool is_read) {
    random_stream random = {m->count};
    for (size_t i = 0; i < m->count; i++)
        elements_store(m->type, m->host, i, 1, &gap);
    for (size_t i = 0; i < batch * m->rows * m->columns; i++) {
        double value = is_read ? round(128 * random_signed(&random)) / 128 : NAN;
        size_t at = place(m, i / m->rows / m->columns, i % m->rows, i / m->rows % m->columns);
        elements_store(m->type, m->host, at, 1, &value);
    }
}

/* The inputs have so few bits that fp32 sums them exactly. That leaves the result's rounding: twice
 * at most, since some of cuBLASLt's algorithms add the bias afterwards. */
static void compare(const gemm_case *subject, size_t batch, const matrix *m, void *result) {
    for (size_t i = 0; i < batch * m[C].rows * m[C].columns; i++) {
        size_t item = i / m[C].rows / m[C].columns;
        size_t row = i % m[C].rows;
        size_t column = i / m[C].rows % m[C].columns;
        size_t at = place(&m[C], item, row, column);
        double sum = 0;
        for (size_t k = 0; k < subject->shape.k && subject->alpha != 0; k++)
            sum += subject->alpha * value_at(&m[A], m[A].host, place(&m[A], item, row, k)) *
                   value_at(&m[B], m[B].host, place(&m[B], item, k, column));
        if (subject->beta != 0)
            sum += subject->beta * value_at(&m[C], m[C].host, at);
        double slack = element_epsilon(m[C].type) * (fabs(sum) + 1);
        if (subject->bias)
            sum += value_at(&m[BIAS], m[BIAS].host, place(&m[BIAS], 0, row, column));
        double got = value_at(&m[C], result, at);
        if (!(fabs(got - sum) <= slack))
            cr_assert_fail("%zu x %zu x %zu, product %zu, row %zu, column %zu: %g, not %g",
                           m[C].rows, m[C].columns, subject->shape.k, item, row, column, got, sum);
        elements_store(m[C].type, result, at, 1, &untouched);
    }
    for (size_t i = 0; i < m[C].count; i++)
        if (value_at(&m[C], result, i) != untouched)
            cr_assert_fail("element %zu, which is not C's, was written", i);
}

autotune_status gemm_try(autotune_gemm_handle *handle, const char *device_name,
                         const gemm_case *subject) {
    autotune_gemm_shape shape = subject->shape;
    shape.size = sizeof shape;
    size_t batch = shape.batch || shape.stride_c ? shape.batch : 1;
    const bool is_read[] = {subject->alpha != 0, subject->alpha != 0, subject->beta != 0, true};
    device on;
    matrix m[OPERANDS];
    void *data[OPERANDS];
    size_t starts[OPERANDS + 1] = {0}; /* in one allocation, since the doubles are slow to wait */
    for (int i = 0; i < OPERANDS; i++) {
        m[i] = lay_out(subject, i);
        starts[i + 1] = starts[i] + round_up(m[i].count * element_size(m[i].type), 256);
    }
    size_t size = starts[OPERANDS];
    char *host = keep_memory(calloc(2, size));
    void *memory = NULL;
    EXPECT_OK(device_open(&on, device_name, NULL));
    EXPECT_OK(on.kind->allocate(&on, size, &memory));
    for (int i = 0; i < OPERANDS; i++) {
        m[i].host = host + starts[i];
        invent(&m[i], batch, i == C ? untouched : NAN, is_read[i]);
        data[i] = (char *)memory + starts[i] + m[i].offset * element_size(m[i].type);
    }
    EXPECT_OK(on.kind->write(&on, memory, host, size));
    autotune_status status =
        autotune_gemm(handle, &shape, subject->alpha, data[A], data[B], subject->beta, data[C],
                      subject->bias ? data[BIAS] : NULL);
    EXPECT_OK(on.kind->read(&on, host + size, memory, size));
    if (status == AUTOTUNE_OK)
        compare(subject, batch, m, host + size + starts[C]);
    on.kind->release(&on, memory);
    device_close(&on);
    return status;
}

static json_t *stored_misses(void) {
    db_patience patience = {5, 5};
    db *cache = NULL;
    json_t *misses = NULL;
    EXPECT_OK(db_open(CACHE_FILE, true, &patience, &cache));
    EXPECT_OK(db_list_misses(cache, &misses));
    db_close(cache);
    return keep_json(misses);
}

/* The handle's variants for a shape are those in the space that it records. */
static json_t *record_variants(const char *device_name, const gemm_case *cases, size_t count) {
    autotune_gemm_handle *handle =
        gemm_open_on(device_name, &(autotune_options){.mode = AUTOTUNE_MODE_RECORD});
    for (size_t i = 0; i < count; i++)
        EXPECT_OK(gemm_try(handle, device_name, &cases[i]));
    autotune_gemm_close(handle);
    json_t *names = keep_json(json_object());
    const json_t *misses = stored_misses();
    for (size_t i = 0; i < json_array_size(misses); i++) {
        json_t *values = NULL;
        json_unpack(json_array_get(misses, i), "{s{s[{so}]}}", "space", "knobs", "values", &values);
        for (size_t v = 1; v < json_array_size(values); v++)
            json_object_set(names, json_string_value(json_array_get(values, v)), json_true());
    }
    return names;
}

static void expect_variants_right(const char *device_name, const gemm_case *cases, size_t count) {
    const char *name = NULL;
    const json_t *unused = NULL;
    size_t ran = 0;
    json_t *names = record_variants(device_name, cases, count);
    json_object_foreach(names, name, unused) {
        char pin[256];
        snprintf(pin, sizeof pin, "variant=%s", name);
        autotune_gemm_handle *handle =
            gemm_open_on(device_name, &(autotune_options){.pin = pin, .mode = AUTOTUNE_MODE_OFF});
        for (size_t i = 0; i < count; i++)
            if (gemm_try(handle, device_name, &cases[i]) != AUTOTUNE_OK)
                EXPECT_CONTAINS(autotune_last_error(), "has no value");
        const json_t *results = gemm_results(handle);
        for (size_t i = 0; i < json_array_size(results); i++)
            ran += !json_object_get(json_array_get(results, i), "error");
        autotune_gemm_close(handle);
    }
    cr_expect_geq(ran, count, "few variants ran beside the default");
}

void gemm_expect_all_variants_right(const char *device_name, autotune_type type, bool tf32) {
    enum { KINDS = 8 };
    const gemm_case kinds[KINDS] = {
        {{.m = 40, .n = 33, .k = 24}, 1},
        {{.m = 35, .n = 37, .k = 9, .lda = 41, .ldb = 42, .ldc = 43}, 1, 0, true, .offset = 1},
        {{.m = 32, .n = 34, .k = 8, .ldc = 40, .c_type = AUTOTUNE_F32}, 1, 1, true},
        {{.m = 1, .n = 5, .k = 3, .lda = 6, .ldc = 7}, -0.5F, 0.25F},
        {{.m = 4, .n = 1, .k = 1, .ldb = 5}, 1, 0, true},
        {{.m = 8, .n = 7, .k = 4, .batch = 3, .stride_a = 40, .stride_b = 32, .stride_c = 64}, 2},
        {{.m = 8, .n = 8, .k = 4, .batch = 2, .stride_b = 32, .stride_c = 64}, 1, 1, true},
        /* Attention's heads, side by side. */
        {{.m = 8,
          .n = 8,
          .k = 8,
          .lda = 72,
          .ldb = 72,
          .ldc = 24,
          .batch = 3,
          .stride_a = 8,
          .stride_b = 8,
          .stride_c = 8},
         1},
    };
    gemm_case cases[KINDS * 5];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t layout = i / KINDS;
        cases[i] = kinds[i % KINDS];
        cases[i].shape.type = type;
        cases[i].shape.tf32 = tf32;
        cases[i].shape.row_major = layout == 4;
        cases[i].shape.transpose_a = layout % 2 == 1;
        cases[i].shape.transpose_b = layout >= 2;
    }
    expect_variants_right(device_name, cases, COUNT_OF(cases));
}

void gemm_expect_empty_products_right(const char *device_name) {
    const gemm_case cases[] = {
        {{.type = AUTOTUNE_F32, .m = 0, .n = 4, .k = 4}, 1},
        {{.type = AUTOTUNE_F32, .m = 4, .n = 4, .k = 4, .batch = 0, .stride_c = 16}, 1},
        {{.type = AUTOTUNE_F32, .m = 5, .n = 3, .k = 0, .row_major = 1}, 1, 0.5F, true},
        {{.type = AUTOTUNE_F16, .m = 5, .n = 9, .k = 0}, 1},
        {{.type = AUTOTUNE_F32, .m = 4, .n = 3, .k = 2, .batch = 2, .stride_c = 12}, 0, 2},
    };
    autotune_gemm_handle *handle = gemm_open_on(device_name, NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT_OK(gemm_try(handle, device_name, &cases[i]));
    cr_expect_eq(json_array_size(gemm_results(handle)), 0, "none is worth tuning");
    autotune_gemm_close(handle);
}

static void expect_sources(const char *device_name, const char *mode, const char *source) {
    const gemm_case cases[] = {
        {{.type = AUTOTUNE_F32, .tf32 = 1, .m = 16, .n = 8, .k = 8, .row_major = 1}, 1, 0, true},
        {{.type = AUTOTUNE_F16, .m = 9, .n = 8, .k = 8, .ldc = 11}, 2, 1, .offset = 1},
        {{.type = AUTOTUNE_F32, .m = 8, .n = 8, .k = 8, .batch = 2, .stride_b = 64, .stride_c = 64},
         1},
    };
    setenv("AUTOTUNE_MODE", mode, 1);
    autotune_gemm_handle *handle = gemm_open_on(device_name, NULL);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++)
        EXPECT_OK(gemm_try(handle, device_name, &cases[i % COUNT_OF(cases)]));
    const json_t *results = gemm_results(handle);
    cr_assert_eq(json_array_size(results), COUNT_OF(cases));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_expect_str_eq(json_text_at(json_array_get(results, i), "source"), source);
        cr_expect_eq(json_number_at(json_array_get(results, i), "calls"), 2);
    }
    autotune_gemm_close(handle);
}

void gemm_expect_offline_tuning_leaves_no_miss(const char *device_name) {
    expect_sources(device_name, "cache-only", "baseline");
    expect_sources(device_name, "record", "baseline");
    cr_assert_eq(json_array_size(stored_misses()), 3);
    cr_assert_eq(json_array_size(stored_entries()), 0);
    json_t *report =
        run_json("bin/autotune gemm " CACHE_FILE " --rotating 64K --candidate-steps 40 --json");
    cr_expect_eq(json_array_size(json_object_get(report, "results")), 3);
    cr_expect_eq(json_array_size(stored_misses()), 0);
    expect_sources(device_name, "cache-only", "cache");
}
