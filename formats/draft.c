#include "formats/draft.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static autotune_status system_fault(void) {
    return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
}

/* A process id would not do for a name: in containers, every run has the same one. */
static autotune_status create(draft *self) {
    for (unsigned number = 1;; number++) {
        char *path = NULL;
        if (asprintf(&path, "%s.%u.partial", self->target, number) < 0)
            return OUT_OF_MEMORY("a file's name");
        self->stream = fopen(path, "wxe");
        if (self->stream) {
            self->path = path;
            return AUTOTUNE_OK;
        }
        autotune_status status = errno == EEXIST ? AUTOTUNE_OK : system_fault();
        free(path);
        TRY(status);
    }
}

autotune_status draft_open(draft *self, const char *target) {
    struct stat old;
    bool exists = stat(target, &old) == 0;
    *self = (draft){0};
    if (exists && !S_ISREG(old.st_mode))
        return INVALID(S_ISDIR(old.st_mode) ? "it is a folder; name a file" : "not a regular file");
    if (exists && access(target, W_OK) != 0)
        return system_fault();
    self->target = exists ? realpath(target, NULL) : strdup(target);
    if (!self->target)
        return system_fault();
    TRY(create(self));
    if (exists) /* as far as the file system has modes */
        fchmod(fileno(self->stream), old.st_mode & 0777);
    return AUTOTUNE_OK;
}

autotune_status draft_write(draft *self, const void *data, size_t size) {
    return fwrite(data, 1, size, self->stream) == size ? AUTOTUNE_OK : system_fault();
}

autotune_status draft_publish(draft *self) {
    if (fflush(self->stream) != 0 || fsync(fileno(self->stream)) != 0 ||
        rename(self->path, self->target) != 0)
        return system_fault();
    /* If this fails, a power cut may bring the old file back, but whole. */
    int folder = open(dirname(self->path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    free(self->path);
    self->path = NULL;
    return AUTOTUNE_OK;
}

void draft_close(draft *self) {
    if (self->stream)
        fclose(self->stream);
    if (self->path)
        unlink(self->path);
    free(self->path);
    free(self->target);
    *self = (draft){0};
}
