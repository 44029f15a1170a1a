// cuda_trainer.cu - a CUDA runtime-API trainer with its own kernels adopts autotune_search().
//
// It fits a two-layer network to a made-up function, and has a switch of each family: precision
// (TF32), graph capture, a fused optimizer, a layout and a kernel variant. Everything that autotune
// needs is between the two marked lines. It needs sm_80 or later.
//
// Usage: cuda_trainer [WIDTH [STEPS]]
#include <autotune.h>

#include <cuda_runtime.h>
#include <mma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        cudaError_t error = (call);                                                                \
        if (error != cudaSuccess)                                                                  \
            return error;                                                                          \
    } while (0)

constexpr int TILE = 32, THREADS = 128, OUT = 16;

// Element (i, j) is data[i * down + j * across], so a transpose or a layout is a pair of strides.
struct matrix {
    float *data;
    int down, across;

    __device__ float &at(int i, int j) const {
        return data[i * down + j * across];
    }
    matrix transposed() const {
        return {data, across, down};
    }
};

// c = a b; then a ReLU, or the gradient of the one whose output was `gate`.
struct product {
    matrix c, a, b;
    int rows, columns, depth;
    enum { PLAIN, RELU, GATED } finish;
    matrix gate;

    __device__ void store(int i, int j, float sum) const {
        bool shut = finish == RELU ? sum < 0 : finish == GATED && gate.at(i, j) <= 0;
        c.at(i, j) = shut ? 0 : sum;
    }
};

__global__ void multiply_simply(product p) {
    int i = (blockIdx.x * THREADS + threadIdx.x) / p.columns;
    int j = (blockIdx.x * THREADS + threadIdx.x) % p.columns;
    if (i >= p.rows)
        return;
    float sum = 0;
    for (int k = 0; k < p.depth; k++)
        sum += p.a.at(i, k) * p.b.at(k, j);
    p.store(i, j, sum);
}

// Neighbouring threads read neighbouring addresses, whichever way the matrix lies.
__device__ void load_tile(float (*tile)[TILE + 4], matrix m, int top, int left, int rows,
                          int columns) {
    for (int n = threadIdx.x; n < TILE * TILE; n += THREADS) {
        int i = m.across == 1 ? n / TILE : n % TILE;
        int j = m.across == 1 ? n % TILE : n / TILE;
        tile[i][j] = top + i < rows && left + j < columns ? m.at(top + i, left + j) : 0;
    }
}

// A warp's quarter of the tile, added to `c` on the tensor cores.
__device__ void add_in_tf32(float (*c)[TILE + 4], float (*a)[TILE + 4], float (*b)[TILE + 4]) {
    using namespace nvcuda::wmma;
    int top = threadIdx.x / 32 / 2 * 16, left = threadIdx.x / 32 % 2 * 16;
    fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> from_a;
    fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> from_b;
    fragment<accumulator, 16, 16, 8, float> sums;
    load_matrix_sync(sums, &c[top][left], TILE + 4, mem_row_major);
    for (int k = 0; k < TILE; k += 8) {
        load_matrix_sync(from_a, &a[top][k], TILE + 4);
        load_matrix_sync(from_b, &b[k][left], TILE + 4);
        for (int n = 0; n < from_a.num_elements; n++)
            from_a.x[n] = __float_to_tf32(from_a.x[n]);
        for (int n = 0; n < from_b.num_elements; n++)
            from_b.x[n] = __float_to_tf32(from_b.x[n]);
        mma_sync(sums, from_a, from_b, sums);
    }
    store_matrix_sync(&c[top][left], sums, TILE + 4, mem_row_major);
}

