/* space.c - four lines: a constraint, a knob's values, another knob's condition, and pins. */
#include "fuzz/target.h"

#include <autotune/strategy.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    char *rest = text;
    const char *rule = strsep(&rest, "\n");
    const char *values = strsep(&rest, "\n");
    const char *condition = strsep(&rest, "\n");
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "a", values ? values : "1,-7,2.5,x");
    autotune_space_add(space, "b", "0,9223372036854775807,True");
    autotune_space_add(space, "c", "u,v");
    autotune_space_require(space, rule);
    if (condition)
        autotune_space_when(space, "c", condition);
    autotune_strategy_options options = {sizeof options, "exhaustive", .pin = rest};
    autotune_strategy *strategy = NULL;
    const autotune_config *config = NULL;
    expect_a_cause(autotune_strategy_new(space, &options, &strategy));
    for (int i = 0; strategy && i < 4; i++)
        expect_a_cause(autotune_strategy_ask(strategy, &config));
    autotune_strategy_free(strategy);
    autotune_space_free(space);
    free(text);
    return 0;
}
