/* flags.h - reading flags, and describing them in help. */
#ifndef CLI_FLAGS_H
#define CLI_FLAGS_H

#include "cli/command.h"

/* Reads the flag at argv[*position], and its value, leaving `position` on the last word used. */
autotune_status flags_read(arguments *into, int argc, char **argv, int *position);
const char *flag_name(flag which);
void flags_print_help(unsigned mask);

#endif
