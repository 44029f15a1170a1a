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
    define(w, "LOSS", forward);
    define_flag(w, "SCALED", WITH_LOSS_SCALE);
    return "cross_entropy.cu";
}
