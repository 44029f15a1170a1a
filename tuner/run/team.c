#include "tuner/run/team.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/sized.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An exchange's slots. The purpose goes in twice, once negated, so that the maxima show whether all
 * ranks came for the same thing. */
enum { SECONDS, FAILED_RANK, PURPOSE, NEGATED_PURPOSE, PAYLOAD, SLOTS = PAYLOAD + 60 };
enum { BYTES_PER_SLOT = 4, BYTES_PER_EXCHANGE = (SLOTS - PAYLOAD) * BYTES_PER_SLOT };

typedef enum purpose { TO_MEET = 1, TO_COMPARE, TO_FIND_RANK, TO_SHARE, TO_CONCLUDE } purpose;

autotune_status team_open(team *self, const autotune_comm *comm) {
    autotune_comm given;
    *self = (team){.comm.ranks = 1, .origin = clock_seconds()};
    if (!comm)
        return AUTOTUNE_OK;
    TRY(sized_read(&given, sizeof given, comm, "autotune_comm"));
    if (given.rank < 0 || given.rank >= given.ranks)
        return INVALID("workload.comm: rank %d of %d does not exist", given.rank, given.ranks);
    if (!given.maximum)
        return INVALID("workload.comm.maximum is missing");
    self->comm = given;
    return AUTOTUNE_OK;
}

static bool is_alone(const team *self) {
    return self->comm.ranks == 1 || self->broken.status != AUTOTUNE_OK;
}

double team_clock(const team *self) {
    return is_alone(self) ? clock_seconds() - self->origin : self->agreed_seconds;
}

bool team_is_leader(const team *self) {
    return self->comm.rank == 0;
}

static bool reduce(team *self, double *slots) {
    int code = self->comm.maximum(self->comm.user, slots, SLOTS);
    if (code != 0)
        error_keep(&self->broken, FAIL(AUTOTUNE_ERROR_IO, "comm.maximum returned %d", code));
    return code == 0;
}

/* The sender's bytes as whole numbers; the other ranks give zeros. */
static void pack(double *slots, const char *bytes, size_t size) {
    uint32_t words[SLOTS - PAYLOAD] = {0};
    if (bytes)
        memcpy(words, bytes, size);
    for (size_t i = PAYLOAD; i < SLOTS; i++)
        slots[i] = words[i - PAYLOAD];
}

static void unpack(const double *slots, char *bytes, size_t size) {
    uint32_t words[SLOTS - PAYLOAD];
    for (size_t i = PAYLOAD; i < SLOTS; i++)
        words[i - PAYLOAD] = (uint32_t)slots[i];
    memcpy(bytes, words, size);
}

/* Every rank comes here from the same exchange, and learns what stopped the first that failed. */
static void break_up(team *self, int rank, autotune_status own) {
    kept_error cause = {0};
    error_keep(&cause, own);
    for (size_t done = 0; done < sizeof cause; done += BYTES_PER_EXCHANGE) {
        double slots[SLOTS] = {0};
        size_t size = size_min(BYTES_PER_EXCHANGE, sizeof cause - done);
        pack(slots, rank == self->comm.rank ? (char *)&cause + done : NULL, size);
        if (!reduce(self, slots))
            return;
        unpack(slots, (char *)&cause + done, size);
    }
    error_keep(&self->broken, FAIL(cause.status, "rank %d: %s", rank, cause.message));
}

/* False if the team is broken, now or before; the payload then means nothing. */
static bool exchange(team *self, purpose why, double *slots, autotune_status own) {
    if (is_alone(self))
        return false;
    slots[SECONDS] = clock_seconds() - self->origin;
    slots[FAILED_RANK] = own == AUTOTUNE_OK ? 0 : self->comm.ranks - self->comm.rank;
    slots[PURPOSE] = why;
    slots[NEGATED_PURPOSE] = -(double)why;
    if (!reduce(self, slots))
        return false;
    self->agreed_seconds = slots[SECONDS];
    if (slots[FAILED_RANK] > 0)
        break_up(self, self->comm.ranks - (int)slots[FAILED_RANK], own);
    else if (slots[PURPOSE] != -slots[NEGATED_PURPOSE])
        error_keep(&self->broken,
                   INVALID("the ranks fell out of step; each must list the same kinds of buffers, "
                           "and have the same constraints"));
    return !is_alone(self);
}

