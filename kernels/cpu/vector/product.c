/* product.c - each thread packs a block of b that stays in its L2 cache, and runs strips of a,
 * which stay in L1, across it. The blocks' sizes and the threads' shares are the kernel's
 * constants. */
#include "kernels/cpu/vector/product.h"

#include "kernels/cpu/claims.h"
#include "kernels/cpu/settings.h"
#include "kernels/cpu/vector/quantize.h"
#include "kernels/cpu/vector/update.h"

enum { BLOCK_SUMS = 22 * STRIP_GROUP * 256 /* that wait between passes over the depth */ };

/* The lookahead's places, from the least urgent. */
enum { NEXT_B, NEXT_A, NEXT_RESULTS };

typedef struct blocking {
    size_t rows, columns, depth; /* of a block */
    size_t panel_pitch;
    size_t b_at, sums_at, room; /* in floats, in a thread's part of the workspace, after a */
    int parts;
    packing form;
    bool looks_ahead;
} blocking;

typedef struct task {
    product of;
    blocking by;
    int down, across, deep; /* the threads along each axis */
    float *partial;         /* tiles of each thread's sums, if the depth is shared out */
    claims *units;
    bool updates;
    update_pass update;
} task;

typedef struct block {
    span rows, columns, depth;
} block;

/* One thread's own. */
typedef struct worker {
    const task *task;
    block share, packed; /* that it is working on; the block whose b it holds */
    float *a, *b, *sums, *partial;
    lookahead ahead;
    scales *scales;
} worker;

int NAMED(product_parts)(const kernel *self) {
    return parts_for(self, (size_t)(problem_flops(&self->problem) / 32));
}

static packing packing_of(const kernel *self) {
    if (self->variant->rounding > 0)
        return TWO_INT16;
    return MULTIPLIES_PAIRS && self->problem.type == AUTOTUNE_BF16 ? TWO_BF16 : ONE_FP32;
}

static blocking blocking_of(const kernel *self) {
    size_t steps = kernel_constant(self, PRODUCT_STEPS, USUAL_STEPS_OF_BLOCK);
    blocking by = {.columns = kernel_constant(self, PRODUCT_COLUMNS, USUAL_COLUMNS_OF_BLOCK),
                   .b_at = steps * STRIP_GROUP + (size_t)TILE_ROWS * FETCH_PITCH,
                   .parts = NAMED(product_parts)(self),
                   .form = packing_of(self),
                   .looks_ahead = !self->constants[PRODUCT_IS_BLIND]};
    by.rows = round_up(BLOCK_SUMS / by.columns, STRIP_GROUP);
    by.depth = by.form == TWO_BF16 ? 2 * steps : steps;
    by.panel_pitch = ((by.form == TWO_INT16 ? steps / 2 : steps) + 1) * TILE_COLUMNS;
    by.sums_at = by.b_at + by.columns * (steps + 2);
    by.room = by.sums_at + by.rows * by.columns;
    return by;
}

static size_t tiled_size(size_t rows, size_t columns) {
    return round_up(rows, TILE_ROWS) * round_up(columns, TILE_COLUMNS);
}

size_t NAMED(product_workspace)(const kernel *self) {
    blocking by = blocking_of(self);
    product_shape of = product_shape_of(&self->problem);
    bool is_deep = self->constants[PRODUCT_SPLIT] == SPLIT_DEPTH;
    return (size_t)by.parts * (by.room + (is_deep ? tiled_size(of.rows, of.columns) : 0)) *
           sizeof(float);
}

/* Finishing */

INLINE void write_tile(autotune_type type, const product *to, const float *sums, span rows,
                       span columns) {
    const product p = *to;
    for (size_t j = columns.begin; j < columns.end; j += LANES, sums += LANES) {
        floats bias = p.bias ? load(p.bias, AUTOTUNE_F32, j, columns.end - j) : splat(0);
        for (size_t i = rows.begin; i < rows.end; i++) {
            floats value = load_floats(sums + (i - rows.begin) * TILE_COLUMNS) + bias;
            store(p.c, type, i * p.columns + j, columns.end - j, p.relu ? relu(value) : value);
        }
    }
}

