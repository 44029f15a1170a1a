#include "profiler/cuda/tracer.h"

#include "base/array.h"
#include "device/cuda/driver.h"
#include "profiler/cuda/records.h"

#include <cupti_callbacks.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* clang-format off */
#define CUPTI_FUNCTIONS(X)                                                                         \
    X(cuptiGetVersion) X(cuptiGetResultString) X(cuptiSubscribe) X(cuptiUnsubscribe)               \
    X(cuptiActivityRegisterCallbacks) X(cuptiActivityRegisterTimestampCallback)                    \
    X(cuptiActivityEnable) X(cuptiActivityDisable) X(cuptiActivityFlushAll)                        \
    X(cuptiActivityGetNextRecord) X(cuptiActivityGetNumDroppedRecords) X(cuptiFinalize)          \
    X(cuptiEnableDomain) X(cuptiGetTimestamp)
/* clang-format on */

static struct { CUPTI_FUNCTIONS(NVIDIA_MEMBER) } cupti;

#define SYMBOL(function) NVIDIA_SYMBOL(cupti, function)
static nvidia_library library = {NVIDIA_SONAME("libcupti"),
                                 "install the CUDA toolkit, or pip's nvidia-cuda-cupti",
                                 (const nvidia_symbol[]){CUPTI_FUNCTIONS(SYMBOL){0}}};

#define CUPTI(function, ...) cupti_status(cupti.function(__VA_ARGS__), #function)

enum { BUFFER_SIZE = 1 << 20 };

/* Before the first, detaching could crash a later launch of a graph. Before the second, a clock of
 * the client's made kernels lose their times. */
enum { DETACHES_SAFELY = 130000, TAKES_OUR_CLOCK = 130100 };

/* Plain KERNEL would make kernels run one at a time. */
static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                           CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET};

static atomic_flag taken = ATOMIC_FLAG_INIT;
static _Thread_local int members; /* not 0 only in the thread that set `taken` */
static CUpti_SubscriberHandle subscriber;
static uint32_t loaded_version;
static bool owns_buffers, tracing;
static _Thread_local bool detaching;

/* CUPTI delivers buffers on a thread of its own too. */
static pthread_mutex_t inbox_lock = PTHREAD_MUTEX_INITIALIZER;
static activity_list inbox;

static autotune_status cupti_status(CUptiResult result, const char *function) {
    const char *name = NULL;
    if (result == CUPTI_SUCCESS)
        return AUTOTUNE_OK;
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "another profiler or debugger is using CUPTI");
    cupti.cuptiGetResultString(result, &name);
    return FAIL(AUTOTUNE_ERROR_DEVICE, "%s: %s (%d)", function, name ? name : "error", (int)result);
}

static bool convert(const CUpti_Activity *record, activity *into) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        const kernel_record *kernel = (const kernel_record *)record;
        *into = (activity){ACTIVITY_KERNEL,
                           kernel->start,
                           kernel->end,
                           kernel->deviceId,
                           .in_graph = kernel->graphNodeId != 0,
                           .name = strdup(kernel->name ? kernel->name : "(unnamed)")};
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        const copy_record *copy = (const copy_record *)record;
        *into = (activity){ACTIVITY_COPY, copy->start, copy->end, copy->deviceId, copy->bytes};
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
        const fill_record *fill = (const fill_record *)record;
        *into = (activity){ACTIVITY_FILL,  fill->start, fill->end,
                           fill->deviceId, fill->bytes, (uint8_t)fill->value};
    } else {
        return false;
    }
    return true;
}

static void parse(uint8_t *buffer, size_t size, activity_list *records) {
    CUpti_Activity *record = NULL;
    CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
    while (size &&
           (result = cupti.cuptiActivityGetNextRecord(buffer, size, &record)) == CUPTI_SUCCESS) {
        activity each;
        if (!convert(record, &each))
            continue;
        bool whole = each.name || each.kind != ACTIVITY_KERNEL;
        activity *slot = whole ? ARRAY_PUSH(records->items, records->count) : NULL;
        if (slot)
            *slot = each;
        else
            free(each.name);
        records->incomplete |= !slot;
    }
    records->incomplete |= result != CUPTI_ERROR_MAX_LIMIT_REACHED;
}

autotune_status tracer_parse(uint8_t *buffer, size_t size, activity_list *records) {
    TRY(nvidia_load(&library));
    parse(buffer, size, records);
    return AUTOTUNE_OK;
}

static void CUPTIAPI lend_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(BUFFER_SIZE); /* aligned beyond the 8 bytes that CUPTI needs */
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t valid_size) {
    (void)context;
    (void)stream;
    (void)size;
    pthread_mutex_lock(&inbox_lock);
    parse(buffer, valid_size, &inbox);
    pthread_mutex_unlock(&inbox_lock);
    free(buffer);
}

