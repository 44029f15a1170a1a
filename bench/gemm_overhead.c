/* gemm_overhead.c - what a tuned call costs beyond the library's own call for the same variant, in
 * interleaved blocks, with a thousand other shapes in the handle. On a GPU both only queue work,
 * and it is the host's time that counts.
 *
 * Usage: build/bench/gemm_overhead [cpu|cuda[:N]] */
#include "base/clock.h"
#include "base/error.h"
#include "kernels/gemm.h"
#include "profiler/statistics.h"
#ifdef AUTOTUNE_CUDA
#include "kernels/cuda/cublaslt_product.h"
#include "kernels/cuda/cuda_engine.h"
#endif

#include <autotune/gemm.h>
#include <dnnl.h>
#include <omp.h>
#include <string.h>

enum { ROUNDS = 401, CALLS = 100, LARGEST = 64, OTHER_SHAPES = 1000, OURS = 0, THEIRS = 1 };

typedef struct contest {
    gemm_site site;
    gemm_plan plan; /* on a GPU, it lends the library's call its descriptors */
    autotune_gemm_handle *handle;
    autotune_gemm_shape shape;
    void *inputs, *c;
} contest;

static autotune_status call_ours(contest *self) {
    return autotune_gemm(self->handle, &self->shape, 1, self->inputs, self->inputs, 0, self->c,
                         NULL);
}

static autotune_status call_theirs(contest *self) {
#ifdef AUTOTUNE_CUDA
    if (self->site.kind == &cuda_gemm) {
        const float scales[] = {1, 0};
        const cublaslt_product *p = self->plan.own;
        const cuda_engine *own = self->site.engine.context;
        return CUBLASLT(cublasLtMatmul, own->cublaslt, p->operation, &scales[0], self->inputs,
                        p->layouts[GEMM_A], self->inputs, p->layouts[GEMM_B], &scales[1], self->c,
                        p->layouts[GEMM_C], self->c, p->layouts[GEMM_C], p->algorithms,
                        own->workspace, CUBLASLT_WORKSPACE_SIZE, self->site.engine.device.stream);
    }
#endif
    dnnl_dim_t n = (dnnl_dim_t)self->shape.n;
    dnnl_status_t code =
        dnnl_sgemm('N', 'N', n, n, n, 1, self->inputs, n, self->inputs, n, 0, self->c, n);
    return code == dnnl_success ? AUTOTUNE_OK : FAIL(AUTOTUNE_ERROR_DEVICE, "dnnl_sgemm failed");
}

static autotune_status time_block(contest *self, size_t lane, double *nanoseconds) {
    device *on = &self->site.engine.device;
    TRY(on->kind->synchronize(on));
    double began = clock_seconds();
    for (int i = 0; i < CALLS; i++)
        TRY(lane == OURS ? call_ours(self) : call_theirs(self));
    *nanoseconds = 1e9 * (clock_seconds() - began) / CALLS;
    return AUTOTUNE_OK;
}

static autotune_status race(contest *self, size_t side) {
    gemm_shape shape = {side,
                        side,
                        side,
                        1,
                        .type = AUTOTUNE_F32,
                        .c_type = AUTOTUNE_F32,
                        .threads = self->site.engine.threads};
    double times[2][ROUNDS];
    double excess[ROUNDS];
    self->shape.m = self->shape.n = self->shape.k = side;
    gemm_plan_close(&self->plan);
    TRY(gemm_shape_complete(&shape));
    TRY(gemm_plan_open(&self->plan, &self->site, &shape));
    TRY(call_ours(self));
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t turn = 0; turn < 2; turn++)
            TRY(time_block(self, (round + turn) % 2, &times[(round + turn) % 2][round]));
        excess[round] = times[OURS][round] - times[THEIRS][round];
    }
    double middle = statistics_median(excess, ROUNDS);
    size_t reach = (size_t)sqrt(ROUNDS); /* two standard errors of the median's rank */
    printf("%4zu %12.0f %9.0f %10.0f (%.0f to %.0f)\n", side,
           statistics_median(times[THEIRS], ROUNDS), statistics_median(times[OURS], ROUNDS), middle,
           excess[ROUNDS / 2 - reach], excess[ROUNDS / 2 + reach]);
    return AUTOTUNE_OK;
}

static autotune_status race_all(contest *self) {
    for (size_t i = 0; i < OTHER_SHAPES; i++) {
        self->shape.m = 1 + i % 10;
        self->shape.n = 1 + i / 10 % 10;
        self->shape.k = 11 + i / 100;
        TRY(call_ours(self));
    }
    printf("%s\nside   library ns   ours ns  excess ns (95%% interval)\n",
           self->site.engine.device.identity);
    for (size_t side = 4; side <= LARGEST; side *= 4)
        TRY(race(self, side));
    return AUTOTUNE_OK;
}

/* The pin settles the variant. A call takes the same path however its variant was chosen. */
static autotune_status run(contest *self, const char *device_name) {
    omp_set_num_threads(1);
    TRY(gemm_site_open(&self->site, device_name, 1));
    engine *on = &self->site.engine;
    autotune_options search = {sizeof search, .mode = AUTOTUNE_MODE_OFF,
                               .pin = on->threads ? "variant=sgemm" : "variant=default"};
    autotune_gemm_options options = {sizeof options, device_name, on->device.stream, 1,
                                     .search = &search};
    self->shape = (autotune_gemm_shape){sizeof self->shape, AUTOTUNE_F32};
    TRY(autotune_gemm_open(&options, &self->handle));
    TRY(engine_allocate(on, sizeof(float) * LARGEST * LARGEST, &self->inputs));
    TRY(engine_allocate(on, sizeof(float) * LARGEST * LARGEST, &self->c));
#ifdef AUTOTUNE_CUDA
    if (self->site.kind == &cuda_gemm)
        return IN_CONTEXT(&on->device, race_all(self));
#endif
    return race_all(self);
}

int main(int argc, char **argv) {
    contest self = {0};
    autotune_status status = run(&self, argc > 1 ? argv[1] : "cpu");
    if (status != AUTOTUNE_OK)
        fprintf(stderr, "%s\n", autotune_last_error());
    autotune_gemm_close(self.handle);
    gemm_plan_close(&self.plan);
    engine_release(&self.site.engine, self.inputs);
    engine_release(&self.site.engine, self.c);
    gemm_site_close(&self.site);
    return status != AUTOTUNE_OK;
}
