/* batch_norm.c - batch norm and its gradient: a pass for two sums of each channel, and one that
 * applies what follows from them.
 *
 * Every layout is cut into lines of whole pixels of one block of channels, wide enough for vectors.
 * A thread takes the same lines in both passes, and so finds them in its cache. */
#include "kernels/cpu/vector/vector.h"

enum { NARROWEST_LINE = 64, LINES_AT_ONCE = 64, FACTORS = 4 };
enum { MEAN, GAIN, OFFSET, SLOPE };

typedef struct norm {
    size_t channels, block;
    size_t width, pitch;       /* of a line; and that in whole cache lines */
    size_t plane, plane_lines; /* elements of one block in one sample, and the lines they make */
    size_t lines;              /* of one block */
    size_t per_part;           /* bytes of workspace */
    float *factors;            /* [FACTORS][channels] */
} norm;

/* One thread's own. */
typedef struct desk {
    double *totals; /* [2][channels] */
    float *spread;  /* [FACTORS][pitch]: the factors of each place in a line */
    float *sums;    /* [2][pitch] */
} desk;

static norm norm_of(const kernel *self) {
    const image_geometry *g = &self->problem.image;
    size_t planes = g->x.block == g->x.channels ? 1 : g->samples;
    norm n = {g->x.channels, g->x.block, round_up(NARROWEST_LINE, g->x.block)};
    n.pitch = round_up(n.width, 16);
    n.plane = self->problem.rows / planes * n.block;
    n.plane_lines = divide_up(n.plane, n.width);
    n.lines = planes * n.plane_lines;
    n.per_part =
        2 * round_up(n.channels, 16) * sizeof(double) + (FACTORS + 2) * n.pitch * sizeof(float);
    return n;
}

static int norm_parts(const kernel *self) {
    return parts_for(self, self->problem.rows * self->problem.columns);
}

size_t NAMED(batch_norm_workspace)(const kernel *self) {
    norm n = norm_of(self);
    return (size_t)norm_parts(self) * n.per_part + FACTORS * n.channels * sizeof(float);
}

static desk desk_of(const kernel *self, const norm *n, int part) {
    desk d = {(double *)((char *)workspace_of(self) + (size_t)part * n->per_part)};
    d.spread = (float *)(d.totals + 2 * round_up(n->channels, 16));
    d.sums = d.spread + FACTORS * n->pitch;
    return d;
}

static void spread(const norm *n, float *to, const float *of_block) {
    for (size_t j = 0; j < n->width; j += n->block)
        for (size_t c = 0; c < n->block; c++)
            to[j + c] = of_block[c];
    memset(to + n->width, 0, (n->pitch - n->width) * sizeof *to);
}

/* Copied out of the job, so that the compiler knows no store can change it. */
typedef struct pass {
    autotune_type type;
    unsigned flags;
    void *o[MOST_OPERANDS];
    void *stash; /* where the first backward pass leaves g for the second; or NULL */
    desk d;
    size_t pitch;
} pass;

INLINE floats factor(const pass *p, size_t which, size_t j) {
    return load_floats(p->d.spread + which * p->pitch + j);
}

INLINE void add_to_sums(const pass *p, size_t j, floats first, floats second) {
    float *sums = p->d.sums + j;
    store_floats(sums, load_floats(sums) + first);
    store_floats(sums + p->pitch, load_floats(sums + p->pitch) + second);
}

INLINE floats incoming(const pass *p, size_t i, size_t left) {
    floats g = load(p->o[NORM_DY], p->type, i, left);
    if (p->flags & WITH_ADDEND)
        g += load(p->o[NORM_BACKWARD_ADDEND], p->type, i, left);
    if (p->flags & WITH_RELU)
        g = CHOOSE(load(p->o[NORM_BACKWARD_Y], p->type, i, left) <= 0, splat(0), g);
    return g;
}

typedef enum task { SUM, APPLY, SUM_BACKWARD, APPLY_BACKWARD } task;

