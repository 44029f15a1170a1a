/* attention.c - attention and its gradient, one head at a time and a block of queries at a time, so
 * that scores never leave the cache. The backward pass works them out again. A causal block skips
 * the keys that come after it. */
#include "kernels/cpu/vector/product.h"

enum { QUERIES = 24, QUERY = 0, KEY = 1, VALUE = 2 };

/* One head, in one thread's fp32 copies. */
typedef struct head {
    const kernel_problem *problem;
    size_t length, size;      /* of the sequence, and of a head */
    size_t pitch, wide_pitch; /* of rows of `size`, and of `length` */
    float scale;
    bool paired; /* in the products of two inputs, where that loses nothing */
    size_t first_row, first_column;
    float *totals;
    float *scores, *slopes; /* QUERIES wide rows */
    float *rows, *result;   /* QUERIES rows */
    float *query_panels;    /* a block's queries, or its dy */
    float *keys_across, *values_across,
        *down; /* panels: transposed, and of keys or values as they are */
    float *dkeys, *dvalues;
} head;

/* Returns the floats that it takes. */
static size_t lay_out(head *h, const kernel_problem *p, float *memory) {
    *h = (head){p, p->layer.length, p->columns / p->layer.heads};
    h->pitch = round_up(h->size, TILE_COLUMNS) + LINE;
    h->wide_pitch = round_up(h->length, TILE_COLUMNS) + LINE;
    h->scale = (float)(1 / sqrt((double)h->size));
    h->paired = MULTIPLIES_PAIRS && p->type == AUTOTUNE_BF16;
    size_t whole = h->wide_pitch * h->pitch;
    const struct {
        float **pointer;
        size_t count;
    } parts[] = {{&h->scores, QUERIES * h->wide_pitch},
                 {&h->slopes, QUERIES * h->wide_pitch},
                 {&h->rows, QUERIES * h->pitch},
                 {&h->result, QUERIES * h->pitch},
                 {&h->query_panels, QUERIES * h->pitch},
                 {&h->keys_across, whole},
                 {&h->values_across, whole},
                 {&h->down, whole},
                 {&h->dkeys, whole},
                 {&h->dvalues, whole}};
    size_t used = 0;
    for (size_t i = 0; i < COUNT_OF(parts); used += round_up(parts[i++].count, LINE))
        *parts[i].pointer = memory ? memory + used : NULL;
    return used;
}

/* This head's part of a tensor of `groups` times the model's width. */
static matrix part_of(const head *h, const void *data, size_t groups, size_t group,
                      bool transposed) {
    const kernel_problem *p = h->problem;
    size_t start = (h->first_row * groups + group) * p->columns + h->first_column;
    return NAMED(plain_matrix)((const char *)data + start * width_of(p->type), p->type,
                               groups * p->columns, transposed);
}

static void put_rows(const head *h, matrix to, span rows, const float *from) {
    for (size_t i = rows.begin; i < rows.end; i++, from += h->pitch)
        for (size_t j = 0; j < h->size; j += LANES)
            store((void *)to.data, to.type, i * to.stride + j, h->size - j, load_floats(from + j));
}

static void pack(matrix from, float *to, span depth, size_t columns) {
    NAMED(pack_panels)
    (&from, (panels){to, TILE_COLUMNS, length(depth) * TILE_COLUMNS}, depth, (span){0, columns});
}

static size_t steps_of_score(const head *h) {
    return (h->size + h->paired) >> h->paired;
}

/* Keys or values, for score(). */
static void pack_across(const head *h, matrix from, float *to) {
    NAMED(pack_panels)
    (&from, (panels){to, TILE_COLUMNS, steps_of_score(h) * TILE_COLUMNS, h->paired},
     (span){0, h->size}, (span){0, h->length});
}