/* CUPTI's own clock is the time of day, which can jump. */
static uint64_t CUPTIAPI monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Only on the way out of a driver's call can CUPTI detach while other threads use CUDA. */
static void CUPTIAPI detach_if_asked(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                     const void *call) {
    (void)user;
    (void)id;
    if (!detaching || domain != CUPTI_CB_DOMAIN_DRIVER_API ||
        ((const CUpti_CallbackData *)call)->callbackSite != CUPTI_API_EXIT)
        return;
    detaching = false;
    cupti.cuptiUnsubscribe(subscriber);
    subscriber = NULL;
    cupti.cuptiFinalize();
}

/* While CUPTI is attached, every launch of the training that follows pays for it. */
static void detach(void) {
    CUcontext any = NULL;
    detaching = true;
    if (cupti.cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API) == CUPTI_SUCCESS)
        driver.cuCtxGetCurrent(&any);
    detaching = false;
}

static activity_list empty_inbox(void) {
    pthread_mutex_lock(&inbox_lock);
    activity_list records = inbox;
    inbox = (activity_list){0};
    pthread_mutex_unlock(&inbox_lock);
    return records;
}

autotune_status tracer_switch(bool on) {
    if (members == 0 || on == tracing)
        return AUTOTUNE_OK;
    tracing = on;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        TRY(on ? CUPTI(cuptiActivityEnable, kinds[i]) : CUPTI(cuptiActivityDisable, kinds[i]));
    return AUTOTUNE_OK;
}

static bool is_near(uint64_t nanoseconds, double seconds) {
    return fabs(1e-9 * (double)nanoseconds - seconds) < 10;
}

/* torch.profiler traces without subscribing, but gives itself away by a clock that counts the
 * processor's cycles, and leaves that behind. CUPTI's own is the time of day, or under WSL the time
 * since boot. */
static autotune_status settle_clock(void) {
    uint64_t now = 0;
    struct timespec raw;
    TRY(CUPTI(cuptiGetTimestamp, &now));
    clock_gettime(CLOCK_MONOTONIC_RAW, &raw);
    if (!is_near(now, (double)time(NULL)) && !is_near(now, (double)raw.tv_sec) &&
        !is_near(now, 1e-9 * (double)monotonic_nanoseconds()))
        return FAIL(AUTOTUNE_ERROR_DEVICE, "another profiler has changed CUPTI's clock");
    return loaded_version >= TAKES_OUR_CLOCK
               ? CUPTI(cuptiActivityRegisterTimestampCallback, monotonic_nanoseconds)
               : AUTOTUNE_OK;
}

static autotune_status subscribe(void) {
    TRY(nvidia_load(&library));
    CUpti_SubscriberHandle made = NULL;
    TRY(CUPTI(cuptiSubscribe, &made, detach_if_asked, NULL));
    subscriber = made;
    TRY(CUPTI(cuptiGetVersion, &loaded_version));
    TRY(settle_clock());
    TRY(CUPTI(cuptiActivityRegisterCallbacks, lend_buffer, take_buffer));
    owns_buffers = true;
    return AUTOTUNE_OK;
}

static void unsubscribe(void) {
    for (size_t i = 0; tracing && i < COUNT_OF(kinds); i++)
        cupti.cuptiActivityDisable(kinds[i]);
    tracing = false;
    if (owns_buffers) { /* or else both they and the attachment may be another tool's */
        cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        if (loaded_version >= DETACHES_SAFELY)
            detach();
    }
    if (subscriber)
        cupti.cuptiUnsubscribe(subscriber);
    subscriber = NULL;
    owns_buffers = false;
    activity_list unread = empty_inbox();
    activities_clear(&unread);
    atomic_flag_clear(&taken);
}

autotune_status tracer_join(void) {
    if (members == 0 && atomic_flag_test_and_set(&taken))
        return FAIL(AUTOTUNE_ERROR_DEVICE, "a search in another thread is using CUPTI");
    autotune_status status = members++ ? AUTOTUNE_OK : subscribe();
    if (status == AUTOTUNE_OK)
        status = tracer_switch(true);
    if (status != AUTOTUNE_OK)
        tracer_leave();
    return status;
}

void tracer_leave(void) {
    if (--members == 0)
        unsubscribe();
}

autotune_status tracer_collect(activity_list *records) {
    size_t dropped = 0;
    activities_clear(records);
    TRY(CUPTI(cuptiActivityFlushAll, 0));
    TRY(CUPTI(cuptiActivityGetNumDroppedRecords, NULL, 0, &dropped));
    *records = empty_inbox();
    records->incomplete |= dropped > 0;
    return AUTOTUNE_OK;
}

autotune_status tracer_describe(char *text, size_t size) {
    uint32_t version = 0;
    TRY(nvidia_load(&library));
    TRY(CUPTI(cuptiGetVersion, &version));
    snprintf(text, size, "CUPTI API %u", version);
    return AUTOTUNE_OK;
}
