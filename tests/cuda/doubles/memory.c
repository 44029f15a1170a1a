/* memory.c - the driver's double: allocations, copies and fills.
 *
 * Device memory is one region whose addresses are never used twice. It starts as NaN, has a guard
 * after each allocation, and is protected except while work runs. */
#include "tests/cuda/doubles/gpu.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* NOLINTBEGIN(performance-no-int-to-ptr): the API's addresses are integers */

enum { PAGE = 4096, GUARD = 256, MOST_BLOCKS = 4096 };

static const size_t region_size = (size_t)64 << 30;

typedef struct block {
    char *start;
    size_t size;
    bool pinned; /* on the host */
} block;

gpu_traffic gpu_crossed;

static char *region;
static size_t region_used, allocated;
static block blocks[MOST_BLOCKS];
static size_t block_count;

static bool is_hollow(void) {
    return gpu_has_fault("hollow");
}

static size_t capacity(void) {
    if (is_hollow())
        return (size_t)(gpu_has_fault("little-memory") ? 24 : 80) << 30;
    return gpu_has_fault("little-memory") ? (size_t)40 << 20 : (size_t)2 << 30;
}

static size_t footprint(size_t size) {
    return (size + GUARD + PAGE - 1) / PAGE * PAGE;
}

static block *find(const void *pointer, size_t size, bool pinned) {
    uintptr_t at = (uintptr_t)pointer;
    for (block *each = blocks; each < blocks + block_count; each++)
        if (each->pinned == pinned && at >= (uintptr_t)each->start &&
            at + size <= (uintptr_t)each->start + each->size)
            return each;
    return NULL;
}

bool gpu_holds(const void *pointer, size_t size) {
    return find(pointer, size, false) != NULL;
}

bool gpu_is_bad_pointer(uintptr_t word, bool surely) {
    return (surely || word - (uintptr_t)region < region_used) && !gpu_holds((const void *)word, 1);
}

void gpu_open_memory(void) {
    if (!is_hollow())
        mprotect(region, region_used, PROT_READ | PROT_WRITE);
}

static __attribute__((no_sanitize("address"))) bool is_untouched(const char *guard) {
    unsigned char all = 0xFF;
    for (size_t i = 0; i < GUARD; i++)
        all &= (unsigned char)guard[i];
    return all == 0xFF;
}

void gpu_close_memory(void) {
    if (is_hollow())
        return;
    for (block *each = blocks; each < blocks + block_count; each++)
        if (!each->pinned && !is_untouched(each->start + each->size))
            gpu_crash(gpu_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a write past a buffer of %zu bytes",
                                 each->size));
    mprotect(region, region_used, PROT_NONE);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    (void)dev;
    *bytes = capacity();
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    *total = capacity();
    *free = capacity() - allocated;
    return gpu_ready();
}

