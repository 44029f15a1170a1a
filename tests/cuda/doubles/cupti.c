/* cupti.c - CUPTI's double. It writes real records, newest first, and has the real CUPTI walk them.
 */
#include "profiler/cuda/records.h"
#include "tests/cuda/doubles/gpu.h"

#include <cupti.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define REFUSE(...) (gpu_refuse(CUDA_SUCCESS, __VA_ARGS__), CUPTI_ERROR_INVALID_OPERATION)

enum { MOST_RECORDS = 4096, RECORDS_PER_BUFFER = 7 };

typedef struct seen {
    gpu_work work;
    uint64_t start, end;
    bool in_graph;
} seen;

static bool subscribed, attached, enabled[3];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_CallbackFunc told;
static _Thread_local bool leaving_driver;
static seen held[MOST_RECORDS];
static size_t held_count, dropped_count;

static void observe(const gpu_work *work, uint64_t start, uint64_t end, bool in_graph) {
    if (!enabled[work->kind] || gpu_has_fault("cupti-silent"))
        return;
    if (held_count == MOST_RECORDS)
        dropped_count++;
    else
        held[held_count++] = (seen){*work, start, end, in_graph};
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    *version = gpu_has_fault("cupti-13.1") ? 130100 : 130001;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str) {
    *str = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"
                                                         : "CUPTI_ERROR";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata) {
    (void)userdata;
    if (subscribed)
        return REFUSE("a second subscription");
    if (gpu_has_fault("cupti-busy"))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscribed = attached = true;
    told = callback;
    *subscriber = (CUpti_SubscriberHandle)&subscribed;
    return CUPTI_SUCCESS;
}

static void tell_of_call(void) {
    CUpti_CallbackId id = CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent;
    told(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &(CUpti_CallbackData){CUPTI_API_ENTER});
    leaving_driver = true;
    told(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &(CUpti_CallbackData){CUPTI_API_EXIT});
    leaving_driver = false;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
    if (!subscribed || !subscriber || domain != CUPTI_CB_DOMAIN_DRIVER_API)
        return REFUSE("calls of domain %d, or with no subscription", domain);
    gpu_call_observer = enable ? tell_of_call : NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    *timestamp = gpu_has_fault("cupti-foreign-clock") ? 12345 : (uint64_t)time(NULL) * 1000000000;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    if (!subscribed || subscriber != (CUpti_SubscriberHandle)&subscribed || gpu_observer ||
        held_count)
        return REFUSE("unsubscribing twice, or with tracing on or records unread");
    subscribed = false;
    gpu_call_observer = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
    if (subscribed || gpu_is_busy())
        return REFUSE("detaching while subscribed, or with work in flight");
    if (!leaving_driver)
        return REFUSE("detaching outside a driver's call, in a race with other threads");
    attached = false;
    complete = NULL;
    return CUPTI_SUCCESS;
}

static __attribute__((destructor)) void look_for_leaks(void) {
    if (attached)
        gpu_refuse(CUDA_SUCCESS, "CUPTI stays attached, and would slow the training");
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp) {
    if (!gpu_has_fault("cupti-13.1") || funcTimestamp() == 0)
        return REFUSE("a clock of the client's, with which this version loses kernels' times");
    return subscribed && !gpu_observer ? CUPTI_SUCCESS : REFUSE("a new clock while others trace");
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
    request = funcBufferRequested;
    complete = funcBufferCompleted;
    return subscribed ? CUPTI_SUCCESS : REFUSE("taking over another client's buffers");
}

static CUptiResult set_kind(CUpti_ActivityKind kind, bool on) {
    if (!subscribed || !complete)
        return REFUSE("tracing before the subscription and the buffers are set");
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        enabled[WORK_KERNEL] = on;
    else if (kind == CUPTI_ACTIVITY_KIND_MEMCPY || kind == CUPTI_ACTIVITY_KIND_MEMSET)
        enabled[kind == CUPTI_ACTIVITY_KIND_MEMCPY ? WORK_COPY : WORK_FILL] = on;
    else
        return REFUSE("activity kind %d", kind);
    gpu_observer = enabled[0] || enabled[1] || enabled[2] ? observe : NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    return gpu_has_fault("cupti-denied") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES
                                         : set_kind(kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    return set_kind(kind, false);
}

static size_t write_record(const seen *each, uint8_t *to) {
    if (each->work.kind == WORK_KERNEL) {
        *(kernel_record *)to = (kernel_record){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                               .start = each->start,
                                               .end = each->end,
                                               .name = each->work.name,
                                               .graphNodeId = each->in_graph};
        return sizeof(kernel_record);
    }
    if (each->work.kind == WORK_COPY) {
        *(copy_record *)to = (copy_record){CUPTI_ACTIVITY_KIND_MEMCPY, .bytes = each->work.bytes,
                                           each->start, each->end};
        return sizeof(copy_record);
    }
    *(fill_record *)to = (fill_record){CUPTI_ACTIVITY_KIND_MEMSET, (uint32_t)each->work.value,
                                       each->work.bytes, each->start, each->end};
    return sizeof(fill_record);
}

static void deliver(size_t count) {
    for (size_t left = count; left > 0;) {
        uint8_t *buffer = NULL;
        size_t size = 0;
        size_t most = 0;
        size_t used = 0;
        request(&buffer, &size, &most);
        if ((uintptr_t)buffer % 8 || size < RECORDS_PER_BUFFER * sizeof(kernel_record))
            abort();
        for (size_t i = 0; i < RECORDS_PER_BUFFER && left > 0; i++)
            used += write_record(&held[--left], buffer + used);
        complete(NULL, 0, buffer, size, used);
    }
    held_count -= count;
    memmove(held, held + count, held_count * sizeof *held);
}

/* Of every five steps, one loses a record, one has a record without times, and one is half late. */
static size_t spoil(void) {
    static unsigned steps;
    bool ends_a_step = held_count > 2 && held[0].work.kind == WORK_FILL &&
                       held[held_count - 1].work.kind == WORK_FILL;
    unsigned turn = ends_a_step && gpu_has_fault("cupti-flaky") ? ++steps % 5 : 0;
    if (turn == 1) {
        held[1] = held[--held_count];
        dropped_count++;
    }
    if (turn == 2 || (ends_a_step && gpu_has_fault("cupti-fading") && ++steps > 20))
        held[1].start = held[1].end = 0;
    return turn == 3 ? held_count / 2 : held_count;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    if (!complete)
        return REFUSE("a flush before the buffers' callbacks are set");
    deliver(flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? held_count : spoil());
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId,
                                              size_t *dropped) {
    *dropped = context || streamId ? 0 : dropped_count;
    dropped_count -= *dropped;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record) {
    static __typeof__(&cuptiActivityGetNextRecord) real;
    if (!real) {
        void *address = dlsym(dlopen(REAL_CUPTI, RTLD_NOW | RTLD_LOCAL), __func__);
        memcpy((void *)&real, (void *)&address, sizeof real);
    }
    return real(buffer, validBufferSizeBytes, record);
}
