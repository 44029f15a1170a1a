/* space.h - knobs, their values and the constraints between them. */
#ifndef SEARCH_SPACE_H
#define SEARCH_SPACE_H

#include "base/error.h"
#include "base/json.h"
#include "search/expression.h"
#include "search/point_set.h"

enum { SPACE_MOST_KNOBS = 4096, KNOB_MOST_VALUES = 4096 };

typedef struct knob {
    char *name;
    char **values;
    size_t value_count;
    value *meanings; /* the values as expressions see them, once resolved */
    int *choices;    /* the values left by pins, bans and shortlists, in the order to try them */
    size_t choice_count;
    expression condition;  /* without a source: the knob always exists */
    bool shares_condition; /* with the knob before it, as a model's per-op knobs do */
    bool shortlisted;
    int first_choice;      /* before that */
    size_t unlisted_count; /* of choices that it left out, which follow the others */
    bool is_part;
    size_t set_aside; /* of a part's choices: all but the first, once no strategy may turn it */
    double alone_ms;  /* what its op takes when it runs alone; 0 if unknown */
} knob;

typedef struct constraint {
    expression rule;
    int last_knob; /* it can be judged once this knob has a value */
} constraint;

typedef struct filter {
    char *name;
    int (*allows)(void *user, const autotune_config *config);
    void *user;
} filter;

struct autotune_space {
    knob *knobs;
    size_t knob_count;
    constraint *constraints;
    size_t constraint_count;
    filter *filters;
    size_t filter_count;
    const point_set *listed; /* of a recorded space: the only valid points. Borrowed */
    bool pinned;
    value *scope; /* where a resolved space evaluates its expressions */
    kept_error error;
};

/* Positions, or -1. */
int space_find_knob(const autotune_space *space, const char *name);
int knob_find_value(const knob *self, const char *text);
int knob_find_choice(const knob *self, int value_index); /* also among those set aside */

size_t space_count_parts(const autotune_space *space);

/* Both fail with a message that lists what there is. */
autotune_status space_need_knob(autotune_space *space, const char *name, knob **found);
autotune_status knob_need_value(const knob *self, const char *text, int *found);

/* Says which expression the current error is about. */
autotune_status space_blame(autotune_status status, const char *source);

/* A search's private copy of a space, with its names bound and its pins and bans applied. */
autotune_status space_resolve(const autotune_space *declared, const char *pins,
                              autotune_space **resolved);

/* Narrows a resolved knob's choices to comma-separated values. Its first choice stays, as the last,
 * since what wins alone may lose in the step. */
autotune_status knob_shortlist(knob *self, const char *values);
/* Leaves each part its first choice. A point may still hold the others. */
void space_set_parts_aside(autotune_space *space);
/* Gives back what that and shortlists took. */
void space_widen(autotune_space *space);

/* The knobs with their choices, and the constraints: part of the cache key. NULL without memory. */
json_t *space_to_json(const autotune_space *space);

#endif
