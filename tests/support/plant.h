/* plant.h - caches and files with known contents, for the tests of autotune-db. */
#ifndef TESTS_PLANT_H
#define TESTS_PLANT_H

#include "tests/support/programs.h"
#include "tests/support/toy.h"

#define DB "bin/autotune-db "

void write_text(const char *path, const char *text);

/* A toy with knobs a and b, whose baseline takes 12 ms. a=1 makes it 3 times as fast and b=1 twice,
 * and a=2 is wrong. */
toy *plant_toy(const char *signature);
/* Searches for that toy's answer in a cache, and returns the result. */
json_t *plant_entry(const char *cache, const char *signature);

/* What `autotune-db export` writes of a cache. */
const char *export_of(const char *cache);
/* An item of one of an object's lists, which must exist. */
json_t *item_of(const json_t *object, const char *list, size_t index);

#endif
