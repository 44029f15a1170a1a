#include "kernels/cpu/cpu_backend.h"

#include "device/cpu.h"
#include "kernels/cpu/onednn.h"

#include <omp.h>
#include <string.h>

static const kernel_variant *const variants[] = {
    &onednn_variant,         &onednn_second_variant,
    &onednn_packed_variant,  &onednn_rows_variant,
    &onednn_columns_variant,
#if defined(__x86_64__)
    &variant_avx512,         &variant_avx2,
#endif
    &variant_portable,       NULL,
};

bool vector_variant_supports(const kernel_variant *self, const kernel_problem *problem,
                             int threads) {
    (void)threads;
    unsigned needed = *(const unsigned *)self->data;
    return (cpu_features() & needed) == needed && problem->type != AUTOTUNE_F16 &&
           problem->out_type != AUTOTUNE_F16;
}

static const char *refuses_precision(const char *precision) {
    if (strcmp(precision, "fp32") == 0)
        return NULL;
    if (strcmp(precision, "bf16") == 0)
        return cpu_features() & CPU_BF16 ? NULL : "this CPU has no bf16 instructions";
    return "it needs a GPU's tensor cores";
}

static int default_threads(void) {
    int threads = cpu_within_quota(omp_get_max_threads());
    return threads < MOST_THREADS ? threads : MOST_THREADS;
}

const backend cpu_backend = {"cpu", variants, refuses_precision, default_threads, onednn_describe};