/* Row by row, once its gradients are written: a tile's rows would fight for the same cache sets. */
static void update_rows(const task *t, span rows, span columns) {
    for (size_t i = rows.begin; t->updates && i < rows.end; i++)
        NAMED(update_span)
    (&t->update, (span){i * t->of.columns + columns.begin, i * t->of.columns + columns.end});
}

static __attribute__((noinline)) void finish_tile(const task *t, const float *sums, span rows,
                                                  span columns) {
    if (t->of.finish)
        t->of.finish(&t->of, sums, rows, columns);
    else if (t->of.out_type == AUTOTUNE_F32)
        write_tile(AUTOTUNE_F32, &t->of, sums, rows, columns);
    else
        write_tile(AUTOTUNE_BF16, &t->of, sums, rows, columns);
}

/* Looking ahead */

static area locate(const matrix *of, span across, span along) {
    if (!of->locate)
        return (area){0};
    return of->transposed ? of->locate(of, along, across) : of->locate(of, across, along);
}

/* So many rows of a block from `row` on, or else of the next. */
static block following(block part, block next, size_t row, size_t count) {
    block found = row < part.rows.end ? part : next;
    found.rows = up_to(row < part.rows.end ? row : next.rows.begin, count, found.rows.end);
    return found;
}

static void expect_results(const task *t, lookahead *ahead, span rows, span columns) {
    const update_pass *u = &t->update;
    const void *arrays[] = {t->of.finish ? NULL : t->of.c, u->cast, u->weights, u->first,
                            u->second};
    for (size_t i = 0, place = NEXT_RESULTS; i < COUNT_OF(arrays); i++) {
        size_t size = width_of(i == 0 ? t->of.out_type : i == 1 ? AUTOTUNE_BF16 : AUTOTUNE_F32);
        if (arrays[i])
            lookahead_put(ahead, place++,
                          (area){(const char *)arrays[i] +
                                     (rows.begin * t->of.columns + columns.begin) * size,
                                 length(columns) * size, t->of.columns * size, length(rows)});
    }
}

/* Multiplying */

/* Returns where the next strip's sums go. */
INLINE float *multiply_strip(bool transposed, packing form, worker *w, size_t row, block strip,
                             float *sums) {
    const task *t = w->task;
    size_t steps = divide_up(length(strip.depth), form == ONE_FP32 ? 1 : 2);
    bool is_first = strip.depth.begin == w->share.depth.begin;
    bool is_last = strip.depth.end == w->share.depth.end;
    const float *b = w->b;
    for (size_t j = strip.columns.begin; j < strip.columns.end; j += TILE_COLUMNS) {
        if (w->partial)
            sums = w->partial + tiled_size(strip.rows.begin, t->of.columns) + j * TILE_ROWS;
        for (size_t line = 0; !(is_first && is_last) && line < TILE_SIZE; line += LINE)
            __builtin_prefetch(sums + line, 1);
        multiply_tile(length(strip.rows),
                      (tile_product){sums, TILE_COLUMNS, !is_first, w->a + row,
                                     transposed ? 1 : FETCH_PITCH, transposed ? STRIP_GROUP : 1, b,
                                     steps, form, &w->ahead, w->scales->row_units + row,
                                     w->scales->column_units + (j - strip.columns.begin)});
        if (is_last && !w->partial)
            finish_tile(t, sums, strip.rows, up_to(j, TILE_COLUMNS, strip.columns.end));
        b += t->by.panel_pitch;
        sums += is_first && is_last ? 0 : TILE_SIZE; /* with one pass, one tile serves them all */
    }
    return sums;
}

