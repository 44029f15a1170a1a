/* onednn_gemm.c - the general product's variants on the CPU.
 *
 * oneDNN takes matrices as row-major, so it sees each of ours transposed. For C = A B it is asked
 * for C' = B' A'. */
#include "kernels/gemm.h"

#include "base/element.h"
#include "base/error.h"
#include "base/text.h"
#include "device/cpu.h"
#include "kernels/cpu/gemm_staging.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/parallel.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SHARE_UNIT = 16, USUAL_CACHE_SIZE = 32 << 20 };

/* Each thread takes a share along one of these, as a single-threaded product of its own. */
typedef enum split { WHOLE, SPLIT_M, SPLIT_N, SPLIT_BATCH } split;

typedef struct style {
    const char *name; /* cached: never rename or reuse */
    split split;
    bool is_sgemm, runner_up, packs;
} style;

enum { PLAIN_MATMUL, PLAIN_SGEMM };
static const style styles[] = {
    [PLAIN_MATMUL] = {"matmul"},
    [PLAIN_SGEMM] = {"sgemm", .is_sgemm = true},
    {"matmul-split-batch", SPLIT_BATCH},
    {"sgemm-split-batch", SPLIT_BATCH, .is_sgemm = true},
    {"matmul-split-m", SPLIT_M},
    {"matmul-split-n", SPLIT_N},
    {"matmul-packed", .packs = true},
    {"matmul-second", .runner_up = true},
    {"sgemm-split-m", SPLIT_M, .is_sgemm = true},
    {"sgemm-split-n", SPLIT_N, .is_sgemm = true},
};

typedef struct share {
    gemm_shape shape;
    size_t offsets[GEMM_MATRICES], bias_offset; /* in elements */
    onednn_product *product;                    /* NULL for sgemm */
} share;

typedef struct cpu_plan {
    const style *style; /* NULL while none is open */
    gemm_staging staging;
    share *shares;
    int share_count;
} cpu_plan;

/* Of the L3 that the threads can reach. On AMD, glibc may add up all of the socket's, though a core
 * fills only the one of its own die. */
static size_t last_cache_size(int threads) {
    long whole = 0;
    char line[32];
#ifdef _SC_LEVEL3_CACHE_SIZE
    whole = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
    size_t one = text_read_line("/sys/devices/system/cpu/cpu0/cache/index3/size", line, sizeof line)
                     ? strtoul(line, NULL, 10) << 10 /* as in "32768K" */
                     : 0;
    if (whole <= 0)
        return one ? one : USUAL_CACHE_SIZE;
    return one ? size_min((size_t)whole, one * (size_t)threads) : (size_t)whole;
}

static autotune_status start(gemm_site *site) {
    site->cache_size = last_cache_size(site->engine.threads);
    return AUTOTUNE_OK;
}

static void simplify(gemm_shape *shape) {
    shape->tf32 = false;
    shape->misalignment = 0;
}

static double top_speed(const gemm_shape *shape) {
    bool has_own_units = shape->type == AUTOTUNE_BF16 && cpu_features() & CPU_BF16;
    return (has_own_units ? 4e12 : 3e11) * shape->threads;
}

static share cut_share(const gemm_shape *whole, split along, int part, int parts) {
    span m = along == SPLIT_M ? span_of(whole->m, SHARE_UNIT, part, parts) : (span){0, whole->m};
    span n = along == SPLIT_N ? span_of(whole->n, SHARE_UNIT, part, parts) : (span){0, whole->n};
    span batch =
        along == SPLIT_BATCH ? span_of(whole->batch, 1, part, parts) : (span){0, whole->batch};
    const size_t *leading = whole->leading;
    share cut = {*whole,
                 {m.begin * (whole->transposed[GEMM_A] ? leading[GEMM_A] : 1),
                  n.begin * (whole->transposed[GEMM_B] ? 1 : leading[GEMM_B]),
                  m.begin + n.begin * leading[GEMM_C]},
                 m.begin};
    for (int matrix = 0; matrix < GEMM_MATRICES; matrix++)
        cut.offsets[matrix] += batch.begin * whole->strides[matrix];
    cut.shape.m = m.end - m.begin;
    cut.shape.n = n.end - n.begin;
    cut.shape.batch = batch.end - batch.begin;
    cut.shape.threads = parts > 1 ? 1 : whole->threads;
    return cut;
}

