#include "tuner/plan/estimate.h"

#include "base/array.h"
#include "tuner/plan/blocks.h"

#include <math.h>

enum { SWEEPS = 3, RECENT_BLOCKS = 4, TELLING_JUMPS = 32 };

static const double assumed_noise = 0.05; /* it weighs as much as one observation */
static const double largest_jump = 0.7;   /* between two blocks, that counts in full as noise */

/* A trial with one block cannot tell its own cost from the machine's speed. */
static bool tells_speed(const ledger *book, const block *of) {
    return of->steady && (of->trial == BASELINE || book->trials[of->trial].estimate.samples > 1);
}

static void find_neighbours(ledger *book) {
    for (size_t side = 0; side < 2; side++) {
        size_t nearest = NONE;
        for (size_t i = 0; i < book->block_count; i++) {
            size_t b = side ? book->block_count - 1 - i : i;
            block *each = &book->blocks[b];
            bool compares = nearest != NONE && book->blocks[nearest].era == each->era;
            each->beside[side] = compares && each->steady ? nearest : NONE;
            nearest = tells_speed(book, each) ? b : nearest;
        }
    }
}

/* The logarithm of the baseline's step time while a block ran. */
static double speed_at(const ledger *book, const block *of) {
    return of->log_ms - book->trials[of->trial].estimate.cost;
}

static double weight_of(const block *a, const block *b) {
    return (double)(a->steady * b->steady) / (double)(a->steady + b->steady);
}

/* Moves a cost to the mean of what its blocks' neighbours say. Among several, one that a change of
 * speed has thrown far out counts for less. */
static void fit_trial(ledger *book, size_t index) {
    trial *of = &book->trials[index];
    estimate *own = &of->estimate;
    bool inherits = !isnan(of->inherited_cost) && own->samples < 2;
    double links = inherits;
    double weights = inherits ? 0.5 : 0;
    double sum = inherits ? weights * (of->inherited_cost - own->cost) : 0;
    double squares = 0;
    for (size_t b = of->last_block; b != NONE; b = book->blocks[b].earlier) {
        const block *each = &book->blocks[b];
        for (size_t side = 0; side < 2; side++) {
            const block *other =
                each->beside[side] == NONE ? each : &book->blocks[each->beside[side]];
            if (other->trial == index)
                continue;
            double gap = speed_at(book, each) - speed_at(book, other);
            double weight = weight_of(each, other);
            double reach = 2 * book->noise / sqrt(weight);
            weight *= own->samples > 2 && fabs(gap) > reach ? reach / fabs(gap) : 1;
            links++;
            weights += weight;
            sum += weight * gap;
            squares += weight * gap * gap;
        }
    }
    if (links == 0)
        return;
    own->is_known = true;
    own->cost += sum / weights;
    double blocks = fmax(1, fmin(links, (double)own->samples));
    double spread = own->samples > 2 ? 0 : (squares - sum * sum / weights) / links;
    own->doubt = sqrt(fmax(book->noise * book->noise, spread) * links / blocks / weights);
}

static double fastest_block(const ledger *book, const trial *of) {
    double fastest = INFINITY;
    for (size_t b = of->last_block; b != NONE; b = book->blocks[b].earlier)
        if (book->blocks[b].steady && book->blocks[b].era == book->era)
            fastest = fmin(fastest, book->blocks[b].log_ms);
    return fastest;
}

/* A neighbour's spells only ever add time. So while a trial has too few blocks to average them out,
 * it counts for much that one was faster than the baseline has ever been. */
static void set_ceilings(ledger *book) {
    double bar = fastest_block(book, book->trials) - log(blocks_margin(book));
    for (trial *each = book->trials + 1; each < book->trials + book->trial_count; each++) {
        bool applies = each->estimate.samples <= RECENT_BLOCKS && isfinite(bar);
        each->estimate.ceiling = applies ? fastest_block(book, each) - bar : INFINITY;
    }
}

typedef struct variance {
    double squares, freedom;
} variance;

static void add_jump(variance *to, double jump, double weight) {
    to->squares += weight * pow(fmin(fabs(jump), largest_jump), 2);
    to->freedom++;
}

