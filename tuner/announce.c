/* announce.c - what a search says on stderr when it has an answer. */
#include "tuner/search.h"

#include "base/text.h"

#include <string.h>

/* A wrong or crashing candidate is a bug that its author wants to hear of, though it cost nothing.
 */
static void announce_rejections(const search *self, const json_t *entry) {
    size_t counts[TRIAL_STATUSES] = {0};
    char list[128] = "";
    for (size_t i = 0; i < self->trial_count; i++)
        counts[self->trials[i].status] += trial_is_rejected(&self->trials[i]);
    for (size_t status = 0; status < TRIAL_STATUSES; status++)
        if (counts[status])
            text_append(list, sizeof list, "%s%zu %s", *list ? ", " : "", counts[status],
                        trial_status_names[status]);
    if (!*list)
        return;
    if (json_number_at(entry, "id") > 0)
        text_append(list, sizeof list, "; 'autotune-db trials %.0f' says why",
                    json_number_at(entry, "id"));
    log_line(search_log_level(self), "%s: rejected trials: %s", self->run.work.signature, list);
}

void search_announce(const search *self, const json_t *entry, const char *how) {
    enum { FITS_A_LINE = 80 };
    const char *signature = self->run.work.signature;
    char config[2 * FITS_A_LINE];
    json_format_pairs(json_object_get(entry, "config"), config, sizeof config);
    bool shown = strlen(config) <= FITS_A_LINE;
    announce_rejections(self, entry);
    log_line(search_log_level(self), "%s: %.2fx %s%s%s", signature,
             json_number_at(entry, "speedup"), how, shown ? ": " : "", shown ? config : "");
    if (!json_is_true(json_object_get(entry, "complete")))
        log_line(search_log_level(self), "%s: a budget above %.3g s may find more", signature,
                 json_number_at(entry, "budget_s"));
    if (*json_text_at(entry, "check_note"))
        LOG_WARNING("%s: the check was weak: %s", signature, json_text_at(entry, "check_note"));
}
