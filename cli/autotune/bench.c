/* bench.c - autotune bench */
#include "cli/cache.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/workbench.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "profiler/statistics.h"

enum { OWN_SECONDS, OWN_LABEL };

enum { BASELINE, ALL_ON, TUNED, CONTENDERS };
enum { FEWEST_ROUNDS = 4, WARM_UP = 2 };

typedef struct contest {
    autotune_trainer *trainers[CONTENDERS];
    series samples[CONTENDERS];
} contest;

static const char *all_on_pins(const workbench *bench, char *pins, size_t size) {
    const engine *on = &bench->engine;
    snprintf(pins, size, "compile=max-autotune,optimizer=fused%s%s",
             on->backend->refuses_precision(on, "bf16") ? "" : ",precision=bf16",
             bench->batches.model->input == INPUT_IMAGE ? ",layout=nhwc" : "");
    return pins;
}

/* Slow steps come in shorter blocks, so that the contenders still take turns every few seconds. */
static size_t block_length_for(double step_ms) {
    return step_ms > 100 ? 2 : LONGEST_BLOCK;
}

static autotune_status time_block(workbench *bench, autotune_trainer *trainer, series *samples) {
    int length = (int)samples->block_length;
    double *ms = samples->ms + samples->block_count++ * samples->block_length;
    autotune_batch batch = batches_next(&bench->batches);
    if (batch.count < bench->batches.size) /* an epoch's last would flatter one contender */
        batch = batches_sample(&bench->batches);
    for (int i = length < LONGEST_BLOCK ? -1 : -WARM_UP; i < length; i++) {
        double loss = 0; /* reading it waits for the device */
        double began = clock_seconds();
        TRY(autotune_trainer_step(trainer, &batch, &loss));
        if (i >= 0)
            ms[i] = 1e3 * (clock_seconds() - began);
    }
    return AUTOTUNE_OK;
}

static autotune_status run_rounds(workbench *bench, contest *field) {
    const flag_value *seconds = &bench->given->own[OWN_SECONDS];
    series trial = {.block_length = 1};
    TRY(time_block(bench, field->trainers[BASELINE], &trial));
    for (size_t i = 0; i < CONTENDERS; i++)
        field->samples[i].block_length = block_length_for(trial.ms[0]);
    double until = clock_seconds() + (seconds->text ? seconds->seconds : 5);
    for (size_t round = 0;
         round < MOST_BLOCKS && (round < FEWEST_ROUNDS || clock_seconds() < until); round++) {
        progress_show("measuring: round %zu", round + 1);
        for (size_t turn = 0; turn < CONTENDERS; turn++) {
            size_t next = (round + turn) % CONTENDERS;
            TRY(time_block(bench, field->trainers[next], &field->samples[next]));
        }
    }
    progress_clear();
    return AUTOTUNE_OK;
}

static autotune_status report(const workbench *bench, const contest *field) {
    comparison all_on = statistics_compare(&field->samples[BASELINE], &field->samples[ALL_ON]);
    comparison tuned = statistics_compare(&field->samples[BASELINE], &field->samples[TUNED]);
    size_t rounds = field->samples[BASELINE].block_count;
    if (bench->given->flags[FLAG_JSON].text) {
        return print_new_json(json_pack("{sf sf sf sf s[ff] sO}", "baseline_ms", tuned.baseline_ms,
                                        "all_on_ms", all_on.candidate_ms, "tuned_ms",
                                        tuned.candidate_ms, "speedup", tuned.speedup, "speedup_ci",
                                        tuned.low, tuned.high, "tuning", bench->tuning));
    }
    print_field("model", "%s", json_text_at(bench->tuning, "signature"));
    print_field("device", "%s", json_text_at(bench->tuning, "device"));
    print_field("baseline", "%.4g ms a step, over %zu interleaved rounds", tuned.baseline_ms,
                rounds);
    const comparison *rows[] = {&all_on, &tuned};
    for (size_t i = 0; i < 2; i++)
        print_field(i ? "tuned" : "all on", "%.4g ms, %.3fx (95%% confidence: %.3fx to %.3fx)",
                    rows[i]->candidate_ms, rows[i]->speedup, rows[i]->low, rows[i]->high);
    return AUTOTUNE_OK;
}

