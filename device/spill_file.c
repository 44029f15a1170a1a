#include "device/spill_file.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

static int open_nameless(const char *folder) {
    int file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file >= 0 || errno != EOPNOTSUPP)
        return file;
    char path[PATH_MAX]; /* network file systems have no nameless files */
    snprintf(path, sizeof path, "%s/autotune-XXXXXX", folder);
    file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

/* The job has checkpoints of its own to write, so half of the disk's room stays free. */
static bool has_room(const char *folder, size_t size) {
    struct statfs disk;
    return folder && statfs(folder, &disk) == 0 && disk.f_type != TMPFS_MAGIC &&
           (unsigned long)disk.f_type != RAMFS_MAGIC &&
           (double)disk.f_bavail * (double)disk.f_bsize >= 2 * (double)size;
}

autotune_status spill_file_open(size_t size, int *file) {
    const char *folders[] = {text_from_environment("TMPDIR"), "/var/tmp", "/tmp", "."};
    struct rlimit largest; /* to pass it is a fatal signal */
    bool allowed = getrlimit(RLIMIT_FSIZE, &largest) != 0 || size <= largest.rlim_cur;
    for (size_t i = 0; allowed && i < COUNT_OF(folders); i++) {
        *file = has_room(folders[i], size) ? open_nameless(folders[i]) : -1;
        if (*file >= 0 && ftruncate(*file, (off_t)size) == 0)
            return AUTOTUNE_OK;
        if (*file >= 0)
            close(*file);
    }
    *file = -1;
    return FAIL(AUTOTUNE_ERROR_MEMORY,
                "neither memory nor a temporary file has room for a copy of %.1f MiB; set TMPDIR "
                "to a folder on a disk that has",
                (double)size / 0x1p20);
}

static autotune_status transfer(int file, size_t offset, char *data, size_t size, bool writes) {
    for (size_t done = 0; done < size;) {
        off_t at = (off_t)(offset + done);
        ssize_t moved = writes ? pwrite(file, data + done, size - done, at)
                               : pread(file, data + done, size - done, at);
        if (moved == 0 || (moved < 0 && errno != EINTR))
            return FAIL(AUTOTUNE_ERROR_IO, "cannot %s the search's temporary file: %s",
                        writes ? "write" : "read", moved ? strerror(errno) : "it is too short");
        done += moved > 0 ? (size_t)moved : 0;
    }
    return AUTOTUNE_OK;
}

autotune_status spill_file_read(int file, size_t offset, void *data, size_t size) {
    return transfer(file, offset, data, size, false);
}

autotune_status spill_file_write(int file, size_t offset, const void *data, size_t size) {
    return transfer(file, offset, (char *)data, size, true);
}
