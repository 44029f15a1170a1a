// C = A B, for row-major matrices of any size. Tune it with: autotune kernel matmul_cuda.json
//
// A block of BLOCK_X by BLOCK_Y threads computes one tile of C, and each thread TILE_X by TILE_Y
// elements of it. Slices of A and B, BLOCK_DEPTH deep, pass through shared memory.

#ifndef BLOCK_X
#define BLOCK_X 16
#endif
#ifndef BLOCK_Y
#define BLOCK_Y 16
#endif
#ifndef TILE_X
#define TILE_X 1
#endif
#ifndef TILE_Y
#define TILE_Y 1
#endif
#ifndef BLOCK_DEPTH
#define BLOCK_DEPTH 16
#endif

constexpr int width = BLOCK_X * TILE_X, height = BLOCK_Y * TILE_Y, threads = BLOCK_X * BLOCK_Y;

// Copies the part of a matrix that starts at (top, left), with zeros beyond its edges.
template <int Rows, int Columns>
__device__ void load(float (&slice)[Rows][Columns], const float *matrix, int rows, int columns,
                     int top, int left) {
    for (int at = threadIdx.y * BLOCK_X + threadIdx.x; at < Rows * Columns; at += threads) {
        int row = top + at / Columns, column = left + at % Columns;
        bool inside = row < rows && column < columns;
        slice[at / Columns][at % Columns] = inside ? matrix[(long)row * columns + column] : 0;
    }
}

__global__ void __launch_bounds__(threads)
    matmul(float *__restrict__ c, const float *__restrict__ a, const float *__restrict__ b,
           int rows, int columns, int depth) {
    __shared__ float a_slice[height][BLOCK_DEPTH], b_slice[BLOCK_DEPTH][width];
    int top = blockIdx.y * height, left = blockIdx.x * width;
    float sums[TILE_Y][TILE_X] = {};
    for (int first = 0; first < depth; first += BLOCK_DEPTH) {
        load(a_slice, a, rows, depth, top, first);
        load(b_slice, b, depth, columns, first, left);
        __syncthreads();
#pragma unroll
        for (int k = 0; k < BLOCK_DEPTH; k++)
            for (int i = 0; i < TILE_Y; i++)
                for (int j = 0; j < TILE_X; j++)
                    sums[i][j] += a_slice[threadIdx.y + i * BLOCK_Y][k] *
                                  b_slice[k][threadIdx.x + j * BLOCK_X];
        __syncthreads();
    }
    for (int i = 0; i < TILE_Y; i++) {
        for (int j = 0; j < TILE_X; j++) {
            int row = top + threadIdx.y + i * BLOCK_Y, column = left + threadIdx.x + j * BLOCK_X;
            if (row < rows && column < columns)
                c[(long)row * columns + column] = sums[i][j];
        }
    }
}
