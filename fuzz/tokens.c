/* tokens.c - a file of tokens, with or without llm.c's header, or text. */
#include "formats/tokens.h"
#include "fuzz/target.h"

enum { VOCABULARY = 50257 };

static void read_tokens(const char *path) {
    token_file file;
    int32_t last = 0;
    autotune_status status = token_file_read(&file, path, VOCABULARY);
    expect_a_cause(status);
    if (status == AUTOTUNE_OK && file.count)
        token_file_fetch(&file, file.count - 1, 1, &last);
    if (last < 0 || last >= VOCABULARY)
        abort();
    token_file_free(&file);
}

static char link_path[64];

static void clean_up(void) {
    unlink(link_path);
}

/* Only a name that ends in .bin lets it go without a header. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *input = as_file(data, size);
    if (!*link_path) {
        snprintf(link_path, sizeof link_path, "/tmp/fuzz-tokens-%d.bin", (int)getpid());
        if (symlink(input, link_path) != 0 || atexit(clean_up) != 0)
            abort();
    }
    read_tokens(input);
    read_tokens(link_path);
    return 0;
}
