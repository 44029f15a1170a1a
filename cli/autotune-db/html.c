#include "cli/autotune-db/html.h"

#include <math.h>
#include <string.h>

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2330;--soft:#5b6575;--line:#dde1e8;--paper:#fff;"
    "--tint:#f3f5f9;--mark:#3568c4;--win:#0b7a55;--bad:#b93a2c}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e8ef;--soft:#9aa4b4;--line:#333b49;"
    "--paper:#14181f;--tint:#1d232d;--mark:#7aa5f2;--win:#4cc79b;--bad:#f08878}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:62rem;margin:0 auto;padding:1rem 1.25rem 3rem}\n"
    "h1{font-size:1.5rem}h2{font-size:1.25rem;margin-bottom:.2rem}"
    "h3{font-size:1.05rem;margin:1.8rem 0 .2rem}a{color:var(--mark)}\n"
    "section{border-top:2px solid var(--line);margin-top:2rem}\n"
    "h2,p,.text{overflow-wrap:anywhere;unicode-bidi:isolate}\n"
    "p{margin:.2rem 0 .6rem;color:var(--soft)}p.warning,td.warning{color:var(--bad)}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:.6rem;margin:.8rem 0}\n"
    ".figures div{flex:1 1 10rem;background:var(--tint);border-radius:6px;padding:.6rem .8rem;"
    "color:var(--soft);font-size:.85rem}\n"
    ".figures b{display:block;font-size:1.4rem;color:var(--ink)}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:.9rem}\n"
    "th{text-align:left;color:var(--soft);font-weight:600;white-space:nowrap}\n"
    "th,td{padding:.25rem .5rem;border-bottom:1px solid var(--line)}td.text{min-width:7rem}\n"
    "td.prose{width:30%;min-width:10rem}\n"
    ".number{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}\n"
    "code{font:.82rem ui-monospace,monospace;background:var(--tint);padding:0 .25rem;"
    "border-radius:3px;unicode-bidi:isolate}\n"
    "td.plot{width:38%;min-width:12rem}td.plot svg{display:block;width:100%;height:18px}\n"
    "svg.progress{display:block;width:100%;min-width:34rem}\n"
    "svg{fill:var(--mark);overflow:visible}svg text{fill:var(--soft);font-size:12px}\n"
    ".grid{stroke:var(--line)}.zero{stroke:var(--soft);stroke-dasharray:3 3}\n"
    ".range{stroke:var(--mark);stroke-width:2}.trial{opacity:.55}.winner{fill:var(--win)}\n"
    ".best{fill:none;stroke:var(--win);stroke-width:2}.rejected{stroke:var(--bad);stroke-width:2}\n"
    "tr.winner td{font-weight:600}tr td[rowspan]{font-weight:400;vertical-align:top}\n";

void html_begin_page(FILE *out) {
    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" "
            "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>autotune report</title>\n<style>\n%s</style>\n</head>\n<body>\n"
            "<h1>autotune report</h1>\n",
            style);
}

void html_end_page(FILE *out) {
    fputs("</body>\n</html>\n", out);
}

/* Control characters go too, since the page may be written to a terminal. */
void html_text(FILE *out, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool c1 = at[0] == 0xC2 && (at[1] & 0xE0) == 0x80;
        if (strchr("<>&\"'", *at))
            fprintf(out, "&#%d;", *at);
        else
            fputc(c1 || *at < ' ' || *at == 0x7F ? '?' : *at, out);
        at += c1;
    }
}

void html_element(FILE *out, const char *tag, const char *text) {
    fprintf(out, "<%s>", tag);
    html_text(out, text);
    fprintf(out, "</%.*s>", (int)strcspn(tag, " "), tag);
}

void html_begin_table(FILE *out, const char *headings) {
    fputs("<div class=\"scroll\"><table>\n<tr>", out);
    for (const char *at = headings;; at++) {
        bool number = *at == '>';
        at += number;
        int length = (int)strcspn(at, "|");
        fprintf(out, "<th%s>%.*s</th>", number ? " class=\"number\"" : "", length, at);
        at += length;
        if (!*at)
            break;
    }
    fputs("</tr>\n", out);
}

void html_end_table(FILE *out) {
    fputs("</table></div>\n", out);
}

/* A knob that the baseline lacks counts as unchanged while it has its first value. */
void html_changes(FILE *out, const json_t *entry, const json_t *config) {
    const json_t *knobs = json_object_get(json_object_get(entry, "space"), "knobs");
    bool any = false;
    for (size_t k = 0; k < json_array_size(knobs); k++) {
        const json_t *knob = json_array_get(knobs, k);
        const char *name = json_text_at(knob, "name");
        const json_t *value = json_object_get(config, name);
        const json_t *usual = json_object_get(json_object_get(entry, "baseline"), name);
        if (!value ||
            json_equal(value, usual ? usual : json_array_get(json_object_get(knob, "values"), 0)))
            continue;
        fputs(any ? " <code>" : "<code>", out);
        html_text(out, name);
        fputc('=', out);
        html_text(out, json_text_at(config, name));
        fputs("</code>", out);
        any = true;
    }
    fputs(any ? "" : "the baseline", out);
}

void axis_include(axis *self, double value) {
    if (value > 0) {
        self->low = self->low > 0 ? fmin(self->low, value) : value;
        self->high = fmax(self->high, value);
    }
}

double axis_percent(axis self, double value) {
    if (self.high <= self.low || value <= 0)
        return 50;
    return 4 + 92 * (log(value) - log(self.low)) / (log(self.high) - log(self.low));
}

double round_step(double least) {
    double power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

size_t axis_ticks(axis self, double ticks[MOST_TICKS]) {
    size_t count = 0;
    if (self.high <= self.low) {
        ticks[0] = self.low;
        return self.low > 0;
    }
    bool narrow = self.high < 8 * self.low;
    double step = round_step((self.high - self.low) / 6);
    double ratio = fmax(1.5, pow(self.high / self.low, 1.0 / MOST_TICKS));
    double tick = narrow ? step * ceil(self.low / step) : round_step(self.low);
    while (tick <= self.high && count < MOST_TICKS) {
        ticks[count++] = tick;
        tick = narrow ? tick + step : round_step(ratio * tick);
    }
    return count;
}
