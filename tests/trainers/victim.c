/* victim.c - a trainer for tests that need real processes. Knob `a` is 0 to 5, and a step costs
 * 10 - a on the fake clock. Each start adds a byte to the file `starts`, and each answer is a line
 * on stdout. Its arguments are NAME=VALUE:
 *
 *   supervise=1   call autotune_supervise()
 *   fault=KIND    what happens in a step, if `a` is among the digits of at=, once after= steps of
 *                 this process have had such a value; see strike()
 *   first=, count=   the numbers in the signatures to tune, one after another
 *   nap=          real microseconds for each step
 *   live=         train for that many steps instead of searching; then print the first weight
 *   from=         the first of those at which there is a fault
 *   between=KIND  what happens between two of them, after after=
 *   end=KIND      what happens after the searches
 *
 * Built with MPI, it is one of several ranks, and rank= says which has the fault. */
#include "tests/support/fake_clock.h"

#include <autotune.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <autotune/mpi.h>
#endif

enum { WIDTH = 20 };

static char **words;
static int rank, a;
static long suspect_steps, live_steps;
static float weights[WIDTH], gradients[WIDTH];

static const char *text_of(const char *name) {
    for (char **word = words; *word; word++)
        if (strncmp(*word, name, strlen(name)) == 0 && (*word)[strlen(name)] == '=')
            return *word + strlen(name) + 1;
    return "";
}

static long number_of(const char *name) {
    return strtol(text_of(name), NULL, 10);
}

static bool has_fault(const char *kind) {
    return strcmp(text_of("fault"), kind) == 0 && rank == number_of("rank") &&
           strchr(text_of("at"), '0' + a) && live_steps >= number_of("from");
}

static void append_byte(const char *path) {
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (write(file, "x", 1) != 1 || close(file) != 0)
        abort();
}

static void *crash(void *unused) {
    raise(SIGSEGV);
    return unused;
}

static int overflow(const volatile char *above) {
    volatile char frame[1024] = {above[0]};
    return frame[0] == 1 ? 0 : overflow(frame) + frame[1];
}

static void leave(int number) {
    exit(number); /* NOLINT(bugprone-signal-handler,cert-sig30-c): as careless trainers do */
}

