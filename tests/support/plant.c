#include "tests/support/plant.h"

#include <math.h>
#include <string.h>

void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

static double product_of_factors(toy *self) {
    return 12.0 / (self->a ? 3 : 1) / (self->b ? 2 : 1);
}

static int spoil_two(toy *self) {
    self->gradient[3] = self->a == 2 ? NAN : self->gradient[3];
    return 0;
}

toy *plant_toy(const char *signature) {
    toy *t = toy_start("0,1,2");
    autotune_space_add(t->space, "b", "0,1");
    t->cost_ms = product_of_factors;
    t->on_step = spoil_two;
    t->work.signature = signature;
    return t;
}

json_t *plant_entry(const char *cache, const char *signature) {
    toy *t = plant_toy(signature);
    t->options.db = cache;
    return toy_search(t);
}

const char *export_of(const char *cache) {
    char line[128];
    snprintf(line, sizeof line, DB "export --db %s", cache);
    return run(line, 0).out;
}

json_t *item_of(const json_t *object, const char *list, size_t index) {
    json_t *item = json_array_get(json_object_get(object, list), index);
    cr_assert(item, "'%s' has no item %zu", list, index);
    return item;
}
