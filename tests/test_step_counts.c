/* The bytes that the large steps move on a GPU, as counted from their plans. */
#include "tests/support/programs.h"

#include <string.h>

TestSuite(step_counts, SANDBOXED);

static double gigabytes_of(const char *command) {
    const char *fastest = strstr(run(command, 0).out, "max-autotune");
    cr_assert(fastest);
    return strtod(strstr(fastest, "TFLOP") + strlen("TFLOP"), NULL);
}

Test(step_counts, do_not_grow) {
    double gpt2 = gigabytes_of("bench/step_counts gpt2 32");
    double resnet50 = gigabytes_of("bench/step_counts resnet50 256");
    cr_expect(gpt2 > 0 && gpt2 <= 81.3, "%g", gpt2);
    cr_expect(resnet50 > 0 && resnet50 <= 79.3, "%g", resnet50);
}
