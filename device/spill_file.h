/* spill_file.h - room on disk for what memory cannot hold. The file has no name, so it is gone
 * however the process ends. */
#ifndef DEVICE_SPILL_FILE_H
#define DEVICE_SPILL_FILE_H

#include <autotune.h>

/* Makes a file of `size` bytes in $TMPDIR, /var/tmp, /tmp or the working folder, but not in one
 * that is itself in memory. Close the file with close(). */
autotune_status spill_file_open(size_t size, int *file);

autotune_status spill_file_read(int file, size_t offset, void *data, size_t size);
autotune_status spill_file_write(int file, size_t offset, const void *data, size_t size);

#endif
