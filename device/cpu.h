/* cpu.h - the host as a device, and what it can do. */
#ifndef DEVICE_CPU_H
#define DEVICE_CPU_H

#include "device/device.h"

extern const device_kind cpu_device;

typedef enum cpu_feature {
    CPU_AVX2 = 1,   /* with FMA */
    CPU_AVX512 = 2, /* F, BW, DQ and VL */
    CPU_BF16 = 4,   /* AVX512_BF16 */
    CPU_AMX = 8,
    CPU_VNNI = 16 /* AVX512_VNNI */
} cpu_feature;

/* The features that both the processor and the kernel support, as a mask. */
unsigned cpu_features(void);

/* `cores`, or fewer if the process's control group has a smaller CPU quota. */
int cpu_within_quota(int cores);

/* Those that this thread may run on, within that quota. */
int cpu_usable_cores(void);

/* The bytes that the process can still take before the machine, its control groups or its own
 * limits refuse it or kill it. */
size_t cpu_free_memory(void);

void cpu_describe(char *text, size_t size);

#endif
