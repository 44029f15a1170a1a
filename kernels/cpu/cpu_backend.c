#include "kernels/cpu/cpu_backend.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "device/cpu.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/settings.h"
#include "kernels/cpu/workspace.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

static const kernel_variant *const variants[] = {
#if defined(__x86_64__)
    &winograd_variant_avx512,
    &winograd_variant_avx2,
    &int16_variant_avx512,
    &int16_variant_avx2,
#endif
    &onednn_reordered_convolution_variant,
    &onednn_convolution_variant,
    &onednn_second_convolution_variant,
    &onednn_variant,
    &onednn_second_variant,
    &onednn_packed_variant,
    &onednn_rows_variant,
    &onednn_columns_variant,
#if defined(__x86_64__)
    &variant_avx512,
    &variant_avx2,
#endif
    &winograd_variant_portable,
    &int16_variant_portable,
    &variant_portable,
    NULL,
};

bool vector_variant_supports(const kernel_variant *self, const kernel_problem *problem,
                             int threads) {
    (void)threads;
    unsigned needed = ((const vector_needs *)self->data)->features;
    if (needed & CPU_AVX512 &&
        (problem->type == AUTOTUNE_BF16 || problem->out_type == AUTOTUNE_BF16))
        needed |= CPU_BF16;
    return (cpu_features() & needed) == needed && problem->type != AUTOTUNE_F16 &&
           problem->out_type != AUTOTUNE_F16;
}

static bool gathers_channels(const kernel_problem *problem) {
    const image_geometry *g = &problem->image;
    return problem_is_convolution(problem) &&
           (g->x.block != g->x.channels || g->y.block != g->y.channels);
}

bool vector_variant_is_outdone(const kernel_variant *self, const kernel_problem *problem) {
    bool has_widest =
        cpu_features() & CPU_AVX512 && (problem->type == AUTOTUNE_F32 || cpu_features() & CPU_BF16);
    unsigned widest = has_widest ? CPU_AVX512 : cpu_features() & CPU_AVX2;
    return ((const vector_needs *)self->data)->features != widest || gathers_channels(problem);
}

bool int16_supports(const kernel_variant *self, const kernel_problem *problem, int threads) {
    bool is_widest = ((const vector_needs *)self->data)->features & CPU_AVX512;
    return problem->flags & WITH_INT16 && (!is_widest || cpu_features() & CPU_VNNI) &&
           vector_variant_supports(self, problem, threads);
}

/* Scaling its operands must be spread over enough multiplications. */
bool int16_is_poor_at(const kernel_problem *problem) {
    product_shape of = product_shape_of(problem);
    return size_min(size_min(of.rows, of.columns), of.depth) < 32 || gathers_channels(problem);
}

bool winograd_supports(const kernel_variant *self, const kernel_problem *problem, int threads) {
    const image_geometry *g = &problem->image;
    unsigned unit = ((const vector_needs *)self->data)->channel_unit;
    return problem_is_convolution(problem) && g->window_height == 3 && g->window_width == 3 &&
           g->stride == 1 && !gathers_channels(problem) && g->x.channels % unit == 0 &&
           g->y.channels % unit == 0 && vector_variant_supports(self, problem, threads);
}

/* Its products are fp32, so in bf16 it wins only where enough cells share a transformed filter. */
bool winograd_is_poor_at(const kernel_problem *problem) {
    return problem->type == AUTOTUNE_BF16 &&
           (cpu_features() & CPU_AMX || winograd_cells(&problem->image) < 32);
}

static bool has_many_channels_last(const image_geometry *g) {
    return g->x.block == g->x.channels && g->y.block == g->y.channels && g->x.channels >= 32;
}

bool onednn_is_poor_at(const kernel_problem *problem) {
    /* With AVX2 it is at best level with ours, and half as fast where rows lie a page apart. */
    if ((cpu_features() & (CPU_AVX2 | CPU_AVX512)) == CPU_AVX2)
        return problem->op == KERNEL_MATMUL || has_many_channels_last(&problem->image);
    if (problem->type != AUTOTUNE_BF16 || (cpu_features() & (CPU_BF16 | CPU_AMX)) != CPU_BF16)
        return false;
    /* In bf16 it converts the whole filter at each call, and a transposed operand through memory.
     */
    if (problem->op == KERNEL_MATMUL)
        return problem->flags & WITH_A_TRANSPOSED && problem->depth >= 512;
    return has_many_channels_last(&problem->image) &&
           problem->rows <= (problem->op == KERNEL_CONVOLUTION_FILTER ? 32 : 2) * problem->columns;
}

static const char *refuses_precision(const engine *self, const char *name) {
    (void)self;
    if (strcmp(name, "fp32") == 0)
        return NULL;
    if (strcmp(name, "bf16") == 0)
        return cpu_features() & CPU_BF16 ? NULL : "this CPU has no bf16 instructions";
    if (strcmp(name, "int16") == 0)
        return cpu_features() & (cpu_features() & CPU_AVX512 ? CPU_VNNI : CPU_AVX2)
                   ? NULL
                   : "this CPU multiplies integers no faster than fp32";
    return "it needs a GPU's tensor cores";
}

static autotune_status open_engine(engine *self) {
    if (self->threads == 0)
        self->threads = cpu_within_quota(omp_get_max_threads());
    if (self->threads > MOST_THREADS)
        self->threads = MOST_THREADS;
    onednn_describe(self->version, sizeof self->version);
    self->context = calloc(1, sizeof(workspace));
    return self->context ? AUTOTUNE_OK : OUT_OF_MEMORY("an engine");
}

static void close_engine(engine *self) {
    free(self->context);
}

/* The other ops wait on memory, and the widest vectors serve them. */
static bool is_worth_tuning(const kernel_problem *problem) {
    return problem->op == KERNEL_MATMUL || problem_is_convolution(problem);
}

static autotune_status time_launches(engine *on, const launch_list *list, double *ms) {
    (void)on;
    for (size_t n = 0; n < list->count; n++) {
        double began = clock_seconds();
        TRY(list->queue(list->user, n));
        ms[n] += 1e3 * (clock_seconds() - began);
    }
    return AUTOTUNE_OK;
}

static unsigned channel_block(void) {
    return cpu_features() & CPU_AVX512 ? 16 : 8;
}

const backend cpu_backend = {
    .device_kind = "cpu",
    .variants = variants,
    .optional_flags = WITH_UPDATE,
    .open = open_engine,
    .close = close_engine,
    .refuses_precision = refuses_precision,
    .is_worth_tuning = is_worth_tuning,
    .time_launches = time_launches,
    .channel_block = channel_block,
};
