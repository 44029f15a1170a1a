#include "kernels/cpu/settings.h"

#include "base/array.h"

/* Beyond this many sums, adding up the threads' shares costs more than it could save. */
enum { MOST_SHARED_SUMS = 1 << 19 };

const kernel_setting product_settings[] = {
    {"steps128", PRODUCT_STEPS, 128},        {"steps512", PRODUCT_STEPS, 512},
    {"width128", PRODUCT_COLUMNS, 128},      {"width512", PRODUCT_COLUMNS, 512},
    {"by-rows", PRODUCT_SPLIT, SPLIT_ROWS},  {"by-columns", PRODUCT_SPLIT, SPLIT_COLUMNS},
    {"by-both", PRODUCT_SPLIT, SPLIT_BOTH},  {"by-depth", PRODUCT_SPLIT, SPLIT_DEPTH},
    {"no-prefetch", PRODUCT_IS_BLIND, true}, {NULL}};

const kernel_setting winograd_settings[] = {{"cells12", WINOGRAD_CELLS, 12},
                                            {"cells48", WINOGRAD_CELLS, 48},
                                            {"steps64", WINOGRAD_DEPTH, 64},
                                            {"steps256", WINOGRAD_DEPTH, 256},
                                            {"share-larger", WINOGRAD_SHARES_LARGER, true},
                                            {"no-prefetch", WINOGRAD_IS_BLIND, true},
                                            {NULL}};

static bool changes_blocks(size_t size, size_t block, size_t usual) {
    return size > size_min(block, usual);
}

bool product_is_moved_by(const kernel_setting *setting, const kernel_problem *problem,
                         int threads) {
    product_shape of = product_shape_of(problem);
    size_t steps = problem->type == AUTOTUNE_F32 ? of.depth : divide_up(of.depth, 2);
    if (setting->constant == PRODUCT_STEPS)
        return changes_blocks(steps, setting->value, USUAL_STEPS_OF_BLOCK);
    if (setting->constant == PRODUCT_COLUMNS)
        return changes_blocks(of.columns, setting->value, USUAL_COLUMNS_OF_BLOCK);
    if (setting->constant != PRODUCT_SPLIT)
        return true;
    if (setting->value == SPLIT_DEPTH)
        return threads > 1 && of.depth > size_min(of.rows, of.columns) &&
               of.rows * of.columns <= MOST_SHARED_SUMS;
    if (setting->value == SPLIT_BOTH)
        return threads >= 4;
    return threads > 1 && (setting->value == SPLIT_ROWS) != (of.rows >= of.columns);
}

size_t winograd_cells(const image_geometry *of) {
    return of->samples * divide_up(of->y.height, 4) * divide_up(of->y.width, 4);
}

bool winograd_is_moved_by(const kernel_setting *setting, const kernel_problem *problem,
                          int threads) {
    (void)threads;
    const image_geometry *g = &problem->image;
    size_t cells = winograd_cells(g);
    size_t outs = problem->op == KERNEL_CONVOLUTION ? g->y.channels : g->x.channels;
    bool is_of_filter = problem->op == KERNEL_CONVOLUTION_FILTER;
    if (setting->constant == WINOGRAD_CELLS)
        return !is_of_filter && outs <= cells;
    if (setting->constant == WINOGRAD_DEPTH)
        return is_of_filter && cells > setting->value / 2;
    if (setting->constant == WINOGRAD_SHARES_LARGER) /* which takes as much more memory */
        return !is_of_filter && size_max(outs, cells) <= 4 * size_min(outs, cells);
    return true;
}
