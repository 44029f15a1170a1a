#include "cli/command.h"

extern const command inspect_command, trials_command, check_command;

int main(int argc, char **argv) {
    static const command *const commands[] = {&inspect_command, &trials_command, &check_command,
                                              NULL};
    static const application program = {"autotune-db", "shows what autotune chose, and why",
                                        commands};
    return application_main(&program, argc, argv);
}
