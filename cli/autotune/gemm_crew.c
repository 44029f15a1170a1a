#include "cli/autotune/gemm_crew.h"

#include "base/log.h"
#include "ops/gemm_search.h"
#ifdef AUTOTUNE_CUDA
#include "device/cuda/driver.h"
#endif

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RESULT_SIZE = 8192 }; /* with eight finalists, under cuBLASLt's long names */

/* What the processes share. */
typedef struct board {
    atomic_bool stopping;
    kept_error error; /* of whoever set `stopping` */
    gemm_crew found;
    struct slot {
        atomic_size_t taker; /* a worker's index plus 1 */
        char result[RESULT_SIZE];
    } slots[];
} board;

typedef struct shift {
    const gemm_crew *crew;
    const autotune_gemm_options *options;
    const gemm_job *jobs;
    size_t count;
    const char *device_name; /* to be found */
    board *board;
} shift;

typedef autotune_status task(const shift *self, size_t worker);

static size_t board_size(const shift *self) {
    return sizeof(board) + self->count * sizeof(struct slot);
}

static autotune_status open_board(shift *self) {
    void *memory =
        mmap(NULL, board_size(self), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    self->board = memory;
    return memory == MAP_FAILED ? OUT_OF_MEMORY("the list of shapes") : AUTOTUNE_OK;
}

static autotune_status close_board(const shift *self, autotune_status status) {
    if (status == AUTOTUNE_OK)
        status = error_raise(&self->board->error);
    munmap(self->board, board_size(self));
    return status;
}

static void stop_for(const shift *self, autotune_status status) {
    if (status != AUTOTUNE_OK && !atomic_exchange(&self->board->stopping, true))
        error_keep(&self->board->error, status);
}

static pid_t start(const shift *self, task *work, size_t worker) {
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        stop_for(self, FAIL(AUTOTUNE_ERROR_IO, "cannot start a process: %s", strerror(errno)));
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    stop_for(self, work(self, worker));
    exit(0);
}

static autotune_status explain_end(const shift *self, size_t worker, int status) {
    char doing[GEMM_SIGNATURE_SIZE] = "starting";
    for (size_t i = 0; i < self->count; i++)
        if (self->board->slots[i].taker == worker + 1)
            gemm_signature(&self->jobs[i].shape, doing);
    return FAIL(AUTOTUNE_ERROR_DEVICE, "%s: the process for %s ended with %s %d", doing,
                self->crew ? self->crew->workers[worker].name : "finding GPUs",
                WIFSIGNALED(status) ? "signal" : "status",
                WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

/* Runs a task for each of some workers, side by side. */
static void run_together(const shift *self, task *work, size_t first, size_t end) {
    pid_t children[MOST_WORKERS] = {0};
    size_t running = 0;
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, there is nothing to wait for */
    for (size_t i = first; i < end && !self->board->stopping; i++) {
        children[i] = start(self, work, i);
        running += children[i] > 0;
    }
    while (running) {
        int status = 0;
        pid_t ended = wait(&status);
        if (ended < 0 && errno != EINTR)
            return;
        for (size_t i = first; i < end && ended > 0; i++) {
            running -= children[i] == ended;
            if (children[i] == ended && status != 0)
                stop_for(self, explain_end(self, i, status));
        }
    }
}

static void enlist(gemm_crew *crew, const device *on, int threads) {
    gemm_worker *worker = &crew->workers[crew->count++];
    *worker = (gemm_worker){.kind = gemm_kind_for(on), .threads = threads};
    snprintf(worker->name, sizeof worker->name, threads ? "%s" : "%s:%d", on->kind->name,
             on->ordinal);
    memcpy(worker->identity, on->identity, sizeof worker->identity);
    while (strcmp(crew->workers[worker->model].identity, worker->identity) != 0)
        worker->model++;
}

static autotune_status enlist_gpu(gemm_crew *crew, const char *name) {
    device gpu;
    TRY(device_open(&gpu, name, NULL));
    enlist(crew, &gpu, 0);
    device_close(&gpu);
    return AUTOTUNE_OK;
}

static autotune_status find_gpus(const shift *self, size_t worker) {
    (void)worker;
    const char *name = self->device_name;
    int count = 1;
    autotune_status status = enlist_gpu(&self->board->found, name ? name : "cuda");
    if (status != AUTOTUNE_OK && !name) {
        log_line(LOG_DEBUG, "not using cuda: %s", autotune_last_error());
        return AUTOTUNE_OK;
    }
#ifdef AUTOTUNE_CUDA
    if (status == AUTOTUNE_OK && !(name && strchr(name, ':')))
        status = DRIVER(cuDeviceGetCount, &count);
#endif
    for (int ordinal = 1; ordinal < count && ordinal < MOST_WORKERS - 1 && !status; ordinal++) {
        char next[24];
        snprintf(next, sizeof next, "cuda:%d", ordinal);
        if (enlist_gpu(&self->board->found, next) != AUTOTUNE_OK)
            LOG_WARNING("not using %s: %s", next, autotune_last_error());
    }
    return status;
}

autotune_status gemm_crew_find(gemm_crew *self, const char *device_name, int threads) {
    bool only_cpu = device_name && strcmp(device_name, "cpu") == 0;
    shift finding = {.device_name = device_name};
    TRY(open_board(&finding));
    if (!only_cpu)
        run_together(&finding, find_gpus, 0, 1);
    *self = finding.board->found;
    TRY(close_board(&finding, AUTOTUNE_OK));
    if (device_name && !only_cpu)
        return AUTOTUNE_OK;
    engine cpu;
    autotune_status status = engine_open(&cpu, "cpu", threads);
    if (status == AUTOTUNE_OK)
        enlist(self, &cpu.device, cpu.threads);
    engine_close(&cpu);
    return status;
}

static int is_stopping(void *user, const autotune_progress *progress) {
    (void)progress;
    return ((board *)user)->stopping;
}

/* What keeps only this shape from being tuned becomes its result. */
static autotune_status tune(gemm_site *site, const gemm_settings *settings, const gemm_shape *shape,
                            json_t **result) {
    gemm_plan plan;
    autotune_status status = gemm_plan_open(&plan, site, shape);
    bool is_fatal = false;
    if (status == AUTOTUNE_OK) {
        status = gemm_search(&plan, settings, result);
        is_fatal = status != AUTOTUNE_ERROR_MEMORY && status != AUTOTUNE_ERROR_WORKLOAD;
    }
    gemm_plan_close(&plan);
    if (status == AUTOTUNE_OK || is_fatal)
        return status;
    *result = json_pack("{so}", "reason", json_from_text(autotune_last_error()));
    return AUTOTUNE_OK;
}

static autotune_status take_jobs(const shift *self, size_t index, gemm_site *site,
                                 const gemm_settings *settings) {
    const gemm_worker *worker = &self->crew->workers[index];
    for (size_t i = 0; i < self->count && !self->board->stopping; i++) {
        struct slot *slot = &self->board->slots[i];
        size_t nobody = 0;
        if (self->jobs[i].model != worker->model ||
            !atomic_compare_exchange_strong(&slot->taker, &nobody, index + 1))
            continue;
        char signature[GEMM_SIGNATURE_SIZE];
        json_t *result = NULL;
        autotune_status status = tune(site, settings, &self->jobs[i].shape, &result);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "%s", gemm_signature(&self->jobs[i].shape, signature));
        result = json_put(result, "tuned_on", json_string(worker->name));
        json_dumpb(result, slot->result, RESULT_SIZE - 1, JSON_STYLE);
        json_decref(result);
    }
    return AUTOTUNE_OK;
}

static bool has_jobs(const shift *self, const gemm_worker *worker) {
    for (size_t i = 0; i < self->count; i++)
        if (self->jobs[i].model == worker->model && !self->board->slots[i].taker)
            return true;
    return false;
}

static autotune_status work(const shift *self, size_t index) {
    const gemm_worker *worker = &self->crew->workers[index];
    if (!has_jobs(self, worker))
        return AUTOTUNE_OK;
    gemm_site site;
    gemm_settings settings = {0};
    autotune_status status = gemm_site_open(&site, worker->name, worker->threads);
    if (status == AUTOTUNE_OK)
        status = gemm_settings_read(&settings, self->options, &site);
    settings.search.progress = is_stopping;
    settings.search.progress_user = self->board;
    stop_for(self, status == AUTOTUNE_OK ? take_jobs(self, index, &site, &settings) : status);
    gemm_settings_free(&settings);
    gemm_site_close(&site);
    return AUTOTUNE_OK;
}

autotune_status gemm_crew_run(const gemm_crew *self, const autotune_gemm_options *options,
                              gemm_job *jobs, size_t count) {
    shift tuning = {self, options, jobs, count};
    size_t gpus = self->count - (self->workers[self->count - 1].threads > 0);
    TRY(open_board(&tuning));
    run_together(&tuning, work, 0, gpus);
    run_together(&tuning, work, gpus, self->count);
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < count && !tuning.board->stopping; i++) {
        jobs[i].result = json_loads(tuning.board->slots[i].result, 0, NULL);
        if (!jobs[i].result)
            status = OUT_OF_MEMORY("a product's result");
    }
    return close_board(&tuning, status);
}
