/* descendants.c - what a dead command left running. The supervisor is a subreaper, so each orphan
 * becomes its child, and so do that one's children in turn. */
#include "tuner/guard/descendants.h"

#include "base/text.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NAP_MS = 10,
    KILLING_MS = 60000 /* a process can be stuck in a driver, beyond any signal */
};

/* The line is "PID (NAME) STATE PARENT ...", and the name may hold anything. */
static pid_t parent_of(const char *process) {
    char path[300];
    char line[512];
    snprintf(path, sizeof path, "/proc/%s/stat", process);
    const char *end = text_read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

static void signal_children(int number) {
    DIR *processes = opendir("/proc");
    for (struct dirent *each; processes && (each = readdir(processes));) {
        pid_t process = (pid_t)strtol(each->d_name, NULL, 10);
        if (process > 0 && parent_of(each->d_name) == getpid())
            kill(process, number);
    }
    if (processes)
        closedir(processes);
}

static bool has_living_children(void) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return reaped == 0;
}

void descendants_end(int signal_number, int grace_ms) {
    for (int waited = 0; waited < grace_ms + KILLING_MS && has_living_children();
         waited += NAP_MS) {
        if (waited == 0 || waited >= grace_ms)
            signal_children(waited < grace_ms ? signal_number : SIGKILL);
        poll(NULL, 0, NAP_MS);
    }
}