template <bool TF32> __global__ void multiply_in_tiles(product p) {
    alignas(32) __shared__ float a[TILE][TILE + 4], b[TILE][TILE + 4], c[TILE][TILE + 4];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    for (int n = threadIdx.x; n < TILE * TILE; n += THREADS)
        c[n / TILE][n % TILE] = 0;
    for (int k = 0; k < p.depth; k += TILE) {
        load_tile(a, p.a, top, k, p.rows, p.depth);
        load_tile(b, p.b, k, left, p.depth, p.columns);
        __syncthreads();
        if (TF32)
            add_in_tf32(c, a, b);
        for (int n = threadIdx.x; !TF32 && n < TILE * TILE; n += THREADS) {
            float sum = c[n / TILE][n % TILE];
            for (int along = 0; along < TILE; along++)
                sum += a[n / TILE][along] * b[along][n % TILE];
            c[n / TILE][n % TILE] = sum;
        }
        __syncthreads();
    }
    for (int n = threadIdx.x; n < TILE * TILE; n += THREADS)
        if (top + n / TILE < p.rows && left + n % TILE < p.columns)
            p.store(top + n / TILE, left + n % TILE, c[n / TILE][n % TILE]);
}

// The step's number is read on the GPU, because a graph would freeze an argument.
__global__ void draw_batch(float *inputs, int count, const unsigned *step) {
    unsigned n = blockIdx.x * THREADS + threadIdx.x;
    unsigned bits = (n + *step * count) * 2654435761U;
    bits = (bits ^ bits >> 15) * 2246822519U;
    if (n < (unsigned)count)
        inputs[n] = (float)((bits ^ bits >> 13) >> 8) / (1 << 23) - 1;
}

// One block. It turns predictions into their gradients, and counts the step.
__global__ void measure_error(float *errors, matrix inputs, int batch, float *loss,
                              unsigned *step) {
    __shared__ float sums[THREADS];
    sums[threadIdx.x] = 0;
    for (int n = threadIdx.x; n < batch * OUT; n += THREADS) {
        float error = errors[n] - inputs.at(n / OUT, n % OUT) * inputs.at(n / OUT, OUT + n % OUT);
        sums[threadIdx.x] += error * error / (2 * batch);
        errors[n] = error / batch;
    }
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    for (int n = 1; n < THREADS; n++)
        sums[0] += sums[n];
    *loss = sums[0];
    ++*step;
}

__global__ void update(float *weights, float *velocities, const float *gradients, int count,
                       bool accelerate, bool move) {
    int n = blockIdx.x * THREADS + threadIdx.x;
    if (n < count && accelerate)
        velocities[n] = 0.9F * velocities[n] + gradients[n];
    if (n < count && move)
        weights[n] -= 0.02F * velocities[n];
}

struct trainer {
    int width; // of the batch, the input and the hidden layer alike
    int counts[2], total;
    float *weights, *velocities, *gradients; // both layers, one after the other
    float *inputs, *hidden, *hidden_gradient, *errors, *loss;
    unsigned *step;
    cudaStream_t stream;
    // The switches.
    bool tf32, fused, tiled, by_feature;
    cudaGraphExec_t graph; // or NULL
};

static int blocks_for(int count, int each) {
    return (count + each - 1) / each;
}

static void multiply(const trainer *t, product p) {
    dim3 tiles(blocks_for(p.columns, TILE), blocks_for(p.rows, TILE));
    if (!t->tiled)
        multiply_simply<<<blocks_for(p.rows * p.columns, THREADS), THREADS, 0, t->stream>>>(p);
    else if (t->tf32)
        multiply_in_tiles<true><<<tiles, THREADS, 0, t->stream>>>(p);
    else
        multiply_in_tiles<false><<<tiles, THREADS, 0, t->stream>>>(p);
}

static void run_update(const trainer *t, int first, int count, bool accelerate, bool move) {
    update<<<blocks_for(count, THREADS), THREADS, 0, t->stream>>>(
        t->weights + first, t->velocities + first, t->gradients + first, count, accelerate, move);
}

