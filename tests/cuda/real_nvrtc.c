/* NVIDIA's own compiler takes every variant, for each architecture, without spilling. */
#include "base/array.h"
#include "device/cuda/compiler.h"
#include "device/cuda/cuda_device.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/source.h"
#include "ops/survey.h"
#include "tests/support/cuda/gpu_box.h"
#include "tuner/check/pass.h"

#include <string.h>

TestSuite(real_nvrtc, ON_GPU);

enum { H100_MULTIPROCESSORS = 132, MOST_SOURCES = 2048 };

typedef struct workshop {
    int capability;
    size_t variants; /* how many of them to compile, from the first */
    uint64_t compiled[MOST_SOURCES];
    size_t count;
} workshop;

static char *compile(const kernel_problem *problem, kernel_style style, unsigned stage,
                     int capability) {
    kernel_source source;
    compiled_code code;
    EXPECT_OK(source_write(&source, problem, style, stage, H100_MULTIPROCESSORS));
    cr_assert_eq(compiler_compile(keep_memory(source.text), kernel_files, capability, &code),
                 AUTOTUNE_OK, "%s for sm_%d: %s", source.name, capability, autotune_last_error());
    cr_expect(memmem(code.bytes, code.size, source.name, strlen(source.name)));
    return keep_memory(code.bytes);
}

/* Many forms come out the same in several precisions. */
static bool is_new(workshop *self, const kernel_problem *problem, kernel_style style) {
    kernel_source source;
    hash sum = {0};
    EXPECT_OK(source_write(&source, problem, style, 0, H100_MULTIPROCESSORS));
    hash_text(&sum, keep_memory(source.text));
    for (size_t i = 0; i < self->count; i++)
        if (self->compiled[i] == sum.low)
            return false;
    cr_assert_lt(self->count, MOST_SOURCES);
    self->compiled[self->count++] = sum.low;
    return true;
}

static autotune_status compile_variants(void *context, const kernel_problem *problem) {
    workshop *self = context;
    /* A product has one kernel of ours: its epilogue. */
    for (size_t i = 0; i < (problem->op == KERNEL_MATMUL ? 1 : self->variants); i++) {
        kernel_style style = *(const kernel_style *)nvrtc_variants[i].data;
        if (is_new(self, problem, style))
            cr_expect_arr_eq(compile(problem, style, 0, self->capability), "\177ELF", 4);
    }
    return AUTOTUNE_OK;
}

static void compile_all(int capability, size_t variants, size_t rows, size_t columns) {
    workshop *shop = keep_memory(calloc(1, sizeof *shop));
    shop->capability = capability;
    shop->variants = variants;
    for (const precision *each = precisions; each < precisions + GPU_PRECISIONS; each++)
        if (capability >= 80 || each->type != AUTOTUNE_BF16)
            EXPECT_OK(survey_problems(
                &(survey){each, OPTIONAL_FLAGS, rows, columns, 64, compile_variants, shop}));
    cr_expect_gt(shop->count, 50 * variants);
}

Test(real_nvrtc, every_variant_for_sm_80) {
    compile_all(80, NVRTC_VARIANTS, 4096, 1024);
}

Test(real_nvrtc, every_variant_for_sm_90) {
    compile_all(90, NVRTC_VARIANTS, 4096, 1024);
}

Test(real_nvrtc, every_variant_for_sm_100) {
    compile_all(100, NVRTC_VARIANTS, 4096, 1024);
}

Test(real_nvrtc, odd_sizes_and_long_rows_for_the_oldest_gpu) {
    compile_all(75, 1, 33, 50257);
}

static void compile_stages(const kernel_problem *problem, kernel_style style, int capability) {
    kernel_source source;
    EXPECT_OK(source_write(&source, problem, style, 0, H100_MULTIPROCESSORS));
    free(source.text);
    for (unsigned stage = 0; stage < source.stages; stage++)
        cr_expect_arr_eq(compile(problem, style, stage, capability), "\177ELF", 4);
}

