#include "tuner/cache/claim.h"

#include "tuner/guard/notes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAP_MS = 25 };

static bool holds_notes_or_nothing(int file) {
    char start[sizeof NOTES_START] = "";
    ssize_t got = pread(file, start, sizeof start - 1, 0);
    return got >= 0 && memcmp(start, NOTES_START, (size_t)got) == 0;
}

static bool open_file(claim *self) {
    struct stat found;
    self->file = open(self->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (self->file >= 0 && (fstat(self->file, &found) != 0 || !S_ISREG(found.st_mode) ||
                            !holds_notes_or_nothing(self->file))) {
        close(self->file);
        self->file = -1;
    }
    return self->file >= 0;
}

/* The last holder removes the file before it lets go, so the lock may be on one that is gone. */
static bool is_still_there(const claim *self) {
    struct stat ours;
    struct stat named;
    return fstat(self->file, &ours) == 0 && stat(self->path, &named) == 0 &&
           ours.st_ino == named.st_ino && ours.st_dev == named.st_dev;
}

static bool was_touched(int file, struct timespec *last) {
    struct stat found;
    if (fstat(file, &found) != 0 || memcmp(&found.st_mtim, last, sizeof *last) == 0)
        return false;
    *last = found.st_mtim;
    return true;
}

/* It counts its naps, so time in which this process was stopped is not held against the holder. */
static claim_outcome lock(claim *self, double seconds, double patience) {
    struct timespec touched = {0};
    double waited = 0;
    double silent = 0;
    for (;;) {
        self->locked = flock(self->file, LOCK_EX | LOCK_NB) == 0;
        if (self->locked && is_still_there(self))
            return waited > 0 ? CLAIM_AFTER_WAITING : CLAIM_AT_ONCE;
        if (!self->locked && (errno != EWOULDBLOCK || silent >= patience))
            return CLAIM_UNLOCKED;
        if (waited >= seconds)
            return CLAIM_STILL_BUSY;
        if (!self->locked)
            poll(NULL, 0, NAP_MS);
        waited += 1e-3 * NAP_MS;
        /* Opening it again also gets past a network file system's cache of its time. */
        close(self->file);
        self->locked = false;
        if (!open_file(self))
            return CLAIM_UNLOCKED;
        silent = was_touched(self->file, &touched) ? 0 : silent + 1e-3 * NAP_MS;
    }
}

claim_outcome claim_take(claim *self, const char *cache_path, const char *name, double seconds,
                         double patience) {
    *self = (claim){.file = -1};
    if (!cache_path || asprintf(&self->path, "%s-search-%s", cache_path, name) < 0) {
        self->path = NULL;
        return CLAIM_UNLOCKED;
    }
    return open_file(self) ? lock(self, seconds, patience) : CLAIM_UNLOCKED;
}

int claim_file(const claim *self) {
    return self->path ? self->file : -1;
}

void claim_release(claim *self, bool keep_notes) {
    if (claim_file(self) >= 0) {
        bool ours =
            self->locked || flock(self->file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
        if (ours && !keep_notes && is_still_there(self))
            unlink(self->path);
        flock(self->file, LOCK_UN); /* a child that the trainer forked shares it */
        close(self->file);
    }
    free(self->path);
    *self = (claim){0};
}
