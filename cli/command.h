/* command.h - what both programs share: commands, their flags, help and exit status. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <autotune.h>
#include <stdbool.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

typedef enum flag {
    FLAG_DATA,
    FLAG_EPOCHS,
    FLAG_STEPS,
    FLAG_TRIALS,
    FLAG_SEED,
    FLAG_NO_TUNE,
    FLAG_SECONDS,
    FLAG_DEVICE,
    FLAG_BATCH,
    FLAG_THREADS,
    FLAG_BUDGET,
    FLAG_MEMORY_LIMIT,
    FLAG_STRATEGY,
    FLAG_PRIOR,
    FLAG_PIN,
    FLAG_BAN,
    FLAG_ALL,
    FLAG_MISSES,
    FLAG_OUTPUT,
    FLAG_DB,
    FLAG_JSON,
    FLAG_HELP,
    FLAGS
} flag;

#define TAKES(name) (1U << FLAG_##name)
#define TUNING_FLAGS                                                                               \
    (TAKES(DEVICE) | TAKES(BATCH) | TAKES(THREADS) | TAKES(BUDGET) | TAKES(PIN) | TAKES(BAN) |     \
     TAKES(MEMORY_LIMIT) | TAKES(STRATEGY) | TAKES(SEED))

typedef struct flag_value {
    const char *text; /* NULL: not given */
    int64_t count;
    double seconds;
    uint64_t bytes;
} flag_value;

typedef struct arguments {
    const char *operand; /* or NULL */
    char **rest;         /* what follows "--", or NULL; the operand is its first word */
    flag_value flags[FLAGS];
    char *pins;          /* every --pin and --ban, as autotune_options takes them; or NULL */
    const char **priors; /* every --prior */
    size_t prior_count;
} arguments;

typedef struct command {
    const char *name;
    const char *operand; /* such as "MODEL", or "[ID]" if it may be left out; or NULL */
    const char *summary, *details, *example;
    unsigned flags;  /* beside --db, --json and --help */
    bool supervised; /* it runs trials */
    /* Optional. A failure here is wrong usage. */
    autotune_status (*validate)(const arguments *given);
    autotune_status (*run)(const arguments *given);
} command;

typedef struct application {
    const char *name, *summary;
    const command *const *commands; /* NULL ends it */
} application;

extern const command search_command, train_command, bench_command, replay_command, run_command,
    doctor_command;
extern const command inspect_command, trials_command, check_command;

/* Returns the exit status. */
int application_main(const application *self, int argc, char **argv);

#endif
