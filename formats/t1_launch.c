/* t1_launch.c - the shape of a CUDA launch, as formulas over the knobs. */
#include "formats/t1_reader.h"

static const char *const axes[T1_AXES] = {"X", "Y", "Z"};
static const char *const divisor_keys[T1_AXES] = {"GridDivX", "GridDivY", "GridDivZ"};

/* The same on every GPU that CUDA 12 runs on. */
enum { MOST_THREADS = 1024 };
static const struct {
    const char *name;
    int64_t least, most;
} limits[T1_SHAPE_SIZE] = {{"the block's X", 1, 1024},         {"the block's Y", 1, 1024},
                           {"the block's Z", 1, 64},           {"the grid's X", 1, INT32_MAX},
                           {"the grid's Y", 1, 65535},         {"the grid's Z", 1, 65535},
                           {"the shared memory", 0, INT32_MAX}};

/* Tries it on its own, so that an error names the key that it came from. */
static autotune_status vet(const t1_spec *self, const char *formula) {
    expression parsed;
    autotune_status status = t1_parse_over_knobs(self, formula, &parsed);
    if (status == AUTOTUNE_OK && parsed.nodes[parsed.root].kind == NODE_LIST)
        status = INVALID("\"%.200s\" is a list, not a number", formula);
    expression_free(&parsed);
    return status;
}

static autotune_status read_formula(t1_spec *self, const json_t *given, const char **formula) {
    if (!given)
        return AUTOTUNE_OK;
    TRY(t1_formula_text(self, given, formula));
    return vet(self, *formula);
}

static autotune_status read_sizes(t1_spec *self, const json_t *described, const char *key,
                                  const char *sizes[T1_AXES]) {
    static const char *const keys[] = {"X", "Y", "Z", NULL};
    json_t *given = NULL;
    TRY(t1_object(described, key, T1_REQUIRED, &given));
    TRY(t1_within(key, t1_expect_keys(self, given, keys)));
    for (int a = 0; a < T1_AXES; a++) {
        sizes[a] = "1";
        TRY(t1_within(
            key, t1_within(axes[a], read_formula(self, json_member(given, axes[a]), &sizes[a]))));
    }
    return AUTOTUNE_OK;
}

static autotune_status divide_rounding_up(t1_spec *self, const char **total, const char *divisor) {
    return t1_print(self, total, "-(-(%s) // (%s))", *total, divisor);
}

/* Kernel Tuner's way: the problem's size over a product of divisors, by default the block's. */
static autotune_status divide_problem(t1_spec *self, const json_t *divisors, int axis,
                                      const char *block, const char **grid) {
    size_t count = json_is_array(divisors) ? json_array_size(divisors) : divisors != NULL;
    *grid = "1";
    if ((size_t)axis < json_array_size(self->problem_size))
        TRY(t1_print(self, grid, "ProblemSize[%d]", axis));
    else if (count)
        return INVALID("ProblemSize has no number for it to divide");
    const char *product = count ? "1" : block;
    for (size_t i = 0; i < count; i++) {
        const char *factor = NULL;
        TRY(read_formula(self, json_is_array(divisors) ? json_array_get(divisors, i) : divisors,
                         &factor));
        TRY(t1_print(self, &product, "%s * (%s)", product, factor));
    }
    return divide_rounding_up(self, grid, product);
}

static autotune_status read_grid(t1_spec *self, const json_t *described, const char **block,
                                 const char **grid) {
    static const char *const units[] = {"CUDA", "Vulkan", "OpenCL", NULL};
    enum { IN_THREADS = 2 };
    bool divides = json_array_size(self->problem_size) && !json_member(described, "GlobalSize");
    int unit = 0;
    for (int a = 0; a < T1_AXES; a++) {
        const json_t *divisors = json_member(described, divisor_keys[a]);
        divides |= divisors && (!json_is_array(divisors) || json_array_size(divisors));
    }
    TRY(t1_choice(self, described, "GlobalSizeType", T1_OPTIONAL, units, &unit));
    if (!divides)
        TRY(read_sizes(self, described, "GlobalSize", grid));
    for (int a = 0; a < T1_AXES; a++) {
        const char *key = divisor_keys[a];
        if (divides)
            TRY(t1_within(
                key, divide_problem(self, json_member(described, key), a, block[a], &grid[a])));
        else if (unit == IN_THREADS)
            TRY(divide_rounding_up(self, &grid[a], block[a]));
    }
    return AUTOTUNE_OK;
}

static autotune_status read_shared(t1_spec *self, const json_t *described, const char **bytes) {
    *bytes = "0";
    TRY(t1_within("SharedMemory",
                  read_formula(self, json_member(described, "SharedMemory"), bytes)));
    for (size_t i = 0; i < self->argument_count; i++) {
        const t1_argument *each = &self->arguments[i];
        if (each->memory != T1_LOCAL)
            continue;
        TRY(t1_within(each->name, t1_within("Size", vet(self, each->local_size))));
        TRY(t1_print(self, bytes, "(%s) + (%s) * %zu", *bytes, each->local_size,
                     each->lanes * each->type->size));
    }
    return AUTOTUNE_OK;
}

autotune_status t1_read_launch(t1_spec *self, const json_t *described) {
    const char *formulas[T1_SHAPE_SIZE] = {0};
    TRY(read_sizes(self, described, "LocalSize", &formulas[T1_BLOCK]));
    TRY(read_grid(self, described, &formulas[T1_BLOCK], &formulas[T1_GRID]));
    TRY(read_shared(self, described, &formulas[T1_SHARED_BYTES]));
    for (int i = 0; i < T1_SHAPE_SIZE; i++)
        TRY(t1_within(limits[i].name, t1_parse_over_knobs(self, formulas[i], &self->shape[i])));
    return AUTOTUNE_OK;
}

autotune_status t1_shape(const t1_spec *self, const json_t *config, unsigned shape[T1_SHAPE_SIZE]) {
    value knobs[T1_MOST_KNOBS];
    for (size_t k = 0; k < self->knob_count; k++)
        knobs[k] = value_of_knob(json_text_at(config, self->knobs[k].name));
    for (int i = 0; i < T1_SHAPE_SIZE; i++) {
        value number;
        int64_t size = 0;
        TRY(t1_within(limits[i].name, expression_evaluate(&self->shape[i], knobs, &number)));
        if (!t1_as_integer(number, &size) || size < limits[i].least || size > limits[i].most)
            return INVALID("%s is %.15g; it must be a whole number from %lld to %lld",
                           limits[i].name, number.real, (long long)limits[i].least,
                           (long long)limits[i].most);
        shape[i] = (unsigned)size;
    }
    unsigned threads = shape[T1_BLOCK] * shape[T1_BLOCK + 1] * shape[T1_BLOCK + 2];
    return threads <= MOST_THREADS
               ? AUTOTUNE_OK
               : INVALID("the block has %u threads; the limit is %d", threads, MOST_THREADS);
}