/* The panels of t.b are `panel_depth` deep. */
static void multiply_all(tile_product t, size_t rows, size_t columns, size_t panel_depth) {
    for (size_t j = 0; j < columns; j += TILE_COLUMNS) {
        for (size_t i = 0; i < rows; i += TILE_ROWS) {
            tile_product one = t;
            one.c += i * t.c_pitch + j;
            one.a += i * t.row_pitch;
            one.b += j * panel_depth;
            if (MULTIPLIES_PAIRS && t.form == TWO_BF16)
                multiply_tile(rows - i, (tile_product){one.c, t.c_pitch, false, one.a, t.row_pitch,
                                                       1, one.b, t.depth, TWO_BF16});
            else if (t.depth_pitch == 1)
                multiply_tile(rows - i, (tile_product){one.c, t.c_pitch, t.adds, one.a, t.row_pitch,
                                                       1, one.b, t.depth});
            else
                multiply_tile(rows - i, (tile_product){one.c, t.c_pitch, t.adds, one.a, 1,
                                                       t.depth_pitch, one.b, t.depth});
        }
    }
}

static size_t keys_seen(const head *h, size_t query) {
    return h->problem->flags & WITH_CAUSAL ? query + 1 : h->length;
}

/* A block's rows of `from`, which are left in h->rows, times packed keys or values. */
static void score(const head *h, float *to, matrix from, span queries, const float *across) {
    NAMED(pack_rows)(&from, h->paired, h->rows, h->pitch, queries, (span){0, h->size});
    multiply_all((tile_product){to, h->wide_pitch, false, h->rows, h->pitch, 1, across,
                                steps_of_score(h), h->paired ? TWO_BF16 : ONE_FP32},
                 length(queries), keys_seen(h, queries.end - 1), steps_of_score(h));
}

static void mix(const head *h, const float *weights, span queries) {
    multiply_all((tile_product){h->result, h->pitch, false, weights, h->wide_pitch, 1, h->down,
                                keys_seen(h, queries.end - 1)},
                 length(queries), h->size, h->length);
}

INLINE floats visible(const head *h, const float *scores, size_t j, size_t seen) {
    floats scaled = load_floats(scores + j) * h->scale;
    return j + LANES <= seen ? scaled
                             : CHOOSE(lane_numbers() + (float)(int)j < (float)(int)seen, scaled,
                                      splat(-INFINITY));
}

/* Leaves the shares unscaled, and returns their sum. */
static float soften(const head *h, float *scores, size_t query, size_t keys) {
    size_t seen = keys_seen(h, query);
    floats lanes = splat(-INFINITY);
    for (size_t j = 0; j < seen; j += LANES)
        lanes = larger(lanes, visible(h, scores, j, seen));
    float largest = lane_max(lanes);
    lanes = splat(0);
    for (size_t j = 0; j < keys; j += LANES) {
        floats share = j < seen ? exponential(visible(h, scores, j, seen) - largest) : splat(0);
        store_floats(scores + j, share);
        lanes += share;
    }
    float sum = lane_sum(lanes);
    h->totals[query] = largest + logf(sum);
    return sum;
}

static void forward(const head *h, void *const *o) {
    span all = {0, h->length};
    pack_across(h, part_of(h, o[1], 3, KEY, true), h->keys_across);
    pack(part_of(h, o[1], 3, VALUE, false), h->down, all, h->size);
    for (size_t first = 0; first < h->length; first += QUERIES) {
        span queries = up_to(first, QUERIES, h->length);
        float sums[QUERIES];
        score(h, h->scores, part_of(h, o[1], 3, QUERY, false), queries, h->keys_across);
        for (size_t i = 0; i < length(queries); i++)
            sums[i] =
                soften(h, h->scores + i * h->wide_pitch, first + i, keys_seen(h, queries.end - 1));
        mix(h, h->scores, queries);
        for (size_t i = 0; i < length(queries); i++)
            for (size_t j = i * h->pitch; j < i * h->pitch + h->size; j += LANES)
                store_floats(h->result + j, load_floats(h->result + j) * (1 / sums[i]));
        put_rows(h, part_of(h, o[0], 1, 0, false), queries, h->result);
    }
}

