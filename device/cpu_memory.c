/* cpu_memory.c - how much more memory this process may take. */
#include "device/cpu.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* The number after `key` at the start of a line, or `missing`. */
static double read_field(const char *folder, const char *name, const char *key, double missing) {
    char text[PATH_MAX + 64];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    double number = missing;
    while (file && fgets(text, sizeof text, file)) {
        if (strncmp(text, key, strlen(key)) != 0)
            continue;
        char *end = NULL;
        double found = (double)strtoull(text + strlen(key), &end, 10);
        number = end > text + strlen(key) ? found : missing;
        break;
    }
    if (file)
        fclose(file);
    return number;
}

typedef struct hierarchy {
    const char *marker; /* in /proc/self/cgroup, before the group's path */
    const char *root, *limits[2], *usage, *reclaimable[2];
} hierarchy;

static const hierarchy hierarchies[] = {
    {"0::",
     "/sys/fs/cgroup",
     {"memory.max", "memory.high"},
     "memory.current",
     {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     {"memory.limit_in_bytes", "memory.limit_in_bytes"},
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

/* The limit may be any ancestor's. A container sees its own group as the root. */
static double free_in_group(const hierarchy *in, const char *group) {
    char folder[PATH_MAX];
    double least = INFINITY;
    snprintf(folder, sizeof folder, "%s%.*s", in->root, (int)strcspn(group, "\n"), group);
    for (; strlen(folder) >= strlen(in->root); *strrchr(folder, '/') = '\0') {
        double limit = INFINITY;
        double used = read_field(folder, in->usage, "", 0);
        for (size_t i = 0; i < 2; i++) {
            limit = fmin(limit, read_field(folder, in->limits[i], "", INFINITY));
            used -= read_field(folder, "memory.stat", in->reclaimable[i], 0);
        }
        least = fmin(least, limit - used);
    }
    return least;
}

static double free_in_groups(void) {
    char line[PATH_MAX];
    double least = INFINITY;
    FILE *file = fopen("/proc/self/cgroup", "re");
    while (file && fgets(line, sizeof line, file)) {
        for (const hierarchy *in = hierarchies; in < hierarchies + 2; in++) {
            const char *marker = strstr(line, in->marker);
            if (marker)
                least = fmin(least, free_in_group(in, marker + strlen(in->marker)));
        }
    }
    if (file)
        fclose(file);
    return least;
}

static double free_under_limit(int resource, const char *usage) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    return (double)limit.rlim_cur - 1024 * read_field("/proc/self", "status", usage, 0);
}

size_t cpu_free_memory(void) {
    double bytes = 1024 * read_field("/proc", "meminfo", "MemAvailable:", INFINITY);
    bytes = fmin(bytes, free_in_groups());
    bytes = fmin(bytes, free_under_limit(RLIMIT_DATA, "VmData:"));
    bytes = fmin(bytes, free_under_limit(RLIMIT_AS, "VmSize:"));
    return (size_t)fmax(0, fmin(bytes, 0x1p62));
}
