/* notes.h - what a process was trying when it died, for the next one to read.
 *
 * Notes are lines of JSON, appended to a file beside the cache and to the supervisor's notebook.
 * Unlike the cache, they can be written from a signal handler. A line starts with a subject (the
 * search, the process and the configuration) and ends with one of these events. */
#ifndef TUNER_NOTES_H
#define TUNER_NOTES_H

#include "base/json.h"

#include <stdbool.h>

#define NOTE_EVENT(name) "\"event\":\"" name "\"}\n"
#define NOTE_DEATH(status, reason) "\"reason\":\"" reason "\"," NOTE_EVENT(status)

#define NOTE_BEGAN NOTE_EVENT("began")       /* it runs, and has not passed its check */
#define NOTE_CLEARED NOTE_EVENT("cleared")   /* its check is over */
#define NOTE_SURVIVED NOTE_EVENT("survived") /* the death that was noted did not happen */
#define NOTE_STUCK NOTE_EVENT("stuck")       /* the process asks to be restarted */
#define NOTE_FINISHED NOTE_EVENT("finished") /* the search is over: forget it */
#define NOTE_ENOUGH "{" NOTE_EVENT("enough") /* the supervisor will not restart again */

#define NOTES_START "\n{\"search\":"

/* Free it with free(). NULL without memory. `config` may be NULL. */
char *notes_subject(const char *search_id, const json_t *config);

/* Safe in a signal handler. A negative `file` is ignored. */
void notes_write(int file, const char *subject, const char *event);

/* The notes from an offset on, as an array. A line that a death cut short is left out. */
json_t *notes_read(int file, size_t offset);
json_t *notes_parse(const char *text, size_t size);

bool notes_mention(const json_t *notes, const char *event);

/* Adds to an object the configurations that a search, or with NULL any search, died in. Each has
 * `config`, `search` and `pid`; and either `status` and `reason`, or `unexplained`, a count. */
void notes_add_deaths(json_t *deaths, const json_t *notes, const char *search_id);

/* Keeps the worse account of each configuration. */
void notes_merge_deaths(json_t *deaths, json_t *more);

#endif
