/* autotune.h - find the fastest configuration of a training step, prove that it computes the same
 * thing as the baseline, and remember the answer. docs/trainers.md is the guide.
 *
 * Structs start with `size`, which the caller sets to sizeof the struct; a zero field means the
 * default. The library never exits, aborts, writes to stdout or leaves a signal handler behind. */
#ifndef AUTOTUNE_H
#define AUTOTUNE_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define AUTOTUNE_API __attribute__((visibility("default")))
#define AUTOTUNE_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#else
#define AUTOTUNE_API
#define AUTOTUNE_PRINTF(at)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef enum autotune_status {
    AUTOTUNE_OK = 0,
    AUTOTUNE_ERROR_INVALID = 1,  /* bad input, or a broken contract */
    AUTOTUNE_ERROR_MEMORY = 2,   /* out of host or device memory */
    AUTOTUNE_ERROR_WORKLOAD = 3, /* the baseline failed, or cannot serve as a reference */
    AUTOTUNE_ERROR_DEVICE = 4,   /* the device is missing, or it or its libraries failed */
    AUTOTUNE_ERROR_IO = 5,       /* a file could not be read or written */
    AUTOTUNE_ERROR_CANCELLED = 6 /* the progress callback asked to stop */
} autotune_status;

/* The cause of this thread's last error. Valid until its next call into the library. */
AUTOTUNE_API const char *autotune_last_error(void);

/* Lets a callback say why it is about to fail. The words become the trial's reason. */
AUTOTUNE_API void autotune_set_error(const char *format, ...) AUTOTUNE_PRINTF(1);

AUTOTUNE_API const char *autotune_version(void);

/* Spaces. A space keeps its first error for autotune_search(), so these need not be checked. */

typedef struct autotune_space autotune_space;

AUTOTUNE_API autotune_space *autotune_space_new(void);
AUTOTUNE_API void autotune_space_free(autotune_space *space);

/* Adds a knob with comma-separated values. The first value of each knob is the baseline. */
AUTOTUNE_API autotune_status autotune_space_add(autotune_space *space, const char *name,
                                                const char *values);

/* Allows only configurations for which a Python expression over the knobs is true. */
AUTOTUNE_API autotune_status autotune_space_require(autotune_space *space, const char *rule);

typedef struct autotune_config autotune_config;

/* The same for a rule that only code can state. `allows` sees whole configurations that meet the
 * expressions, many thousands of them, and must always give the same answer: 0 to forbid one.
 * `name` stands for the code in the cache key, so change it when the rule changes. */
AUTOTUNE_API autotune_status autotune_space_filter(autotune_space *space, const char *name,
                                                   int (*allows)(void *user,
                                                                 const autotune_config *config),
                                                   void *user);

/* Makes a knob exist only where an expression over earlier, unconditional knobs is true. */
AUTOTUNE_API autotune_status autotune_space_when(autotune_space *space, const char *name,
                                                 const char *rule);

/* Says that a knob governs only one part of the step, such as an op's kernel, which the workload's
 * `time_parts` times. All parts are then searched side by side. No constraint may name one. */
AUTOTUNE_API autotune_status autotune_space_part(autotune_space *space, const char *name);

/* Configurations. One that is passed to a callback is valid only during the call. */

/* A knob's value, or NULL for a conditional knob that is absent. To ask for one that is not in the
 * space also gives NULL, and ends the search with an error that names it. */
AUTOTUNE_API const char *autotune_config_get(const autotune_config *config, const char *knob);

/* The same as an integer; 0, with a warning, if it is not one. */
AUTOTUNE_API int64_t autotune_config_int(const autotune_config *config, const char *knob);

/* Buffers. Like a space, a list keeps its first error. */

typedef struct autotune_buffers autotune_buffers;

typedef enum autotune_type {
    AUTOTUNE_F32 = 1,
    AUTOTUNE_F64 = 2,
    AUTOTUNE_F16 = 3,
    AUTOTUNE_BF16 = 4,
    AUTOTUNE_BYTES = 5 /* not compared as state; compared exactly as an output */
} autotune_type;

