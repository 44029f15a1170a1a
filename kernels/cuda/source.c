#include "kernels/cuda/source_writer.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINE_BYTES = 128,    /* of the cache */
    ROWS_PER_THREAD = 4, /* at least, before rows are shared between blocks */
    MOST_SHARES = 1024   /* of the rows: one block adds their sums up at the end */
};

void define(writer *w, const char *name, size_t number) {
    fprintf(w->out, "#define %s %zu\n", name, number);
}

/* By its bits, which neither the locale nor rounding can change. */
void define_real(writer *w, const char *name, float real) {
    uint32_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    fprintf(w->out, "#define %s __uint_as_float(0x%08Xu)\n", name, bits);
}

void define_flag(writer *w, const char *name, unsigned flag) {
    define(w, name, (w->problem->flags & flag) != 0);
}

static void define_rule(writer *w) {
    const update_rule *rule = &w->problem->rule;
    define(w, "ADAPTIVE", rule->adaptive);
    define_real(w, "BETA1", rule->beta1);
    define_real(w, "BETA2", rule->beta2);
    define_real(w, "REST1", rule->rest1);
    define_real(w, "REST2", rule->rest2);
    define_real(w, "EPSILON", rule->epsilon);
    define_real(w, "GRADIENT_DECAY", rule->gradient_decay);
    define_real(w, "WEIGHT_DECAY", rule->weight_decay);
    define_real(w, "CLIP_NORM", rule->clip_norm);
}

size_t power_of_two_from(size_t least, size_t most) {
    size_t power = 1;
    while (power < least && power < most)
        power *= 2;
    return power;
}

size_t width_dividing(size_t width, size_t length) {
    while (length % width)
        width /= 2;
    return width;
}

void fit_width_to_rows(writer *w) {
    w->width = width_dividing(w->width, w->problem->columns);
}

void cover_elements(writer *w) {
    w->blocks = divide_up(w->problem->rows * w->problem->columns, w->source->block * w->width);
}

size_t cover_columns(writer *w) {
    const kernel_problem *p = w->problem;
    fit_width_to_rows(w);
    size_t per_line = LINE_BYTES / (w->width * element_size(p->type));
    size_t across = power_of_two_from(p->columns / w->width, size_min(per_line, WARP));
    w->blocks = divide_up(p->columns, across * w->width);
    define(w, "ACROSS", across);
    return across;
}

void share_rows(writer *w, size_t rounds, size_t blocks_per_sm, size_t sums) {
    /* Rounded down: a few blocks beyond those that fit at once would take a turn of their own. */
    size_t shares = size_min(size_max(1, blocks_per_sm * w->multiprocessors / w->blocks),
                             divide_up(rounds, ROWS_PER_THREAD));
    shares = sums ? size_min(shares, MOST_SHARES) : shares;
    w->source->grid[1] = (unsigned)shares;
    w->source->tickets = sums && shares > 1 ? w->blocks : 0;
    w->source->partials = shares > 1 ? sums * shares * w->problem->columns : 0;
}

static void cover_tiles(writer *w, size_t operand) {
    size_t down = w->source->block / cover_columns(w);
    share_rows(w, divide_up(w->problem->rows, down), BLOCKS_PER_SM, 1);
    define(w, "SUMS", operand);
}

void sum_over_grid(writer *w) {
    w->source->tickets = w->blocks > 1;
    w->source->partials = w->blocks > 1 ? w->blocks : 0;
}

static void write_link(writer *w, const chain_link *link) {
    const char *op = kernel_op_name(link->op);
    if (link->op == KERNEL_RELU || link->op == KERNEL_GELU)
        fprintf(w->out, " x = %s(x);", op);
    else if (link->op != KERNEL_CAST && link->other)
        fprintf(w->out, " x = %s(x, x%d);", op, link->other);
    else if (link->op != KERNEL_CAST)
        fprintf(w->out, " x = %s(x, x);", op);
    if (link->relu)
        fputs(" x = relu(x);", w->out);
    if (link->store)
        fprintf(w->out, " STORE(%d);", link->store);
}