static void pack_a(worker *w, span rows, span depth) {
    const matrix *a = &w->task->of.a;
    packing form = w->task->by.form;
    panels group = {w->a, STRIP_GROUP, 0, form == TWO_BF16};
    if (a->transposed)
        NAMED(pack_straight)(a, group, depth, rows);
    else
        NAMED(pack_rows)(a, form == TWO_BF16, w->a, FETCH_PITCH, rows, depth);
    if (form == TWO_INT16)
        (a->transposed ? NAMED(quantize_group) : NAMED(quantize_rows))(w->a, length(rows),
                                                                       length(depth), w->scales);
}

static void pack_b(worker *w, block part) {
    const blocking *by = &w->task->by;
    panels b = {w->b, TILE_COLUMNS, by->panel_pitch * (by->form == TWO_INT16 ? 2 : 1),
                by->form == TWO_BF16};
    NAMED(pack_panels)(&w->task->of.b, b, part.depth, part.columns);
    if (by->form == TWO_INT16)
        NAMED(quantize_b)(b, length(part.depth), length(part.columns), w->scales);
}

INLINE void multiply_block(bool transposed, packing form, worker *w, block part, block next) {
    const task *t = w->task;
    size_t group = transposed ? STRIP_GROUP : TILE_ROWS;
    bool finishes = part.depth.end == w->share.depth.end && !w->partial;
    float *sums = w->sums;
    for (size_t top = part.rows.begin; top < part.rows.end; top += group) {
        span rows = up_to(top, group, part.rows.end);
        pack_a(w, rows, part.depth);
        block coming = following(part, next, rows.end, group);
        if (t->by.looks_ahead)
            lookahead_put(&w->ahead, NEXT_A, locate(&t->of.a, coming.rows, coming.depth));
        for (size_t i = top; i < rows.end; i += TILE_ROWS) {
            block strip = {up_to(i, TILE_ROWS, rows.end), part.columns, part.depth};
            coming = following(part, next, strip.rows.end, TILE_ROWS);
            if (t->by.looks_ahead && coming.depth.end == w->share.depth.end && !w->partial)
                expect_results(t, &w->ahead, coming.rows, coming.columns);
            sums = multiply_strip(transposed, form, w, i - top, strip, sums);
            if (finishes)
                update_rows(t, strip.rows, part.columns);
        }
    }
}

INLINE void multiply_as(packing form, worker *w, block part, block next) {
    if (w->task->of.a.transposed)
        multiply_block(true, form, w, part, next);
    else
        multiply_block(false, form, w, part, next);
}

static void run_block(worker *w, block part, block next) {
    if (w->task->by.form == TWO_INT16)
        multiply_as(TWO_INT16, w, part, next);
    else if (MULTIPLIES_PAIRS && w->task->by.form == TWO_BF16)
        multiply_as(TWO_BF16, w, part, next);
    else
        multiply_as(ONE_FP32, w, part, next);
}

static size_t passes_of(const worker *w) {
    return size_max(1, divide_up(length(w->share.depth), w->task->by.depth));
}

/* Along the depth first, then down, then across; after the last, an empty one. With one pass, b
 * stays packed from block to block, so those can be low enough to even out the threads. */
static block block_at(const worker *w, size_t number) {
    const blocking *by = &w->task->by;
    size_t passes = passes_of(w);
    size_t down = divide_up(length(w->share.rows), passes > 1 ? by->rows : STRIP_GROUP);
    size_t across = divide_up(length(w->share.columns), by->columns);
    if (number >= passes * down * across)
        return (block){0};
    return (block){
        span_within(w->share.rows, STRIP_GROUP, (int)(number / passes % down), (int)down),
        span_within(w->share.columns, TILE_COLUMNS, (int)(number / passes / down), (int)across),
        span_within(w->share.depth, by->form == TWO_BF16 ? 2 * LINE : LINE, (int)(number % passes),
                    (int)passes)};
}

static bool share_b(block one, block other) {
    return one.columns.begin == other.columns.begin && one.columns.end == other.columns.end &&
           one.depth.begin == other.depth.begin && one.depth.end == other.depth.end;
}

