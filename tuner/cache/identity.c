#include "tuner/cache/identity.h"

#include "base/array.h"

#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static bool hash_build_id(const struct dl_phdr_info *object, const ElfW(Phdr) * notes, hash *sum) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers */
    const char *start = (const char *)(object->dlpi_addr + notes->p_vaddr);
    size_t align = notes->p_align == 8 ? 8 : 4;
    ElfW(Nhdr) note;
    for (size_t at = 0; at + sizeof note <= notes->p_memsz;) {
        memcpy(&note, start + at, sizeof note);
        size_t contents = round_up(at + sizeof note + note.n_namesz, align);
        if (note.n_type == NT_GNU_BUILD_ID && contents + note.n_descsz <= notes->p_memsz) {
            hash_bytes(sum, start + contents, note.n_descsz);
            return true;
        }
        at = round_up(contents + note.n_descsz, align);
    }
    return false;
}

static void hash_object(const struct dl_phdr_info *object, hash *sum) {
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_NOTE &&
            hash_build_id(object, &object->dlpi_phdr[i], sum))
            return;
    struct stat file;
    if (stat(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", &file) == 0) {
        hash_number(sum, (uint64_t)file.st_size);
        hash_number(sum, (uint64_t)file.st_mtim.tv_sec);
        hash_number(sum, (uint64_t)file.st_mtim.tv_nsec);
    }
}

/* A sum, since threads may load libraries in any order. */
static int visit_object(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    hash one = {0};
    if (strstr(object->dlpi_name, "linux-vdso") == NULL) /* that one is the kernel's */
        hash_object(object, &one);
    *(uint64_t *)context += one.low;
    return 0;
}

static uint64_t hash_command_line(void) {
    char words[4096];
    hash sum = {0};
    FILE *file = fopen("/proc/self/cmdline", "re");
    for (size_t size = 0; file && (size = fread(words, 1, sizeof words, file)) > 0;)
        hash_bytes(&sum, words, size);
    if (file)
        fclose(file);
    return sum.low;
}

void identity_of_process(char text[HASH_TEXT_SIZE]) {
    hash both = {.low = hash_command_line()};
    dl_iterate_phdr(visit_object, &both.high);
    hash_format(&both, text);
}
