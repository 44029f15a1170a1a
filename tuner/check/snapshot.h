/* snapshot.h - copies of a set of buffers: on their accelerator while it has room, else in host
 * memory while the job can spare it, and beyond that in a temporary file. */
#ifndef TUNER_CHECK_SNAPSHOT_H
#define TUNER_CHECK_SNAPSHOT_H

#include "tuner/check/nudge.h"

/* What one search's snapshots share. */
typedef struct store {
    size_t resident;      /* the bytes that they hold in memory */
    size_t job_bytes;     /* the most that the job is known to use, on all devices */
    bool job_has_run;     /* until then, its steps may yet need most of what is free */
    size_t borrowed;      /* the bytes that they hold on an accelerator */
    size_t outputs_bytes; /* left free there, since a workload may make them only for a check */
    /* A memory limit is for the job to fill, so they stay out of the memory that it is on. */
    bool keeps_off_device, keeps_off_host;
    bool is_crowded; /* the job has wanted what they held on the accelerator */
    bool is_live;
    struct snapshot *first;
} store;

/* The bytes that all stores hold in memory. */
size_t snapshots_resident(void);

/* Moves them on to the accelerator or off it, if the store's flags have changed. One that cannot
 * move stays where it is. */
void snapshots_settle(store *in);

/* Frees those that hold some of an accelerator's memory. */
void snapshots_leave_device(store *in);

/* What holds a snapshot's data. */
typedef struct lodging {
    void *memory;
    size_t memory_size;
    bool has_file;
    int file;
    device *lender;
    void *borrowed;
    size_t borrowed_size;
    double device_share; /* that it was laid out for */
} lodging;

/* Start from {0}, and do not copy it. Free it before its buffers' accelerator is closed. */
typedef struct snapshot {
    buffer_set set;
    bool has_bytes;
    lodging place;
    store *store;
    struct snapshot *next;
} snapshot;

/* Uses its memory again if the sizes are the same. Without `bytes`, AUTOTUNE_BYTES are left out. */
autotune_status snapshot_take(snapshot *self, store *in, const buffer_set *live, bool bytes);

/* Writes back each buffer that is still listed with its name and size. */
autotune_status snapshot_restore(const snapshot *self, nudge by, const buffer_set *live);

/* Names a buffer of numbers in which two sets of the same buffers differ, or gives NULL. */
autotune_status snapshot_find_change(const buffer_set *was, const buffer_set *is,
                                     const char **name);

/* For each buffer of AUTOTUNE_BYTES, whether two sets differ in it. The others are left false. */
autotune_status snapshot_compare_bytes(const buffer_set *was, const buffer_set *is, bool *differ);

/* Sets every byte of the buffers that have data. */
autotune_status snapshot_fill(const buffer_set *live, int byte);

void snapshot_free(snapshot *self);

#endif