/* From scores and dy * values, to shares and the scores' gradient. h->rows holds dy. */
static void slope_rows(const head *h, matrix y, span queries) {
    size_t keys = round_up(keys_seen(h, queries.end - 1), ROW_UNIT);
    for (size_t i = 0; i < length(queries); i++) {
        size_t query = queries.begin + i;
        size_t seen = keys_seen(h, query);
        float *scores = h->scores + i * h->wide_pitch;
        float *slopes = h->slopes + i * h->wide_pitch;
        floats lanes = {0};
        for (size_t j = 0; j < h->size; j += LANES)
            lanes += load(y.data, y.type, query * y.stride + j, h->size - j) *
                     load(h->rows + i * h->pitch, packed_type(h->paired), j, h->size - j);
        float usual = lane_sum(lanes);
        for (size_t j = 0; j < keys; j += LANES) {
            floats share =
                j < seen ? exponential(visible(h, scores, j, seen) - h->totals[query]) : splat(0);
            store_floats(scores + j, share);
            store_floats(slopes + j, share * (load_floats(slopes + j) - usual) * h->scale);
        }
    }
}

/* to += transpose(weights) * a block's rows of `from` */
static void add_to_keys(const head *h, float *to, const float *weights, matrix from, span queries) {
    pack(from, h->query_panels, queries, h->size);
    multiply_all((tile_product){to, h->pitch, true, weights, 1, h->wide_pitch, h->query_panels,
                                length(queries)},
                 keys_seen(h, queries.end - 1), h->size, length(queries));
}

static void backward(const head *h, void *const *o) {
    span all = {0, h->length};
    matrix dy = part_of(h, o[1], 1, 0, false);
    matrix q = part_of(h, o[2], 3, QUERY, false);
    pack_across(h, part_of(h, o[2], 3, KEY, true), h->keys_across);
    pack_across(h, part_of(h, o[2], 3, VALUE, true), h->values_across);
    pack(part_of(h, o[2], 3, KEY, false), h->down, all, h->size);
    memset(h->dkeys, 0, h->wide_pitch * h->pitch * sizeof(float));
    memset(h->dvalues, 0, h->wide_pitch * h->pitch * sizeof(float));
    for (size_t first = 0; first < h->length; first += QUERIES) {
        span queries = up_to(first, QUERIES, h->length);
        score(h, h->scores, q, queries, h->keys_across);
        score(h, h->slopes, dy, queries, h->values_across);
        slope_rows(h, part_of(h, o[3], 1, 0, false), queries);
        mix(h, h->slopes, queries);
        put_rows(h, part_of(h, o[0], 3, QUERY, false), queries, h->result);
        add_to_keys(h, h->dkeys, h->slopes, q, queries);
        add_to_keys(h, h->dvalues, h->scores, dy, queries);
    }
    put_rows(h, part_of(h, o[0], 3, KEY, false), all, h->dkeys);
    put_rows(h, part_of(h, o[0], 3, VALUE, false), all, h->dvalues);
}

static double attention_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    bool is_forward = p->op == KERNEL_ATTENTION;
    head h;
    size_t each = lay_out(&h, p, NULL);
    lay_out(&h, p, (float *)workspace_of(at->kernel) + (size_t)at->part * each);
    span mine = span_of(p->rows / h.length * p->layer.heads, 1, at->part, at->parts);
    for (size_t n = mine.begin; n < mine.end; n++) {
        h.first_row = n / p->layer.heads * h.length;
        h.first_column = n % p->layer.heads * h.size;
        h.totals = (float *)at->operands[is_forward ? 2 : 4] + n * h.length;
        (is_forward ? forward : backward)(&h, at->operands);
    }
    return 0;
}

size_t NAMED(attention_workspace)(const kernel *self) {
    head h;
    return (size_t)NAMED(product_parts)(self) * lay_out(&h, &self->problem, NULL) * sizeof(float);
}

void NAMED(attention)(const kernel *self, void *const *operands) {
    run_parts(self, operands, NAMED(product_parts)(self), attention_part);
}
