/* model_program.h - main() for a program that works on one built-in model's trainer. */
#ifndef BENCH_SUPPORT_MODEL_PROGRAM_H
#define BENCH_SUPPORT_MODEL_PROGRAM_H

#include "cli/workbench.h"

/* The flags beside those of `autotune search`. */
enum { OWN_MODEL, OWN_SECONDS };

/* Returns the exit status. */
int model_program_main(int argc, char **argv, autotune_status (*use)(workbench *bench));

#endif
