// channels.cuh - how the batch norms walk over images. A thread keeps to its channels, so what it
// knows of them stays in registers. source_images.c defines:
//   PLANAR  1 for NCHW, where a vector is pixels of one channel; 0 for NHWC, where it is channels
//   PIXELS  in an image
//   ACROSS  threads side by side over the channels
#pragma once

#include "columns.cuh"

constexpr int LANES = PLANAR ? 1 : WIDTH;
constexpr offset VECTORS = PLANAR ? ROWS / WIDTH : ROWS; // that hold a thread's channels

// Element j of a vector belongs to lane j % LANES.
typedef vector<LANES> channel_values;
typedef tile<ACROSS, LANES> channels;

INLINE channel_values of_channels(const void *data, offset start = 0) {
    return load<f32, LANES>(data, start + channels::column());
}

INLINE offset vector_at(offset number) {
    if (!PLANAR)
        return number * COLUMNS + channels::column();
    const offset pixel = number * WIDTH;
    return (pixel / PIXELS * COLUMNS + channels::column()) * PIXELS + pixel % PIXELS;
}

// Calls use(at, fetch(at)) for the thread's share of the vectors. It fetches several at a time,
// since the compiler may not move a load past a store. The second stage goes backwards, to start
// with what the first left in the cache.
template <int AT_ONCE, class Fetch, class Use> INLINE void walk(Fetch fetch, Use use) {
    const offset step = channels::row_step();
    const auto place = [](offset i) { return vector_at(STAGE == 0 ? i : VECTORS - 1 - i); };
    offset i = channels::first_row();
#pragma unroll 1
    for (; i + (AT_ONCE - 1) * step < VECTORS; i += AT_ONCE * step) {
        decltype(fetch(0)) fetched[AT_ONCE];
        EACH_OF(k, AT_ONCE) fetched[k] = fetch(place(i + k * step));
        EACH_OF(k, AT_ONCE) use(place(i + k * step), fetched[k]);
    }
#pragma unroll 1
    for (; i < VECTORS; i += step)
        use(place(i), fetch(place(i)));
}
