/* data_parallel.c - each rank trains on its own data, and gradients are averaged in buckets while
 * the rest are still being worked out. The bucket's size is a knob.
 *
 * Usage: mpirun -n 4 data_parallel [STEPS] */
#include <autotune/mpi.h>

#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 8, IN = 256, OUT = 256 };

typedef struct trainer {
    float weights[OUT][IN], gradients[OUT][IN];
    float loss;
    uint64_t rng;
    int ranks;
    int bucket_rows; /* the switch */
} trainer;

static float next_random(uint64_t *rng) {
    *rng = *rng * 6364136223846793005U + 1442695040888963407U;
    return (float)(*rng >> 40) * 0x1p-23F - 1;
}

/* Output `row` learns to copy an input. */
static void backward_row(trainer *t, int row, float inputs[BATCH][IN]) {
    float errors[BATCH];
    for (int i = 0; i < BATCH; i++) {
        errors[i] = -inputs[i][row % IN];
        for (int k = 0; k < IN; k++)
            errors[i] += t->weights[row][k] * inputs[i][k];
        t->loss += errors[i] * errors[i] / (2 * BATCH * OUT);
    }
    for (int k = 0; k < IN; k++) {
        t->gradients[row][k] = 0;
        for (int i = 0; i < BATCH; i++)
            t->gradients[row][k] += errors[i] * inputs[i][k] / (float)(BATCH * t->ranks);
    }
}

static int train_step(void *user) {
    trainer *t = user;
    float inputs[BATCH][IN];
    MPI_Request buckets[OUT];
    int count = 0;
    for (int i = 0; i < BATCH * IN; i++)
        inputs[i / IN][i % IN] = next_random(&t->rng);
    t->loss = 0;
    for (int first = 0; first < OUT; first += t->bucket_rows) {
        for (int row = first; row < first + t->bucket_rows; row++)
            backward_row(t, row, inputs);
        MPI_Iallreduce(MPI_IN_PLACE, t->gradients[first], t->bucket_rows * IN, MPI_FLOAT, MPI_SUM,
                       MPI_COMM_WORLD, &buckets[count++]);
    }
    for (int i = 0; i < count; i++)
        MPI_Wait(&buckets[i], MPI_STATUS_IGNORE);
    for (int i = 0; i < OUT * IN; i++)
        t->weights[i / IN][i % IN] -= 0.1F * t->gradients[i / IN][i % IN];
    return 0;
}

static int apply(void *user, const autotune_config *config) {
    int64_t bytes = 1024 * autotune_config_int(config, "bucket_kib");
    ((trainer *)user)->bucket_rows = (int)(bytes / (int64_t)sizeof(float[IN]));
    return 0;
}

static void buffers(void *user, autotune_buffers *list) {
    trainer *t = user;
    const size_t count = (size_t)OUT * IN;
    autotune_buffers_add(list, "weights", t->weights, count, AUTOTUNE_F32, AUTOTUNE_STATE);
    autotune_buffers_add(list, "rng", &t->rng, sizeof t->rng, AUTOTUNE_BYTES, AUTOTUNE_STATE);
    autotune_buffers_add(list, "gradients", t->gradients, count, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
    autotune_buffers_add(list, "loss", &t->loss, 1, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

/* Every rank calls it, and all get the same answer or the same error. */
static autotune_status tune(trainer *t, const autotune_comm *comm) {
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "bucket_kib", "4,16,64,256");
    autotune_workload work = {.size = sizeof work,
                              .signature = "data-parallel example 256x256 batch=8",
                              .space = space,
                              .user = t,
                              .apply = apply,
                              .step = train_step,
                              .buffers = buffers,
                              .comm = comm};
    autotune_result *result = NULL;
    autotune_status status = autotune_search(&work, NULL, &result);
    if (comm->rank == 0)
        fprintf(result ? stdout : stderr, "%s\n",
                result ? autotune_result_json(result) : autotune_last_error());
    autotune_result_free(result);
    autotune_space_free(space);
    return status;
}

static void train(trainer *t, long steps, int rank) {
    for (long i = 0; i < steps; i++)
        train_step(t);
    double sums[2] = {0};
    for (int i = 0; i < OUT * IN; i++)
        sums[0] += t->weights[i / IN][i % IN];
    sums[1] = -sums[0];
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("loss %.6f; the replicas %s\n", t->loss, sums[0] == -sums[1] ? "agree" : "differ");
}

int main(int argc, char **argv) {
    static trainer t;
    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD;
    autotune_comm comm = autotune_mpi_comm(&world);
    t.ranks = comm.ranks;
    t.rng = 1 + (uint64_t)comm.rank;
    autotune_status status = tune(&t, &comm);
    if (status == AUTOTUNE_OK)
        train(&t, argc > 1 ? strtol(argv[1], NULL, 10) : 500, comm.rank);
    MPI_Finalize();
    return status == AUTOTUNE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
