/* backend.h - a device's kernels, as a table of variants. */
#ifndef KERNELS_BACKEND_H
#define KERNELS_BACKEND_H

#include "device/device.h"
#include "kernels/problem.h"

#define DEFAULT_VARIANT "default" /* the first in the table that suits a problem */

typedef struct kernel kernel;

enum { MOST_CONSTANTS = 4, KERNEL_NAME_SIZE = 96 };

/* Gives one of a variant's constants another value than its usual one. A kernel's name is its
 * variant's and then such words, each after a colon. */
typedef struct kernel_setting {
    const char *word; /* cached, as a variant's name is */
    unsigned constant, value;
} kernel_setting;

/* Every variant gives the same bits each time it runs a problem on the same number of threads, but
 * for those that support one only under AUTOTUNE_NONDETERMINISTIC. */
typedef struct kernel_variant {
    const char *name; /* cached: never rename or reuse */
    /* Quick, since even a cache hit asks. `open` may still decline. */
    bool (*supports)(const struct kernel_variant *self, const kernel_problem *problem, int threads);
    autotune_status (*open)(kernel *self);
    /* Queues the work. It allocates nothing of ours, and does not wait for the device. */
    autotune_status (*run)(const kernel *self, void *const *operands);
    void (*close)(kernel *self); /* also after a failed `open` */
    const void *data;
    /* Optional: where a later row is usually faster, this one is tuned but is not the default. */
    bool (*is_poor_at)(const kernel_problem *problem);
    /* Optional: where another row is always far faster, this one is not even tuned. */
    bool (*is_outdone)(const struct kernel_variant *self, const kernel_problem *problem);
    /* Optional. In the order of their constants, up to one without a word. */
    const kernel_setting *settings;
    bool (*is_moved_by)(const kernel_setting *setting, const kernel_problem *problem, int threads);
    bool updates;    /* it does a problem's WITH_UPDATE itself; else a second kernel follows it */
    double rounding; /* the most error, of the result's norm, that rounding its inputs may add */
} kernel_variant;

typedef struct engine engine;

/* A way to queue a whole step with one call. */
typedef struct step_recorder {
    /* Keeps what `queue` queues, and runs none of it. */
    autotune_status (*record)(engine *on, autotune_status (*queue)(void *user), void *user,
                              void **recording);
    autotune_status (*replay)(engine *on, void *recording);
    void (*forget)(engine *on, void *recording);
} step_recorder;

/* Opens kernels and runs none. If it is called again, it first closes those that it left open. */
typedef autotune_status kernel_opener(void *user);

typedef struct launch_list {
    autotune_status (*queue)(void *user, size_t number);
    void *user;
    size_t count;
} launch_list;

typedef struct backend {
    const char *device_kind;
    const kernel_variant *const *variants; /* best first; NULL ends it */
    bool is_accelerator;
    unsigned optional_flags; /* those of OPTIONAL_FLAGS that it takes */
    /* Settles the engine's `threads`, and puts its libraries' versions in `version`. */
    autotune_status (*open)(engine *self);
    void (*close)(engine *self); /* optional; also after a failed `open` */
    /* Why the device should not train in a precision, such as "bf16"; NULL if it should. */
    const char *(*refuses_precision)(const engine *self, const char *name);
    /* Whether a problem's variants differ enough for it to be a knob. */
    bool (*is_worth_tuning)(const kernel_problem *problem);
    /* Runs them in order, and adds to each one's time. */
    autotune_status (*time_launches)(engine *self, const launch_list *list, double *ms);
    autotune_status (*open_together)(engine *self, kernel_opener *open, void *user); /* optional */
    const step_recorder *recorder;                                                   /* or NULL */
    unsigned (*channel_block)(void); /* of the blocked layout; NULL if it has none */
} backend;

/* On the device. Nothing that it holds is needed. */
typedef struct idle_memory {
    char *first;
    size_t size;
} idle_memory;

/* Where kernels run. */
struct engine {
    device device;
    const backend *backend;
    int threads;       /* 0 on a GPU */
    char version[192]; /* of our kernel sources and their libraries: a validator */
    void *context;     /* the back end's own */
    struct kept_upload *uploads;
    idle_memory lent; /* set by the caller, while kernels are tested alone */
};

struct kernel {
    kernel_problem problem;
    const kernel_variant *variant;
    engine *engine;
    void *plan;                       /* the variant's own */
    const kernel_variant *instead_of; /* the default, if that declined; else NULL */
    char name[KERNEL_NAME_SIZE];
    unsigned constants[MOST_CONSTANTS]; /* 0 for the usual value */
    kernel *update;                     /* that follows it, or NULL */
};

static inline size_t kernel_constant(const kernel *self, unsigned which, size_t usual) {
    return self->constants[which] ? self->constants[which] : usual;
}

enum { MOST_THREADS = 256 };

/* A NULL name means the most capable device that works; 0 threads, all. Close it in any case. */
autotune_status engine_open(engine *self, const char *device_name, int threads);
void engine_close(engine *self);

/* As a workload's `device`. */
const char *engine_device_name(const engine *self, char *name, size_t size);
/* For a signature: " threads=N", or nothing on a GPU. */
const char *engine_threads_text(const engine *self, char *text, size_t size);

autotune_status engine_allocate(engine *self, size_t size, void **memory);
void engine_release(engine *self, void *memory);
autotune_status engine_read(engine *self, void *host, const void *memory, size_t size);
autotune_status engine_write(engine *self, void *memory, const void *host, size_t size);
autotune_status engine_send(engine *self, void *memory, const void *from, size_t size);

/* uploads.c: as engine_write(), for bytes that will be written again. An accelerator keeps a copy,
 * so that they cross to it once, until the copies are forgotten or the engine is closed. */
autotune_status engine_write_often(engine *self, void *memory, const void *host, size_t size);
void engine_forget_uploads(engine *self);

/* Whether a pointer is to an accelerator's own memory. */
bool engine_holds(const engine *self, const void *pointer);

/* "default", then the names of the other kernels for a problem, with commas between: all of them,
 * or those that could be the fastest. Free it with free(); NULL without memory. */
char *engine_kernel_names(const engine *self, const kernel_problem *problem, bool all);

/* Calls `open`, and compiles what its kernels need on all cores. If something does not compile, it
 * calls `open` again, so that each kernel may fail or fall back as it would alone. */
autotune_status engine_open_together(engine *self, kernel_opener *open, void *user);

/* Opens a variant and closes it, which leaves its code compiled; NULL means each of them. A failure
 * is left for later. */
void kernel_warm(engine *on, const kernel_problem *problem, const char *variant);

autotune_status kernel_open(kernel *self, engine *on, const kernel_problem *problem,
                            const char *name);
autotune_status kernel_run(const kernel *self, void *const *operands);
void kernel_close(kernel *self);

#endif
