#include "tuner/check/snapshot.h"

#include "base/array.h"
#include "base/element.h"
#include "device/cpu.h"
#include "device/spill_file.h"
#include "tuner/check/pass.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 64, NEGLIGIBLE = 4 << 20 /* bytes, which are not worth a look at the memory */ };
enum { LEDGERS_ROOM = 16 << 20 /* for the trials of a space of hundreds of knobs */ };

/* Of the job's memory, for that and for the snapshots of all searches in the process. A live run
 * can least afford them: it holds them when the job is at its peak. */
static const double most_of_the_job = 1.5, most_of_a_live_job = 0.75;
static _Atomic size_t all_resident;

size_t snapshots_resident(void) {
    return all_resident;
}

static size_t kept_size(const buffer *item, bool bytes) {
    return bytes || item->type != AUTOTUNE_BYTES ? round_up(buffer_size(item), ALIGNMENT) : 0;
}

/* How much more of some memory the snapshots may take. */
static double spare_part(const store *in, size_t free, size_t held) {
    return (double)(free + held) / (in->job_has_run ? 2 : 8) - (double)held;
}

/* Finds a place on the accelerator for those of its buffers that fit. What is borrowed there goes
 * to the host if the job needs the room, so the host must be able to take it. */
static void borrow_room(snapshot *self, const buffer_set *live, bool bytes) {
    store *in = self->store;
    device *on = live->count ? live->items[0].on : NULL;
    size_t free = 0;
    size_t used = 0;
    if (!on || in->keeps_off_device || buffer_set_size(live) < WORTH_A_KERNEL ||
        on->kind->memory_free(on, &free) != AUTOTUNE_OK)
        return;
    double room = fmin(spare_part(in, free, in->borrowed),
                       (double)cpu_free_memory() / 2 - (double)in->borrowed);
    for (size_t i = 0; i < live->count; i++) {
        buffer *item = &self->set.items[i];
        size_t size = kept_size(item, bytes);
        if (!size || (double)(used + size) > room || !buffer_is_on_device(&live->items[i]))
            continue;
        item->on = on;
        item->offset = used;
        used += size;
    }
    if (used && on->kind->borrow(on, used, &self->borrowed) == AUTOTUNE_OK) {
        self->lender = on;
        self->borrowed_size = used;
        in->borrowed += used;
    }
    for (buffer *item = self->set.items; item < self->set.items + self->set.count; item++) {
        item->on = item->on ? self->lender : NULL;
        item->data = item->on ? (char *)self->borrowed + item->offset : NULL;
    }
}

