/* identity.h - the code that is running, and how it was asked to. An answer is a claim about both.
 */
#ifndef TUNER_CACHE_IDENTITY_H
#define TUNER_CACHE_IDENTITY_H

#include "base/hash.h"

enum { CODE_DIGITS = HASH_TEXT_SIZE / 2 };

/* The first CODE_DIGITS stand for the program and every library that it has loaded, and the rest
 * for its command line. */
void identity_of_process(char text[HASH_TEXT_SIZE]);

#endif
