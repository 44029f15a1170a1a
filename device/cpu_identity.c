/* cpu_identity.c - which processor this is. Every cache hit asks, so it must be quick. */
#include "device/cpu.h"

#include "base/array.h"
#include "base/text.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_once_t detected = PTHREAD_ONCE_INIT;
static unsigned features;
static char model[128];

#if defined(__x86_64__)
#include <cpuid.h>

static void detect_features(void) {
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        features |= CPU_AVX2;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return;
    features |= CPU_AVX512 | (__builtin_cpu_supports("avx512vnni") ? CPU_VNNI : 0);
    unsigned r[4] = {0};
    if (__get_cpuid_count(7, 1, &r[0], &r[1], &r[2], &r[3]) && r[0] & 1U << 5)
        features |= CPU_BF16;
    if (__get_cpuid_count(7, 0, &r[0], &r[1], &r[2], &r[3]) && r[3] & 1U << 22)
        features |= CPU_AMX;
}

static void detect(void) {
    detect_features();
    unsigned words[13] = {0};
    for (unsigned i = 0; i < 12; i += 4)
        __get_cpuid(0x80000002 + i / 4, &words[i], &words[i + 1], &words[i + 2], &words[i + 3]);
    char brand[sizeof words];
    memcpy(brand, words, sizeof brand);
    /* Virtual machines give many generations one brand string. */
    __get_cpuid(1, &words[0], &words[1], &words[2], &words[3]);
    unsigned family = (words[0] >> 8 & 0xF) + (words[0] >> 20 & 0xFF);
    unsigned number = (words[0] >> 4 & 0xF) | (words[0] >> 12 & 0xF0);
    snprintf(model, sizeof model, "%s (family %u model %u)", text_trim(brand), family, number);
}
#else
#include <sys/utsname.h>

static void detect(void) {
    struct utsname system = {0};
    uname(&system);
    char id[32] = "";
    text_read_line("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", id, sizeof id);
    snprintf(model, sizeof model, "%s%s%s", system.machine, *id ? " " : "", text_trim(id));
}
#endif

unsigned cpu_features(void) {
    pthread_once(&detected, detect);
    return features;
}

int cpu_within_quota(int cores) {
    char line[64];
    char *rest = line;
    long quota = 0;
    long period = 0;
    if (text_read_line("/sys/fs/cgroup/cpu.max", line, sizeof line)) {
        quota = strtol(line, &rest, 10);
        period = strtol(rest, NULL, 10);
    } else if (text_read_line("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", line, sizeof line)) {
        quota = strtol(line, NULL, 10);
        if (text_read_line("/sys/fs/cgroup/cpu/cpu.cfs_period_us", line, sizeof line))
            period = strtol(line, NULL, 10);
    }
    if (quota <= 0 || period <= 0)
        return cores;
    return (int)size_min((size_t)cores, divide_up((size_t)quota, (size_t)period));
}

int cpu_usable_cores(void) {
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    return cpu_within_quota(known ? CPU_COUNT(&allowed) : (int)sysconf(_SC_NPROCESSORS_ONLN));
}

void cpu_describe(char *text, size_t size) {
    static const char *const names[] = {"avx2", "avx512", "bf16", "amx"};
    unsigned mask = cpu_features();
    int cores = cpu_usable_cores();
    snprintf(text, size, "cpu: %s, %d core%s%s", model, cores, cores == 1 ? "" : "s",
             mask ? "," : "");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (mask & 1U << i)
            text_append(text, size, " %s", names[i]);
}
