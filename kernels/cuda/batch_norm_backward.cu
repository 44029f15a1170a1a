// batch_norm_backward.cu - one stage sums the gradients of the scale and the shift, and the next
// makes dx from them. source_images.c defines, as 0 or 1:
//   SUMMING                                   whether this is the stage that sums
//   HAS_ADDEND, HAS_RELU, HAS_KEPT, HAS_MASK  the flags
//   FOLDED                                    that flag, with which there is one stage
#include "channels.cuh"

enum { DX, DY, ADDEND, X, SCALE, SAVED, DSCALE, DSHIFT, Y, KEPT }; // norm_backward_operand

// The second stage reads the kept gradient and not its makings, if that is all the same.
constexpr bool ROUNDS_FIRST = (HAS_KEPT || FOLDED) && HAS_ADDEND && HAS_MASK;
constexpr bool KEPT_EXACTLY =
    ROUNDS_FIRST || (HAS_KEPT && (!HAS_ADDEND || sizeof(OUT::bits) == sizeof(float)));
constexpr bool READS_KEPT = KEPT_EXACTLY && !SUMMING;
constexpr bool WRITES_KEPT = HAS_KEPT && KEPT_EXACTLY == SUMMING;
constexpr int AT_ONCE = WIDTH < 4 ? 4 : 2;

struct inputs {
    floats x, gradient;
};

INLINE floats fetch_gradient(const arguments &given, offset at) {
    floats gradient = load<IN>(given.operands[READS_KEPT ? KEPT : DY], at);
    if (HAS_ADDEND && !READS_KEPT)
        gradient = add(gradient, load<IN>(given.operands[ADDEND], at));
    if (ROUNDS_FIRST && !READS_KEPT)
        EACH(j) gradient.of[j] = OUT::widen(OUT::narrow(gradient.of[j]));
    if (HAS_MASK && !READS_KEPT) {
        const unsigned mask = ((const unsigned char *)given.operands[Y])[at / WIDTH];
        EACH(j) gradient.of[j] = mask >> j & 1 ? gradient.of[j] : 0.0f;
    } else if (HAS_RELU && !READS_KEPT) {
        gradient = relu_backward(gradient, load<IN>(given.operands[Y], at));
    }
    return gradient;
}

// Calls use(at, gradient, x less its mean).
template <class Use> INLINE void walk_gradients(const arguments &given, Use use) {
    const channel_values mean = of_channels(given.operands[SAVED]);
    const auto fetch = [&](offset at) {
        const floats gradient = fetch_gradient(given, at);
        return inputs{load<IN>(given.operands[X], at), gradient};
    };
    walk<AT_ONCE>(fetch, [&](offset at, inputs in) {
        if (WRITES_KEPT)
            store<OUT>(given.operands[KEPT], at, in.gradient);
        EACH(j) in.x.of[j] -= mean.of[j % LANES];
        use(at, in.gradient, in.x);
    });
}

#if FOLDED

KERNEL {
    channel_values sums[1] = {};
    if (channels::column() < COLUMNS) {
        walk<AT_ONCE>([&](offset at) { return fetch_gradient(given, at); },
                      [&](offset at, const floats &gradient) {
                          store<OUT>(given.operands[DX], at, gradient);
                          EACH(j) sums[0].of[j % LANES] += gradient.of[j];
                      });
    }
    if (channels::sum_over_shares(given, sums))
        store<f32>(given.operands[DSHIFT], channels::column(), sums[0]);
}

#elif SUMMING

KERNEL {
    channel_values sums[2] = {};
    if (channels::column() < COLUMNS) {
        walk_gradients(given, [&](offset, const floats &gradient, const floats &centred) {
            EACH(j) sums[0].of[j % LANES] += gradient.of[j] * centred.of[j];
            EACH(j) sums[1].of[j % LANES] += gradient.of[j];
        });
    }
    if (!channels::sum_over_shares(given, sums))
        return;
    const channel_values inverse = of_channels(given.operands[SAVED], COLUMNS);
    EACH_OF(j, LANES) sums[0].of[j] *= inverse.of[j];
    store<f32>(given.operands[DSCALE], channels::column(), sums[0]);
    store<f32>(given.operands[DSHIFT], channels::column(), sums[1]);
}

#else

KERNEL {
    if (channels::column() >= COLUMNS)
        return;
    const channel_values inverse = of_channels(given.operands[SAVED], COLUMNS);
    channel_values gain = of_channels(given.operands[SCALE]);
    channel_values along = of_channels(given.operands[DSCALE]);
    channel_values plain = of_channels(given.operands[DSHIFT]);
    EACH_OF(j, LANES) {
        gain.of[j] *= inverse.of[j];
        along.of[j] *= inverse.of[j] * (1.0f / ROWS);
        plain.of[j] *= 1.0f / ROWS;
    }
    walk_gradients(given, [&](offset at, const floats &gradient, const floats &centred) {
        floats dx;
        EACH(j) {
            const int k = j % LANES;
            dx.of[j] = gain.of[k] * (gradient.of[j] - plain.of[k] - centred.of[j] * along.of[k]);
        }
        store<OUT>(given.operands[DX], at, dx);
    });
}

#endif
