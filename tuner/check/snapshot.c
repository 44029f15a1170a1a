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

static size_t kept_size(const snapshot *self, const buffer *item) {
    bool is_kept = self->has_bytes || item->type != AUTOTUNE_BYTES;
    return is_kept ? round_up(buffer_size(item), ALIGNMENT) : 0;
}

/* How much more the snapshots may take, if they are to have a share of some memory. */
static double spare_part(double share, size_t free, size_t held) {
    return share * (double)(free + held) - (double)held;
}

/* Nothing is paged out there, and many trainers exit if their first allocations fail. */
static double device_share(const store *in) {
    return in->keeps_off_device || in->is_crowded ? 0 : in->job_has_run ? 1.0 / 2 : 1.0 / 32;
}

/* Finds a place on the accelerator for those of its buffers that fit. */
static void borrow_room(snapshot *self) {
    store *in = self->store;
    lodging *place = &self->place;
    buffer *end = self->set.items + self->set.count;
    device *on = NULL;
    size_t free = 0;
    size_t used = 0;
    for (const buffer *item = self->set.items; item < end && !on; item++)
        on = item->home;
    place->device_share = device_share(in);
    if (!on || place->device_share == 0 || buffer_set_size(&self->set) < WORTH_A_KERNEL ||
        on->kind->memory_free(on, &free) != AUTOTUNE_OK)
        return;
    double room =
        spare_part(place->device_share, free - size_min(free, in->outputs_bytes), in->borrowed);
    for (buffer *item = self->set.items; item < end; item++) {
        size_t size = kept_size(self, item);
        if (!size || (double)(used + size) > room || !item->home)
            continue;
        item->on = on;
        item->offset = used;
        used += size;
    }
    if (used && on->kind->allocate(on, used, &place->borrowed) == AUTOTUNE_OK) {
        place->lender = on;
        place->borrowed_size = used;
        in->borrowed += used;
    }
    for (buffer *item = self->set.items; item < end; item++) {
        item->on = item->on ? place->lender : NULL;
        item->data = item->on ? (char *)place->borrowed + item->offset : NULL;
    }
}

/* How many of `wanted` bytes go to memory. A file is opened for the rest. */
static autotune_status find_room(const store *in, lodging *place, size_t wanted, size_t *room) {
    *room = wanted;
    if (in->resident + wanted <= NEGLIGIBLE)
        return AUTOTUNE_OK;
    double safe = spare_part(in->job_has_run ? 1.0 / 2 : 1.0 / 8, cpu_free_memory(), in->resident);
    double job = (double)in->job_bytes;
    double most = (in->is_live ? most_of_a_live_job : most_of_the_job) * job;
    double modest =
        in->keeps_off_host ? 0 : most - fmin(job / 10, LEDGERS_ROOM) - (double)all_resident;
    if ((double)wanted <= fmin(safe, modest))
        return AUTOTUNE_OK;
    autotune_status status = spill_file_open(wanted, &place->file);
    place->has_file = status == AUTOTUNE_OK;
    if (place->has_file)
        *room = (size_t)fmax(0, fmin(safe, modest));
    return place->has_file || 2 * wanted + in->resident <= cpu_free_memory() ? AUTOTUNE_OK : status;
}

/* Gives a place to each item of the set, none of which has one yet. */
static autotune_status lay_out(snapshot *self) {
    lodging *place = &self->place;
    buffer *end = self->set.items + self->set.count;
    size_t wanted = 0;
    size_t room = 0;
    size_t used = 0;
    size_t spilled = 0;
    borrow_room(self);
    for (buffer *item = self->set.items; item < end; item++)
        wanted += item->on ? 0 : kept_size(self, item);
    TRY(find_room(self->store, place, wanted, &room));
    for (buffer *item = self->set.items; item < end; item++) {
        size_t size = item->on ? 0 : kept_size(self, item);
        item->spilled = used + size > room;
        item->file = place->file;
        item->offset = item->spilled ? spilled : used;
        *(item->spilled ? &spilled : &used) += size;
    }
    if (used == 0)
        return AUTOTUNE_OK;
    void *memory = mmap(NULL, used, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return FAIL(AUTOTUNE_ERROR_MEMORY, "out of memory for a copy of %zu bytes", used);
    madvise(memory, used, MADV_HUGEPAGE); /* small pages would take seconds to fault in */
    place->memory = memory;
    place->memory_size = used;
    self->store->resident += used;
    all_resident += used;
    for (buffer *item = self->set.items; item < end; item++)
        if (!item->on && !item->spilled && kept_size(self, item))
            item->data = (char *)memory + item->offset;
    return AUTOTUNE_OK;
}

/* `like` is a workload's set, or a snapshot's. On failure `self` is left empty. */
static autotune_status open_like(snapshot *self, store *in, const buffer_set *like, bool bytes) {
    autotune_status status = AUTOTUNE_OK;
    *self = (snapshot){.has_bytes = bytes, .store = in, .next = in->first};
    in->first = self;
    for (size_t i = 0; i < like->count && status == AUTOTUNE_OK; i++) {
        const buffer *from = &like->items[i];
        status = buffer_set_add(
            &self->set, &(buffer){from->name, NULL, from->count, from->type, from->tolerance,
                                  .home = buffer_is_on_device(from) ? from->on : from->home});
    }
    if (status == AUTOTUNE_OK)
        status = lay_out(self);
    if (status != AUTOTUNE_OK)
        snapshot_free(self);
    return status;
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
        TRY(open_like(self, in, live, bytes));
    }
    return pass_run(&taking, &self->set, &(two_sets){&self->set, live});
}

static bool would_move(const snapshot *self) {
    double share = device_share(self->store);
    for (size_t i = 0; i < self->set.count && share > self->place.device_share; i++)
        if (self->set.items[i].home && !self->set.items[i].on &&
            kept_size(self, &self->set.items[i]))
            return buffer_set_size(&self->set) >= WORTH_A_KERNEL;
    return share == 0 && self->place.lender;
}

/* Its items and their names keep their addresses, since a check may be under way. */
static void move(snapshot *self) {
    snapshot other = {0};
    self->place.device_share = device_share(self->store); /* it is tried once */
    if (open_like(&other, self->store, &self->set, self->has_bytes) == AUTOTUNE_OK &&
        (self->place.device_share == 0 || other.place.borrowed_size > self->place.borrowed_size) &&
        snapshot_take(&other, self->store, &self->set, self->has_bytes) == AUTOTUNE_OK) {
        for (size_t i = 0; i < self->set.count; i++) {
            char *name = self->set.items[i].name;
            self->set.items[i] = other.set.items[i];
            self->set.items[i].name = name;
        }
        lodging old = self->place;
        self->place = other.place;
        other.place = old;
    }
    snapshot_free(&other);
}

void snapshots_settle(store *in) {
    for (snapshot *each = in->first; each; each = each->next)
        if (would_move(each))
            move(each);
}

void snapshots_leave_device(store *in) {
    for (snapshot *each = in->first, *next = NULL; each; each = next) {
        next = each->next;
        if (each->place.lender)
            snapshot_free(each);
    }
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
    store *in = self->store;
    const lodging *place = &self->place;
    if (!in)
        return;
    snapshot **link = &in->first;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    if (place->memory)
        munmap(place->memory, place->memory_size);
    in->resident -= place->memory_size;
    all_resident -= place->memory_size;
    if (place->lender)
        place->lender->kind->release(place->lender, place->borrowed);
    in->borrowed -= place->borrowed_size;
    if (place->has_file)
        close(place->file);
    buffer_set_clear(&self->set);
    *self = (snapshot){0};
}
