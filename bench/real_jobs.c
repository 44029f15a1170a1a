/* real_jobs.c - what a search costs a job whose steps are slow and whose state is large: in memory,
 * in time outside the steps, and in steps.
 *
 * Usage: build/bench/real_jobs [footprint | real [SEARCHES] | simulated [SEARCHES]]
 *
 * With no argument it prints all three tables, in about five minutes. */
#include "base/error.h"
#include "base/text.h"
#include "bench/real_jobs/parts.h"

#include <stdio.h>
#include <stdlib.h>

enum { FOOTPRINT, REAL, SIMULATED, ALL };

static autotune_status print_tables(int wanted, int searches) {
    if (wanted == FOOTPRINT || wanted == ALL)
        TRY(print_footprint());
    if (wanted == REAL || wanted == ALL)
        TRY(print_steps(true, searches ? searches : 70));
    if (wanted == SIMULATED || wanted == ALL)
        TRY(print_steps(false, searches ? searches : 1050));
    return AUTOTUNE_OK;
}

int main(int argc, char **argv) {
    static const char *const parts[] = {"footprint", "real", "simulated", NULL};
    int wanted = argc > 1 ? text_index(parts, argv[1]) : ALL;
    int64_t searches = 0;
    if (wanted < 0 || argc > 3 ||
        (argc == 3 &&
         (!text_to_integer(argv[2], &searches) || searches < 1 || searches > 1000000))) {
        fprintf(stderr, "usage: %s [footprint | real [SEARCHES] | simulated [SEARCHES]]\n",
                argv[0]);
        return 2;
    }
    setenv("AUTOTUNE_LOG", "quiet", 0);
    if (print_tables(wanted, (int)searches) == AUTOTUNE_OK)
        return 0;
    fprintf(stderr, "%s\n", autotune_last_error());
    return 1;
}