static void strike(const char *kind) {
    pthread_t worker;
    if (strcmp(kind, "segv") == 0)
        crash(NULL);
    if (strcmp(kind, "worker") == 0 && pthread_create(&worker, NULL, crash, NULL) == 0)
        pthread_join(worker, NULL);
    if (strcmp(kind, "overflow") == 0)
        overflow("");
    if (strcmp(kind, "abort") == 0)
        abort();
    if (strcmp(kind, "exit") == 0)
        exit(0);
    if (strcmp(kind, "_exit") == 0)
        _exit(7);
    if (strcmp(kind, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(kind, "preempt") == 0 && signal(SIGTERM, leave) != SIG_ERR)
        raise(SIGTERM);
    if (strcmp(kind, "hang") == 0) {
        printf("hanging %d\n", (int)getpid());
        fflush(stdout);
        for (;;)
            pause();
    }
}

static int apply(void *user, const autotune_config *config) {
    (void)user;
    a = (int)autotune_config_int(config, "a");
    return has_fault("refuse");
}

#ifdef WITH_MPI
/* The ranks must be in the same step of the same candidate. */
static void all_reduce(void) {
    static int steps;
    steps++;
    int seen[] = {a, -a, steps, -steps};
    MPI_Allreduce(MPI_IN_PLACE, seen, 4, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (seen[0] != -seen[1] || seen[2] != -seen[3])
        MPI_Abort(MPI_COMM_WORLD, 99);
}
#else
static void all_reduce(void) {
}
#endif

static int step(void *user) {
    (void)user;
    if (has_fault(text_of("fault")) && suspect_steps++ >= number_of("after"))
        strike(text_of("fault"));
    all_reduce();
    for (size_t i = 0; i < WIDTH; i++) {
        gradients[i] = (weights[i] + 2.5F) * (has_fault("wrong") ? 3.0F : 1.0F);
        gradients[i] *= 1 + (float)(a * rank) * 0x1p-22F; /* so that only some ranks need probes */
        weights[i] -= 0.01F * gradients[i];
    }
    fake_clock_spend((has_fault("slow") ? 20 : 10 - a) - 0.01 * rank);
    if (number_of("nap"))
        usleep((useconds_t)number_of("nap"));
    return has_fault("fail");
}

/* The ranks disagree on its one part's times. */
static int time_parts(void *user, const autotune_config *config, double seconds, double *ms) {
    (void)user;
    (void)config;
    (void)seconds;
    strike(text_of("in_parts"));
    all_reduce();
    fake_clock_spend(10 - a);
    ms[0] = 1 + 0.1 * rank * (double)(suspect_steps++ % 3);
    return 0;
}

static void buffers(void *user, autotune_buffers *list) {
    (void)user;
    autotune_buffers_add(list, "weights", has_fault("null") ? NULL : weights, WIDTH, AUTOTUNE_F32,
                         AUTOTUNE_STATE);
    autotune_buffers_add(list, "gradients", gradients, WIDTH, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

static int progress(void *user, const autotune_progress *now) {
    (void)user;
    return has_fault("cancel") && now->trials > 0;
}

static autotune_status train(const autotune_workload *work, const autotune_options *options,
                             autotune_result **result) {
    autotune_live *live = NULL;
    autotune_status status = autotune_live_begin(work, options, &live);
    for (; live_steps < number_of("live") && status == AUTOTUNE_OK; live_steps++) {
        status = autotune_live_step(live);
        if (live_steps == number_of("after"))
            strike(text_of("between"));
    }
    printf("weight=%.4f ", weights[0]);
    autotune_status ended = autotune_live_end(live, status == AUTOTUNE_OK ? result : NULL);
    return status == AUTOTUNE_OK ? ended : status;
}

static autotune_status tune(long number, const autotune_comm *comm) {
    char signature[32];
    char cache[32];
    snprintf(signature, sizeof signature, "victim %ld", number);
    snprintf(cache, sizeof cache, "cache%ld.db", (rank + number_of("shift")) % 4);
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "a", has_fault("space") ? "0,1" : "0,1,2,3,4,5");
    if (number_of("wide"))
        autotune_space_add(space, "b", "0,1,2,3,4,5,6,7,8,9");
    autotune_workload work = {sizeof work, signature, space,   NULL,
                              apply,       step,      buffers, .comm = comm};
    if (number_of("parts")) {
        autotune_space_add(space, "part", "x,y,z");
        autotune_space_part(space, "part");
        work.time_parts = time_parts;
    }
    autotune_options options = {sizeof options, .db = *text_of("shift") ? cache : NULL,
                                .progress = progress, .strategy = "exhaustive"};
    autotune_result *result = NULL;
    autotune_status status =
        (number_of("live") ? train : autotune_search)(&work, &options, &result);
    printf("a=%d %s\n", a,
           status == AUTOTUNE_OK ? autotune_result_json(result) : autotune_last_error());
    fflush(stdout);
    autotune_result_free(result);
    autotune_space_free(space);
    return status;
}

int main(int argc, char **argv) {
    words = argv;
    if (number_of("supervise") && autotune_supervise(argc, argv) != AUTOTUNE_OK)
        return 2;
    append_byte("starts");
    fake_clock_spend(0);
    const autotune_comm *ranks = NULL;
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD;
    autotune_comm comm = autotune_mpi_comm(&world);
    ranks = &comm;
    rank = comm.rank;
#endif
    for (size_t i = 0; i < WIDTH; i++)
        weights[i] = 0.37F * (float)(i + (size_t)rank);
    autotune_status status = AUTOTUNE_OK;
    for (long done = 0; status == AUTOTUNE_OK && (done == 0 || done < number_of("count")); done++)
        status = tune(number_of("first") + done, ranks);
    strike(text_of("end"));
#ifdef WITH_MPI
    MPI_Finalize();
    return 0; /* or mpirun would end the other ranks before they have spoken */
#endif
    return status != AUTOTUNE_OK;
}
