/* onednn_matmul.c - the variants of a matrix product that run on oneDNN. */
#include "kernels/cpu/cpu_backend.h"

#include "base/element.h"
#include "base/error.h"
#include "device/cpu.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/workspace.h"

#include <stdlib.h>

enum { SHARE_UNIT = 16 };

typedef struct style {
    bool runner_up, pack_b, split_rows, split_columns;
} style;

typedef struct share {
    onednn_product *product;
    size_t offsets[4]; /* into each operand, in bytes */
    size_t room_at;    /* in the workspace */
    bool has_joined;
    kept_error error; /* a worker thread's last error is its own */
} share;

static int share_count(const kernel *self) {
    const style *how = self->variant->data;
    return how->split_rows || how->split_columns ? self->engine->threads : 1;
}

static bool supports(const kernel_variant *self, const kernel_problem *problem, int threads) {
    const style *how = self->data;
    if (problem->op != KERNEL_MATMUL ||
        (problem->type == AUTOTUNE_BF16 && !(cpu_features() & CPU_AVX512)))
        return false;
    if (how->split_rows || how->split_columns)
        return threads > 1 &&
               (how->split_rows ? problem->rows : problem->columns) >= SHARE_UNIT * (size_t)threads;
    return true;
}

static onednn_matrix whole(autotune_type type, size_t rows, size_t columns, bool transposed) {
    return (onednn_matrix){type, rows, columns, transposed ? 1 : columns, transposed ? rows : 1};
}

/* Narrows a matrix to a block, and returns the block's offset in bytes. */
static size_t narrow(onednn_matrix *matrix, span rows, span columns) {
    matrix->rows = rows.end - rows.begin;
    matrix->columns = columns.end - columns.begin;
    return (rows.begin * matrix->row_stride + columns.begin * matrix->column_stride) *
           element_size(matrix->type);
}

static autotune_status open_share(const kernel *self, int part, share *into) {
    const kernel_problem *p = &self->problem;
    const style *how = self->variant->data;
    int parts = share_count(self);
    onednn_request request = {
        .c = whole(p->out_type, p->rows, p->columns, false),
        .a = whole(p->type, p->rows, p->depth, p->flags & WITH_A_TRANSPOSED),
        .b = whole(p->type, p->depth, p->columns, p->flags & WITH_B_TRANSPOSED),
        .bias = p->flags & WITH_BIAS,
        .relu = p->flags & WITH_RELU,
        .pack_b = how->pack_b,
        .runner_up = how->runner_up,
        .borrows_room = true,
        .threads = parts > 1 ? 1 : self->engine->threads,
    };
    span rows = how->split_rows ? span_of(p->rows, SHARE_UNIT, part, parts) : (span){0, p->rows};
    span columns =
        how->split_columns ? span_of(p->columns, SHARE_UNIT, part, parts) : (span){0, p->columns};
    into->offsets[0] = narrow(&request.c, rows, columns);
    into->offsets[1] = narrow(&request.a, rows, (span){0, p->depth});
    into->offsets[2] = narrow(&request.b, (span){0, p->depth}, columns);
    into->offsets[3] = columns.begin * sizeof(float);
    return onednn_open(&request, &into->product);
}

static autotune_status open_product(kernel *self) {
    share *shares = calloc((size_t)share_count(self), sizeof *shares);
    self->plan = shares;
    if (!shares)
        return OUT_OF_MEMORY("a matrix product");
    size_t room = 0;
    for (int part = 0; part < share_count(self); part++) {
        TRY(open_share(self, part, &shares[part]));
        shares[part].room_at = room;
        room += onednn_room(shares[part].product);
    }
    shares->has_joined = true;
    return workspace_join(self->engine, room + 1);
}

static double run_share(const job *at) {
    share *mine = (share *)at->kernel->plan + at->part;
    void *data[4] = {0};
    for (size_t i = 0; i < (at->kernel->problem.flags & WITH_BIAS ? 4 : 3); i++)
        data[i] = (char *)at->operands[i] + mine->offsets[i];
    mine->error.status = AUTOTUNE_OK;
    if (error_keep(&mine->error, onednn_lend(mine->product, (char *)workspace_of(at->kernel) +
                                                                mine->room_at)) == AUTOTUNE_OK)
        error_keep(&mine->error, onednn_run(mine->product, data[0], data[1], data[2], data[3]));
    return 0;
}

static autotune_status run_product(const kernel *self, void *const *operands) {
    run_parts(self, operands, share_count(self), run_share);
    for (int part = 0; part < share_count(self); part++)
        TRY(error_raise(&((share *)self->plan)[part].error));
    return AUTOTUNE_OK;
}

static void close_product(kernel *self) {
    if (self->plan && ((share *)self->plan)->has_joined)
        workspace_leave(self->engine);
    for (int part = 0; self->plan && part < share_count(self); part++)
        onednn_close(((share *)self->plan)[part].product);
    free(self->plan);
}

#define VARIANT(name, ...)                                                                         \
    {                                                                                              \
        name, supports, open_product, run_product, close_product, &(const style){__VA_ARGS__},     \
            onednn_is_poor_at,                                                                     \
    }

const kernel_variant onednn_variant = VARIANT("onednn", 0);
const kernel_variant onednn_second_variant = VARIANT("onednn-second", .runner_up = true);
const kernel_variant onednn_packed_variant = VARIANT("onednn-packed", .pack_b = true);
const kernel_variant onednn_rows_variant = VARIANT("onednn-rows", .split_rows = true);
const kernel_variant onednn_columns_variant = VARIANT("onednn-columns", .split_columns = true);
