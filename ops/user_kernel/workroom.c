#include "ops/user_kernel/workroom.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

autotune_status workroom_open(workroom *self) {
    const char *place = text_from_environment("TMPDIR");
    place = place && *place == '/' ? place : "/tmp";
    snprintf(self->folder, sizeof self->folder, "%s/autotune-XXXXXX", place);
    if (!mkdtemp(self->folder))
        return FAIL(AUTOTUNE_ERROR_IO, "cannot make a folder in %s: %s", place, strerror(errno));
    snprintf(self->source, sizeof self->source, "%s/autotune-variant.c", self->folder);
    snprintf(self->object, sizeof self->object, "%s/autotune-variant.so", self->folder);
    snprintf(self->rule, sizeof self->rule, "%s/autotune-variant.d", self->folder);
    return AUTOTUNE_OK;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    remove(path);
    return 0;
}

/* Options such as -save-temps leave more than our own files. */
void workroom_close(const workroom *self) {
    nftw(self->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

autotune_status workroom_write(const char *path, const char *bytes, size_t size) {
    FILE *file = fopen(path, "wbe");
    bool written = file && fwrite(bytes, 1, size, file) == size;
    if (file && fclose(file) == 0 && written)
        return AUTOTUNE_OK;
    return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
}