static onednn_matrix as_row_major(const gemm_shape *shape, int matrix) {
    size_t rows = gemm_rows(shape, matrix);
    size_t columns = gemm_columns(shape, matrix);
    if (matrix != GEMM_C && shape->transposed[matrix])
        return (onednn_matrix){shape->type, rows, columns, 1, shape->leading[matrix]};
    return (onednn_matrix){gemm_type(shape, matrix), columns, rows, shape->leading[matrix], 1};
}

static autotune_status open_matmul(share *self, const style *how) {
    onednn_request request = {
        .c = as_row_major(&self->shape, GEMM_C),
        .a = as_row_major(&self->shape, GEMM_B),
        .b = as_row_major(&self->shape, GEMM_A),
        .bias = self->shape.bias,
        .pack_b = how->packs,
        .runner_up = how->runner_up,
        .threads = self->shape.threads,
    };
    return onednn_open(&request, &self->product);
}

static void close_style(cpu_plan *self) {
    for (int part = 0; part < self->share_count; part++)
        onednn_close(self->shares[part].product);
    free(self->shares);
    *self = (cpu_plan){0};
}

static autotune_status open_style(gemm_plan *self, const style *how) {
    cpu_plan *plan = self->own;
    int parts = how->split == WHOLE ? 1 : self->shape.threads;
    close_style(plan);
    plan->staging = gemm_staging_for(&self->shape, how->is_sgemm);
    plan->shares = calloc((size_t)parts, sizeof *plan->shares);
    if (!plan->shares)
        return OUT_OF_MEMORY("a matrix product");
    plan->share_count = parts;
    for (int part = 0; part < parts; part++) {
        plan->shares[part] = cut_share(&plan->staging.inner, how->split, part, parts);
        if (!how->is_sgemm && plan->shares[part].shape.batch)
            TRY(open_matmul(&plan->shares[part], how));
    }
    plan->style = how;
    return AUTOTUNE_OK;
}

/* The one that needs no pass of ours over the result. */
static const style *usual_style(const gemm_shape *shape) {
    bool blends = shape->scales || shape->accumulates;
    return &styles[blends && shape->type == AUTOTUNE_F32 ? PLAIN_SGEMM : PLAIN_MATMUL];
}

static bool is_offered(const style *how, const gemm_shape *shape) {
    if (how->split == WHOLE)
        return how != usual_style(shape);
    size_t threads = (size_t)shape->threads;
    if (how->split == SPLIT_BATCH)
        return threads > 1 && shape->batch > 1;
    return threads > 1 && (how->split == SPLIT_M ? shape->m : shape->n) >= SHARE_UNIT * threads;
}

static autotune_status choose(gemm_plan *self, const char *variant) {
    if (strcmp(variant, DEFAULT_VARIANT) == 0) {
        autotune_status status = open_style(self, usual_style(&self->shape));
        return status == AUTOTUNE_ERROR_DEVICE ? open_style(self, &styles[PLAIN_SGEMM]) : status;
    }
    for (const style *how = styles; how < styles + COUNT_OF(styles); how++)
        if (strcmp(how->name, variant) == 0 && is_offered(how, &self->shape))
            return open_style(self, how);
    return FAIL(AUTOTUNE_ERROR_DEVICE, "the CPU does not offer %s for this", variant);
}

