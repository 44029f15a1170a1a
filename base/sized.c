#include "base/sized.h"

#include "base/array.h"
#include "base/error.h"

#include <string.h>

enum { LARGEST_STRUCT = 4096 };

autotune_status sized_read(void *ours, size_t our_size, const void *theirs, const char *name) {
    memset(ours, 0, our_size);
    if (!theirs)
        return AUTOTUNE_OK;
    size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof their_size || their_size > LARGEST_STRUCT)
        return INVALID("%s.size is %zu; set it to sizeof(%s)", name, their_size, name);
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return INVALID("%s sets a field that autotune %s does not have", name,
                           autotune_version());
    memcpy(ours, theirs, size_min(our_size, their_size));
    memcpy(ours, &our_size, sizeof our_size);
    return AUTOTUNE_OK;
}