/* The counts of variants and of architectures share no factor, so the turns reach every pair. */
static autotune_status compile_in_turn(void *context, const kernel_problem *problem) {
    static const int capabilities[] = {80, 90, 100};
    size_t *turn = context;
    const kernel_variant *variants = problem->layer.heads ? attention_variants : nvrtc_variants;
    size_t pairs =
        COUNT_OF(capabilities) * (problem->layer.heads ? ATTENTION_VARIANTS : NVRTC_VARIANTS);
    if (problem_is_convolution(problem))
        return AUTOTUNE_OK;
    for (size_t i = 0; i < (wants_every_kernel() ? pairs : 1); i++, ++*turn)
        compile_stages(
            problem, *(const kernel_style *)variants[*turn % (pairs / COUNT_OF(capabilities))].data,
            capabilities[*turn % COUNT_OF(capabilities)]);
    return AUTOTUNE_OK;
}

static void compile_layers(autotune_status (*offer)(const layer_survey *), layer_survey size) {
    size_t turn = size.block;
    const precision *usual = size.precision;
    size.visit = compile_in_turn;
    size.context = &turn;
    size.optional_flags = OPTIONAL_FLAGS;
    for (size.precision = precisions; size.precision < precisions + GPU_PRECISIONS;
         size.precision++)
        if (size.precision == usual ||
            (wants_every_kernel() && !(size.precision->flags & WITH_TF32)))
            EXPECT_OK(offer(&size));
}

Test(real_nvrtc, layers_of_gpt2) {
    compile_layers(survey_sequences,
                   (layer_survey){&precisions[PRECISION_BF16], 8, 768, 1024, 50257});
}

Test(real_nvrtc, layers_of_a_resnet_with_channels_last) {
    compile_layers(survey_images,
                   (layer_survey){&precisions[PRECISION_FP16], 32, 256, 56, 56, 64, 0});
}

Test(real_nvrtc, layers_of_a_resnet_with_channels_first) {
    compile_layers(survey_images, (layer_survey){FP32, 32, 256, 14, 14, 64, 1});
}

Test(real_nvrtc, the_checks_kernel) {
    static const int capabilities[] = {75, 90, 100};
    unsetenv("XDG_CACHE_HOME");
    setenv("HOME", "/dev/null", 1); /* no cache */
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        compiled_code code;
        EXPECT_OK(launcher_compile(&pass_program, capabilities[i], &code));
        free(code.bytes);
    }
}

/* An architecture that NVRTC does not know gets PTX, which we can read. */
Test(real_nvrtc, memory_moves_sixteen_bytes_at_a_time) {
    const autotune_type bf16 = AUTOTUNE_BF16;
    const kernel_problem problems[] = {
        {KERNEL_RELU_BACKWARD, bf16, bf16, 4096, 1024, .flags = WITH_COLUMN_SUM},
        {KERNEL_GELU, bf16, bf16, 4096, 1024},
        {KERNEL_CROSS_ENTROPY_BACKWARD, bf16, bf16, 4096, 50304},
        {KERNEL_LAYER_NORM, bf16, bf16, 8192, 768, .flags = WITH_ADDEND},
        {KERNEL_LAYER_NORM_BACKWARD, bf16, bf16, 8192, 768, .flags = WITH_ADDEND},
        {KERNEL_UPDATE, AUTOTUNE_F32, AUTOTUNE_F32, 1, 1 << 20, .flags = WITH_STEP}};
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        const char *ptx = compile(&problems[i], (kernel_style){0}, 0, 91);
        EXPECT_CONTAINS(ptx, "ld.global.v4.");
        EXPECT_CONTAINS(ptx, "st.global.wb.v4.");
        cr_expect_null(strstr(ptx, ".local"));
    }
}

Test(real_nvrtc, spills_and_errors_are_refused_with_their_cause) {
    static const char hungry[] =
        "extern \"C\" __global__ void __launch_bounds__(1024, 2) hungry(volatile float *data) {\n"
        "    float kept[100];\n"
        "    _Pragma(\"unroll\") for (int i = 0; i < 100; i++) kept[i] = data[i];\n"
        "    _Pragma(\"unroll\") for (int i = 0; i < 100; i++) data[i] = kept[99 - i];\n"
        "}\n";
    compiled_code code;
    EXPECT_ERROR(compiler_compile(hungry, kernel_files, 90, &code), AUTOTUNE_ERROR_DEVICE,
                 "it spills");
    EXPECT_ERROR(compiler_compile("int x = nonsense;", kernel_files, 90, &code),
                 AUTOTUNE_ERROR_DEVICE, "nonsense");
    EXPECT_ERROR(compiler_compile("", kernel_files, 20, &code), AUTOTUNE_ERROR_DEVICE, "sm_20");
}
