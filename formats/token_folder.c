#include "formats/token_folder.h"

#include "base/error.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum role { ROLE_UNNAMED, ROLE_TRAIN, ROLE_TEST, ROLES } role;

/* By whole words, so that "medieval.txt" and "latest.txt" are no tests. */
static role role_of(const char *name) {
    static const char *const words[] = {"train", "training", "val", "valid", "validation", "test"};
    role found = ROLE_UNNAMED;
    for (size_t length = 0; *name; name += length ? length : 1) {
        for (length = 0; isalpha((unsigned char)name[length]);)
            length++;
        for (size_t i = 0; i < sizeof words / sizeof *words; i++)
            if (strlen(words[i]) == length && strncasecmp(name, words[i], length) == 0)
                found = i < 2 ? ROLE_TRAIN : ROLE_TEST;
    }
    return found;
}

static bool matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, FNM_PERIOD | FNM_CASEFOLD) == 0;
}

static bool is_data(const char *name, bool tokenised) {
    return tokenised ? matches("*.bin", name) : matches("*.txt", name) || matches("*.txt.gz", name);
}

/* A text is often kept beside its tokens, and data sets keep a licence beside their train.txt. */
static autotune_status visit_entries(const char *folder, struct dirent **entries, int count,
                                     token_visitor *visit, void *user) {
    bool tokenised = false;
    bool has[ROLES] = {false};
    for (int i = 0; i < count; i++)
        tokenised |= is_data(entries[i]->d_name, true);
    for (int i = 0; i < count; i++)
        has[role_of(entries[i]->d_name)] |= is_data(entries[i]->d_name, tokenised);
    if (!has[ROLE_TRAIN] && !has[ROLE_UNNAMED])
        return FAIL(AUTOTUNE_ERROR_IO, "data folder %s has no %s file to train on", folder,
                    tokenised ? ".bin" : ".txt or .bin");
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", folder, name);
        if (is_data(name, tokenised) && (role_of(name) != ROLE_UNNAMED || !has[ROLE_TRAIN]))
            TRY(visit(user, path, role_of(name) != ROLE_TEST));
    }
    return AUTOTUNE_OK;
}

autotune_status token_folder_visit(const char *path, token_visitor *visit, void *user) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, versionsort);
    if (count < 0)
        return errno == ENOTDIR ? visit(user, path, true)
                                : FAIL(AUTOTUNE_ERROR_IO, "data %s: %s", path, strerror(errno));
    autotune_status status = visit_entries(path, entries, count, visit, user);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return status;
}
