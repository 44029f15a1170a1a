/* neighbour.h - from one point to another that differs as little as the constraints allow. */
#ifndef SEARCH_NEIGHBOUR_H
#define SEARCH_NEIGHBOUR_H

#include "base/random.h"
#include "search/point.h"

enum { THOROUGH_REPAIRS = 48 };

/* `from` with one knob changed. If that is not valid, one other knob may give way: otherwise knobs
 * that must move together would never move. It tries `most_repairs` ways, the smallest first. */
autotune_status neighbour_of(const autotune_space *space, const int *from, size_t knob_index,
                             int value_index, size_t most_repairs, random_stream *random,
                             int *point, bool *valid);

#endif
