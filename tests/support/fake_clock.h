/* fake_clock.h - time that passes only when a test says so. */
#ifndef TESTS_FAKE_CLOCK_H
#define TESTS_FAKE_CLOCK_H

/* The first call stops the real clock, for the library's code in this process. */
void fake_clock_spend(double ms);

#endif
