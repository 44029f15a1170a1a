#include "command/fingerprint.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_a_file(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && S_ISREG(found.st_mode);
}

static bool is_a_program(const char *path) {
    return is_a_file(path) && access(path, X_OK) == 0;
}

/* Some file systems call every file executable, so that is told by its first bytes. */
static bool is_code(const char *path) {
    static const char *const endings[] = {
        ".c",    ".cc",  ".cpp",  ".cu",      ".h",   ".so",  ".py",   ".sh",   ".jl",
        ".lua",  ".R",   ".js",   ".pl",      ".jar", ".cfg", ".conf", ".yaml", ".yml",
        ".toml", ".ini", ".json", ".jsonnet", ".gin", ".cuh", ".hpp",  NULL};
    const char *ending = strrchr(path, '.');
    char start[8] = "";
    return is_a_file(path) &&
           ((ending && text_index(endings, ending) >= 0) ||
            (text_read_line(path, start, sizeof start) &&
             (text_starts_with(start, "#!") || text_starts_with(start, "\177ELF"))));
}

static void hash_file(hash *sum, const char *path) {
    char chunk[1 << 16];
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    for (size_t size = sizeof chunk; size == sizeof chunk;) {
        size = fread(chunk, 1, sizeof chunk, file);
        hash_bytes(sum, chunk, size);
    }
    fclose(file);
}

static void hash_program(hash *sum, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", name);
    for (const char *folders = strchr(name, '/') ? NULL : getenv("PATH"); folders;) {
        int length = (int)strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folders, length ? "/" : "", name);
        folders = folders[length] && !is_a_program(path) ? folders + length + 1 : NULL;
    }
    if (is_a_file(path))
        hash_file(sum, path);
}

static void hash_named_files(hash *sum, const char *text) {
    if (is_code(text)) {
        hash_file(sum, text);
        return;
    }
    for (size_t length = 0; *text; text += length + (text[length] != '\0')) {
        char path[PATH_MAX];
        length = strcspn(text, " \t\n=;&|<>()'\"");
        snprintf(path, sizeof path, "%.*s", (int)length, text);
        if (is_code(path))
            hash_file(sum, path);
    }
}

void fingerprint_take(char *const *words, const char *build, char text[HASH_TEXT_SIZE]) {
    hash sum = {0};
    hash_program(&sum, *words);
    while (*++words)
        hash_named_files(&sum, *words);
    hash_named_files(&sum, build ? build : "");
    hash_format(&sum, text);
}
