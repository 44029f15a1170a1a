/* autotune kernel, as a user runs it. */
#include "tests/support/programs.h"
#include "tests/support/specs.h"

#include <string.h>
#include <sys/stat.h>

TestSuite(kernel_command, SANDBOXED);

#define KERNEL "bin/autotune kernel "
#define ONE_OUTPUT                                                                                 \
    "`Arguments`: [{`Name`: `y\\u001b[2J`, `Type`: `int32`, `MemoryType`: `Vector`, `Size`: 1, "   \
    "`AccessType`: `WriteOnly`}]"

/* A copy of the example, in which one size of tile forgets the last term of each sum. */
static void plant_wrong_variant(void) {
    const char *loop = "k < at.end;";
    const char *source = read_file(EXAMPLE_KERNELS "/matmul.c", NULL);
    const char *at = strstr(source, loop);
    cr_assert_not_null(at);
    write_format("matmul.c", "%.*sk < at.end - (TILE_ROWS == 3);%s", (int)(at - source), source,
                 at + strlen(loop));
    json_t *spec = keep_json(json_load_file(SPEC_FILE, 0, NULL));
    json_object_set_new(json_object_get(spec, "KernelSpecification"), "KernelFile",
                        json_string("matmul.c"));
    json_dump_file(spec, SPEC_FILE, 0);
}

Test(kernel_command, the_example_is_right_at_odd_sizes_and_a_planted_fault_is_rejected) {
    write_example_spec("matmul_c.json", 19, 11, 70);
    plant_wrong_variant();
    json_t *result =
        run_json(KERNEL SPEC_FILE " --json --pin TILE_COLUMNS=4 --pin BLOCK_DEPTH=64 "
                                  "--ban TILE_ROWS=2 --ban TILE_ROWS=6 --ban TILE_ROWS=8");
    cr_expect_eq(json_number_at(result, "trials"), 3);
    cr_expect_eq(json_number_at(result, "rejected_trials"), 1);
    cr_expect_str_eq(json_string_value(json_array_get(json_object_get(result, "flags"), 1)),
                     "-DTILE_COLUMNS=4");
    expect_trial(result, "TILE_ROWS", "3", "wrong", "and the reference has");
}

Test(kernel_command, a_dry_run_counts_the_space_without_a_source_or_a_device) {
    write_spec("`TuningParameters`: [{`Name`: `X`, `Values`: `range(1, 101)`}, {`Name`: `Y`, "
               "`Values`: `range(1, 101)`, `Default`: 4, `Defualt`: 1}], `Conditions`: [`X < Y`]",
               "`Language`: `CUDA`, `KernelName`: `f`, `KernelFile`: `f.cu`, `ProblemSize`: [9, 9],"
               "`LocalSize`: {`X`: `X`, `Y`: `Y`}, " ONE_OUTPUT);
    setenv("AUTOTUNE_LOG", "info", 1);
    outcome ran = run(KERNEL SPEC_FILE " --dry-run", 0);
    EXPECT_CONTAINS(ran.out, "4950 configurations");
    EXPECT_CONTAINS(ran.out, "9 x 3 x 1 blocks of 1 x 4 x 1 threads");
    EXPECT_CONTAINS(ran.out, "y?[2J: 1 int32, checked");
    EXPECT_CONTAINS(ran.err, "the unknown key 'Defualt' is ignored");
    EXPECT_CONTAINS(ran.err, "f.cu, which cannot be read");
    json_t *survey = run_json(KERNEL SPEC_FILE " --dry-run --json --pin Y=10");
    cr_expect_eq(json_number_at(survey, "configurations"), 9);
    cr_expect_eq(count_files(CACHE_FILE), 0);
}

Test(kernel_command, a_dry_run_shows_local_memory_by_its_formula) {
    write_spec("`TuningParameters`: [{`Name`: `X`, `Values`: [8]}]",
               "`Language`: `CUDA`, `KernelName`: `f`, `KernelFile`: `f.cu`, `ProblemSize`: [9],"
               "`LocalSize`: {`X`: `X`}, `Arguments`: ["
               "{`Name`: `y`, `Type`: `float`, `MemoryType`: `Vector`, `Size`: 9, `FillValue`: 0},"
               "{`Name`: `tile`, `Type`: `float`, `MemoryType`: `Local`, `Size`: `2 * X`}]");
    EXPECT_CONTAINS(run(KERNEL SPEC_FILE " --dry-run", 0).out, "tile: 2 * X float, in shared");
}

