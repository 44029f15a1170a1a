/* staging.c - uploads that do not wait for the GPU. A copy from ordinary memory may block until
 * earlier work ends; through a ring of pinned slots, the host runs a few steps ahead. */
#include "device/cuda/cuda_device.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

enum { SLOTS = 16, SLOT_SIZE = 1 << 20 };

struct staging {
    void *pinned;
    CUevent emptied[SLOTS]; /* an event that was never recorded counts as past */
    size_t next;
};

void staging_free(struct staging *self) {
    for (size_t i = 0; i < SLOTS && self->emptied[i]; i++) {
        driver.cuEventSynchronize(self->emptied[i]);
        driver.cuEventDestroy(self->emptied[i]);
    }
    if (self->pinned)
        driver.cuMemFreeHost(self->pinned);
    free(self);
}

static autotune_status equip(struct staging *self) {
    for (size_t i = 0; i < SLOTS; i++)
        TRY(DRIVER(cuEventCreate, &self->emptied[i], CU_EVENT_DISABLE_TIMING));
    return DRIVER(cuMemAllocHost, &self->pinned, (size_t)SLOTS * SLOT_SIZE);
}

static autotune_status start(cuda_context *owner) {
    struct staging *made = calloc(1, sizeof *made);
    if (!made)
        return OUT_OF_MEMORY("the staging ring");
    autotune_status status = equip(made);
    if (status == AUTOTUNE_OK)
        owner->staging = made;
    else
        staging_free(made);
    return status;
}

autotune_status staging_upload(device *self, void *memory, const void *host, size_t size) {
    cuda_context *owner = self->context;
    if (!owner->staging)
        TRY(start(owner));
    struct staging *ring = owner->staging;
    for (size_t done = 0; done < size; done += SLOT_SIZE) {
        size_t part = size_min(SLOT_SIZE, size - done);
        size_t slot = ring->next++ % SLOTS;
        char *pinned = (char *)ring->pinned + slot * SLOT_SIZE;
        TRY(DRIVER(cuEventSynchronize, ring->emptied[slot]));
        memcpy(pinned, (const char *)host + done, part);
        TRY(DRIVER(cuMemcpyHtoDAsync, device_address(memory) + done, pinned, part, self->stream));
        TRY(DRIVER(cuEventRecord, ring->emptied[slot], self->stream));
    }
    return AUTOTUNE_OK;
}
