/* settings.h - one search's options, with the environment filled in. A time that is still 0 has a
 * default that depends on the step. */
#ifndef TUNER_SETTINGS_H
#define TUNER_SETTINGS_H

#include <autotune.h>

/* `enclosing` belongs to the search whose callback is running, or is NULL. A nested search takes
 * its defaults from there, and ignores the variables for pins, the strategy and the memory limit.
 */
autotune_status settings_read(autotune_options *settings, const autotune_options *given,
                              const autotune_options *enclosing);

#endif
