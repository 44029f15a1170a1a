/* sandbox.h - each test works in a folder of its own, with its own cache and environment. */
#ifndef TESTS_SANDBOX_H
#define TESTS_SANDBOX_H

#include "base/json.h"

#include <autotune.h>
#include <criterion/criterion.h>

#define CACHE_FILE "cache.db"
#define SANDBOXED .init = sandbox_enter, .fini = sandbox_leave

void sandbox_enter(void);
void sandbox_leave(void);

/* Both hand their argument back, and free it when the test ends. */
json_t *keep_json(json_t *value);
void *keep_memory(void *memory);

void write_file(const char *path, const void *data, size_t size);
/* With a NUL after it. `size` may be NULL. */
char *read_file(const char *path, size_t *size);

/* What the cache file holds: an empty array if there is no file. */
json_t *stored_entries(void);
json_t *stored_trials(const json_t *entry);
/* The first trial with this value of a knob. */
const json_t *trial_with(const json_t *trials, const char *knob, const char *value);
void run_sql(const char *path, const char *sql);

void expect_ok_at(autotune_status status, int line);
void expect_error_at(autotune_status status, autotune_status expected, const char *words, int line);
void expect_text_at(const char *text, const char *words, int line);
#define EXPECT_OK(call) expect_ok_at(call, __LINE__)
#define EXPECT_ERROR(call, status, words) expect_error_at(call, status, words, __LINE__)
#define EXPECT_INVALID(call, words) EXPECT_ERROR(call, AUTOTUNE_ERROR_INVALID, words)
#define EXPECT_CONTAINS(text, words) expect_text_at(text, words, __LINE__)

#endif
