/* C = A B, for row-major matrices of any size. Tune it with: autotune kernel matmul_c.json
 *
 * C is computed in tiles of TILE_ROWS by TILE_COLUMNS, whose sums stay in registers. The depth is
 * walked in blocks of BLOCK_DEPTH, so that a strip of B stays in cache. Untuned, with a tile of one
 * element, it is the textbook's three loops. */

#ifndef TILE_ROWS
#define TILE_ROWS 1
#endif
#ifndef TILE_COLUMNS
#define TILE_COLUMNS 1
#endif
#ifndef BLOCK_DEPTH
#define BLOCK_DEPTH 512
#endif

void matmul(float *c, const float *a, const float *b, long rows, long columns, long depth);

typedef struct block {
    long columns, depth; /* of the whole matrices */
    long first, end;     /* along the depth */
} block;

static inline long smaller(long x, long y) {
    return x < y ? x : y;
}

static inline void add_tile(float *restrict c, const float *restrict a, const float *restrict b,
                            block at, long height, long width) {
    float sums[TILE_ROWS][TILE_COLUMNS] = {{0}};
    for (long k = at.first; k < at.end; k++)
        for (long i = 0; i < height; i++)
            for (long j = 0; j < width; j++)
                sums[i][j] += a[i * at.depth + k] * b[k * at.columns + j];
    for (long i = 0; i < height; i++)
        for (long j = 0; j < width; j++)
            c[i * at.columns + j] = sums[i][j] + (at.first ? c[i * at.columns + j] : 0);
}

void matmul(float *c, const float *a, const float *b, long rows, long columns, long depth) {
    for (long k = 0; k < depth; k += BLOCK_DEPTH) {
        block at = {columns, depth, k, smaller(k + BLOCK_DEPTH, depth)};
        for (long j = 0; j < columns; j += TILE_COLUMNS) {
            for (long i = 0; i < rows; i += TILE_ROWS) {
                long height = smaller(TILE_ROWS, rows - i);
                long width = smaller(TILE_COLUMNS, columns - j);
                float *tile = c + i * columns + j;
                /* Constant bounds let the compiler unroll a whole tile. */
                if (height == TILE_ROWS && width == TILE_COLUMNS)
                    add_tile(tile, a + i * depth, b + j, at, TILE_ROWS, TILE_COLUMNS);
                else
                    add_tile(tile, a + i * depth, b + j, at, height, width);
            }
        }
    }
}
