/* kernel_output.c - the winner, on its way into the user's build. */
#include "cli/autotune/kernel.h"

#include "base/text.h"
#include "cli/output.h"
#include "formats/text_file.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_ERROR(path) FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno))

autotune_status kernel_vet_header_path(const char *path) {
    char start[sizeof USER_HEADER_MARK];
    char folder[PATH_MAX];
    struct stat found;
    snprintf(folder, sizeof folder, "%s", path);
    if (stat(path, &found) != 0)
        return errno == ENOENT && access(dirname(folder), W_OK) == 0 ? AUTOTUNE_OK
                                                                     : FILE_ERROR(path);
    if (!S_ISREG(found.st_mode))
        return INVALID("%s is not an ordinary file; for stdout, give --header -", path);
    if (found.st_size == 0 ||
        (text_read_line(path, start, sizeof start) && strcmp(start, USER_HEADER_MARK) == 0))
        return AUTOTUNE_OK;
    return INVALID("%s is not a header that autotune wrote; remove it, or name another", path);
}

static bool holds(const char *path, const char *text) {
    char *present = NULL;
    bool same = text_file_read(path, "C", &present) == AUTOTUNE_OK && strcmp(present, text) == 0;
    free(present);
    return same;
}

autotune_status kernel_write_header(const char *path, const char *text) {
    char real[PATH_MAX]; /* so that a link stays one */
    char draft[PATH_MAX + 32];
    TRY(kernel_vet_header_path(path));
    if (holds(path, text))
        return AUTOTUNE_OK;
    const char *target = realpath(path, real) ? real : path;
    snprintf(draft, sizeof draft, "%s.%ld.tmp", target, (long)getpid());
    FILE *file = fopen(draft, "wxe");
    if (!file)
        return FILE_ERROR(path);
    bool written = fputs(text, file) >= 0;
    if (fclose(file) == 0 && written && rename(draft, target) == 0)
        return AUTOTUNE_OK;
    autotune_status status = FILE_ERROR(path);
    unlink(draft);
    return status;
}

static void print_word(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.:/";
    if (!word[strspn(word, plain)]) {
        fputs(word, stdout);
        return;
    }
    putchar('\'');
    for (; *word; word++)
        printf(*word == '\'' ? "'\\%c'" : "%c", *word);
    putchar('\'');
}

void kernel_print_flags(const char *const *flags) {
    for (; *flags; flags++) {
        print_word(*flags);
        putchar(flags[1] ? ' ' : '\n');
    }
}

void kernel_print_shape(const unsigned shape[T1_SHAPE_SIZE]) {
    const unsigned *block = &shape[T1_BLOCK];
    const unsigned *grid = &shape[T1_GRID];
    print_field("launch", "%u x %u x %u blocks of %u x %u x %u threads, %u dynamic shared bytes",
                grid[0], grid[1], grid[2], block[0], block[1], block[2], shape[T1_SHARED_BYTES]);
}

json_t *kernel_shape_to_json(const unsigned shape[T1_SHAPE_SIZE]) {
    const int *block = (const int *)&shape[T1_BLOCK];
    const int *grid = (const int *)&shape[T1_GRID];
    if (block[0] == 0)
        return json_null();
    return json_pack("{s[iii] s[iii] si}", "grid", grid[0], grid[1], grid[2], "block", block[0],
                     block[1], block[2], "shared_bytes", (int)shape[T1_SHARED_BYTES]);
}
