#include "model/op_times.h"

#include "base/clock.h"
#include "base/log.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { COMPILED_TOGETHER = 16 };

typedef struct guest {
    struct guest *older;
    kernel_problem problem;
    char name[KERNEL_NAME_SIZE];
    char problem_name[PROBLEM_NAME_SIZE];
    kernel kernel; /* not open if it declined */
    bool is_settled;
} guest;

typedef struct visit {
    op_timer *timer;
    executor *step;
    op_wish **wishes; /* for each launch, or NULL */
    const kernel **kernels;
    double *ms;
    bool has_opened;
} visit;

static guest *find_guest(const op_timer *self, const char *problem, const char *name) {
    guest *each = self->guests;
    while (each && (strcmp(each->name, name) != 0 || strcmp(each->problem_name, problem) != 0))
        each = each->older;
    return each;
}

static autotune_status open_new_guests(void *user) {
    const visit *self = user;
    for (guest *each = self->timer->guests; each && !each->is_settled; each = each->older) {
        kernel_close(&each->kernel);
        /* One that declines is left closed. */
        kernel_open(&each->kernel, self->step->engine, &each->problem, each->name);
    }
    return AUTOTUNE_OK;
}

static autotune_status settle_guests(visit *self) {
    autotune_status status = engine_open_together(self->step->engine, open_new_guests, self);
    for (guest *each = self->timer->guests; each && !each->is_settled; each = each->older)
        each->is_settled = self->has_opened = true;
    return status;
}

/* Finds the guests for a wish's launches, or if `may_add`, adds them unopened. */
static autotune_status invite(visit *self, const op_wish *wish, bool may_add, size_t *added) {
    for (size_t n = 0; n < self->step->code.instruction_count; n++) {
        const kernel_problem *problem = &self->step->code.instructions[n].problem;
        char name[PROBLEM_NAME_SIZE];
        if (self->wishes[n] != wish)
            continue;
        guest *found = find_guest(self->timer, problem_name(problem, name), wish->kernel);
        if (!found && may_add) {
            found = calloc(1, sizeof *found);
            if (!found)
                return OUT_OF_MEMORY("a kernel");
            *found = (guest){self->timer->guests, *problem};
            snprintf(found->name, sizeof found->name, "%s", wish->kernel);
            memcpy(found->problem_name, name, strlen(name) + 1);
            self->timer->guests = found;
            ++*added;
        }
        self->kernels[n] = found ? &found->kernel : NULL;
    }
    return AUTOTUNE_OK;
}

static autotune_status invite_all(visit *self, double seconds, op_wish *wishes, size_t count) {
    double until = clock_seconds() + seconds;
    size_t added = 0;
    for (size_t n = 0; n < self->step->code.instruction_count; n++) {
        char name[PROBLEM_NAME_SIZE];
        executor_op_name(&self->step->code.instructions[n].problem, name);
        for (op_wish *each = wishes; each < wishes + count && !self->wishes[n]; each++)
            self->wishes[n] = each->kernel && strcmp(each->op, name) == 0 ? each : NULL;
    }
    for (size_t i = 0; i < count; i++) {
        wishes[i].ms = 0;
        TRY(invite(self, &wishes[i], added || clock_seconds() < until, &added));
        if (added >= COMPILED_TOGETHER || (added && i + 1 == count)) {
            TRY(settle_guests(self));
            added = 0;
        }
    }
    return AUTOTUNE_OK;
}

static autotune_status time_step(visit *self, autotune_trainer *trainer,
                                 const autotune_batch *batch) {
    size_t count = self->step->code.instruction_count;
    /* A GPU's libraries load a kernel's code at its first launch. */
    int steps = self->has_opened && trainer->engine.backend->is_accelerator ? 2 : 1;
    autotune_status status = AUTOTUNE_OK;
    self->step->watch = (launch_watch){self->kernels, self->ms};
    while (steps-- && status == AUTOTUNE_OK) {
        memset(self->ms, 0, count * sizeof *self->ms);
        status = trainer_step(trainer, batch);
    }
    self->step->watch = (launch_watch){0};
    for (size_t n = 0; n < count; n++)
        if (self->wishes[n] && self->kernels[n])
            self->wishes[n]->ms += self->kernels[n]->variant ? self->ms[n] : INFINITY;
    return status;
}

/* A kernel that sets a record may well win, and a wrong winner would take the other ops' gains with
 * it. */
static void audit_record(const visit *self, op_wish *wish) {
    op_timer *timer = self->timer;
    double record = json_number_at(timer->records, wish->op);
    if (!(wish->ms > 0) || isinf(wish->ms) || (record > 0 && wish->ms >= record))
        return;
    for (size_t n = 0; n < self->step->code.instruction_count; n++) {
        if (self->wishes[n] != wish ||
            audit_one(timer->audit, self->step, self->kernels[n]) == AUTOTUNE_OK)
            continue;
        LOG_WARNING("a kernel is passed over: %s", autotune_last_error());
        wish->ms = INFINITY;
        return;
    }
    timer->records = json_put(timer->records ? timer->records : json_object(), wish->op,
                              json_real(0.99 * wish->ms));
}

autotune_status op_timer_step(op_timer *self, autotune_trainer *trainer,
                              const autotune_batch *batch, double seconds, op_wish *wishes,
                              size_t count) {
    executor *step = &trainer->steps[0].executor;
    size_t launches = step->code.instruction_count;
    if (trainer->room != SIZE_MAX) /* earlier rounds' kernels would add up, past a memory limit */
        op_timer_dismiss(self);
    visit one = {self, step, calloc(launches, sizeof(op_wish *)),
                 calloc(launches, sizeof(kernel *)), calloc(launches, sizeof(double))};
    autotune_status status = one.wishes && one.kernels && one.ms
                                 ? invite_all(&one, seconds, wishes, count)
                                 : OUT_OF_MEMORY("the ops' times");
    if (status == AUTOTUNE_OK)
        status = time_step(&one, trainer, batch);
    for (size_t i = 0; i < count && status == AUTOTUNE_OK; i++)
        audit_record(&one, &wishes[i]);
    free((void *)one.wishes);
    free((void *)one.kernels);
    free(one.ms);
    return status;
}

void op_timer_dismiss(op_timer *self) {
    while (self->guests) {
        guest *newest = self->guests;
        self->guests = newest->older;
        kernel_close(&newest->kernel);
        free(newest);
    }
}

void op_timer_close(op_timer *self) {
    op_timer_dismiss(self);
    json_decref(self->records);
}
