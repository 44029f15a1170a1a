/* tokens.c - llm.c's token file, or text. */
#include "formats/tokens.h"
#include "fuzz/target.h"

enum { VOCABULARY = 50257 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    token_file file;
    int32_t last = 0;
    autotune_status status = token_file_read(&file, as_file(data, size), VOCABULARY);
    expect_a_cause(status);
    if (status == AUTOTUNE_OK && file.count)
        token_file_fetch(&file, file.count - 1, 1, &last);
    if (last < 0 || last >= VOCABULARY)
        abort();
    token_file_free(&file);
    return 0;
}
