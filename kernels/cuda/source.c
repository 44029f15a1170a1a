#include "kernels/cuda/source.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WARP = 32,
    LOAD_BYTES = 16,     /* the widest that one thread can move at once */
    LINE_BYTES = 128,    /* of the cache */
    BLOCKS_PER_SM = 4,   /* enough loads in flight for a kernel that loops */
    ROWS_PER_THREAD = 4, /* at least, before sums are split between blocks */
    MOST_SHARES = 64,    /* of the rows: one block adds their sums up at the end */
    WIDEST_WARP_ROW = 32 /* in vectors for each thread; a longer row gets a whole block */
};

typedef struct writer {
    FILE *out;
    const kernel_problem *problem;
    kernel_source *source;
    size_t width, multiprocessors;
    size_t blocks; /* along x */
} writer;

static void define(writer *w, const char *name, long long number) {
    fprintf(w->out, "#define %s %lld\n", name, number);
}

/* By its bits, which neither the locale nor rounding can change. */
static void define_real(writer *w, const char *name, float real) {
    uint32_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    fprintf(w->out, "#define %s __uint_as_float(0x%08Xu)\n", name, bits);
}

static void define_flag(writer *w, const char *name, unsigned flag) {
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

static size_t power_of_two_from(size_t least, size_t most) {
    size_t power = 1;
    while (power < least && power < most)
        power *= 2;
    return power;
}

/* Each row must start on a whole vector. */
static void fit_width_to_rows(writer *w) {
    while (w->problem->columns % w->width)
        w->width /= 2;
}

static void cover_elements(writer *w) {
    w->blocks = divide_up(w->problem->rows * w->problem->columns, w->source->block * w->width);
}

static void cover_tiles(writer *w, int sums) {
    const kernel_problem *p = w->problem;
    fit_width_to_rows(w);
    size_t per_line = LINE_BYTES / (w->width * element_size(p->type));
    size_t across = power_of_two_from(p->columns / w->width, size_min(per_line, WARP));
    w->blocks = divide_up(p->columns, across * w->width);
    size_t shares = size_min(divide_up(BLOCKS_PER_SM * w->multiprocessors, w->blocks),
                             divide_up(p->rows, w->source->block / across * ROWS_PER_THREAD));
    shares = size_min(shares, MOST_SHARES);
    w->source->grid[1] = (unsigned)shares;
    w->source->tickets = shares > 1 ? w->blocks : 0;
    w->source->partials = shares > 1 ? shares * p->columns : 0;
    define(w, "SUMS", sums);
    define(w, "ACROSS", (long long)across);
}

static void sum_over_grid(writer *w) {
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
    if (flags & WITH_BIAS)
        fprintf(w->out, " x = add(x, LOAD_BIAS(%s, 3));", flags & WITH_NARROW_BIAS ? "OUT" : "f32");
    fprintf(w->out, "%s%s STORE(0);\n", flags & WITH_GELU ? " STORE(4); x = gelu(x);" : "",
            flags & WITH_RELU ? " x = relu(x);" : "");
    fit_width_to_rows(w);
    cover_elements(w);
    return "elementwise.cu";
}

static const char *write_cross_entropy(writer *w) {
    const kernel_problem *p = w->problem;
    bool forward = p->op == KERNEL_CROSS_ENTROPY;
    fit_width_to_rows(w);
    size_t vectors = p->columns / w->width;
    size_t group = vectors > (size_t)WIDEST_WARP_ROW * WARP ? w->source->block
                                                            : power_of_two_from(vectors, WARP);
    w->blocks = divide_up(p->rows, w->source->block / group);
    if (forward)
        sum_over_grid(w);
    define(w, "GROUP", (long long)group);
    define(w, "LOSS", forward);
    define(w, "GRADIENT", forward ? (p->flags & WITH_GRADIENT ? 3 : -1) : 0);
    define_flag(w, "SCALED", WITH_LOSS_SCALE);
    return "cross_entropy.cu";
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

/* Returns the file that holds the kernel. */
static const char *write_op(writer *w) {
    switch (w->problem->op) {
    case KERNEL_MATMUL:
        return write_epilogue(w);
    case KERNEL_COLUMN_SUM:
        return write_column_sum(w);
    case KERNEL_CROSS_ENTROPY:
    case KERNEL_CROSS_ENTROPY_BACKWARD:
        return write_cross_entropy(w);
    case KERNEL_SUM_SQUARES:
        return write_sum_squares(w);
    case KERNEL_ADVANCE:
        return write_advance(w);
    case KERNEL_UPDATE:
        return write_update(w);
    default:
        return write_chain(w);
    }
}

/* Full-width loads; and smaller blocks for a problem that would leave multiprocessors idle. */
static void choose_style(writer *w, kernel_style style) {
    const kernel_problem *p = w->problem;
    w->width = style.width ? style.width : LOAD_BYTES / element_size(p->type);
    bool small = p->rows * p->columns < 256 * w->width * w->multiprocessors;
    w->source->block = style.block ? style.block : (small ? 128 : 256);
}

autotune_status source_write(kernel_source *self, const kernel_problem *problem, kernel_style style,
                             int multiprocessors) {
    size_t length = 0;
    *self = (kernel_source){.grid = {1, 1}};
    writer w = {open_memstream(&self->text, &length), problem, self, 0, (size_t)multiprocessors};
    if (!w.out)
        return OUT_OF_MEMORY("a kernel's source");
    problem_name(problem, self->name);
    if (problem->op == KERNEL_MATMUL)
        text_append(self->name, sizeof self->name, "_epilogue");
    choose_style(&w, style);
    const char *file = write_op(&w);
    fprintf(w.out, "#define NAME %s\n#define IN %s\n#define OUT %s\n", self->name,
            element_name(problem->type), element_name(problem->out_type));
    define(&w, "ROWS", (long long)problem->rows);
    define(&w, "COLUMNS", (long long)problem->columns);
    define(&w, "BLOCK", self->block);
    define(&w, "WIDTH", (long long)w.width);
    fprintf(w.out, "#include \"%s\"\n", file);
    self->grid[0] = (unsigned)w.blocks;
    bool failed = ferror(w.out);
    if (fclose(w.out) != 0 || failed)
        return OUT_OF_MEMORY("a kernel's source");
    return w.blocks <= INT_MAX ? AUTOTUNE_OK
                               : FAIL(AUTOTUNE_ERROR_DEVICE, "it needs too many blocks for a grid");
}
