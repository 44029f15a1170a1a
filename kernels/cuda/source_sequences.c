/* source_sequences.c - the sources of the ops that have a row for each token. */
#include "kernels/cuda/source_writer.h"

#include "base/array.h"

const char *write_cross_entropy(writer *w) {
    enum { WIDEST_WARP_ROW = 32 * WARP, LONG_ROW = 4096 }; /* in vectors */
    const kernel_problem *p = w->problem;
    bool forward = p->op == KERNEL_CROSS_ENTROPY;
    fit_width_to_rows(w);
    size_t vectors = p->columns / w->width;
    /* With few rows under way, each is still in the cache when its second pass comes. */
    if (vectors >= LONG_ROW && !w->style.block)
        w->source->block = 1024;
    size_t group = vectors > WIDEST_WARP_ROW ? w->source->block : power_of_two_from(vectors, WARP);
    w->blocks = divide_up(p->rows, w->source->block / group);
    if (forward)
        sum_over_grid(w);
    if (!forward || p->flags & WITH_GRADIENT)
        define(w, "GRADIENT", forward ? 3 : 0);
    define(w, "GROUP", group);
    define(w, "CLASSES", problem_classes(p));
    define(w, "ALL_ROWS", problem_all_rows(p));
    define(w, "LOSS", forward);
    define_flag(w, "SCALED", WITH_LOSS_SCALE);
    return "cross_entropy.cu";
}

static void define_table(writer *w) {
    define(w, "VOCABULARY", w->problem->depth);
    define(w, "LENGTH", w->problem->layer.length);
}

const char *write_embedding(writer *w) {
    fit_width_to_rows(w);
    cover_elements(w);
    define_table(w);
    define_flag(w, "HAS_POSITIONS", WITH_POSITIONS);
    return "embedding.cu";
}

const char *write_embedding_backward(writer *w) {
    const kernel_problem *p = w->problem;
    size_t places = p->flags & WITH_POSITIONS ? p->layer.places : 0;
    if (!w->style.width) /* most of what moves is the fp32 table */
        w->width = LOAD_BYTES / sizeof(float);
    fit_width_to_rows(w);
    size_t vectors = p->columns / w->width;
    if (w->stage == 0) {
        w->blocks = divide_up(size_max(p->rows, places * vectors), w->source->block);
    } else {
        w->source->block = (unsigned)size_min(w->source->block, round_up(vectors, WARP));
        w->blocks = p->depth;
    }
    w->source->stages = 2;
    w->source->tickets = 2 * p->depth;
    define_table(w);
    define(w, "PLACES", places);
    define_flag(w, "HAS_ADDEND", WITH_ADDEND);
    return "embedding_backward.cu";
}

/* Defines what rows.cuh asks for, and returns the blocks that would take each row at once. A thread
 * holds `wanted` elements if the block has enough threads, and at most `most` in registers. */
static size_t hold_rows(writer *w, size_t wanted, size_t most) {
    fit_width_to_rows(w);
    size_t vectors = w->problem->columns / w->width;
    size_t threads = round_up(divide_up(vectors, wanted / w->width), WARP);
    size_t group =
        vectors < WARP ? power_of_two_from(vectors, WARP) : size_min(threads, w->source->block);
    size_t held = divide_up(vectors, group);
    w->source->block -= w->source->block % (unsigned)group;
    define(w, "GROUP", group);
    define(w, "HELD", held);
    define(w, "IN_REGISTERS", held * size_max(w->width, 2) <= most);
    define_flag(w, "HAS_ADDEND", WITH_ADDEND);
    return divide_up(w->problem->rows, w->source->block / group);
}

const char *write_layer_norm(writer *w) {
    w->blocks = hold_rows(w, 32, 32);
    define_real(w, "EPSILON", w->problem->layer.epsilon);
    return "layer_norm.cu";
}

/* Five numbers for each element are live at once, so a thread holds fewer. */
const char *write_layer_norm_backward(writer *w) {
    enum { SECTOR_FLOATS = 8, LEAST_ROUNDS = 2 };
    size_t columns = w->problem->columns;
    unsigned whole_block = w->source->block;
    size_t shares = size_min(divide_up(hold_rows(w, 8, whole_block > 256 ? 8 : 16), LEAST_ROUNDS),
                             BLOCKS_PER_SM * w->multiprocessors);
    w->blocks = shares;
    if (w->stage == 1) {
        w->source->block = whole_block;
        w->source->grid[1] = 2;
        w->blocks = divide_up(columns, SECTOR_FLOATS);
        define(w, "ACROSS", SECTOR_FLOATS);
    }
    w->source->stages = 2;
    w->source->partials = shares * 2 * columns;
    define(w, "SHARES", shares);
    return "layer_norm_backward.cu";
}