INLINE void work_on(task what, const pass *p, size_t i, size_t j, size_t left) {
    floats x =
        load(p->o[what >= SUM_BACKWARD ? (int)NORM_BACKWARD_X : (int)NORM_X], p->type, i, left) -
        factor(p, MEAN, j);
    if (what == SUM) {
        x = left >= LANES ? x : CHOOSE(lane_numbers() < (float)left, x, splat(0));
        add_to_sums(p, j, x, x * x);
    } else if (what == APPLY) {
        floats y = x * factor(p, GAIN, j) + factor(p, OFFSET, j);
        if (p->flags & WITH_ADDEND)
            y += load(p->o[NORM_ADDEND], p->type, i, left);
        store(p->o[NORM_Y], p->type, i, left, p->flags & WITH_RELU ? relu(y) : y);
    } else if (what == SUM_BACKWARD) {
        floats g = incoming(p, i, left);
        if (p->stash || p->flags & WITH_KEPT)
            store(p->stash ? p->stash : p->o[NORM_KEPT], p->type, i, left, g);
        add_to_sums(p, j, g, g * x);
    } else {
        floats g = p->stash ? load(p->stash, p->type, i, left) : incoming(p, i, left);
        store(p->o[NORM_DX], p->type, i, left,
              (g - factor(p, OFFSET, j)) * factor(p, GAIN, j) - x * factor(p, SLOPE, j));
    }
}

/* The elements of one of a block's lines. */
static span line_at(const norm *n, size_t block, size_t line) {
    size_t start = (line / n->plane_lines * (n->channels / n->block) + block) * n->plane;
    return up_to(start + line % n->plane_lines * n->width, n->width, start + n->plane);
}

/* Float sums of a few lines join the totals in double. Forward, they were taken about a value from
 * among those lines, so that a large mean does not swamp the variance. */
static void fold_sums(const norm *n, const desk *d, size_t block, size_t elements, bool forward) {
    size_t pixels = elements / n->block;
    double count = (double)pixels;
    double *firsts = d->totals + block * n->block;
    double *seconds = firsts + n->channels;
    for (size_t j = n->block; j < n->width; j += n->block) {
        for (size_t c = 0; c < n->block; c++) {
            d->sums[c] += d->sums[j + c];
            d->sums[n->pitch + c] += d->sums[n->pitch + j + c];
        }
    }
    for (size_t c = 0; c < n->block; c++) {
        double pivot = forward ? d->spread[c] : 0;
        firsts[c] += d->sums[c] + count * pivot;
        seconds[c] += d->sums[n->pitch + c] + pivot * (2.0 * d->sums[c] + count * pivot);
    }
}

INLINE void work_on_lines(task what, const norm *n, const pass *p, size_t block, span lines) {
    bool sums = what == SUM || what == SUM_BACKWARD;
    size_t elements = 0;
    if (what == SUM) {
        size_t first = line_at(n, block, lines.begin).begin;
        for (size_t c = 0; c < n->block; c += LANES)
            store_floats(p->d.sums + c, load(p->o[NORM_X], p->type, first + c, n->block - c));
        spread(n, p->d.spread, p->d.sums);
    }
    if (sums)
        memset(p->d.sums, 0, 2 * n->pitch * sizeof(float));
    for (size_t line = lines.begin; line < lines.end; line++) {
        span at = line_at(n, block, line);
        size_t j = 0;
        for (; j + LANES <= length(at); j += LANES)
            work_on(what, p, at.begin + j, j, LANES);
        if (j < length(at))
            work_on(what, p, at.begin + j, j, length(at) - j);
        elements += length(at);
    }
    if (sums)
        fold_sums(n, &p->d, block, elements, what == SUM);
}

INLINE void run_as(task what, autotune_type type, const job *at) {
    const norm *n = at->context;
    unsigned flags = at->kernel->problem.flags;
    pass p = {type, flags, .d = desk_of(at->kernel, n, at->part), .pitch = n->pitch};
    memcpy((void *)p.o, (const void *)at->operands, sizeof p.o);
    /* A sum that is rounded to bf16 is no longer the one that the totals were taken of. */
    if (what >= SUM_BACKWARD && flags && (type == AUTOTUNE_F32 || !(flags & WITH_ADDEND)))
        p.stash = p.o[flags & WITH_KEPT ? NORM_KEPT : NORM_DX];
    if (what == SUM || what == SUM_BACKWARD)
        memset(p.d.totals, 0, 2 * n->channels * sizeof(double));
    size_t factors = what == SUM ? 0 : what == SUM_BACKWARD ? 1 : what == APPLY ? 3 : FACTORS;
    span mine = span_of(n->channels / n->block * n->lines, 1, at->part, at->parts);
    while (mine.begin < mine.end) {
        size_t block = mine.begin / n->lines;
        span lines = up_to(mine.begin % n->lines, length(mine), n->lines);
        for (size_t f = 0; f < factors; f++)
            spread(n, p.d.spread + f * n->pitch, n->factors + f * n->channels + block * n->block);
        for (size_t line = lines.begin; line < lines.end; line += LINES_AT_ONCE)
            work_on_lines(what, n, &p, block, up_to(line, LINES_AT_ONCE, lines.end));
        mine.begin += length(lines);
    }
}

