#include "tuner/check/snapshot.h"

#include "base/array.h"
#include "base/element.h"
#include "device/cpu.h"
#include "device/spill_file.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 64, NEGLIGIBLE = 4 << 20 /* bytes, which are not worth a look at the memory */ };

static const double most_of_the_job = 1.5; /* in memory, for all snapshots together */

static size_t kept_size(const buffer *item, bool bytes) {
    return bytes || item->type != AUTOTUNE_BYTES ? round_up(buffer_size(item), ALIGNMENT) : 0;
}

/* How many of `wanted` bytes go to memory. A file is opened for the rest. */
static autotune_status find_room(snapshot *self, size_t wanted, size_t *room) {
    const store *in = self->store;
    *room = wanted;
    if (in->resident + wanted <= NEGLIGIBLE)
        return AUTOTUNE_OK;
    double held = (double)in->resident;
    double safe = ((double)cpu_free_memory() + held) / (in->job_has_run ? 2 : 8) - held;
    double modest = most_of_the_job * (double)in->job_bytes - held;
    if ((double)wanted <= fmin(safe, modest))
        return AUTOTUNE_OK;
    autotune_status status = spill_file_open(wanted, &self->file);
    self->has_file = status == AUTOTUNE_OK;
    if (self->has_file)
        *room = (size_t)fmax(0, fmin(safe, modest));
    return self->has_file || 2 * wanted + in->resident <= cpu_free_memory() ? AUTOTUNE_OK : status;
}

static autotune_status lay_out(snapshot *self, const buffer_set *live, bool bytes) {
    size_t wanted = 0;
    size_t room = 0;
    size_t used = 0;
    size_t spilled = 0;
    for (size_t i = 0; i < live->count; i++)
        wanted += kept_size(&live->items[i], bytes);
    TRY(find_room(self, wanted, &room));
    for (const buffer *from = live->items; from < live->items + live->count; from++) {
        size_t size = kept_size(from, bytes);
        buffer item = {from->name, NULL, from->count, from->type, from->tolerance};
        item.spilled = used + size > room;
        item.file = self->file;
        item.offset = item.spilled ? spilled : used;
        *(item.spilled ? &spilled : &used) += size;
        TRY(buffer_set_add(&self->set, &item));
    }
    if (used == 0)
        return AUTOTUNE_OK;
    void *memory = mmap(NULL, used, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return FAIL(AUTOTUNE_ERROR_MEMORY, "out of memory for a copy of %zu bytes", used);
    madvise(memory, used, MADV_HUGEPAGE); /* small pages would take seconds to fault in */
    self->memory = memory;
    self->memory_size = used;
    self->store->resident += used;
    for (buffer *item = self->set.items; item < self->set.items + self->set.count; item++)
        if (!item->spilled && kept_size(item, bytes))
            item->data = (char *)memory + item->offset;
    return AUTOTUNE_OK;
}

static bool is_alike(const buffer *a, const buffer *b) {
    return a->count == b->count && a->type == b->type && strcmp(a->name, b->name) == 0;
}

typedef struct two_sets {
    const buffer_set *copy, *live;
    nudge by;
    const char *changed;
} two_sets;

static autotune_status take_slice(void *context, const slice *part) {
    const two_sets *sets = context;
    const void *data = NULL;
    TRY(slice_read(part, &sets->live->items[part->item], 0, &data));
    return slice_write(part, &sets->copy->items[part->item], data);
}

autotune_status snapshot_take(snapshot *self, store *in, const buffer_set *live, bool bytes) {
    bool fits = self->store && self->set.count == live->count;
    for (size_t i = 0; fits && i < live->count; i++) {
        fits = is_alike(&self->set.items[i], &live->items[i]);
        self->set.items[i].tolerance = live->items[i].tolerance;
    }
    if (!fits) {
        snapshot_free(self);
        self->store = in;
        TRY(lay_out(self, live, bytes));
    }
    return slices_visit(&self->set, take_slice, &(two_sets){&self->set, live});
}

static autotune_status restore_slice(void *context, const slice *part) {
    const two_sets *sets = context;
    const buffer *from = &sets->copy->items[part->item];
    /* It is in its place, unless the list has changed and the search is ending in an error. */
    for (size_t offset = 0; offset < sets->live->count; offset++) {
        buffer to = sets->live->items[(part->item + offset) % sets->live->count];
        if (strcmp(to.name, from->name) != 0 || buffer_size(&to) != buffer_size(from))
            continue;
        const void *data = NULL;
        to.type = from->type;
        TRY(nudge_read(sets->by, part, from, 0, &data));
        return slice_write(part, &to, data);
    }
    return AUTOTUNE_OK;
}

autotune_status snapshot_restore(const snapshot *self, nudge by, const buffer_set *live) {
    return slices_visit(&self->set, restore_slice, &(two_sets){&self->set, live, by});
}

static autotune_status compare_slice(void *context, const slice *part) {
    two_sets *sets = context;
    const buffer *was = &sets->copy->items[part->item];
    const void *data[2];
    if (was->type == AUTOTUNE_BYTES)
        return AUTOTUNE_OK;
    TRY(slice_read(part, was, 0, &data[0]));
    TRY(slice_read(part, &sets->live->items[part->item], 1, &data[1]));
    if (memcmp(data[0], data[1], part->count * element_size(was->type)) == 0)
        return AUTOTUNE_OK;
    pthread_mutex_lock(part->lock);
    sets->changed = sets->changed ? sets->changed : was->name;
    pthread_mutex_unlock(part->lock);
    return AUTOTUNE_OK;
}

autotune_status snapshot_find_change(const buffer_set *was, const buffer_set *is,
                                     const char **name) {
    two_sets sets = {was, is};
    autotune_status status = slices_visit(was, compare_slice, &sets);
    *name = sets.changed;
    return status;
}

typedef struct filling {
    const buffer_set *live;
    int byte;
} filling;

static autotune_status fill_slice(void *context, const slice *part) {
    const filling *with = context;
    const buffer *item = &with->live->items[part->item];
    size_t size = element_size(item->type);
    memset((char *)item->data + part->first * size, with->byte, part->count * size);
    return AUTOTUNE_OK;
}

autotune_status snapshot_fill(const buffer_set *live, int byte) {
    if (live->count == 0 || !live->items[0].on)
        return slices_visit(live, fill_slice, &(filling){live, byte});
    for (const buffer *item = live->items; item < live->items + live->count; item++)
        if (item->data)
            TRY(item->on->kind->fill(item->on, item->data, byte, buffer_size(item)));
    return AUTOTUNE_OK;
}

void snapshot_free(snapshot *self) {
    if (self->memory && self->store) {
        munmap(self->memory, self->memory_size);
        self->store->resident -= self->memory_size;
    }
    if (self->has_file)
        close(self->file);
    buffer_set_clear(&self->set);
    *self = (snapshot){0};
}
