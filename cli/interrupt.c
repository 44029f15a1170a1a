#include "cli/interrupt.h"

#include "base/array.h"
#include "base/log.h"

#include <signal.h>
#include <unistd.h>

enum { GRACE_SECONDS = 2 }; /* for a long trial; those before it are in the cache already */

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static struct sigaction earlier[COUNT_OF(stop_signals)];
static volatile sig_atomic_t pending; /* the signal that came, or 0 */

static void die(int ignored) {
    (void)ignored;
    signal(pending, SIG_DFL);
    raise(pending);
}

static void note(int number) {
    pending = number;
}

static void note_with_deadline(int number) {
    if (!pending) {
        signal(SIGALRM, die);
        alarm(GRACE_SECONDS);
    }
    note(number);
}

/* The first `count` of them, but for any that is ignored, as under nohup. */
static void take_over(size_t count, void (*handler)(int number)) {
    for (size_t i = 0; i < count; i++) {
        sigaction(stop_signals[i], NULL, &earlier[i]);
        if (earlier[i].sa_handler != SIG_IGN)
            sigaction(stop_signals[i],
                      &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
    }
}

static void give_back(size_t count) {
    for (size_t i = 0; i < count; i++)
        sigaction(stop_signals[i], &earlier[i], NULL);
}

bool interrupt_is_pending(void) {
    return pending;
}

void interrupt_defer(void) {
    take_over(1, note_with_deadline);
}

void interrupt_resume(void) {
    give_back(1);
    if (!pending)
        return;
    log_line(LOG_INFO, "interrupted; the same command will go on from the trials so far");
    die(0);
}

void interrupt_hold(void) {
    take_over(COUNT_OF(stop_signals), note);
}

void interrupt_release(void) {
    give_back(COUNT_OF(stop_signals));
    if (pending)
        die(0);
}