static autotune_status open_plan(gemm_plan *self) {
    self->own = calloc(1, sizeof(cpu_plan));
    if (!self->own)
        return OUT_OF_MEMORY("a matrix product");
    for (const style *how = styles; how < styles + COUNT_OF(styles); how++)
        if (is_offered(how, &self->shape))
            TRY(gemm_plan_list(self, how->name));
    return choose(self, DEFAULT_VARIANT);
}

/* oneDNN takes its thread count from the calling thread, whose own setting we put back. */
static autotune_status run_sgemm(const gemm_shape *shape, char *const *data, float alpha,
                                 float beta) {
    const size_t *leading = shape->leading;
    int callers_threads = omp_get_max_threads();
    if (callers_threads != shape->threads)
        omp_set_num_threads(shape->threads);
    dnnl_status_t code = dnnl_sgemm(
        shape->transposed[GEMM_B] ? 'T' : 'N', shape->transposed[GEMM_A] ? 'T' : 'N',
        (dnnl_dim_t)shape->n, (dnnl_dim_t)shape->m, (dnnl_dim_t)shape->k, alpha,
        (float *)data[GEMM_B], (dnnl_dim_t)leading[GEMM_B], (float *)data[GEMM_A],
        (dnnl_dim_t)leading[GEMM_A], beta, (float *)data[GEMM_C], (dnnl_dim_t)leading[GEMM_C]);
    if (callers_threads != shape->threads)
        omp_set_num_threads(callers_threads);
    if (code == dnnl_success)
        return AUTOTUNE_OK;
    return FAIL(code == dnnl_out_of_memory ? AUTOTUNE_ERROR_MEMORY : AUTOTUNE_ERROR_DEVICE,
                "oneDNN: dnnl_sgemm: %s", dnnl_status2str(code));
}

static autotune_status run_share(const share *self, const gemm_operands *operands) {
    const gemm_shape *shape = &self->shape;
    const void *const starts[] = {operands->a, operands->b, operands->c};
    float *bias = operands->bias ? (float *)operands->bias + self->bias_offset : NULL;
    for (size_t item = 0; item < shape->batch; item++) {
        char *data[GEMM_MATRICES];
        for (int i = 0; i < GEMM_MATRICES; i++)
            data[i] = (char *)starts[i] + (self->offsets[i] + item * shape->strides[i]) *
                                              element_size(gemm_type(shape, i));
        TRY(self->product
                ? onednn_run(self->product, data[GEMM_C], data[GEMM_B], data[GEMM_A], bias)
                : run_sgemm(shape, data, operands->alpha, operands->beta));
    }
    return AUTOTUNE_OK;
}

static autotune_status run_side_by_side(const cpu_plan *plan, const gemm_operands *operands) {
    kept_error first = {0}; /* a worker thread's last error is its own */
#pragma omp parallel for num_threads(plan->share_count) schedule(static)
    for (int part = 0; part < plan->share_count; part++) {
        autotune_status status = run_share(&plan->shares[part], operands);
        if (status != AUTOTUNE_OK) {
#pragma omp critical
            error_keep(&first, status);
        }
    }
    return error_raise(&first);
}

static autotune_status run(const gemm_plan *self, const gemm_operands *operands, void *stream) {
    (void)stream;
    const cpu_plan *plan = self->own;
    if (!plan->style)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "the product's last variant failed to open");
    TRY(gemm_site_reserve(self->site, plan->staging.scratch_size));
    gemm_operands inner = gemm_staging_begin(&plan->staging, operands, self->site->scratch);
    TRY(plan->share_count == 1 ? run_share(plan->shares, &inner) : run_side_by_side(plan, &inner));
    gemm_staging_finish(&plan->staging, operands, self->site->scratch);
    return AUTOTUNE_OK;
}

static void close_plan(gemm_plan *self) {
    close_style(self->own);
    free(self->own);
}

const gemm_kind cpu_gemm = {
    .device_kind = "cpu",
    .start = start,
    .simplify = simplify,
    .top_speed = top_speed,
    .open = open_plan,
    .choose = choose,
    .run = run,
    .close = close_plan,
};
