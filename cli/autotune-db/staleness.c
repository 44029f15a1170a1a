/* staleness.c - a validator's current version is this machine's, where that can be known. Where it
 * cannot, as for another machine's driver or a user's trainer, it is the newest entry's. */
#include "cli/autotune-db/staleness.h"

#include "base/error.h"
#include "base/text.h"
#include "kernels/backend.h"

#include <string.h>

enum { MOST_ORDINALS = 64 };

typedef struct knowledge {
    json_t *newest;  /* a key, to its newest finished entry */
    json_t *devices; /* the identity of a device here, to its `device` and `workload` versions */
    json_t *probed;  /* kinds of device */
} knowledge;

static autotune_status find_newest(const cache_view *cache, json_t *newest) {
    json_t *all = NULL;
    TRY(db_list_answers(cache->file, &all));
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < json_array_size(all) && status == AUTOTUNE_OK; i++) {
        json_t *entry = json_array_get(all, i);
        const char *key = json_text_at(entry, "key");
        const char *to_beat = json_text_at(json_object_get(newest, key), "created");
        if (strcmp(json_text_at(entry, "created"), to_beat) >= 0 &&
            json_object_set(newest, key, entry) != 0)
            status = OUT_OF_MEMORY("the entries");
    }
    json_decref(all);
    return status;
}

/* Opening a GPU takes a while, so it is done only for an entry that may be its own. */
static void probe(knowledge *self, const char *identity) {
    char kind[16];
    snprintf(kind, sizeof kind, "%.*s", (int)strcspn(identity, ":"), identity);
    if (json_object_get(self->devices, identity) || json_object_get(self->probed, kind))
        return;
    self->probed = json_put(self->probed, kind, json_true());
    bool present = true;
    for (int ordinal = 0; present && ordinal < MOST_ORDINALS; ordinal++) {
        char name[32];
        engine here;
        snprintf(name, sizeof name, "%s:%d", kind, ordinal);
        present = engine_open(&here, name, 0) == AUTOTUNE_OK;
        if (present)
            self->devices =
                json_put(self->devices, here.device.identity,
                         json_pack("{so so}", "device", json_from_text(here.device.versions),
                                   "workload", json_from_text(here.version)));
        present = present && here.backend->is_accelerator;
        engine_close(&here);
    }
}

/* Whether a workload's version is an engine's, which ends in the hash of our kernels. */
static bool is_built_in(const char *version) {
    static const char mark[] = ", kernels ";
    const char *at = strstr(version, mark);
    return at && !at[strlen(mark) + strspn(at + strlen(mark), "0123456789abcdef")];
}

/* A GPU's version is its driver's, and then those of the libraries that the process had loaded. */
static bool have_one_driver(const char *a, const char *b) {
    size_t length = strcspn(a, ",");
    return length == strcspn(b, ",") && strncmp(a, b, length) == 0;
}

static const char *newest_version(const knowledge *self, const json_t *entry, const char *name) {
    const json_t *newest = json_object_get(self->newest, json_text_at(entry, "key"));
    if (!newest || strcmp(json_text_at(newest, "created"), json_text_at(entry, "created")) < 0)
        newest = entry;
    return json_text_at(json_object_get(newest, "validators"), name);
}

static const char *current_version(const knowledge *self, const json_t *entry, const char *name) {
    if (strcmp(name, "autotune") == 0)
        return autotune_version();
    const char *stored = json_text_at(json_object_get(entry, "validators"), name);
    const json_t *here = json_object_get(self->devices, json_text_at(entry, "device"));
    const char *newest = newest_version(self, entry, name);
    if (!json_object_get(here, name))
        return newest;
    const char *ours = json_text_at(here, name);
    if (strcmp(name, "workload") == 0)
        return is_built_in(stored) ? ours : newest;
    if (!have_one_driver(stored, ours))
        return ours;
    /* A trainer may bring libraries of its own, so ours say nothing about them. */
    return have_one_driver(newest, ours) ? newest : stored;
}

static autotune_status mark(knowledge *self, json_t *entry) {
    probe(self, json_text_at(entry, "device"));
    json_t *validators = json_object_get(entry, "validators");
    json_t *stale = json_object();
    const char *name = NULL;
    json_t *stored = NULL;
    json_object_foreach(validators, name, stored) {
        const char *current = current_version(self, entry, name);
        if (!json_text_is(validators, name, current))
            stale = json_put(stale, name, json_string(current));
    }
    return json_object_set_new(entry, "stale", stale) == 0 && self->devices && self->probed
               ? AUTOTUNE_OK
               : OUT_OF_MEMORY("the entries");
}

autotune_status mark_stale(const cache_view *cache, json_t *entries) {
    if (json_array_size(entries) == 0)
        return AUTOTUNE_OK;
    knowledge known = {json_object(), json_object(), json_object()};
    autotune_status status = find_newest(cache, known.newest);
    for (size_t i = 0; i < json_array_size(entries) && status == AUTOTUNE_OK; i++)
        status = mark(&known, json_array_get(entries, i));
    json_decref(known.newest);
    json_decref(known.devices);
    json_decref(known.probed);
    return status;
}

bool is_stale(const json_t *entry) {
    return json_object_size(json_object_get(entry, "stale")) > 0;
}

const char *stale_names(const json_t *entry, char *text, size_t size) {
    const char *name = NULL;
    json_t *current = NULL;
    text[0] = '\0';
    json_object_foreach(json_object_get(entry, "stale"), name, current) {
        text_append(text, size, "%s%s", *text ? ", " : "", name);
    }
    return text;
}
