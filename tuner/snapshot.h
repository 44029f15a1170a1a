/* snapshot.h - host copies of a set of buffers. A snapshot is a buffer_set that owns its data. */
#ifndef TUNER_SNAPSHOT_H
#define TUNER_SNAPSHOT_H

#include "base/random.h"
#include "device/device.h"
#include "tuner/buffers.h"

/* `copy` is empty, or a snapshot of the same buffers, whose memory is used again. */
autotune_status snapshot_take(buffer_set *copy, const buffer_set *live, device *on);

/* Of state that will never be restored: its AUTOTUNE_BYTES are left empty. */
autotune_status snapshot_take_compared(buffer_set *copy, const buffer_set *state, device *on);

/* Writes back each buffer that is still listed with its name and size. */
autotune_status snapshot_restore(const buffer_set *copy, const buffer_set *live, device *on);

/* Multiplies what looks like a tensor of reals by 1 + uniform(-size, size), as rounding would. */
void snapshot_perturb(buffer_set *copy, double size, random_stream *random);

/* Whether perturbing would touch anything. */
bool snapshot_can_perturb(const buffer_set *copy);

void snapshot_free(buffer_set *copy);

#endif