/* How many of `wanted` bytes go to memory. A file is opened for the rest. */
static autotune_status find_room(snapshot *self, size_t wanted, size_t *room) {
    const store *in = self->store;
    *room = wanted;
    if (in->resident + wanted <= NEGLIGIBLE)
        return AUTOTUNE_OK;
    double safe = spare_part(in, cpu_free_memory(), in->resident);
    double job = (double)in->job_bytes;
    double most = (in->is_live ? most_of_a_live_job : most_of_the_job) * job;
    double modest =
        in->keeps_off_host ? 0 : most - fmin(job / 10, LEDGERS_ROOM) - (double)all_resident;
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
    for (const buffer *from = live->items; from < live->items + live->count; from++)
        TRY(buffer_set_add(&self->set,
                           &(buffer){from->name, NULL, from->count, from->type, from->tolerance}));
    borrow_room(self, live, bytes);
    for (buffer *item = self->set.items; item < self->set.items + self->set.count; item++)
        wanted += item->on ? 0 : kept_size(item, bytes);
    TRY(find_room(self, wanted, &room));
    for (buffer *item = self->set.items; item < self->set.items + self->set.count; item++) {
        size_t size = item->on ? 0 : kept_size(item, bytes);
        item->spilled = used + size > room;
        item->file = self->file;
        item->offset = item->spilled ? spilled : used;
        *(item->spilled ? &spilled : &used) += size;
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
    all_resident += used;
    for (buffer *item = self->set.items; item < self->set.items + self->set.count; item++)
        if (!item->on && !item->spilled && kept_size(item, bytes))
            item->data = (char *)memory + item->offset;
    return AUTOTUNE_OK;
}

static bool is_alike(const buffer *a, const buffer *b) {
    return a->count == b->count && a->type == b->type && strcmp(a->name, b->name) == 0;
}

typedef struct two_sets {
    const buffer_set *copy, *live;
    nudge by;
    bool of_bytes; /* which buffers are compared */
    bool *differ;
} two_sets;

static bool describe_pair(void *context, size_t item, const buffer **operands, device_task *task) {
    (void)task;
    const two_sets *sets = context;
    operands[0] = &sets->copy->items[item];
    operands[1] = &sets->live->items[item];
    return true;
}

static autotune_status copy_slice(const buffer *const *operands, const device_task *task,
                                  const slice *part, void *record, void *context) {
    (void)task;
    (void)record;
    const void *data = NULL;
    buffer to = *operands[0];
    to.type = operands[1]->type;
    TRY(nudge_read(((two_sets *)context)->by, part, operands[1], 0, &data));
    return slice_write(part, &to, data);
}

autotune_status snapshot_take(snapshot *self, store *in, const buffer_set *live, bool bytes) {
    static const pass_kind taking = {TASK_COPY, 0, describe_pair, copy_slice};
    bool fits = self->store && self->set.count == live->count;
    for (size_t i = 0; fits && i < live->count; i++) {
        fits = is_alike(&self->set.items[i], &live->items[i]);
        self->set.items[i].tolerance = live->items[i].tolerance;
    }
    if (!fits) {
        snapshot_free(self);
        self->store = in;
        autotune_status status = lay_out(self, live, bytes);
        if (status != AUTOTUNE_OK) { /* or else the next call would take it for laid out */
            snapshot_free(self);
            return status;
        }
    }
    return pass_run(&taking, &self->set, &(two_sets){&self->set, live});
}

static bool describe_restoring(void *context, size_t item, const buffer **operands,
                               device_task *task) {
    const two_sets *sets = context;
    const buffer *from = operands[1] = &sets->copy->items[item];
    /* It is in its place, unless the list has changed and the search is ending in an error. */
    for (size_t offset = 0; offset < sets->live->count; offset++) {
        const buffer *to = operands[0] = &sets->live->items[(item + offset) % sets->live->count];
        if (strcmp(to->name, from->name) != 0 || buffer_size(to) != buffer_size(from))
            continue;
        task->by = to->type == from->type ? nudge_noise(sets->by, from, item) : (noise_terms){0};
        return true;
    }
    return false;
}

autotune_status snapshot_restore(const snapshot *self, nudge by, const buffer_set *live) {
    static const pass_kind restoring = {TASK_COPY, 0, describe_restoring, copy_slice};
    return pass_run(&restoring, &self->set, &(two_sets){&self->set, live, by});
}

static bool describe_comparing(void *context, size_t item, const buffer **operands,
                               device_task *task) {
    return describe_pair(context, item, operands, task) &&
           (operands[0]->type == AUTOTUNE_BYTES) == ((two_sets *)context)->of_bytes;
}

static autotune_status compare_slice(const buffer *const *operands, const device_task *task,
                                     const slice *part, void *record, void *context) {
    const void *data[2];
    pthread_mutex_lock(part->lock);
    bool is_known = ((two_sets *)context)->differ[part->item];
    pthread_mutex_unlock(part->lock);
    if (is_known)
        return AUTOTUNE_OK;
    TRY(slice_read(part, operands[0], 0, &data[0]));
    TRY(slice_read(part, operands[1], 1, &data[1]));
    *(bool *)record = memcmp(data[0], data[1], part->count * element_size(task->types[0])) != 0;
    return AUTOTUNE_OK;
}

static void collect_change(void *context, size_t item, const device_task *task,
                           const void *record) {
    (void)task;
    ((two_sets *)context)->differ[item] |= *(const bool *)record;
}

static autotune_status compare_sets(two_sets sets) {
    static const pass_kind comparing = {TASK_DIFFER, sizeof(bool), describe_comparing,
                                        compare_slice, collect_change};
    memset(sets.differ, 0, sets.copy->count * sizeof(bool));
    return pass_run(&comparing, sets.copy, &sets);
}

autotune_status snapshot_find_change(const buffer_set *was, const buffer_set *is,
                                     const char **name) {
    bool *differ = calloc(was->count + 1, sizeof *differ);
    *name = NULL;
    if (!differ)
        return OUT_OF_MEMORY("the check");
    autotune_status status = compare_sets((two_sets){was, is, .differ = differ});
    for (size_t i = 0; i < was->count && !*name; i++)
        *name = differ[i] ? was->items[i].name : NULL;
    free(differ);
    return status;
}

autotune_status snapshot_compare_bytes(const buffer_set *was, const buffer_set *is, bool *differ) {
    return compare_sets((two_sets){was, is, .of_bytes = true, .differ = differ});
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
        all_resident -= self->memory_size;
    }
    if (self->lender && self->store) {
        self->lender->kind->release(self->lender, self->borrowed);
        self->store->borrowed -= self->borrowed_size;
    }
    if (self->has_file)
        close(self->file);
    buffer_set_clear(&self->set);
    *self = (snapshot){0};
}
