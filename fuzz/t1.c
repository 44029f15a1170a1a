/* t1.c - a T1 spec, from its bytes to its default variant's launch and its small arguments. */
#include "fuzz/target.h"
#include "ops/user_kernel/kernel.h"

static void make_small_data(const t1_spec *spec) {
    char room[256];
    for (size_t i = 0; i < spec->argument_count; i++) {
        const t1_argument *each = &spec->arguments[i];
        if (each->fill.kind != T1_RAW_FILE && t1_bytes(each) <= sizeof room)
            expect_a_cause(t1_make_data(each, &each->fill, room));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    t1_spec spec;
    json_t *usual = NULL;
    unsigned shape[T1_SHAPE_SIZE];
    setenv("AUTOTUNE_LOG", "quiet", 0);
    autotune_status status = t1_read(&spec, as_file(data, size));
    if (status == AUTOTUNE_OK) {
        make_small_data(&spec);
        status = user_space_find_default(&spec, &usual);
    }
    if (status == AUTOTUNE_OK && spec.language == T1_CUDA)
        status = t1_shape(&spec, usual, shape);
    expect_a_cause(status);
    json_decref(usual);
    t1_free(&spec);
    return 0;
}
