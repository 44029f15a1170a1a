#include "device/workers.h"

#include "base/array.h"
#include "base/text.h"
#include "device/cpu.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

enum { MOST_WORKERS = 64, STACK_SIZE = 1 << 20 /* small, since it counts against a data limit */ };

static size_t job_threads(void) {
    const char *chosen = text_from_environment("OMP_NUM_THREADS");
    long count = chosen ? strtol(chosen, NULL, 10) : 0;
    return size_min((size_t)cpu_usable_cores(), count > 0 ? (size_t)count : MOST_WORKERS);
}

void workers_run(size_t most, void *(*work)(void *context), void *context) {
    pthread_t threads[MOST_WORKERS];
    size_t started = 0;
    pthread_attr_t attributes;
    if (most > 1 && pthread_attr_init(&attributes) == 0) {
        sigset_t all;
        sigset_t before;
        sigfillset(&all); /* signals are the trainer's */
        pthread_attr_setstacksize(&attributes, STACK_SIZE);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        most = size_min(size_min(most, MOST_WORKERS), job_threads());
        while (started + 1 < most &&
               pthread_create(&threads[started], &attributes, work, context) == 0)
            started++;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        pthread_attr_destroy(&attributes);
    }
    work(context);
    while (started)
        pthread_join(threads[--started], NULL);
}
