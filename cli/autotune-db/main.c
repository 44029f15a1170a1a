#include "cli/command.h"

extern const command inspect_command, trials_command, compare_command, report_command,
    export_command, import_command, merge_command, prune_command, check_command;

int main(int argc, char **argv) {
    static const command *const commands[] = {
        &inspect_command, &trials_command, &compare_command, &report_command, &export_command,
        &import_command,  &merge_command,  &prune_command,   &check_command,  NULL};
    static const char *const siblings_commands[] = {"search", "train", "bench",  "replay", "kernel",
                                                    "gemm",   "run",   "doctor", NULL};
    static const application program = {"autotune-db", "shows what autotune chose, and why",
                                        commands, "autotune", siblings_commands};
    return application_main(&program, argc, argv);
}
