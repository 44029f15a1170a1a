#include "command/pattern.h"

#include "base/array.h"
#include "base/error.h"

#include <ctype.h>
#include <string.h>

enum { MOST_GROUPS = 16, FURTHEST_START = 40 };

autotune_status pattern_open(pattern *self, const char *source) {
    char cause[128];
    for (const char *at = source; (at = strchr(at, '\\')) && at[1]; at += 2)
        if (at[1] == 'd')
            return INVALID("pattern '%s': POSIX expressions have no \\d; write [0-9]", source);
    int failure = regcomp(&self->compiled, source, REG_EXTENDED);
    if (failure) {
        regerror(failure, &self->compiled, cause, sizeof cause);
        return INVALID("pattern '%s': %s", source, cause);
    }
    self->source = source;
    return AUTOTUNE_OK;
}

void pattern_close(pattern *self) {
    if (self->source)
        regfree(&self->compiled);
    self->source = NULL;
}

/* Not after a digit or a decimal point. A row of dots is no such point. */
static bool may_begin_number(const char *line, const char *at) {
    if (at == line || at[-1] != '.')
        return at == line || !isdigit((unsigned char)at[-1]);
    return *at != '.' && at - 1 > line && at[-2] == '.';
}

/* Where the number begins that `at` is within: "[0-9.]+ ms" starts after the comma of 1,234.5 ms,
 * and ".*([0-9.]+) ms" at its last digit. */
static const char *find_start(const char *line, const char *at, const char *end) {
    number ignored;
    for (const char *from = at - size_min((size_t)(at - line), FURTHEST_START); from < at; from++) {
        bool begins =
            (isdigit((unsigned char)*from) || *from == '.') && may_begin_number(line, from);
        if (begins && from + number_read(from, end, &ignored) > at)
            return from;
    }
    return at;
}

static bool read_group(const char *line, regmatch_t group, regmatch_t whole, number *found) {
    const char *at = line + group.rm_so;
    const char *end = line + group.rm_eo;
    const char *limit = group.rm_eo == whole.rm_eo ? end + strlen(end) : end;
    bool is_a_field = group.rm_so > whole.rm_so && at[-1] == ','; /* as the pattern has it */
    size_t count = 0;
    for (at = is_a_field ? at : find_start(line, at, limit); at < end;) {
        bool is_a_leader = *at == '.' && at > line && at[-1] == '.';
        size_t length = is_a_leader ? 0 : number_read(at, limit, found);
        count += length > 0;
        bool is_a_word = !length && isalpha((unsigned char)*at);
        at += size_max(length, 1);
        while (is_a_word && at < end && isalpha((unsigned char)*at))
            at++;
    }
    return count == 1;
}

bool pattern_find(const pattern *self, const char *line, number *found) {
    regmatch_t groups[MOST_GROUPS];
    size_t count = size_min(self->compiled.re_nsub + 1, MOST_GROUPS);
    if (regexec(&self->compiled, line, count, groups, 0) != 0)
        return false;
    for (size_t i = count > 1; i < count; i++)
        if (groups[i].rm_so >= 0 && read_group(line, groups[i], groups[0], found))
            return true;
    return false;
}
