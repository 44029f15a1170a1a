// reorder.cu - turns each sample, a matrix of channels by pixels or the reverse, on its side. A
// tile goes through shared memory, so that both reads and writes are runs. source_images.c defines:
//   LINES, LENGTH            the rows and columns of a sample of x
//   TILE_LINES, TILE_LENGTH  those of a tile
//   IN_WIDTH, OUT_WIDTH      elements that a thread reads, and writes, at once
#include "prelude.cuh"

constexpr unsigned AREA = TILE_LINES * TILE_LENGTH;
constexpr unsigned TILES_DOWN = (LINES + TILE_LINES - 1) / TILE_LINES;
constexpr unsigned TILES_ALONG = (LENGTH + TILE_LENGTH - 1) / TILE_LENGTH;

KERNEL {
    __shared__ float held[TILE_LINES][TILE_LENGTH | 1]; // odd, to spread a column over the banks
    const count sample = (count)(blockIdx.x / TILES_ALONG / TILES_DOWN) * LINES * LENGTH;
    const offset top = (offset)(blockIdx.x / TILES_ALONG % TILES_DOWN) * TILE_LINES;
    const offset left = (offset)(blockIdx.x % TILES_ALONG) * TILE_LENGTH;

    EACH_OF(round, (AREA - 1) / (BLOCK * IN_WIDTH) + 1) {
        const unsigned i = (round * BLOCK + threadIdx.x) * IN_WIDTH;
        const offset line = top + i / TILE_LENGTH, place = left + i % TILE_LENGTH;
        if (i >= AREA || line >= LINES || place >= LENGTH)
            continue;
        const auto x = load<IN, IN_WIDTH>(given.operands[1], sample + line * LENGTH + place);
        EACH_OF(j, IN_WIDTH) held[(i + j) / TILE_LENGTH][(i + j) % TILE_LENGTH] = x.of[j];
    }
    __syncthreads();
    for (unsigned i = threadIdx.x * OUT_WIDTH; i < AREA; i += BLOCK * OUT_WIDTH) {
        const offset line = top + i % TILE_LINES, place = left + i / TILE_LINES;
        if (line >= LINES || place >= LENGTH)
            continue;
        vector<OUT_WIDTH> y;
        EACH_OF(j, OUT_WIDTH) y.of[j] = held[(i + j) % TILE_LINES][(i + j) / TILE_LINES];
        store<OUT>(given.operands[0], sample + place * LINES + line, y);
    }
}
