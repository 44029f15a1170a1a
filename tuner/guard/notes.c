#include "tuner/guard/notes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_BYTES = 64 << 20 };

/* It starts on a new line, whatever became of the one before. */
char *notes_subject(const char *search_id, const json_t *config) {
    char *values = config ? json_to_text(config, JSON_COMPACT) : strdup("null");
    char *subject = NULL;
    if (values && asprintf(&subject, NOTES_START "\"%s\",\"pid\":%d,\"config\":%s,", search_id,
                           (int)getpid(), values) < 0)
        subject = NULL;
    free(values);
    return subject;
}

void notes_write(int file, const char *subject, const char *event) {
    if (file < 0 || !subject)
        return;
    struct iovec parts[] = {{(void *)subject, strlen(subject)}, {(void *)event, strlen(event)}};
    ssize_t written = writev(file, parts, 2);
    (void)written; /* a note that is lost costs one more death, and nothing could be done here */
}

json_t *notes_parse(const char *text, size_t size) {
    json_t *notes = json_array();
    for (size_t start = 0; start < size;) {
        const char *end = memchr(text + start, '\n', size - start);
        size_t length = end ? (size_t)(end - text) - start : size - start;
        json_t *note = length ? json_loadb(text + start, length, 0, NULL) : NULL;
        if (note)
            json_array_append_new(notes, note);
        start += length + 1;
    }
    return notes;
}

json_t *notes_read(int file, size_t offset) {
    struct stat found;
    if (file < 0 || fstat(file, &found) != 0 || (size_t)found.st_size <= offset)
        return NULL;
    size_t size = (size_t)found.st_size - offset;
    if (size > MOST_BYTES) { /* the latest matter most */
        offset += size - MOST_BYTES;
        size = MOST_BYTES;
    }
    char *text = malloc(size);
    ssize_t got = text ? pread(file, text, size, (off_t)offset) : 0;
    json_t *notes = got > 0 ? notes_parse(text, (size_t)got) : NULL;
    free(text);
    return notes;
}

static bool is_event(const json_t *note, const char *event) {
    return strcmp(json_text_at(note, "event"), event) == 0;
}

bool notes_mention(const json_t *notes, const char *event) {
    for (size_t i = 0; i < json_array_size(notes); i++)
        if (is_event(json_array_get(notes, i), event))
            return true;
    return false;
}

static void forget_search(json_t *deaths, const char *search_id) {
    const char *name = NULL;
    json_t *death = NULL;
    void *next = NULL;
    json_object_foreach_safe(deaths, next, name, death) {
        if (strcmp(json_text_at(death, "search"), search_id) == 0)
            json_object_del(deaths, name);
    }
}

static void take_note(json_t *death, const json_t *note) {
    json_int_t open = json_integer_value(json_object_get(death, "unexplained"));
    json_object_set(death, "pid", json_object_get(note, "pid"));
    if (is_event(note, "began") || is_event(note, "cleared")) {
        json_object_set_new(death, "unexplained",
                            json_integer(is_event(note, "began") ? open + 1 : 0));
    } else if (is_event(note, "survived")) {
        json_object_del(death, "status");
    } else if (is_event(note, "crashed") || is_event(note, "timeout")) {
        json_object_set(death, "status", json_object_get(note, "event"));
        json_object_set(death, "reason", json_object_get(note, "reason"));
    }
}

static bool is_death(const json_t *death) {
    return json_object_get(death, "status") || json_number_at(death, "unexplained") > 0;
}

static void follow(json_t *deaths, const json_t *note) {
    json_t *about = json_pack("{sO sO}", "search", json_object_get(note, "search"), "config",
                              json_object_get(note, "config"));
    char *name = json_to_text(about, JSON_COMPACT);
    if (name && !json_object_get(deaths, name))
        json_object_set(deaths, name, about);
    json_t *death = name ? json_object_get(deaths, name) : NULL;
    if (death)
        take_note(death, note);
    if (death && !is_death(death))
        json_object_del(deaths, name);
    free(name);
    json_decref(about);
}

void notes_add_deaths(json_t *deaths, const json_t *notes, const char *search_id) {
    json_t *found = json_object();
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        const char *about = json_text_at(note, "search");
        if (search_id && strcmp(about, search_id) != 0)
            continue;
        if (is_event(note, "finished"))
            forget_search(found, about);
        else
            follow(found, note);
    }
    notes_merge_deaths(deaths, found);
    json_decref(found);
}

void notes_merge_deaths(json_t *deaths, json_t *more) {
    const char *name = NULL;
    json_t *death = NULL;
    json_object_foreach(more, name, death) {
        const json_t *known = json_object_get(deaths, name);
        if (!json_object_get(known, "status") &&
            (json_object_get(death, "status") ||
             json_number_at(death, "unexplained") > json_number_at(known, "unexplained")))
            json_object_set(deaths, name, death);
    }
}
