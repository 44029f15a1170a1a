/* variants.h - one source file's variants on one device, each compiled and loaded at most once. */
#ifndef OPS_USER_KERNEL_VARIANTS_H
#define OPS_USER_KERNEL_VARIANTS_H

#include "base/error.h"
#include "ops/user_kernel/toolchain.h"

typedef struct variant {
    const struct variant_set *owner;
    struct variant *next;
    json_t *config;                /* the spec's knobs, to their values */
    unsigned shape[T1_SHAPE_SIZE]; /* of its launch; zeros for C */
    char *header;
    char **flags; /* NULL ends them */
    compiled_code code;
    void *loaded;
    kept_error failure; /* to compile it, or to find its shape */
} variant;

typedef struct variant_set {
    const toolchain *tools;
    device device;
    user_source source;
    char compiler[160];
    char *text;             /* what is compiled */
    double timeout_seconds; /* for a C compiler */
    variant *first;
    struct {
        json_t *files;      /* as in inputs.h; NULL until they have been traced */
        hash sum;           /* of the source, the options and those files */
        bool by_code;       /* some have no known name, and count by the code that they made */
        kept_error unknown; /* why the compiler would not tell them */
    } inputs;
} variant_set;

/* `device_name` may be NULL. Close the set in any case. */
autotune_status variants_open(variant_set *self, const t1_spec *spec, const t1_function *function,
                              const char *device_name, void *stream);
void variants_close(variant_set *self);

/* The part of opening that needs `tools`, but no device and no compiler. */
autotune_status variants_read_source(variant_set *self, const t1_spec *spec,
                                     const t1_function *function);

/* Adds the variant if it is new. It takes over `config`, and NULL means that memory ran out. */
autotune_status variants_find(variant_set *self, json_t *config, variant **found);

/* Compiles those that need it, each on a thread of its own, and waits for them all. A failure
 * stays with its variant. */
enum { MOST_JOBS = 64 };
void variants_compile(variant *const *list, size_t count);

/* Compiles it if need be, and sets `loaded`. */
autotune_status variants_load(variant_set *self, variant *wanted);

/* fingerprint.c: sets `inputs`, once. `usual` has the default of each knob. */
autotune_status variants_fingerprint(variant_set *self, const json_t *usual);

/* compile.c: what a toolchain needs for a variant. Free its `options` with free(). */
autotune_status variant_order(const variant *self, json_t *inputs, build_order *order);
/* Sets the code, from the cache on disk if it is there. */
autotune_status variant_compile(variant *self);

/* defines.c: sets the header and the flags. */
autotune_status variant_write_defines(variant *self);

#endif