static cudaError_t queue_kernels(const trainer *t) {
    int n = t->width;
    int down = t->by_feature ? 1 : n, across = t->by_feature ? n : 1;
    matrix x = {t->inputs, n, 1}, errors = {t->errors, OUT, 1};
    matrix h = {t->hidden, down, across}, dh = {t->hidden_gradient, down, across};
    matrix w1 = {t->weights, n, 1}, w2 = {t->weights + t->counts[0], OUT, 1};
    matrix g1 = {t->gradients, n, 1}, g2 = {t->gradients + t->counts[0], OUT, 1};
    draw_batch<<<blocks_for(n * n, THREADS), THREADS, 0, t->stream>>>(t->inputs, n * n, t->step);
    multiply(t, {h, x, w1, n, n, n, product::RELU});
    multiply(t, {errors, h, w2, n, OUT, n});
    measure_error<<<1, THREADS, 0, t->stream>>>(t->errors, x, n, t->loss, t->step);
    multiply(t, {g2, h.transposed(), errors, n, OUT, n});
    multiply(t, {dh, errors, w2.transposed(), n, n, OUT, product::GATED, h});
    multiply(t, {g1, x.transposed(), dh, n, n, n});
    if (t->fused)
        run_update(t, 0, t->total, true, true);
    for (int pass = 0; !t->fused && pass < 4; pass++)
        run_update(t, pass / 2 * t->counts[0], t->counts[pass / 2], pass % 2 == 0, pass % 2 == 1);
    return cudaGetLastError();
}

static cudaError_t train_step(const trainer *t) {
    return t->graph ? cudaGraphLaunch(t->graph, t->stream) : queue_kernels(t);
}

static cudaError_t use_graph(trainer *t, bool wanted) {
    cudaGraph_t captured = NULL;
    if (t->graph)
        cudaGraphExecDestroy(t->graph);
    t->graph = NULL;
    if (!wanted)
        return cudaSuccess;
    CHECK(cudaStreamBeginCapture(t->stream, cudaStreamCaptureModeThreadLocal));
    cudaError_t error = queue_kernels(t);
    CHECK(cudaStreamEndCapture(t->stream, &captured));
    if (error == cudaSuccess)
        error = cudaGraphInstantiate(&t->graph, captured, 0);
    cudaGraphDestroy(captured);
    return error;
}

// ---- Adopting autotune starts here. ----

static bool is(const autotune_config *config, const char *knob, const char *value) {
    return strcmp(autotune_config_get(config, knob), value) == 0;
}

static int explain(cudaError_t error) {
    if (error != cudaSuccess)
        autotune_set_error("%s", cudaGetErrorString(error));
    cudaGetLastError(); // or the next configuration would be blamed for it
    return error;
}

static int apply(void *user, const autotune_config *config) {
    trainer *t = (trainer *)user;
    t->tf32 = is(config, "precision", "tf32");
    t->fused = is(config, "optimizer", "fused");
    t->by_feature = is(config, "layout", "by-feature");
    t->tiled = is(config, "matmul", "tiled");
    return explain(use_graph(t, is(config, "launch", "graph")));
}

static int step(void *user) {
    return explain(train_step((trainer *)user)); // only queued: the library synchronises
}