/* All loads come first: the compiler may not move one past a store, which could be to its place. */
static const char *write_chain(writer *w) {
    kernel_chain chain = problem_chain(w->problem);
    fputs("#define CHAIN floats x = LOAD(IN, 1);", w->out);
    for (const chain_link *link = chain.links; link < chain.links + chain.length; link++)
        if (link->other)
            fprintf(w->out, " const floats x%d = LOAD(OUT, %d);", link->other, link->other);
    for (size_t i = 0; i < chain.length; i++)
        write_link(w, &chain.links[i]);
    fputs(" STORE(0);\n", w->out);
    if (chain.sums)
        cover_tiles(w, chain.sums);
    else
        cover_elements(w);
    return "elementwise.cu";
}

static const char *write_column_sum(writer *w) {
    fputs("#define CHAIN const floats x = LOAD(IN, 1);\n", w->out);
    cover_tiles(w, 0);
    return "elementwise.cu";
}

static const char *write_epilogue(writer *w) {
    unsigned flags = w->problem->flags;
    fputs("#define CHAIN floats x = LOAD(f32, 1);", w->out);
    if (flags & (WITH_RESIDUAL | WITH_GELU_SLOPE))
        fprintf(w->out, " x = %s(x, LOAD(OUT, 4));",
                flags & WITH_RESIDUAL ? "add" : "gelu_backward");
    if (flags & WITH_BIAS)
        fprintf(w->out, " x = add(x, LOAD_BIAS(%s, 3));", flags & WITH_NARROW_BIAS ? "OUT" : "f32");
    fprintf(w->out, "%s%s STORE(0);\n", flags & WITH_GELU ? " STORE(4); x = gelu(x);" : "",
            flags & WITH_RELU ? " x = relu(x);" : "");
    fit_width_to_rows(w);
    cover_elements(w);
    return "elementwise.cu";
}

static const char *write_blend(writer *w) {
    cover_elements(w);
    return "blend.cu";
}

static const char *write_dropout(writer *w) {
    enum { VECTORS = 4 };
    cover_elements(w);
    w->blocks = divide_up(w->blocks, VECTORS);
    define(w, "VECTORS", VECTORS);
    define_real(w, "RATE", w->problem->layer.rate);
    define_real(w, "GAIN", (float)(1 / (1 - (double)w->problem->layer.rate)));
    return "dropout.cu";
}

static const char *write_sum_squares(writer *w) {
    cover_elements(w);
    w->blocks = size_min(w->blocks, BLOCKS_PER_SM * w->multiprocessors);
    sum_over_grid(w);
    define_flag(w, "SCALED", WITH_LOSS_SCALE);
    return "sum_squares.cu";
}

static const char *write_advance(writer *w) {
    w->source->block = WARP;
    w->blocks = w->width = 1;
    define_rule(w);
    define_flag(w, "SCALED", WITH_LOSS_SCALE);
    return "advance.cu";
}

static const char *write_update(writer *w) {
    cover_elements(w);
    define_rule(w);
    define(w, "HAS_FIRST", (update_stages(&w->problem->rule) & WITH_FIRST_MOMENT) != 0);
    define_flag(w, "FIRST_MOMENT", WITH_FIRST_MOMENT);
    define_flag(w, "SECOND_MOMENT", WITH_SECOND_MOMENT);
    define_flag(w, "DECAY", WITH_DECAY);
    define_flag(w, "STEP", WITH_STEP);
    define_flag(w, "CAST", WITH_CAST);
    return "update.cu";
}

