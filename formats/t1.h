/* t1.h - a tuning problem in T1, the JSON format that Kernel Tuner and KTT share. docs/kernels.md
 * says what each key means here. Reading a spec opens none of the files that it names. */
#ifndef FORMATS_T1_H
#define FORMATS_T1_H

#include "base/json.h"
#include "search/expression.h"

enum { T1_MOST_KNOBS = 256, T1_MOST_VALUES = 4096, T1_MOST_ARGUMENTS = 256, T1_AXES = 3 };

typedef enum t1_language { T1_C, T1_CUDA, T1_OPENCL, T1_HIP, T1_VULKAN } t1_language;
extern const char *const t1_language_names[];

typedef struct t1_knob {
    const char *name;      /* a C identifier */
    json_t *values;        /* strings, each fit to follow #define */
    const char *preferred; /* its Default, which is among them; or NULL */
    bool is_text;          /* in a condition, even if a value reads as a number */
} t1_knob;

/* One lane of an element: float4 has four of `float`. */
typedef struct t1_type {
    const char *name;
    size_t size;
    autotune_type element; /* AUTOTUNE_BYTES for an integer */
    int64_t least, most;   /* of an integer */
    const char *in_c;      /* NULL if C has no such type */
} t1_type;

typedef struct t1_fill {
    enum { T1_CONSTANT, T1_RANDOM, T1_GENERATOR, T1_RAW_FILE } kind;
    value number; /* the constant, or the bound of the random numbers */
    uint64_t seed;
    const char *source; /* the generator's formula, or the file's path */
} t1_fill;

typedef enum t1_memory { T1_SCALAR, T1_VECTOR, T1_LOCAL, T1_SYMBOL } t1_memory;

typedef struct t1_argument {
    const char *name;
    const t1_type *type;
    size_t lanes;
    size_t count; /* of lanes in all; 0 for local memory, which the launch provides */
    t1_memory memory;
    bool read, written;
    bool in_symbol; /* it is copied to the kernel's global variable of its name */
    t1_fill fill;
    const char *local_size; /* a formula over the knobs */
} t1_argument;

/* What an argument must hold after one launch. */
typedef struct t1_answer {
    size_t target;
    t1_fill fill;
    enum { T1_SUM_OF_ERRORS, T1_EACH_ERROR, T1_EACH_RELATIVE_ERROR } method;
    double threshold; /* negative: none was given */
} t1_answer;

/* A function in a source file. */
typedef struct t1_function {
    const char *name, *path;
} t1_function;

/* The numbers of a launch, in this order. */
enum { T1_BLOCK = 0, T1_GRID = T1_AXES, T1_SHARED_BYTES = 2 * T1_AXES, T1_SHAPE_SIZE };

typedef struct t1_spec {
    const char *path, *folder; /* the folder is absolute, as are the paths made from it */
    t1_language language;
    t1_function kernel, reference; /* the reference is C, and its name may be NULL */
    json_t *options;               /* the compiler's, as strings */
    json_t *problem_size;          /* formulas, as strings */
    json_t *conditions;            /* the same */
    t1_knob *knobs;
    size_t knob_count;
    t1_argument *arguments;
    size_t argument_count;
    t1_answer *answers;
    size_t answer_count;
    expression shape[T1_SHAPE_SIZE]; /* for CUDA only */
    double budget_seconds;           /* 0: none was given */
    json_t *kept;                    /* owns the strings and arrays above */
} t1_spec;

/* Errors name the file and the key. Free the spec in any case. */
autotune_status t1_read(t1_spec *self, const char *path);
void t1_free(t1_spec *self);

static inline size_t t1_bytes(const t1_argument *argument) {
    return argument->count * argument->type->size;
}

/* Whether the kernel's function takes it. */
static inline bool t1_is_parameter(const t1_argument *argument) {
    return argument->memory == T1_SCALAR || argument->memory == T1_VECTOR;
}

/* t1_formula.c: a condition in the language of search/expression.h, with `prefix` before each knob.
 * ProblemSize[N], max(KNOB) and min(KNOB) become their values. Free it with free(). */
autotune_status t1_translate_condition(const t1_spec *self, const char *formula, const char *prefix,
                                       char **text);

/* t1_launch.c: the launch for a configuration, which is an object of knob to value. Fails if no GPU
 * could launch it. */
autotune_status t1_shape(const t1_spec *self, const json_t *config, unsigned shape[T1_SHAPE_SIZE]);

/* t1_data.c: fills t1_bytes() of host memory, the same way each time. */
autotune_status t1_make_data(const t1_argument *argument, const t1_fill *fill, void *data);
double t1_load(const t1_type *type, const void *data, size_t index);

#endif
