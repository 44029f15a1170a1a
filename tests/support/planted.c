#include "tests/support/planted.h"

static const char *const switches_names[] = {"fused", "tiled", "packed"};

autotune_space *planted_space(void) {
    autotune_space *space = autotune_space_new();
    for (int i = 0; i < 3; i++)
        autotune_space_add(space, switches_names[i], "0,1");
    return space;
}

int planted_switches(const autotune_config *config) {
    int switches = 0;
    for (int i = 0; i < 3; i++)
        switches |= (int)autotune_config_int(config, switches_names[i]) << i;
    return switches;
}

/* A spell makes every step from 1.5 to 2 times as slow. */
static double slowness_at(planted *self, double now) {
    while (self->spells > 0 && now >= self->spell_ends) {
        bool was_calm =
            self->slowness == 0 ? random_unit(&self->random) < 0.5 : self->slowness == 1;
        self->slowness = was_calm ? 1.5 + 0.5 * random_unit(&self->random) : 1;
        self->spell_ends -= self->spells * log(1 - random_unit(&self->random));
    }
    return fmax(self->slowness, 1) * (1 + self->swell * sin(now / 600));
}

double planted_step(planted *self, int switches, int position, double now) {
    double time = switches == self->fast ? 1 / self->speedup : 1;
    if (self->near_miss > 0 && switches & 1)
        time = (1 + self->near_miss * __builtin_popcount((unsigned)(switches ^ self->fast))) /
               self->speedup;
    time *= 1 + (self->has_run & 1U << switches ? 0 : self->cold) + (position ? 0 : self->warm_up);
    self->has_run |= 1U << switches;
    self->placed = position ? self->placed : self->placement * random_normal(&self->random);
    time *=
        exp(self->placed + self->jitter * random_normal(&self->random)) * slowness_at(self, now);
    return time + (random_unit(&self->random) < self->interruptions ? 4 : 0);
}
