/* cifar.c - one of CIFAR-10's binary files, and its last image at a size that the input picks. */
#include "formats/cifar.h"
#include "fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const float levels[256];
    static float values[3 * 64 * 64];
    image_set set = {0};
    autotune_status status = cifar_read(as_file(data, size), 10, &set);
    expect_a_cause(status);
    if (status == AUTOTUNE_OK)
        image_fetch(&set, set.count - 1, levels,
                    (image_size){data[1] % 2 ? 3 : 1, data[2] % 64U + 1, data[3] % 64U + 1},
                    values);
    free(set.pixels);
    free(set.labels);
    return 0;
}
