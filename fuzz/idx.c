/* idx.c - an IDX file, gzipped or not. */
#include "formats/idx.h"
#include "fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    idx_array array;
    expect_a_cause(idx_read(as_file(data, size), &array));
    free(array.data);
    return 0;
}