static op_writer *const writers[KERNEL_OPS] = {
    [KERNEL_MATMUL] = write_epilogue,
    [KERNEL_CAST] = write_chain,
    [KERNEL_RELU] = write_chain,
    [KERNEL_GELU] = write_chain,
    [KERNEL_ADD] = write_chain,
    [KERNEL_RELU_BACKWARD] = write_chain,
    [KERNEL_GELU_BACKWARD] = write_chain,
    [KERNEL_COLUMN_SUM] = write_column_sum,
    [KERNEL_CROSS_ENTROPY] = write_cross_entropy,
    [KERNEL_CROSS_ENTROPY_BACKWARD] = write_cross_entropy,
    [KERNEL_SUM_SQUARES] = write_sum_squares,
    [KERNEL_ADVANCE] = write_advance,
    [KERNEL_UPDATE] = write_update,
    [KERNEL_CHAIN] = write_chain,
    [KERNEL_BLEND] = write_blend,
    [KERNEL_DROPOUT] = write_dropout,
    [KERNEL_FOLD_NORM] = write_fold_norm,
    [KERNEL_EMBEDDING] = write_embedding,
    [KERNEL_EMBEDDING_BACKWARD] = write_embedding_backward,
    [KERNEL_ATTENTION] = write_attention,
    [KERNEL_ATTENTION_BACKWARD] = write_attention,
    [KERNEL_LAYER_NORM] = write_layer_norm,
    [KERNEL_LAYER_NORM_BACKWARD] = write_layer_norm_backward,
    [KERNEL_BATCH_NORM] = write_batch_norm,
    [KERNEL_BATCH_NORM_BACKWARD] = write_batch_norm,
    [KERNEL_REORDER] = write_reorder,
    [KERNEL_MAX_POOL] = write_pool,
    [KERNEL_MAX_POOL_BACKWARD] = write_pool,
    [KERNEL_AVERAGE_POOL] = write_pool,
    [KERNEL_AVERAGE_POOL_BACKWARD] = write_pool,
};

bool source_exists(const kernel_problem *problem) {
    return writers[problem->op] && (!problem_is_over_images(problem) || takes_layouts(problem));
}

static const char *offset_type(const kernel_problem *problem) {
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(problem, shapes);
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        if (shapes[i].count > INT32_MAX)
            return "count";
    return "unsigned";
}

/* Full-width loads; and smaller blocks for a problem that would leave multiprocessors idle. */
static void choose_style(writer *w) {
    kernel_style style = w->style;
    const kernel_problem *p = w->problem;
    w->width = style.width ? style.width : LOAD_BYTES / element_size(p->type);
    bool small = p->rows * p->columns < 256 * w->width * w->multiprocessors;
    w->source->block = style.block ? style.block : (small ? 128 : 256);
}

autotune_status source_write(kernel_source *self, const kernel_problem *problem, kernel_style style,
                             unsigned stage, int multiprocessors) {
    size_t length = 0;
    *self = (kernel_source){.grid = {1, 1}, .stages = 1};
    writer w = {
        open_memstream(&self->text, &length), problem, self, style, stage, (size_t)multiprocessors};
    if (!w.out)
        return OUT_OF_MEMORY("a kernel's source");
    problem_name(problem, self->name);
    if (problem->op == KERNEL_MATMUL)
        text_append(self->name, sizeof self->name, "_epilogue");
    choose_style(&w);
    const char *file = writers[problem->op](&w);
    if (stage + 1 < self->stages)
        text_append(self->name, sizeof self->name, "_stage%u", stage);
    fprintf(w.out, "#define NAME %s\n#define IN %s\n#define OUT %s\n", self->name,
            element_name(problem->type), element_name(problem->out_type));
    fprintf(w.out, "#define OFFSET %s\n", offset_type(problem));
    define(&w, "STAGE", stage);
    define(&w, "ROWS", problem->rows);
    define(&w, "COLUMNS", problem->columns);
    define(&w, "BLOCK", self->block);
    define(&w, "RESIDENT", size_max(w.resident, 1));
    define(&w, "WIDTH", w.width);
    fprintf(w.out, "#include \"%s\"\n", file);
    self->grid[0] = (unsigned)w.blocks;
    bool failed = ferror(w.out);
    if (fclose(w.out) != 0 || failed)
        return OUT_OF_MEMORY("a kernel's source");
    return w.blocks <= INT_MAX ? AUTOTUNE_OK
                               : FAIL(AUTOTUNE_ERROR_DEVICE, "it needs too many blocks for a grid");
}
