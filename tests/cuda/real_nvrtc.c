/* NVIDIA's own compiler takes every variant, for each architecture, without spilling. */
#include "kernels/cuda/compiler.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/source.h"
#include "ops/survey.h"
#include "tests/support/cuda/gpu_box.h"

#include <string.h>

TestSuite(real_nvrtc, ON_GPU);

enum { H100_MULTIPROCESSORS = 132, MOST_SOURCES = 2048 };

typedef struct workshop {
    int capability;
    size_t variants; /* how many of them to compile, from the first */
    uint64_t compiled[MOST_SOURCES];
    size_t count;
} workshop;

static char *compile(const kernel_problem *problem, kernel_style style, int capability) {
    kernel_source source;
    compiled_code code;
    EXPECT_OK(source_write(&source, problem, style, H100_MULTIPROCESSORS));
    cr_assert_eq(compiler_compile(keep_memory(source.text), capability, &code), AUTOTUNE_OK,
                 "%s for sm_%d: %s", source.name, capability, autotune_last_error());
    cr_expect(memmem(code.bytes, code.size, source.name, strlen(source.name)));
    return keep_memory(code.bytes);
}

/* Many forms come out the same in several precisions. */
static bool is_new(workshop *self, const kernel_problem *problem, kernel_style style) {
    kernel_source source;
    hash sum = {0};
    EXPECT_OK(source_write(&source, problem, style, H100_MULTIPROCESSORS));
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
            cr_expect_arr_eq(compile(problem, style, self->capability), "\177ELF", 4);
    }
    return AUTOTUNE_OK;
}

static void compile_all(int capability, size_t variants, size_t rows, size_t columns) {
    workshop *shop = keep_memory(calloc(1, sizeof *shop));
    shop->capability = capability;
    shop->variants = variants;
    for (const precision *each = precisions; each < precisions + PRECISIONS; each++)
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

/* An architecture that NVRTC does not know gets PTX, which we can read. */
Test(real_nvrtc, memory_moves_sixteen_bytes_at_a_time) {
    const autotune_type bf16 = AUTOTUNE_BF16;
    const kernel_problem problems[] = {
        {KERNEL_RELU_BACKWARD, bf16, bf16, 4096, 1024, .flags = WITH_COLUMN_SUM},
        {KERNEL_GELU, bf16, bf16, 4096, 1024},
        {KERNEL_CROSS_ENTROPY_BACKWARD, bf16, bf16, 4096, 50304},
        {KERNEL_UPDATE, AUTOTUNE_F32, AUTOTUNE_F32, 1, 1 << 20, .flags = WITH_STEP}};
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        const char *ptx = compile(&problems[i], (kernel_style){0}, 91);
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
    EXPECT_ERROR(compiler_compile(hungry, 90, &code), AUTOTUNE_ERROR_DEVICE, "it spills");
    EXPECT_ERROR(compiler_compile("int x = nonsense;", 90, &code), AUTOTUNE_ERROR_DEVICE,
                 "nonsense");
    EXPECT_ERROR(compiler_compile("", 20, &code), AUTOTUNE_ERROR_DEVICE, "sm_20");
}
