/* two_threads.c - two searches at once, for ThreadSanitizer: first of different keys, then of one.
 * It exits with 0 if each found or shared an answer. */
#include <autotune.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct trainer {
    const autotune_space *space;
    const char *signature, *cache;
    float weights[64];
    int searched, failed;
} trainer;

static int apply(void *user, const autotune_config *config) {
    (void)user;
    return autotune_config_int(config, "a") == 3;
}

static int step(void *user) {
    trainer *self = user;
    for (size_t i = 0; i < 64; i++)
        self->weights[i] += 0.25F;
    return usleep(50);
}

static void buffers(void *user, autotune_buffers *list) {
    autotune_buffers_add(list, "weights", ((trainer *)user)->weights, 64, AUTOTUNE_F32,
                         AUTOTUNE_STATE);
}

static void *tune(void *user) {
    trainer *self = user;
    autotune_workload work = {sizeof work, self->signature, self->space, self, apply,
                              step,        buffers};
    autotune_options options = {sizeof options, 60, .db = self->cache, .mode = AUTOTUNE_MODE_AUTO};
    autotune_result *result = NULL;
    self->failed =
        autotune_search(&work, &options, &result) != AUTOTUNE_OK || self->weights[0] != 0;
    self->searched = strstr(autotune_result_json(result), "\"source\": \"search\"") != NULL;
    autotune_result_free(result);
    return NULL;
}

/* Returns how many of the two searched, or -1. */
static int race(trainer first, const char *second_signature) {
    trainer second = first;
    pthread_t thread;
    second.signature = second_signature;
    if (pthread_create(&thread, NULL, tune, &second) != 0)
        return -1;
    tune(&first);
    pthread_join(thread, NULL);
    return first.failed || second.failed ? -1 : first.searched + second.searched;
}

int main(void) {
    char cache[] = "/tmp/autotune-threads-XXXXXX";
    close(mkstemp(cache));
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "a", "0,1,2,3");
    autotune_space_require(space, "a != 2");
    int apart = race((trainer){space, "left", cache}, "right");
    int together = race((trainer){space, "same", cache}, "same");
    int uncached = race((trainer){space, "left", "/"}, "right");
    printf("searches: %d, %d and %d\n", apart, together, uncached);
    autotune_space_free(space);
    unlink(cache);
    return apart != 2 || together != 1 || uncached != 2;
}