static void map_next(size_t bytesize) {
    if (!region)
        region =
            mmap(NULL, region_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    size_t size = footprint(bytesize);
    if (region == MAP_FAILED || region_used + size > region_size)
        abort();
    char *start = region + region_used;
    mprotect(start, size, PROT_READ | PROT_WRITE);
    if (size >= 4 << 20) /* each wait changes the protection of every page, so have few */
        madvise(start, size, MADV_HUGEPAGE);
    memset(start, 0xFF, size);
    mprotect(start, size, PROT_NONE);
    ASAN_POISON_MEMORY_REGION(start + bytesize, size - bytesize);
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    CHECK(gpu_ready_outside_capture("an allocation"));
    if (bytesize == 0)
        return gpu_refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    if (bytesize > capacity() - allocated || block_count == MOST_BLOCKS)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (is_hollow())
        region = (char *)((uintptr_t)1 << 60); /* no address of the host's */
    else
        map_next(bytesize);
    blocks[block_count++] = (block){region + region_used, bytesize, false};
    *dptr = (CUdeviceptr)(region + region_used);
    region_used += footprint(bytesize);
    allocated += bytesize;
    gpu_count_object(1);
    return CUDA_SUCCESS;
}

/* Frees even after a sticky error, as ending the context would. */
static CUresult forget(const void *start, bool pinned, const char *function) {
    CUresult result = gpu_ready_outside_capture(function);
    if (result == CUDA_SUCCESS)
        result = gpu_drain();
    block *found = find(start, 1, pinned);
    if (!found || found->start != start)
        return gpu_refuse(CUDA_ERROR_INVALID_VALUE, "%s of what is not an allocation", function);
    if (pinned)
        free(found->start);
    else
        allocated -= found->size;
    if (!pinned && !is_hollow()) {
        madvise(found->start, footprint(found->size), MADV_DONTNEED);
        ASAN_POISON_MEMORY_REGION(found->start, found->size);
    }
    *found = blocks[--block_count];
    gpu_count_object(-1);
    return result;
}

CUresult cuMemFree(CUdeviceptr dptr) {
    return forget((const void *)dptr, false, __func__);
}

CUresult cuMemAllocHost(void **pp, size_t bytesize) {
    CHECK(gpu_ready_outside_capture(__func__));
    *pp = block_count < MOST_BLOCKS ? malloc(bytesize) : NULL;
    if (!*pp)
        return CUDA_ERROR_OUT_OF_MEMORY;
    blocks[block_count++] = (block){*pp, bytesize, true};
    gpu_count_object(1);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p) {
    return forget(p, true, __func__);
}

typedef struct transfer {
    void *to;
    const void *from; /* NULL: what follows this structure, or for a fill, `byte` */
    size_t size;
    int byte;
} transfer;

static void run_copy(void *data) {
    const transfer *t = data;
    memmove(t->to, t->from ? t->from : t + 1, t->size);
}

static void run_hollow_download(void *data) {
    const transfer *t = data;
    memset(t->to, 0, t->size);
}

static void run_fill(void *data) {
    const transfer *t = data;
    memset(t->to, t->byte, t->size);
}

static CUresult need_device(CUdeviceptr address, size_t size) {
    CHECK(gpu_ready());
    return gpu_holds((const void *)address, size)
               ? CUDA_SUCCESS
               : gpu_refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes are not in one allocation", size);
}

static CUresult need_host(const void *pointer) {
    return gpu_holds(pointer, 1)
               ? gpu_refuse(CUDA_ERROR_INVALID_VALUE, "device memory passed as the host's")
               : CUDA_SUCCESS;
}

/* `host` is the side that is on the host, if one is. */
static CUresult queue_copy(CUstream stream, transfer *t, size_t data_size, const void *host) {
    enum { OVER_THE_BUS = 50, WITHIN = 1350 }; /* bytes in a nanosecond */
    gpu_work work = {WORK_COPY,
                     NULL,
                     t->size,
                     0,
                     1000 + t->size / (host ? OVER_THE_BUS : WITHIN),
                     run_copy,
                     t,
                     data_size,
                     host == t->to};
    if (host)
        *(find(host, t->size, true) ? &gpu_crossed.pinned : &gpu_crossed.pageable) += t->size;
    if (work.writes_host && is_hollow())
        work.run = run_hollow_download;
    return gpu_queue(stream, work);
}

/* Ordinary memory is read at once; pinned memory only when the copy runs. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    CHECK(need_device(dstDevice, ByteCount));
    CHECK(need_host(srcHost));
    if (find(srcHost, ByteCount, true))
        return queue_copy(hStream, &(transfer){(void *)dstDevice, srcHost, ByteCount},
                          sizeof(transfer), srcHost);
    CHECK(gpu_ready_outside_capture("a copy from ordinary memory"));
    transfer *staged = malloc(sizeof *staged + ByteCount);
    if (!staged)
        abort();
    *staged = (transfer){(void *)dstDevice, NULL, ByteCount};
    memcpy(staged + 1, srcHost, ByteCount);
    CUresult result = queue_copy(hStream, staged, sizeof *staged + ByteCount, srcHost);
    free(staged);
    return result;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    CHECK(need_device(srcDevice, ByteCount));
    CHECK(need_host(dstHost));
    return queue_copy(hStream, &(transfer){dstHost, (const void *)srcDevice, ByteCount},
                      sizeof(transfer), dstHost);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    CHECK(need_device(dstDevice, ByteCount));
    CHECK(need_device(srcDevice, ByteCount));
    return queue_copy(hStream, &(transfer){(void *)dstDevice, (const void *)srcDevice, ByteCount},
                      sizeof(transfer), NULL);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    CHECK(need_device(dstDevice, N));
    return gpu_queue(hStream,
                     (gpu_work){WORK_FILL, NULL, N, uc, 1000 + N / 1000, run_fill,
                                &(transfer){(void *)dstDevice, NULL, N, uc}, sizeof(transfer)});
}

/* NOLINTEND(performance-no-int-to-ptr) */
