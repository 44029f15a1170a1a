/* Input past a limit is refused by name, by a program that has little memory and time. */
#include "base/array.h"
#include "tests/support/plant.h"

#include <string.h>
#include <unistd.h>
#include <zlib.h>

TestSuite(limits, SANDBOXED);

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define RESERVES_TERABYTES
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(RESERVES_TERABYTES)
#define MEMORY_CAP ""
#else
#define MEMORY_CAP "--data=200000000 "
#endif

#define IMPORT "autotune-db import in"
#define SPEC "autotune kernel in --dry-run"
#define LOAD "autotune train mlp --load "

static void expect_refused(const char *command, const char *words) {
    char line[512];
    snprintf(line, sizeof line, "/usr/bin/env prlimit --cpu=30 " MEMORY_CAP BUILD_DIR "/bin/%s",
             command);
    EXPECT_CONTAINS(run(line, 1).err, words);
}

/* Gzip's members may follow one another, so one MiB is packed for all. */
static void write_packed(const char *path, const char *start, const char *piece, size_t mib) {
    size_t size = 0;
    gzFile packed = gzopen("member", "wb");
    for (size_t i = 0; i < divide_up(1 << 20, strlen(piece)); i++)
        gzputs(packed, piece);
    gzclose(packed);
    const char *member = read_file("member", &size);
    packed = gzopen(path, "wb");
    gzputs(packed, start);
    gzclose(packed);
    FILE *file = fopen(path, "ae");
    cr_assert(file);
    for (size_t i = 0; i < mib; i++)
        fwrite(member, 1, size, file);
    fclose(file);
}

static void write_header(const char *piece, size_t count) {
    uint64_t size = strlen("{\"a\":") + count * strlen(piece);
    FILE *file = fopen("in", "we");
    cr_assert(file);
    fwrite(&size, sizeof size, 1, file);
    fputs("{\"a\":", file);
    for (size_t i = 0; i < count; i++)
        fputs(piece, file);
    fclose(file);
}

Test(limits, of_size) {
    write_text("in", "{\"results\": [");
    cr_assert_eq(truncate("in", 1 << 30), 0);
    expect_refused(IMPORT, "in: a JSON or CSV file must be smaller than 1024 MiB");
    expect_refused(SPEC, "in: a JSON file must be smaller than 256 MiB");
    write_file("in", "\x01\xE1\xF5\x05\0\0\0\0{}", 10);
    expect_refused(LOAD "in", "its header has 100000001 bytes; the limit is 100000000");
}

Test(limits, of_size_once_unpacked) {
    write_packed("in", "[", "                ", 1 << 16);
    expect_refused(SPEC, "smaller than 256 MiB, unpacked");
    expect_refused("autotune gemm in", "smaller than 256 MiB, unpacked");
    expect_refused("autotune train gpt-tiny --data in", "smaller than 256 MiB, unpacked");
    expect_refused(IMPORT, "smaller than 1024 MiB, unpacked");
}

Test(limits, of_nesting) {
    write_packed("in", "{\"tune_params_keys\": ", "[", 1);
    expect_refused(IMPORT, "in: its JSON nests deeper than the limit of 200");
    expect_refused(SPEC, "in: its JSON nests deeper than the limit of 200");
    write_header("[", 200);
    expect_refused(LOAD "in", "in: its JSON nests deeper than the limit of 200");
    write_packed("in", "{\"results\": \"\\\"", "[", 1);
    expect_refused(IMPORT, "cut short"); /* brackets in a string do not count */
}

Test(limits, of_count) {
    write_packed("in", "{\"results\": [", "[],", 72);
    expect_refused(IMPORT, "in: its JSON has more values than the limit of 50000000");
    write_packed("in.index.json", "{\"weight_map\": [", "{},", 4);
    expect_refused(LOAD "in.index.json", "more values than the limit of 2000000");
    cr_assert_eq(rename("in.index.json", "in"), 0);
    expect_refused(SPEC, "more values than the limit of 2000000");
    write_header("[],", 1000001);
    expect_refused(LOAD "in", "more values than the limit of 2000000");
    json_t *spec = keep_json(json_pack("{s{} s{ss ss ss s[]}}", "ConfigurationSpace",
                                       "KernelSpecification", "Language", "C", "KernelName", "f",
                                       "KernelFile", "f.c", "CompilerOptions"));
    json_t *options =
        json_object_get(json_object_get(spec, "KernelSpecification"), "CompilerOptions");
    for (size_t i = 0; i <= 4096; i++)
        json_array_append_new(options, json_string("-g"));
    cr_assert_eq(json_dump_file(spec, "in", 0), 0);
    expect_refused(SPEC, "CompilerOptions has more than 4096 items");
    write_packed("in", "Validator,A,1\n", "a\n", 4);
    expect_refused(IMPORT, "in: a CSV file may have at most 2000000 lines");
    write_packed("in", "a,time_ms\n", "\n\n\n\n\n\n\n\n", 20);
    expect_refused("autotune replay in", "in: a CSV file may have at most 20000000 lines");
    write_packed("in", "a,time_ms\n", "1,", 1);
    expect_refused("autotune replay in", "in: line 2: a row may have at most 65536 cells");
}