#define PART(name, what)                                                                           \
    static double name(const job *at) {                                                            \
        if (at->kernel->problem.type == AUTOTUNE_F32)                                              \
            run_as(what, AUTOTUNE_F32, at);                                                        \
        else                                                                                       \
            run_as(what, AUTOTUNE_BF16, at);                                                       \
        return 0;                                                                                  \
    }

PART(sum_part, SUM)
PART(apply_part, APPLY)
PART(sum_backward_part, SUM_BACKWARD)
PART(apply_backward_part, APPLY_BACKWARD)

/* Over all the threads, divided by the number of elements in a channel. */
static const double *means_of_sums(const kernel *self, const norm *n) {
    double *totals = desk_of(self, n, 0).totals;
    for (int part = 1; part < norm_parts(self); part++) {
        const double *more = desk_of(self, n, part).totals;
        for (size_t i = 0; i < 2 * n->channels; i++)
            totals[i] += more[i];
    }
    for (size_t i = 0; i < 2 * n->channels; i++)
        totals[i] /= (double)self->problem.rows;
    return totals;
}

static void forward(const kernel *self, void *const *operands, const norm *n) {
    const kernel_problem *p = &self->problem;
    float *const *o = (float *const *)operands;
    size_t channels = n->channels;
    const double *means = NULL;
    if (!(p->flags & WITH_RUNNING)) {
        run_phase(self, operands, norm_parts(self), sum_part, n);
        means = means_of_sums(self, n);
    }
    double unbias = (double)p->rows / (double)size_max(1, p->rows - 1);
    for (size_t c = 0; c < channels; c++) {
        double mean = means ? means[c] : o[NORM_RUNNING_MEAN][c];
        double variance = means ? means[channels + c] - mean * mean : o[NORM_RUNNING_VARIANCE][c];
        variance = variance < 0 ? 0 : variance;
        double inverse = 1 / sqrt(variance + p->layer.epsilon);
        n->factors[MEAN * channels + c] = (float)mean;
        n->factors[GAIN * channels + c] = (float)(inverse * o[NORM_SCALE][c]);
        n->factors[OFFSET * channels + c] = o[NORM_SHIFT][c];
        if (!means)
            continue;
        o[NORM_SAVED][c] = (float)mean;
        o[NORM_SAVED][channels + c] = (float)inverse;
        o[NORM_RUNNING_MEAN][c] += (float)(p->layer.rate * (mean - o[NORM_RUNNING_MEAN][c]));
        o[NORM_RUNNING_VARIANCE][c] +=
            (float)(p->layer.rate * (variance * unbias - o[NORM_RUNNING_VARIANCE][c]));
    }
    run_phase(self, operands, norm_parts(self), apply_part, n);
}

static void backward(const kernel *self, void *const *operands, const norm *n) {
    float *const *o = (float *const *)operands;
    size_t channels = n->channels;
    double count = (double)self->problem.rows;
    memcpy(n->factors, o[NORM_BACKWARD_SAVED], channels * sizeof(float));
    run_phase(self, operands, norm_parts(self), sum_backward_part, n);
    const double *means = means_of_sums(self, n);
    for (size_t c = 0; c < channels; c++) {
        double inverse = o[NORM_BACKWARD_SAVED][channels + c];
        double gain = inverse * o[NORM_BACKWARD_SCALE][c];
        double along = means[channels + c] * inverse;
        o[NORM_DSCALE][c] = (float)(along * count);
        o[NORM_DSHIFT][c] = (float)(means[c] * count);
        n->factors[GAIN * channels + c] = (float)gain;
        n->factors[OFFSET * channels + c] = (float)means[c];
        n->factors[SLOPE * channels + c] = (float)(gain * inverse * along);
    }
    run_phase(self, operands, norm_parts(self), apply_backward_part, n);
}

void NAMED(batch_norm)(const kernel *self, void *const *operands) {
    norm n = norm_of(self);
    n.factors = (float *)desk_of(self, &n, norm_parts(self)).totals;
    (self->problem.op == KERNEL_BATCH_NORM ? forward : backward)(self, operands, &n);
}