static double largest(team *self, purpose why, double value) {
    double slots[SLOTS] = {[PAYLOAD] = value};
    return exchange(self, why, slots, AUTOTUNE_OK) ? slots[PAYLOAD] : value;
}

double team_max(team *self, double value) {
    return largest(self, TO_COMPARE, value);
}

bool team_any(team *self, bool condition) {
    return team_first(self, condition) >= 0;
}

int team_first(team *self, bool condition) {
    int ranks = self->comm.ranks;
    double found = largest(self, TO_FIND_RANK, condition ? ranks - self->comm.rank : 0);
    return found > 0 ? ranks - (int)found : -1;
}

/* `bytes` may be NULL on a rank that has no room for them. */
static void share_bytes(team *self, int from, char *bytes, size_t total) {
    for (size_t done = 0; done < total; done += BYTES_PER_EXCHANGE) {
        double slots[SLOTS];
        size_t size = size_min(BYTES_PER_EXCHANGE, total - done);
        pack(slots, bytes && from == self->comm.rank ? bytes + done : NULL, size);
        autotune_status own = bytes ? AUTOTUNE_OK : OUT_OF_MEMORY("another rank's message");
        if (!exchange(self, TO_SHARE, slots, own) || !bytes)
            return;
        unpack(slots, bytes + done, size);
    }
}

bool team_any_because(team *self, bool condition) {
    int from = team_first(self, condition);
    if (from < 0 || is_alone(self))
        return from >= 0;
    char message[ERROR_MESSAGE_SIZE] = "";
    snprintf(message, sizeof message, "%s", autotune_last_error());
    share_bytes(self, from, message, sizeof message);
    autotune_set_error("rank %d: %s", from, message);
    return true;
}

autotune_status team_outcome(team *self, autotune_status status) {
    if (status != AUTOTUNE_OK && status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    bool was_whole = self->broken.status == AUTOTUNE_OK;
    bool failed = team_any_because(self, status != AUTOTUNE_OK);
    if (was_whole)
        TRY(error_raise(&self->broken));
    return failed ? AUTOTUNE_ERROR_WORKLOAD : AUTOTUNE_OK;
}

json_t *team_share(team *self, int from, json_t *value) {
    if (is_alone(self))
        return value;
    char *text = value && from == self->comm.rank ? json_to_text(value, JSON_COMPACT) : NULL;
    json_decref(value);
    size_t size = (size_t)team_max(self, text ? (double)strlen(text) : 0);
    if (size && !text)
        text = calloc(size, 1);
    share_bytes(self, from, text, size);
    json_t *shared = size && text ? json_loadb(text, size, 0, NULL) : NULL;
    free(text);
    if (!team_any(self, size && !shared))
        return shared;
    json_decref(shared); /* what one rank could not read, none may use */
    return NULL;
}

autotune_status team_require_same(team *self, hash sum, const char *what) {
    double own = (double)(sum.low >> 12);
    bool same = team_max(self, own) == -team_max(self, -own);
    TRY(error_raise(&self->broken));
    return same ? AUTOTUNE_OK : INVALID("the ranks differ in %s", what);
}

autotune_status team_meet(team *self) {
    largest(self, TO_MEET, 0);
    return error_raise(&self->broken);
}

autotune_status team_conclude(team *self, autotune_status status) {
    double slots[SLOTS] = {0};
    exchange(self, TO_CONCLUDE, slots, status);
    return self->broken.status != AUTOTUNE_OK ? error_raise(&self->broken) : status;
}
