#include "device/cuda/library.h"

#include "base/array.h"
#include "base/text.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IN_TOOLKIT "{lib64,lib,extras/CUPTI/lib64,targets/*/lib}"
#define IN_PACKAGES "nvidia/*/lib"
#define IN_PYTHON "{,local/}{lib,lib64}/python3*/{site,dist}-packages/" IN_PACKAGES

/* In order. A variable may hold several folders, with colons between. */
static const struct {
    const char *variable, *pattern;
} places[] = {
    {"CUDA_HOME", IN_TOOLKIT},
    {"CUDA_PATH", IN_TOOLKIT},
    {"PYTHONPATH", IN_PACKAGES},
    {"VIRTUAL_ENV", IN_PYTHON},
    {"CONDA_PREFIX", "{lib," IN_PYTHON "}"},
    {NULL, "usr/local/cuda{,-*}/" IN_TOOLKIT},
    {"HOME", ".local/" IN_PYTHON},
    {"PATH", "../" IN_PYTHON},
};

static void *open_file(const char *path) {
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void *open_under(const char *root, size_t length, const char *pattern, const char *soname) {
    char wanted[2 * PATH_MAX] = "";
    size_t end = 0;
    for (size_t i = 0; i < length && end < PATH_MAX; i++) { /* the root is a name, not a pattern */
        if (strchr("\\*?[{},", root[i]))
            wanted[end++] = '\\';
        wanted[end++] = root[i];
    }
    text_append(wanted, sizeof wanted, "/%s/%s", pattern, soname);
    glob_t found = {0};
    void *handle = NULL;
    if (glob(wanted, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !handle; i++)
            handle = open_file(found.gl_pathv[i]);
    globfree(&found);
    return handle;
}

static void *open_from_places(const char *soname) {
    void *handle = NULL;
    for (size_t i = 0; i < COUNT_OF(places) && !handle; i++) {
        const char *roots = places[i].variable ? secure_getenv(places[i].variable) : "/";
        while (roots && *roots && !handle) {
            size_t length = strcspn(roots, ":");
            if (*roots == '/') /* code is never loaded relative to the working folder */
                handle = open_under(roots, length, places[i].pattern, soname);
            roots += length + (roots[length] == ':');
        }
    }
    return handle;
}

static autotune_status bind_symbols(nvidia_library *self, void *handle) {
    struct link_map *loaded = NULL;
    char resolved[PATH_MAX];
    if (dlinfo(handle, RTLD_DI_LINKMAP, (void *)&loaded) == 0 && realpath(loaded->l_name, resolved))
        snprintf(self->path, sizeof self->path, "%s", resolved);
    for (const nvidia_symbol *each = self->symbols; each->name; each++) {
        void *address = dlsym(handle, each->name);
        if (!address)
            return FAIL(AUTOTUNE_ERROR_DEVICE, "%s is too old: it lacks %s", self->path,
                        each->name);
        memcpy(each->slot, (void *)&address, sizeof address);
    }
    return AUTOTUNE_OK;
}

static autotune_status find_and_bind(nvidia_library *self) {
    void *handle = open_file(self->soname); /* the loader prefers a copy that it has loaded */
    if (handle)
        return bind_symbols(self, handle);
    char why[256];
    snprintf(why, sizeof why, "%s", dlerror());
    handle = open_from_places(self->soname);
    return handle ? bind_symbols(self, handle)
                  : FAIL(AUTOTUNE_ERROR_DEVICE, "%s; %s", why, self->remedy);
}

autotune_status nvidia_load(nvidia_library *self) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!self->tried)
        error_keep(&self->outcome, find_and_bind(self));
    self->tried = true;
    pthread_mutex_unlock(&lock);
    return error_raise(&self->outcome);
}

static int has_like_name(struct dl_phdr_info *loaded, size_t size, void *soname) {
    (void)size;
    const char *slash = strrchr(loaded->dlpi_name, '/');
    return strncmp(slash ? slash + 1 : loaded->dlpi_name, soname, strcspn(soname, ".")) == 0;
}

/* A cache hit asks for every buffer, and dlopen() would search the disk each time. */
bool nvidia_is_resident(const char *soname) {
    if (!dl_iterate_phdr(has_like_name, (void *)soname))
        return false;
    void *handle = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    if (handle)
        dlclose(handle);
    return handle != NULL;
}

void nvidia_load_beside(const nvidia_library *self, const char *soname) {
    const char *slash = strrchr(self->path, '/');
    if (slash && !nvidia_is_resident(soname))
        open_under(self->path, (size_t)(slash - self->path), ".", soname);
}
