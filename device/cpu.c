#include "device/cpu.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static autotune_status cpu_open(device *self) {
    if (self->ordinal != 0)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "there is no device cpu:%d; use cpu", self->ordinal);
    cpu_describe(self->identity, sizeof self->identity);
    return AUTOTUNE_OK;
}

static autotune_status cpu_allocate(device *self, size_t size, void **memory) {
    (void)self;
    bool huge = size >= HUGE_PAGE;
    *memory = NULL;
    if (posix_memalign(memory, huge ? HUGE_PAGE : CACHE_LINE, size_max(size, 1)) != 0)
        return FAIL(AUTOTUNE_ERROR_MEMORY, "out of memory for a buffer of %zu bytes", size);
    if (huge) /* advice only: a step sweeps far more memory than the TLB maps in small pages */
        madvise(*memory, size, MADV_HUGEPAGE);
    memset(*memory, 0, size);
    return AUTOTUNE_OK;
}

static void cpu_release(device *self, void *memory) {
    (void)self;
    free(memory);
}

static autotune_status cpu_copy(device *self, void *to, const void *from, size_t size) {
    (void)self;
    if (size)
        memcpy(to, from, size);
    return AUTOTUNE_OK;
}

static autotune_status cpu_fill(device *self, void *memory, int byte, size_t size) {
    (void)self;
    if (size)
        memset(memory, byte, size);
    return AUTOTUNE_OK;
}

static autotune_status cpu_synchronize(device *self) {
    (void)self;
    return AUTOTUNE_OK;
}

static autotune_status cpu_memory_in_use(device *self, size_t *bytes) {
    (void)self;
    char line[128];
    if (!text_read_line("/proc/self/statm", line, sizeof line))
        return FAIL(AUTOTUNE_ERROR_DEVICE, "cannot read /proc/self/statm for the memory in use");
    const char *resident_pages = line + strcspn(line, " ");
    *bytes = strtoull(resident_pages, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
    return AUTOTUNE_OK;
}

const device_kind cpu_device = {
    .name = "cpu",
    .open = cpu_open,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .read = cpu_copy,
    .write = cpu_copy,
    .send = cpu_copy,
    .fill = cpu_fill,
    .synchronize = cpu_synchronize,
    .memory_in_use = cpu_memory_in_use,
};