static void buffers(void *user, autotune_buffers *list) {
    static const char *const names[2][3] = {{"w1", "v1", "g1"}, {"w2", "v2", "g2"}};
    trainer *t = (trainer *)user;
    for (int i = 0; i < 2; i++) {
        int first = i * t->counts[0], count = t->counts[i];
        autotune_buffers_add(list, names[i][0], t->weights + first, count, AUTOTUNE_F32,
                             AUTOTUNE_STATE);
        autotune_buffers_add(list, names[i][1], t->velocities + first, count, AUTOTUNE_F32,
                             AUTOTUNE_STATE);
        autotune_buffers_add(list, names[i][2], t->gradients + first, count, AUTOTUNE_F32,
                             AUTOTUNE_OUTPUT);
    }
    autotune_buffers_add(list, "step", t->step, sizeof *t->step, AUTOTUNE_BYTES, AUTOTUNE_STATE);
    autotune_buffers_add(list, "loss", t->loss, 1, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
    autotune_buffers_add(list, "hidden", t->hidden, t->counts[0], AUTOTUNE_F32, AUTOTUNE_SCRATCH);
}

static bool tune(trainer *t) {
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "matmul", "simple,tiled"); // first values: the baseline
    autotune_space_add(space, "precision", "fp32,tf32");
    autotune_space_add(space, "launch", "stream,graph");
    autotune_space_add(space, "optimizer", "separate,fused");
    autotune_space_add(space, "layout", "by-sample,by-feature");
    autotune_space_require(space, "precision == 'fp32' or matmul == 'tiled'");

    char signature[64];
    snprintf(signature, sizeof signature, "CUDA example width=%d", t->width);
    autotune_workload work = {sizeof work, signature, space, t, apply, step, buffers};
    work.stream = t->stream; // the device is found from the buffers' pointers
    autotune_result *result = NULL;
    bool tuned = autotune_search(&work, NULL, &result) == AUTOTUNE_OK;
    fprintf(tuned ? stdout : stderr, "%s\n",
            tuned ? autotune_result_json(result) : autotune_last_error());
    autotune_result_free(result);
    autotune_space_free(space);
    return tuned;
}

// ---- And ends here. ----

static cudaError_t set_up(trainer *t) {
    int square = t->width * t->width;
    t->counts[0] = square;
    t->counts[1] = t->width * OUT;
    t->total = t->counts[0] + t->counts[1];
    CHECK(cudaStreamCreateWithFlags(&t->stream, cudaStreamNonBlocking));
    float **arrays[] = {&t->weights, &t->velocities,      &t->gradients, &t->inputs,
                        &t->hidden,  &t->hidden_gradient, &t->errors,    &t->loss};
    for (float **array : arrays) {
        CHECK(cudaMalloc((void **)array, t->total * sizeof(float)));
        CHECK(cudaMemsetAsync(*array, 0, t->total * sizeof(float), t->stream));
    }
    CHECK(cudaMalloc((void **)&t->step, sizeof *t->step));
    CHECK(cudaMemsetAsync(t->step, 0, sizeof *t->step, t->stream));
    float *initial = (float *)malloc(t->total * sizeof(float));
    if (!initial)
        return cudaErrorMemoryAllocation;
    for (int n = 0; n < t->total; n++)
        initial[n] = (float)(2 * drand48() - 1) / sqrtf((float)t->width);
    cudaError_t error = cudaMemcpyAsync(t->weights, initial, t->total * sizeof(float),
                                        cudaMemcpyHostToDevice, t->stream);
    if (error == cudaSuccess)
        error = cudaStreamSynchronize(t->stream);
    free(initial);
    return error;
}

static cudaError_t train(const trainer *t, int steps) {
    for (int i = 1; i <= steps; i++) {
        float loss = 0;
        CHECK(train_step(t));
        if (i != 1 && i != steps)
            continue;
        CHECK(cudaMemcpyAsync(&loss, t->loss, sizeof loss, cudaMemcpyDeviceToHost, t->stream));
        CHECK(cudaStreamSynchronize(t->stream));
        fprintf(stderr, "step %d: loss %.6f\n", i, loss);
    }
    return cudaSuccess;
}

int main(int argc, char **argv) {
    static trainer t;
    t.width = argc > 1 ? atoi(argv[1]) : 512;
    if (t.width < 2 * OUT || t.width > 16384) {
        fprintf(stderr, "usage: %s [WIDTH [STEPS]], with a width from 32 to 16384\n", argv[0]);
        return 2;
    }
    cudaError_t error = set_up(&t);
    if (error == cudaSuccess && !tune(&t))
        return EXIT_FAILURE;
    if (error == cudaSuccess)
        error = train(&t, argc > 2 ? atoi(argv[2]) : 2000);
    if (error != cudaSuccess)
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return error == cudaSuccess ? EXIT_SUCCESS : EXIT_FAILURE;
}