/* All the passes of one block. False if there is no such block. */
static bool run_unit(worker *w, size_t unit) {
    const task *t = w->task;
    size_t passes = passes_of(w);
    block part = block_at(w, unit * passes);
    if (!length(part.columns))
        return false;
    for (size_t pass = 1; pass <= passes; pass++) {
        block next = block_at(w, unit * passes + pass);
        if (!share_b(part, w->packed))
            pack_b(w, part);
        w->packed = part;
        if (t->by.looks_ahead && !share_b(part, next))
            lookahead_put(&w->ahead, NEXT_B, locate(&t->of.b, next.depth, next.columns));
        run_block(w, part, next);
        part = next;
    }
    return true;
}

static double share_part(const job *at) {
    const task *t = at->context;
    float *room = (float *)workspace_of(at->kernel) + (size_t)at->part * t->by.room;
    scales units;
    worker w = {t, .a = room, room + t->by.b_at, room + t->by.sums_at, .scales = &units};
    for (int turn = 0; claims_owner(at, turn) >= 0; turn++) {
        int owner = claims_owner(at, turn);
        w.share =
            (block){span_of(t->of.rows, ROW_UNIT, owner % t->down, t->down),
                    span_of(t->of.columns, TILE_COLUMNS, owner / t->down % t->across, t->across),
                    span_of(t->of.depth, LINE, owner % t->deep, t->deep)};
        if (t->partial)
            w.partial = t->partial + (size_t)owner * tiled_size(t->of.rows, t->of.columns);
        for (bool found = true; found;)
            found = run_unit(&w, claims_take(t->units, owner));
    }
    return 0;
}

static double adding_part(const job *at) {
    const task *t = at->context;
    size_t size = tiled_size(t->of.rows, t->of.columns);
    size_t across = divide_up(t->of.columns, TILE_COLUMNS);
    span mine = span_of(size / TILE_SIZE, 1, at->part, at->parts);
    for (size_t tile = mine.begin; tile < mine.end; tile++) {
        float *sums = t->partial + tile * TILE_SIZE;
        span rows = up_to(tile / across * TILE_ROWS, TILE_ROWS, t->of.rows);
        for (size_t part = 1; part < (size_t)t->deep; part++)
            for (size_t i = 0; i < length(rows) * TILE_COLUMNS; i += LANES)
                store_floats(sums + i, load_floats(sums + i) + load_floats(sums + part * size + i));
        span columns = up_to(tile % across * TILE_COLUMNS, TILE_COLUMNS, t->of.columns);
        finish_tile(t, sums, rows, columns);
        update_rows(t, rows, columns);
    }
    return 0;
}

static void share_out(task *t, unsigned split) {
    int parts = t->by.parts;
    if (split == SPLIT_USUAL)
        split = t->of.rows >= t->of.columns ? SPLIT_ROWS : SPLIT_COLUMNS;
    t->deep = split == SPLIT_DEPTH ? parts : 1;
    t->across = split == SPLIT_COLUMNS ? parts : 1;
    for (int side = 1; split == SPLIT_BOTH && side * side <= parts; side++)
        t->across = parts % side == 0 ? side : t->across;
    t->down = parts / t->deep / t->across;
}

void NAMED(multiply)(const product *self, const kernel *owner, void *const *operands) {
    task t = {*self, blocking_of(owner), .updates = owner->problem.flags & WITH_UPDATE};
    claims units;
    t.units = claims_clear(&units, t.by.parts);
    share_out(&t, owner->constants[PRODUCT_SPLIT]);
    if (t.updates) {
        kernel_problem update = problem_update(&owner->problem);
        void *of_update[MOST_OPERANDS];
        problem_update_operands(operands, of_update);
        t.update = update_pass_of(&update, of_update);
    }
    if (t.deep > 1)
        t.partial = (float *)workspace_of(owner) + (size_t)t.by.parts * t.by.room;
    run_phase(owner, operands, t.by.parts, share_part, &t);
    if (t.partial)
        run_phase(owner, operands, t.by.parts, adding_part, &t);
}
