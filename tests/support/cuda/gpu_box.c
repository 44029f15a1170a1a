#include "tests/support/cuda/gpu_box.h"

#include "base/array.h"

#include <string.h>

void gpu_box_enter(void) {
    /* They lead to the GPU, its libraries and the compiled kernels. */
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES", "HOME", "XDG_CACHE_HOME"};
    const char *values[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        values[i] = value ? keep_memory(strdup(value)) : NULL;
    }
    sandbox_enter();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        cr_assert_eq(values[i] ? setenv(names[i], values[i], 1) : unsetenv(names[i]), 0);
}

void plant(const char *faults) {
    setenv("CUDA_DOUBLE", faults, 1);
}

bool wants_every_kernel(void) {
    return getenv("EVERY_KERNEL");
}

autotune_model *small_mlp(void) {
    autotune_model *m = autotune_model_new("small mlp");
    autotune_tensor x = autotune_model_input(m, 2, (size_t[]){TANGLE_ROWS, TANGLE_IN});
    x = autotune_model_relu(m, autotune_model_dense(m, "fc1", x, 16));
    x = autotune_model_gelu(m, autotune_model_dense(m, "fc2", x, 16));
    autotune_model_cross_entropy(m, autotune_model_dense(m, "fc3", x, TANGLE_CLASSES));
    return m;
}

update_control control_of(autotune_trainer *trainer) {
    update_control control;
    EXPECT_OK(
        engine_read(&trainer->engine, &control, trainer->homes[HOME_CONTROL], sizeof control));
    return control;
}
