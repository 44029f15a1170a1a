#include "profiler/cuda/activity.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_TABLE = 40, LONGEST_NAME = 200 };

void activities_clear(activity_list *self) {
    for (size_t i = 0; i < self->count; i++)
        free(self->items[i].name);
    free(self->items);
    *self = (activity_list){0};
}

static int by_start(const void *left, const void *right) {
    uint64_t a = ((const activity *)left)->start;
    uint64_t b = ((const activity *)right)->start;
    return (a > b) - (a < b);
}

static bool is_marker(const activity *each, uint8_t value) {
    return each->kind == ACTIVITY_FILL && each->bytes == MARKER_BYTES && each->value == value;
}

static uint32_t marked_device(const activity_list *self, uint8_t value) {
    for (size_t i = 0; i < self->count; i++)
        if (is_marker(&self->items[i], value))
            return self->items[i].device;
    return UINT32_MAX;
}

bool activities_isolate_step(activity_list *self, uint8_t first) {
    uint32_t device = marked_device(self, first);
    bool sound = !self->incomplete;
    int markers = 0;
    size_t kept = 0;
    if (self->count)
        qsort(self->items, self->count, sizeof *self->items, by_start);
    for (size_t i = 0; i < self->count; i++) {
        activity each = self->items[i];
        bool ours = each.device == device;
        bool marks = ours && markers < 2 && is_marker(&each, (uint8_t)(first + markers));
        markers += marks;
        sound &= !ours || (each.start > 0 && each.end >= each.start);
        if (ours && markers == 1 && !marks)
            self->items[kept++] = each;
        else
            free(each.name);
    }
    self->count = kept;
    return sound && markers == 2;
}

/* Returns the span. Streams overlap, so busy time is the union of the records, not their sum. */
static uint64_t sweep(const activity_list *self, uint64_t *busy) {
    uint64_t reached = 0;
    *busy = 0;
    for (size_t i = 0; i < self->count; i++) {
        const activity *each = &self->items[i];
        if (each->end > reached) {
            *busy += each->end - (each->start > reached ? each->start : reached);
            reached = each->end;
        }
    }
    return self->count ? reached - self->items[0].start : 0;
}

double activities_span_ms(const activity_list *self) {
    uint64_t busy = 0;
    return 1e-6 * (double)sweep(self, &busy);
}

typedef struct kernel_row {
    const char *name;
    json_int_t launches;
    uint64_t nanoseconds;
} kernel_row;

static int longest_first(const void *left, const void *right) {
    const kernel_row *a = left;
    const kernel_row *b = right;
    if (a->nanoseconds == b->nanoseconds)
        return strcmp(a->name, b->name);
    return a->nanoseconds < b->nanoseconds ? 1 : -1;
}

/* A process with C++ kernels nearly always has the C++ runtime to read their names. */
static json_t *readable_name(const char *name) {
    char *(*demangle)(const char *, char *, size_t *, int *) = NULL;
    void *address = dlsym(RTLD_DEFAULT, "__cxa_demangle");
    memcpy((void *)&demangle, (void *)&address, sizeof demangle);
    char *plain = demangle && strncmp(name, "_Z", 2) == 0 ? demangle(name, NULL, NULL, NULL) : NULL;
    char shortened[LONGEST_NAME + 1];
    snprintf(shortened, sizeof shortened, "%s", plain ? plain : name);
    free(plain);
    return json_from_text(shortened);
}

static size_t add_up_kernels(const activity_list *self, kernel_row *rows) {
    size_t count = 0;
    for (const activity *each = self->items; each < self->items + self->count; each++) {
        if (each->kind != ACTIVITY_KERNEL)
            continue;
        size_t row = 0;
        while (row < count && strcmp(rows[row].name, each->name) != 0)
            row++;
        count += row == count;
        rows[row].name = each->name;
        rows[row].launches++;
        rows[row].nanoseconds += each->end - each->start;
    }
    qsort(rows, count, sizeof *rows, longest_first);
    return count;
}

static json_t *kernel_table(const activity_list *self) {
    kernel_row *rows = calloc(self->count + 1, sizeof *rows);
    if (!rows)
        return NULL;
    size_t count = add_up_kernels(self, rows);
    for (; count > LONGEST_TABLE; count--) {
        rows[count - 2].name = "(the rest)";
        rows[count - 2].launches += rows[count - 1].launches;
        rows[count - 2].nanoseconds += rows[count - 1].nanoseconds;
    }
    json_t *table = json_array();
    for (size_t i = 0; i < count; i++)
        table = json_push(table,
                          json_pack("{so sI sf}", "name", readable_name(rows[i].name), "launches",
                                    rows[i].launches, "ms", 1e-6 * (double)rows[i].nanoseconds));
    free(rows);
    return table;
}

json_t *activities_profile(const activity_list *self) {
    json_int_t counts[3] = {0};
    json_int_t in_graphs = 0;
    json_int_t copied = 0;
    uint64_t busy = 0;
    uint64_t span = sweep(self, &busy);
    for (size_t i = 0; i < self->count; i++) {
        const activity *each = &self->items[i];
        counts[each->kind]++;
        in_graphs += each->kind == ACTIVITY_KERNEL && each->in_graph;
        copied += each->kind == ACTIVITY_COPY ? (json_int_t)each->bytes : 0;
    }
    return json_pack("{sf sf sI sI sI sI sI so}", "span_ms", 1e-6 * (double)span, "busy_ms",
                     1e-6 * (double)busy, "launches", counts[ACTIVITY_KERNEL], "graph_launches",
                     in_graphs, "copies", counts[ACTIVITY_COPY], "copied_bytes", copied, "fills",
                     counts[ACTIVITY_FILL], "kernels", kernel_table(self));
}