/* Few blocks may all have missed a neighbour's spells, which the steps within them then show. */
static variance between_steps(const ledger *book) {
    variance found = {0};
    for (size_t b = book->block_count; b-- > 0 && found.freedom < TELLING_JUMPS;) {
        const block *each = &book->blocks[b];
        const trial *owner = &book->trials[each->trial];
        const double *ms = book->ms + each->first;
        size_t first = size_max(owner->estimate.warm_up, each->earlier == NONE) + 1;
        for (size_t i = first; i < each->count && owner->estimate.period == 1; i++)
            add_jump(&found, log(ms[i] / ms[i - 1]), 0.5);
    }
    return found;
}

static void measure_noise(ledger *book) {
    variance blocks = {assumed_noise * assumed_noise, 1};
    for (const block *each = book->blocks; each < book->blocks + book->block_count; each++) {
        const block *other = each->beside[0] == NONE ? NULL : &book->blocks[each->beside[0]];
        if (other && tells_speed(book, each))
            add_jump(&blocks, speed_at(book, each) - speed_at(book, other), weight_of(each, other));
    }
    for (size_t i = 1; i < book->trial_count; i++)
        blocks.freedom -= book->trials[i].estimate.samples > 1;
    blocks.freedom = fmax(blocks.freedom, 1);
    variance steps = blocks.freedom < TELLING_JUMPS ? between_steps(book) : (variance){0};
    double pooled = (blocks.squares + steps.squares / 2) / (blocks.freedom + steps.freedom / 2);
    book->noise = fmax(sqrt(fmax(blocks.squares / blocks.freedom, pooled)), book->jitter);
    book->noise_freedom = blocks.freedom + steps.freedom / 2;
}

void estimate_update(ledger *book, size_t first_new, const effort *how) {
    size_t warm_up = book->trials[BASELINE].estimate.warm_up;
    for (size_t i = 0; i < book->trial_count; i++) {
        size_t last = book->trials[i].last_block;
        if (last != NONE &&
            (last >= first_new || warm_up != book->trials[BASELINE].estimate.warm_up))
            blocks_study(book, i, how);
    }
    find_neighbours(book);
    book->noise = book->noise > 0 ? book->noise : assumed_noise;
    for (size_t sweep = 0; sweep < SWEEPS; sweep++) {
        if (sweep == SWEEPS - 1)
            measure_noise(book);
        /* The newest first, so that a guess of theirs never moves the others. */
        for (size_t i = book->trial_count; i-- > 0;)
            fit_trial(book, i);
        double shift = book->trials[BASELINE].estimate.cost;
        for (size_t i = 0; i < book->trial_count; i++)
            book->trials[i].estimate.cost -= book->trials[i].estimate.is_known ? shift : 0;
    }
    book->trials[BASELINE].estimate.is_known = true;
    set_ceilings(book);
}

double estimate_step_ms(const ledger *book, size_t index) {
    double sum = 0;
    size_t count = 0;
    for (size_t b = book->block_count; b-- > 0 && count < 2 * (size_t)RECENT_BLOCKS;) {
        bool tells = tells_speed(book, &book->blocks[b]);
        sum += tells ? speed_at(book, &book->blocks[b]) : 0;
        count += tells;
    }
    if (count == 0)
        return book->step_count ? book->ms[book->step_count - 1] : 0;
    return exp(sum / (double)count + book->trials[index].estimate.cost);
}

/* A trial's first block pays for what happens only once, such as compiling. */
double estimate_block_seconds(const ledger *book, size_t index, size_t steps) {
    const trial *like = &book->trials[book->trials[index].block_count > 1 ? index : BASELINE];
    if (like->block_count == 0)
        return 0;
    const block *last = &book->blocks[like->last_block];
    double seconds = last->start_seconds;
    for (size_t i = 0;
         like->block_count > 1 && last->steady && i < size_min(steps, like->estimate.warm_up); i++)
        seconds += 1e-3 * fmax(0, book->ms[last->first + i] - exp(last->log_ms));
    return seconds + (double)steps * (1e-3 * estimate_step_ms(book, index) + book->step_overhead);
}
