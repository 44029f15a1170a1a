#include "tuner/cache/recall.h"

#include "base/hash.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *answers;

static const char *name_of(const char *path, const json_t *entry, char name[HASH_TEXT_SIZE]) {
    hash sum = {0};
    hash_text(&sum, path ? path : "");
    hash_text(&sum, json_text_at(entry, "key"));
    hash_format(&sum, name);
    return name;
}

json_t *recall_find(const char *path, const json_t *entry) {
    char name[HASH_TEXT_SIZE];
    pthread_mutex_lock(&lock);
    json_t *found = json_deep_copy(json_object_get(answers, name_of(path, entry, name)));
    pthread_mutex_unlock(&lock);
    if (json_equal(json_object_get(found, "validators"), json_object_get(entry, "validators")))
        return found;
    json_decref(found);
    return NULL;
}

void recall_keep(const char *path, const json_t *entry) {
    char name[HASH_TEXT_SIZE];
    pthread_mutex_lock(&lock);
    if (!answers)
        answers = json_object();
    json_object_set_new(answers, name_of(path, entry, name), json_deep_copy(entry));
    pthread_mutex_unlock(&lock);
}

void recall_forget(const char *path, const json_t *entry) {
    char name[HASH_TEXT_SIZE];
    pthread_mutex_lock(&lock);
    json_object_del(answers, name_of(path, entry, name));
    pthread_mutex_unlock(&lock);
}