typedef enum autotune_role {
    AUTOTUNE_STATE = 1,  /* read before it is written: saved, restored, compared by its change */
    AUTOTUNE_OUTPUT = 2, /* written whole by each step: poisoned, then compared */
    AUTOTUNE_SCRATCH = 3 /* poisoned only */
} autotune_role;

/* Lists one tensor of `count` elements. */
AUTOTUNE_API autotune_status autotune_buffers_add(autotune_buffers *list, const char *name,
                                                  void *data, size_t count, autotune_type type,
                                                  autotune_role role);

/* Replaces a listed buffer's calibrated limits by |error| <= atol + rtol * |expected|. */
AUTOTUNE_API autotune_status autotune_buffers_tolerance(autotune_buffers *list, const char *name,
                                                        double atol, double rtol);

/* Several ranks that step together. autotune/mpi.h makes one for MPI. */
typedef struct autotune_comm {
    size_t size;
    int rank, ranks;
    /* Replaces each value by the largest that any rank gave for it. Not 0: failed. */
    int (*maximum)(void *user, double *values, size_t count);
    void *user;
} autotune_comm;

/* The search */

typedef struct autotune_workload {
    size_t size;
    const char *signature; /* names all that affects speed and is not a knob: shapes, batch size */
    const autotune_space *space;
    void *user;
    /* Switches to a configuration and rebuilds what derives from state. Not 0: cannot run it. */
    int (*apply)(void *user, const autotune_config *config);
    /* Runs one whole update. Not 0: failed. */
    int (*step)(void *user);
    void (*buffers)(void *user, autotune_buffers *list);

    /* The rest is optional. */
    const char *device;  /* "cpu" or "cuda[:N]"; by default, where the buffers live */
    void *stream;        /* where a GPU trainer queues its work; unused on the CPU */
    const char *version; /* when it changes, cached answers go stale */
    /* Asked about each knob after the baseline, never on a cache hit: the values worth trying,
     * comma-separated and best first, or NULL for all. It may find out by searches of its own,
     * which share this one's budget and cache. The baseline's value stays in the running. */
    const char *(*shortlist)(void *user, const char *knob);
    const autotune_comm *comm; /* every rank calls, and all search in lockstep */
    /* Told of the next few candidates, at most `prepare_count`, to compile them side by side.
     * Nothing is timed until it returns. `apply` may still be given any other configuration. */
    void (*prepare)(void *user, const autotune_config *const *configs, size_t count);
    size_t prepare_count;
    /* Holds the buffers to a known answer, after a check's first step from the saved state.
     * Not 0: the configuration is wrong. */
    int (*verify)(void *user);
    /* A guess at what a configuration's first `apply` and step still have to spend on compiling;
     * 0 if nothing. Those that need time are tried last, as far as the budget allows. It is asked
     * often, and all ranks must agree on when it is 0. */
    double (*compile_seconds)(void *user, const autotune_config *config);
    /* For the check's probes, which by themselves nudge only state. Until the next `apply`, steps
     * should also move what a coarser precision would round, at random, by up to `share` of it. */
    void (*nudge)(void *user, double share);
    /* For a space with parts. Runs a step as it was last applied, but with the parts' values from
     * `config`, and gives each part's milliseconds, in the order of their knobs. That is INFINITY
     * for a value that cannot run, and 0 for a part that is absent or could not be compiled in
     * `seconds`. Only another call, or `apply`, follows. Not 0: failed. */
    int (*time_parts)(void *user, const autotune_config *config, double seconds, double *ms);
    /* What users should know of the configuration that is applied, for the result; or NULL. */
    const char *(*note)(void *user);
} autotune_workload;

typedef enum autotune_mode {
    AUTOTUNE_MODE_DEFAULT = 0,    /* $AUTOTUNE_MODE, else auto */
    AUTOTUNE_MODE_AUTO = 1,       /* answer from the cache; search on a miss */
    AUTOTUNE_MODE_CACHE_ONLY = 2, /* a miss runs the baseline */
    AUTOTUNE_MODE_RECORD = 3,     /* the same, and notes the miss */
    AUTOTUNE_MODE_RETUNE = 4,     /* search, whatever is cached */
    AUTOTUNE_MODE_OFF = 5         /* run the baseline; leave the cache alone */
} autotune_mode;

