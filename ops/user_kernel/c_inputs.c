#include "ops/user_kernel/c_inputs.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/text_file.h"
#include "ops/user_kernel/c_compiler.h"
#include "ops/user_kernel/inputs.h"
#include "ops/user_kernel/subprocess.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where a program ran, and what it may have named that is ours. */
typedef struct listing {
    json_t *inputs;
    const char *folder;
    const workroom *room;
} listing;

static listing of_compiler(const build_order *order, const workroom *room) {
    return (listing){order->inputs, order->source->spec->folder, room};
}

/* Words that name no file, such as a rule's target, come to nothing. */
static autotune_status add(listing to, const char *name, size_t length) {
    return text_starts_with(name, to.room->folder) ? AUTOTUNE_OK
                                                   : inputs_add(to.inputs, to.folder, name, length);
}

/* Names part at white space, and make's escapes stand for a space, '#' or '$' within one. */
static autotune_status add_words(listing to, const char *text) {
    char name[PATH_MAX];
    while (*(text += strspn(text, " \t\r\n"))) {
        size_t length = 0;
        for (; *text && !strchr(" \t\r\n", *text); text++) {
            text += (text[0] == '\\' && (text[1] == ' ' || text[1] == '#')) ||
                    (text[0] == '$' && text[1] == '$');
            name[length] = *text;
            length += length + 1 < sizeof name;
        }
        name[length] = '\0';
        TRY(add(to, name, length));
    }
    return AUTOTUNE_OK;
}

/* A name a line, with no escapes. Of ldd's "NAME => PATH (ADDRESS)" it takes the path. */
static autotune_status add_lines(listing to, char *text) {
    for (char *line = NULL; (line = strsep(&text, "\n"));) {
        line = strstr(line, " => ") ? strstr(line, " => ") + strlen(" => ") : text_trim(line);
        const char *end = strstr(line, " (0x") ? strstr(line, " (0x") : strstr(line, " \\");
        TRY(add(to, line, end ? (size_t)(end - line) : strlen(line)));
    }
    return AUTOTUNE_OK;
}

/* GNU ld escapes nothing in its rule, so it is read both ways. */
autotune_status c_inputs_read_rule(const build_order *order, const workroom *room) {
    char *text = NULL;
    if (access(room->rule, F_OK) != 0)
        return AUTOTUNE_OK;
    TRY(text_file_read(room->rule, "dependency", TEXT_FILE_USUAL_MIB, &text));
    autotune_status status = add_words(of_compiler(order, room), text);
    if (status == AUTOTUNE_OK)
        status = add_lines(of_compiler(order, room), text);
    free(text);
    return status;
}

/* The source comes last, since each one that the options name writes the rule anew. */
autotune_status c_inputs_list_headers(const build_order *order) {
    workroom room;
    char *log = NULL;
    TRY(workroom_open(&room));
    const char *const ours[] = {"-w", "-M", "-MF", room.rule, room.source, NULL};
    autotune_status status = workroom_write(room.source, order->text, strlen(order->text));
    if (status == AUTOTUNE_OK)
        status = c_compiler_run(order, (const char *[]){NULL}, ours, &log);
    if (status == AUTOTUNE_OK)
        status = c_inputs_read_rule(order, &room);
    free(log);
    workroom_close(&room);
    return status;
}

/* -v lists each on a line of its own, after a space. */
static autotune_status list_folders(const build_order *order, const char *log, json_t *folders) {
    char path[PATH_MAX];
    for (const char *at = log; (at = strstr(at, "\n ")); at++)
        if (S_ISDIR(
                inputs_resolve(order->source->spec->folder, at + 2, strcspn(at + 2, "\n"), path)) &&
            json_array_append_new(folders, json_string_nocheck(path)) != 0)
            return OUT_OF_MEMORY("the compiler's folders");
    return AUTOTUNE_OK;
}

/* Links a source with nothing in it, which takes a moment, and opens the same libraries. */
static autotune_status link_nothing(const build_order *order, const workroom *room,
                                    const char *asking, json_t *folders) {
    const char *const before[] = {"-v",       "-o",   room->object,         room->source,
                                  "-Xlinker", asking, "-Wl,--no-as-needed", NULL};
    char *log = NULL;
    autotune_status status =
        c_compiler_run(order, before, (const char *[]){"-lm", "-w", NULL}, &log);
    if (status == AUTOTUNE_OK)
        status = list_folders(order, log, folders);
    if (status == AUTOTUNE_OK)
        status = add_lines(of_compiler(order, room), log);
    free(log);
    return status;
}

/* The loader may take another copy than the linker did, and a library may need further ones. A
 * system without ldd leaves us with the linker's word. */
static autotune_status add_loaded(const build_order *order, const workroom *room) {
    char *log = NULL;
    autotune_status status = subprocess_run((const char *[]){"ldd", room->object, NULL}, NULL,
                                            order->timeout_seconds, &log);
    status =
        status == AUTOTUNE_OK ? add_lines((listing){order->inputs, ".", room}, log) : AUTOTUNE_OK;
    free(log);
    return status;
}

static autotune_status survey(const build_order *order, const workroom *room, json_t *folders) {
    static const char nothing[] = "extern int autotune_nothing;\n";
    char asking[PATH_MAX + 32];
    snprintf(asking, sizeof asking, "--dependency-file=%s", room->rule);
    TRY(workroom_write(room->source, nothing, strlen(nothing)));
    if (link_nothing(order, room, asking, folders) != AUTOTUNE_OK)
        TRY(link_nothing(order, room, "--trace", folders)); /* before binutils 2.35 */
    TRY(c_inputs_read_rule(order, room));
    return add_loaded(order, room);
}

autotune_status c_inputs_survey(const build_order *order, json_t *folders) {
    workroom room;
    TRY(workroom_open(&room));
    autotune_status status = survey(order, &room, folders);
    workroom_close(&room);
    return status;
}
