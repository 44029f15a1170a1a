/* Reading specs in the T1 format. */
#include "base/array.h"
#include "formats/t1.h"
#include "tests/support/programs.h"
#include "tests/support/specs.h"

TestSuite(t1, SANDBOXED);

#define ONE_KNOB "`TuningParameters`: [{`Name`: `N`, `Type`: `int`, `Values`: `[8, 16]`}]"
#define IN_C "`Language`: `C`, `KernelName`: `f`, `KernelFile`: `f.c`"
#define IN_CUDA "`Language`: `CUDA`, `KernelName`: `f`, `KernelFile`: `f.cu`"

static t1_spec spec;

static autotune_status read_spec(void) {
    t1_free(&spec);
    return t1_read(&spec, SPEC_FILE);
}

static autotune_status read_knob(const char *members) {
    char space[512];
    snprintf(space, sizeof space, "`TuningParameters`: [{`Name`: `K`, %s}]", members);
    write_spec(space, IN_C ", `ProblemSize`: [64]");
    return read_spec();
}

Test(t1, values_are_python_lists) {
    static const char *const cases[][2] = {
        {"`Values`: `[16, 32,]`", "[\"16\",\"32\"]"},
        {"`Values`: [16, 32]", "[\"16\",\"32\"]"},
        {"`Values`: `1, 2`", "[\"1\",\"2\"]"},
        {"`Values`: `range(3)`", "[\"0\",\"1\",\"2\"]"},
        {"`Values`: `range(4, -1, -2)`", "[\"4\",\"2\",\"0\"]"},
        {"`Values`: `[1, 32] + list(range(32, ProblemSize[0]+1, 32))`", "[\"1\",\"32\",\"64\"]"},
        {"`Values`: `[2**i for i in range(0, 4) if i != 1]`", "[\"1\",\"4\",\"8\"]"},
        {"`Type`: `int`, `Values`: `[8 / 2, max(1, 5)]`", "[\"4\",\"5\"]"},
        {"`Type`: `float`, `Values`: `[1, 0.1, 1/3]`", "[\"1.0\",\"0.1\",\"0.3333333333333333\"]"},
        {"`Type`: `bool`, `Values`: `[False, true]`", "[\"0\",\"1\"]"},
        {"`Type`: `string`, `Values`: `['float4', 'unsigned int']`",
         "[\"float4\",\"unsigned int\"]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        EXPECT_OK(read_knob(cases[i][0]));
        cr_expect_str_eq(keep_memory(json_to_text(spec.knobs[0].values, JSON_COMPACT)),
                         cases[i][1]);
    }
    EXPECT_OK(read_knob("`Type`: `float`, `Values`: `[1, 2]`, `Default`: [2]"));
    cr_expect_str_eq(spec.knobs[0].preferred, "2.0");
}

Test(t1, a_bad_knob_is_named_with_its_cause) {
    static const char *const cases[][2] = {
        {"`Type`: `int`", "Values: it must list 1 to 4096 values"},
        {"`Values`: `[]`", "it must list 1 to"},
        {"`Values`: `[1, 2`", "expected ], but the text ends"},
        {"`Values`: `[1; 2]`", "unexpected ';'"},
        {"`Values`: `range(10**9)`", "more than 4096 values"},
        {"`Values`: `range(1, 9, 0)`", "cannot step by 0"},
        {"`Values`: `__import__('os')`", "expected one of the functions"},
        {"`Values`: `[1 // 0]`", "zero"},
        {"`Type`: `int`, `Values`: `[1.5]`", "'1.5' is not of Type int"},
        {"`Type`: `uint`, `Values`: `[-1]`", "'-1' is not of Type uint"},
        {"`Type`: `long`, `Values`: `[1]`", "use one of: int, uint"},
        {"`Values`: `[1]`, `values`: `[2]`", "Values is given twice"},
        {"`Values`: [`1\\n#include <x>`]", "must be printable ASCII"},
        {"`Values`: [`1 /* `]", "cannot hold '/*'"},
        {"`Values`: [`1\\\\`]", "cannot hold '\\'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        EXPECT_INVALID(read_knob(cases[i][0]), "spec.json: TuningParameters[0] (K): ");
        EXPECT_CONTAINS(autotune_last_error(), cases[i][1]);
    }
}

#define DRY_RUN "bin/autotune kernel " SPEC_FILE " --dry-run --json"

static void write_conditional_spec(const char *knob, const char *condition) {
    char space[512];
    snprintf(space, sizeof space,
             "`TuningParameters`: [{`Name`: `K`, %s}, {`Name`: `N`, `Values`: [1, 2], `Default`: "
             "2}], `Conditions`: [`%s`]",
             knob, condition);
    write_spec(space, IN_C);
}

/* The counts are Python's. */
Test(t1, a_knobs_type_decides_how_its_values_compare) {
#define WORDS "`Type`: `string`, `Values`: `['auto', '16', '8']`"
    static const struct {
        const char *knob, *condition;
        int count;
    } cases[] = {
        {WORDS, "K != '8' or N == 1", 5},
        {WORDS, "K != 8 or N == 1", 6},
        {WORDS, "K in ['16', 'auto']", 4},
        {WORDS, "K < '2'", 2},
        {WORDS, "'6' in K", 2},
        {WORDS, "K == 'auto' or int(K) > 8 * N", 3},
        {"`Type`: `string`, `Values`: [`True`, `-0.5`, `x`]", "K not in ('True', '-0.5')", 2},
        {"`Type`: `string`, `Values`: [`0`, `1`]", "K", 4},
        {"`Values`: `['4', '8']`", "K == '8'", 2},
        {"`Type`: `int`, `Values`: `['4', '8']`", "K == 8", 2}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_conditional_spec(cases[i].knob, cases[i].condition);
        cr_expect_eq(json_integer_at(run_json(DRY_RUN), "configurations"), cases[i].count, "%s",
                     cases[i].condition);
    }
    write_conditional_spec(WORDS, "K > 4");
    EXPECT_CONTAINS(run(DRY_RUN, 1).err, "cannot order the text");
    write_conditional_spec("`Type`: `string`, `Values`: [`1.1`, `1.10`]", "K == '1.1'");
    EXPECT_CONTAINS(run(DRY_RUN, 1).err, "'1.1' and '1.10' of K read as one number");
}

Test(t1, a_default_that_makes_no_sense_gives_way_to_the_first_valid_value) {
    static const char *const cases[][3] = {{"8", "K > 0", "K=8 N=2"},
                                           {"8", "K * N < 9", "K=4 N=1"},
                                           {"5", "K > 4", "K=8 N=2"},
                                           {"`none`", "K", "K=4 N=2"},
                                           {"[]", "K", "K=4 N=2"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "`Type`: `int`, `Values`: [4, 8], `Default`: %s", cases[i][0]);
        write_conditional_spec(text, cases[i][1]);
        const json_t *usual = json_object_get(run_json(DRY_RUN), "default");
        cr_expect_str_eq(json_format_pairs(usual, text, sizeof text), cases[i][2]);
    }
    write_conditional_spec("`Values`: [4, 8]", "K > 8");
    EXPECT_CONTAINS(run(DRY_RUN, 1).err, "K > 8");
}

#define VECTOR(members) IN_C ", `Arguments`: [{`Name`: `x`, `MemoryType`: `Vector`, " members "}]"

Test(t1, so_is_any_other_fault) {
    static const char *const cases[][3] = {
        {"", IN_C, "nothing to tune"},
        {"`TuningParameters`: [{`Name`: `A -o x`, `Values`: [1]}]", IN_C, "fit for a macro"},
        {"`TuningParameters`: [{`Name`: `A`, `Values`: [1]}, {`Name`: `A`}]", IN_C, "same Name"},
        {ONE_KNOB ", `Conditions`: [{`Expression`: `M > 1`}]", IN_C,
         "Conditions[0]: \"M > 1\": 'M' is not among the TuningParameters"},
        {ONE_KNOB ", `Conditions`: [`N > 1 && N < 9`]", IN_C, "write 'and' for '&&'"},
        {ONE_KNOB, "`Language`: `C`", "KernelName is missing"},
        {ONE_KNOB, "`Language`: `C`, `KernelName`: `f(); g`", "cannot name a function"},
        {ONE_KNOB, "`Language`: `CUDA`, `KernelName`: `f<1 */`", "cannot name a function"},
        {ONE_KNOB, IN_CUDA, "LocalSize is missing"},
        {ONE_KNOB, IN_CUDA ", `LocalSize`: {`X`: `n`}", "LocalSize: X: \"n\": 'n' is not among"},
        {ONE_KNOB, IN_CUDA ", `LocalSize`: {}, `GridDivX`: [`N`]", "GridDivX: ProblemSize has no"},
        {ONE_KNOB, VECTOR("`Type`: `real`"), "Arguments[0] (x): Type is 'real'"},
        {ONE_KNOB, VECTOR("`Type`: `float`, `Size`: `N`"), "write max(N)"},
        {ONE_KNOB, VECTOR("`Type`: `float`, `Size`: `ProblemSize[1]`"), "ProblemSize has 0"},
        {ONE_KNOB, VECTOR("`Type`: `float`, `Size`: `2**62`"), "a whole number from 1 to"},
        {ONE_KNOB, VECTOR("`Type`: `float`, `Size`: `1,024`"), "expected an operator"},
        {ONE_KNOB, VECTOR("`Type`: `float`, `Size`: 4"), "FillValue is missing"},
        {ONE_KNOB, VECTOR("`Type`: `int8`, `Size`: 4, `FillValue`: 128"), "does not fit Type int8"},
        {ONE_KNOB, VECTOR("`Type`: `half`, `Size`: 4, `FillValue`: 1e6"), "does not fit Type half"},
        {ONE_KNOB, VECTOR("`Type`: `float`, `Size`: 4, `FillType`: `Script`"), "use one of"},
        {ONE_KNOB, IN_C ", `ReferenceArguments`: [{`TargetName`: `y`}]", "no argument that the"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_spec(cases[i][0], "%s", cases[i][1]);
        EXPECT_INVALID(read_spec(), cases[i][2]);
    }
    write_format(SPEC_FILE, "[]");
    EXPECT_INVALID(read_spec(), "not a T1 spec");
}

Test(t1, case_spaces_and_quoted_numbers_change_nothing) {
    write_spec("` tuningparameters`: [{`NAME`: ` N `, `type`: `INT`, `values`: ` [ 8 , 16 ] `, "
               "`default`: `16`}]",
               "`language`: `c `, `kernelname`: ` f`, `kernelfile`: `f.c`, `arguments`: [{`type`: "
               "`Float4`, `memorytype`: `vector`, `accesstype`: `writeonly`, `size`: `3`}]");
    EXPECT_OK(read_spec());
    cr_expect_str_eq(spec.kernel.name, "f");
    cr_expect_str_eq(spec.knobs[0].name, "N");
    cr_expect_str_eq(spec.knobs[0].preferred, "16");
    cr_expect(spec.arguments[0].written && !spec.arguments[0].read);
    cr_expect_eq(t1_bytes(&spec.arguments[0]), 48);
}

static void expect_shape(const char *members, const unsigned *expected) {
    unsigned shape[T1_SHAPE_SIZE];
    write_spec(ONE_KNOB, IN_CUDA ", `LocalSize`: {`X`: `N`, `Y`: 2}, %s", members);
    EXPECT_OK(read_spec());
    EXPECT_OK(t1_shape(&spec, keep_json(json_pack("{ss}", "N", "16")), shape));
    cr_expect_arr_eq(shape, expected, sizeof shape, "%s", members);
}

Test(t1, a_grid_is_given_in_blocks_in_threads_or_by_division) {
    expect_shape("`GlobalSize`: {`X`: `64 / N`}", (unsigned[]){16, 2, 1, 4, 1, 1, 0});
    expect_shape("`GlobalSize`: {`X`: 100, `Y`: 8}, `GlobalSizeType`: `OpenCL`",
                 (unsigned[]){16, 2, 1, 7, 4, 1, 0});
    expect_shape("`ProblemSize`: [100, 9], `GridDivX`: [`N`, `1 + 1`], `GlobalSize`: {`X`: 9999}",
                 (unsigned[]){16, 2, 1, 4, 5, 1, 0});
    expect_shape("`ProblemSize`: 33, `SharedMemory`: 8, `Arguments`: [{`Type`: `float2`, "
                 "`MemoryType`: `Local`, `Size`: `N + 1`}]",
                 (unsigned[]){16, 2, 1, 3, 1, 1, 144});
    unsigned shape[T1_SHAPE_SIZE];
    EXPECT_INVALID(t1_shape(&spec, keep_json(json_pack("{ss}", "N", "1024")), shape),
                   "the block has 2048 threads");
}

Test(t1, a_launch_may_take_a_knob_of_text_as_a_number_or_compare_it_as_text) {
    unsigned shape[T1_SHAPE_SIZE];
    write_spec("`TuningParameters`: [{`Name`: `K`, " WORDS "}]",
               IN_CUDA ", `LocalSize`: {`X`: `1 if K == 'auto' else K`, `Y`: `3 if K == '8' else "
                       "1`}, `GlobalSize`: {}");
    EXPECT_OK(read_spec());
    EXPECT_OK(t1_shape(&spec, keep_json(json_pack("{ss}", "K", "8")), shape));
    cr_expect(shape[T1_BLOCK] == 8 && shape[T1_BLOCK + 1] == 3);
}

static void expect_data(const char *members, const double expected[3]) {
    double room[3];
    write_spec(ONE_KNOB, VECTOR("`Size`: `max(N) - min(N) - 5`, %s"), members);
    EXPECT_OK(read_spec());
    const t1_argument *made = spec.arguments;
    cr_assert_eq(made->count, 3);
    EXPECT_OK(t1_make_data(made, &made->fill, room));
    for (size_t i = 0; i < 3; i++)
        cr_expect_eq(t1_load(made->type, room, i), expected[i], "%s", members);
}

Test(t1, data_is_constant_generated_or_read_from_a_file) {
    expect_data("`Type`: `half`, `FillValue`: -1.5", (double[]){-1.5, -1.5, -1.5});
    expect_data("`Type`: `int16`, `FillType`: `Generator`, `DataSource`: `i * i - max(N)`",
                (double[]){-16, -15, -12});
    write_file("x.bin", (uint32_t[]){1, 2, UINT32_MAX, 4}, 12);
    expect_data("`Type`: `uint32`, `FillType`: `BinaryRaw`, `DataSource`: `x.bin`",
                (double[]){1, 2, UINT32_MAX});
    uint32_t room[4] = {0};
    write_file("x.bin", room, 16);
    EXPECT_INVALID(t1_make_data(spec.arguments, &spec.arguments->fill, room), "over 12 bytes");
}

Test(t1, random_data_repeats_and_differs_between_arguments) {
    enum { COUNT = 200 };
    float numbers[3][COUNT];
    float least = 0;
    float most = 0;
#define RANDOM "{`Type`: `float`, `MemoryType`: `Vector`, `Size`: 200, `FillType`: `Random`"
    write_spec(ONE_KNOB,
               IN_C ", `Arguments`: [" RANDOM ", `FillValue`: 5}, " RANDOM ", `FillValue`: 5}]");
    EXPECT_OK(read_spec());
    for (size_t i = 0; i < 3; i++)
        EXPECT_OK(t1_make_data(&spec.arguments[i % 2], &spec.arguments[i % 2].fill, numbers[i]));
    for (size_t i = 0; i < COUNT; i++) {
        cr_expect(numbers[0][i] == numbers[2][i] && numbers[0][i] != numbers[1][i]);
        least = numbers[0][i] < least ? numbers[0][i] : least;
        most = numbers[0][i] > most ? numbers[0][i] : most;
    }
    cr_expect(least >= -5 && least < -4 && most > 4 && most <= 5);
}