typedef struct autotune_progress {
    size_t size;
    const char *phase; /* "baseline", "shortlist", "search", "confirm" or "done" */
    size_t trials;
    double baseline_ms; /* 0 until measured */
    double best_ms;     /* unconfirmed before "done" */
    double seconds_left;
} autotune_progress;

/* An option that is set wins over its environment variable. */
typedef struct autotune_options {
    size_t size;
    double budget_seconds;        /* AUTOTUNE_BUDGET; 60, or 60 steps up to 1800 */
    double trial_timeout_seconds; /* AUTOTUNE_TRIAL_TIMEOUT; 300, or ten steps */
    const char *db;               /* AUTOTUNE_DB; autotune/cache.db in the XDG cache folder */
    const char *pin;              /* AUTOTUNE_PIN; "knob=value" pins and "knob!=value" bans */
    autotune_mode mode;           /* AUTOTUNE_MODE */
    int skip_check;               /* trust every candidate */
    int quiet;                    /* print warnings only */
    double atol, rtol;            /* if either is set: the tolerance of buffers without their own */
    int (*progress)(void *user, const autotune_progress *progress); /* not 0: cancel */
    void *progress_user;
    const char *strategy; /* AUTOTUNE_STRATEGY; "auto". autotune/strategy.h lists them */
    uint64_t seed;        /* of the strategy */
    /* AUTOTUNE_MEMORY_LIMIT; none. Rejects a configuration with more bytes in use on the device. */
    uint64_t memory_limit_bytes;
    /* AUTOTUNE_TOTAL_BUDGET; ten budgets. For all of the process's searches together. */
    double total_budget_seconds;
    /* AUTOTUNE_CANDIDATE_SECONDS and AUTOTUNE_CANDIDATE_STEPS; none. The most that goes into timing
     * one candidate, beyond the dozen steps without which there can be no verdict. */
    double candidate_seconds;
    uint64_t candidate_steps;
    uint64_t
        training_steps; /* that a live run will make, if known: it weighs tuning against them */
} autotune_options;

typedef struct autotune_result autotune_result;

/* Returns with state restored and the winner applied; on an error, the baseline.
 * `options` and `result` may be NULL. */
AUTOTUNE_API autotune_status autotune_search(const autotune_workload *workload,
                                             const autotune_options *options,
                                             autotune_result **result);

/* One JSON object, owned by the result. */
AUTOTUNE_API const char *autotune_result_json(const autotune_result *result);
AUTOTUNE_API void autotune_result_free(autotune_result *result);

/* Live tuning: the same search, spread over the steps of training. docs/live.md is the guide. */

typedef struct autotune_live autotune_live;

/* Applies a configuration, and runs no step. On an error, that is the baseline and `live` is NULL.
 */
AUTOTUNE_API autotune_status autotune_live_begin(const autotune_workload *workload,
                                                 const autotune_options *options,
                                                 autotune_live **live);

/* Keeps exactly one update, on the batch that the trainer holds: that of the last `step` to run.
 * So it does with AUTOTUNE_ERROR_CANCELLED, and with no other error. */
AUTOTUNE_API autotune_status autotune_live_step(autotune_live *live);

/* The result so far. */
AUTOTUNE_API autotune_status autotune_live_result(autotune_live *live, autotune_result **result);

/* Stores the answer, leaves it applied, and frees the run. `live` and `result` may be NULL. */
AUTOTUNE_API autotune_status autotune_live_end(autotune_live *live, autotune_result **result);

/* As the first line of main(): runs the program again as a child, and restarts that child when a
 * trial crashes or hangs it. Only the child returns; the parent ends as the child ends. On an error
 * the program goes on, unsupervised. */
AUTOTUNE_API autotune_status autotune_supervise(int argc, char **argv);

#ifdef __cplusplus
}
#endif

#endif