static json_t *round_costs(const series *samples) {
    double costs[MOST_BLOCKS];
    statistics_block_costs(samples, costs);
    json_t *list = json_array();
    for (size_t i = 0; i < samples->block_count; i++)
        list = json_push(list, json_real(costs[i]));
    return list;
}

static json_t *describe_run(const workbench *bench, const contest *field) {
    char now[DB_DATE_SIZE];
    return json_pack(
        "{ss ss ss ss s{ss so so} sO s{so so so}}", "label", bench->given->own[OWN_LABEL].text,
        "created", db_date(0, now), "signature", json_text_at(bench->tuning, "signature"), "device",
        json_text_at(bench->tuning, "device"), "validators", "autotune", autotune_version(),
        "device", json_from_text(bench->engine.device.versions), "workload",
        json_from_text(bench->engine.version), "config", json_object_get(bench->tuning, "config"),
        "rounds_ms", "baseline", round_costs(&field->samples[BASELINE]), "all_on",
        round_costs(&field->samples[ALL_ON]), "tuned", round_costs(&field->samples[TUNED]));
}

static autotune_status store_run(const workbench *bench, const contest *field) {
    json_t *archive =
        json_put(db_new_archive(), "measurements", json_pack("[o]", describe_run(bench, field)));
    if (!archive)
        return OUT_OF_MEMORY("the measurement");
    cache_view cache;
    autotune_status status = cache_create(&cache, bench->given);
    if (status == AUTOTUNE_OK)
        status = db_join(cache.file, archive, &(db_changes){0});
    cache_close(&cache);
    json_decref(archive);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%s", "the run was not stored");
}

static autotune_status compete(workbench *bench, contest *field) {
    char pins[96];
    TRY(workbench_pinned_trainer(bench, "", &field->trainers[BASELINE]));
    TRY(workbench_pinned_trainer(bench, all_on_pins(bench, pins, sizeof pins),
                                 &field->trainers[ALL_ON]));
    TRY(run_rounds(bench, field));
    TRY(report(bench, field));
    return bench->given->own[OWN_LABEL].text ? store_run(bench, field) : AUTOTUNE_OK;
}

static autotune_status measure(workbench *bench) {
    contest field = {.trainers[TUNED] = bench->trainer};
    autotune_status status = compete(bench, &field);
    autotune_trainer_free(field.trainers[BASELINE]);
    autotune_trainer_free(field.trainers[ALL_ON]);
    return status;
}

static autotune_status validate(const arguments *given) {
    const char *label = given->own[OWN_LABEL].text;
    if (label && !text_is_utf8(label))
        return INVALID("--label takes text in UTF-8");
    return workbench_validate(given);
}

static autotune_status run(const arguments *given) {
    return workbench_run(given, measure);
}

const command bench_command = {
    .name = "bench",
    .operand = "MODEL",
    .summary = "time the baseline, every switch on, and the tuned step",
    .details = "Times three steps in turns: the baseline; every switch on, unmeasured; and the\n"
               "tuned one, searched for first if need be. Pins and bans apply to the tuned step\n"
               "alone. MODEL is " BUILTIN_NAMES ".",
    .example = "bench mlp --threads 2",
    .flags = TUNING_FLAGS,
    .supervised = true,
    .validate = validate,
    .own = {[OWN_SECONDS] = {"--seconds", "SECONDS", "how long to measure (default: 5)", SECONDS},
            [OWN_LABEL] = {"--label", "LABEL", "store the times, for 'autotune-db compare'", TEXT}},
    .run = run,
};
