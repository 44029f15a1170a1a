/* csv.c - a recorded space, from its bytes to a space that can be replayed. */
#include "cli/playback.h"
#include "fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    playback recorded;
    expect_a_cause(playback_open(&recorded, as_file(data, size)));
    playback_close(&recorded);
    return 0;
}
