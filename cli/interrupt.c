#include "cli/interrupt.h"

#include "base/log.h"

#include <signal.h>
#include <unistd.h>

enum { GRACE_SECONDS = 2 }; /* for a long trial; those before it are in the cache already */

static volatile sig_atomic_t pending;
static struct sigaction earlier;

static void die(int number) {
    (void)number;
    signal(SIGINT, SIG_DFL);
    raise(SIGINT);
}

static void note(int number) {
    (void)number;
    if (!pending) {
        signal(SIGALRM, die);
        alarm(GRACE_SECONDS);
    }
    pending = true;
}

void interrupt_defer(void) {
    sigaction(SIGINT, NULL, &earlier);
    if (earlier.sa_handler != SIG_IGN)
        sigaction(SIGINT, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART}, NULL);
}

bool interrupt_is_pending(void) {
    return pending;
}

void interrupt_resume(void) {
    sigaction(SIGINT, &earlier, NULL);
    if (!pending)
        return;
    log_line(LOG_INFO, "interrupted; the same command will go on from the trials so far");
    die(SIGINT);
}
