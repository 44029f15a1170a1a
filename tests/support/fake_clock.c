#include "tests/support/fake_clock.h"

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

static bool faking;
static int64_t nanoseconds;

void fake_clock_spend(double ms) {
    faking = true;
    nanoseconds += (int64_t)(1e6 * ms);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    if (!faking)
        return __real_clock_gettime(clock, now);
    *now = (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