Test(kernel_command, odd_names_and_values_stay_text) {
    cr_assert_eq(mkdir("-a;$(b)'", 0700), 0);
    write_format("-a;$(b)'/@\"f\".h", "#define TEXT_(x) #x\n#define TEXT(x) TEXT_(x)\n");
    write_format("-a;$(b)'/@\"f\".c", "\xEF\xBB\xBF#include <@\"f\".h>\r\n"
                                      "void f(int *y) { *y = sizeof TEXT(S); }");
    write_spec(
        "`TuningParameters`: [{`Name`: `S`, `Type`: `string`, `Values`: [`$(touch z); 'q'`]}]",
        "`Language`: `C`, `KernelName`: `f`, `KernelFile`: `-a;$(b)'/@\\\"f\\\".c`, "
        "`CompilerOptions`: [`-I-a;$(b)'`], " ONE_OUTPUT);
    cr_expect_str_eq(run(KERNEL SPEC_FILE " --flags", 0).out, "'-DS=$(touch z); '\\''q'\\'''\n");
    EXPECT_CONTAINS(run(KERNEL SPEC_FILE " --header -", 0).out, "\n#define S $(touch z); 'q'\n");
    cr_expect_null(strchr(run(KERNEL SPEC_FILE, 0).out, '\033'));
    cr_expect_eq(count_files("z"), 0);
}

static void write_small_kernel(const char *body) {
    write_format("f.c", "#include <signal.h>\nvoid f(int *y) { *y = 1; %s }", body);
    write_spec("`TuningParameters`: [{`Name`: `V`, `Values`: [0, 1]}]",
               "`Language`: `C`, `KernelName`: `f`, `KernelFile`: `f.c`, " ONE_OUTPUT);
}

Test(kernel_command, a_header_replaces_only_an_earlier_one) {
    write_small_kernel("");
    run(KERNEL SPEC_FILE " --pin V=0 --header tuned.h", 0);
    EXPECT_CONTAINS(run(KERNEL SPEC_FILE " --pin V=1 --header tuned.h", 0).out, "V=1");
    EXPECT_CONTAINS(read_file("tuned.h", NULL), "#define V 1\n");
    EXPECT_CONTAINS(run(KERNEL SPEC_FILE " --header f.c", 1).err, "not a header that autotune");
    EXPECT_CONTAINS(run(KERNEL SPEC_FILE " --header no/tuned.h", 1).err, "No such file");
    write_small_kernel("nonsense");
    EXPECT_CONTAINS(run(KERNEL SPEC_FILE " --header tuned.h", 1).err, "f.c:2:");
    EXPECT_CONTAINS(read_file("tuned.h", NULL), "#define V 1\n");
}

Test(kernel_command, a_variant_that_crashes_costs_only_itself) {
    write_small_kernel("if (V) raise(SIGABRT);");
    json_t *result = run_json(KERNEL SPEC_FILE " --json");
    cr_expect_str_eq(json_text_at(json_object_get(result, "config"), "V"), "0");
    expect_trial(result, "V", "1", "crashed", "SIGABRT");
}

Test(kernel_command, wrong_usage_is_told_from_a_bad_spec) {
    EXPECT_CONTAINS(run(KERNEL "x --flags --json", 2).err, "give one");
    EXPECT_CONTAINS(run(KERNEL "x --rtol 1,5", 2).err, "--rtol takes a number");
    EXPECT_CONTAINS(run(KERNEL "x --jobs 0", 2).err, "from 1 to 64");
    EXPECT_CONTAINS(run(KERNEL "x --dry-run --flags", 2).err, "finds no winner");
    write_spec("`TuningParameters`: [{`Name`: `V`, `Values`: [0]}]",
               "`Language`: `OpenCL`, `KernelName`: `f`, `KernelFile`: `f.cl`");
    EXPECT_CONTAINS(run(KERNEL SPEC_FILE, 1).err, "only C and CUDA kernels");
}
