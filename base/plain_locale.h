/* plain_locale.h - the C locale, for a while and on this thread alone. A program may have called
 * setlocale(), and what we store must read the same on every machine. */
#ifndef BASE_PLAIN_LOCALE_H
#define BASE_PLAIN_LOCALE_H

#include <locale.h>

/* Returns what plain_locale_leave() takes. */
static inline locale_t plain_locale_enter(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : plain;
}

static inline void plain_locale_leave(locale_t earlier) {
    if (earlier)
        freelocale(uselocale(earlier));
}

#endif
