#include "capture/tracer/clock.h"

#include <stdio.h>
#include <string.h>

struct Clock hopcast_clock;

enum { CALIBRATION_NS = 2000000, WALL_SPIN_NS = 200, PROCESSOR_SPIN_NS = 1000 };
enum { WALL_EMPTY_SPIN_NS = 30, PROCESSOR_EMPTY_SPIN_NS = 300 };

struct Reading {
  uint64_t ticks;
  uint64_t ns;
};

static struct Reading first_reading;

// The tightest of a few tries, since the rank may be descheduled between the two clocks.
static struct Reading read_both_clocks(void) {
  struct Reading best = {0, 0};
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const uint64_t before = wall_ticks();
    const uint64_t ns = nanoseconds(CLOCK_MONOTONIC);
    const uint64_t width = wall_ticks() - before;
    if (width < narrowest) {
      narrowest = width;
      best = (struct Reading){before + width / 2, ns};
    }
  }
  return best;
}

// The kernel uses the counter only where it is steady and agrees between cores.
static bool kernel_trusts_counter(void) {
  FILE* file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
  if (!file) return false;
  char name[16];
  const bool trusted = fgets(name, sizeof name, file) && strcmp(name, "tsc\n") == 0;
  (void)fclose(file);
  return trusted;
}

void hopcast_clock_start(void) {
  hopcast_clock.reads_counter = kernel_trusts_counter();
  first_reading = read_both_clocks();
}

void hopcast_clock_calibrate(bool by_processor_time) {
  struct Reading last = read_both_clocks();
  while (last.ns - first_reading.ns < CALIBRATION_NS) last = read_both_clocks();
  hopcast_clock.ticks_per_ns =
      (double)(last.ticks - first_reading.ticks) / (double)(last.ns - first_reading.ns);
  hopcast_clock.by_processor_time = by_processor_time;
  hopcast_clock.spin = (uint64_t)(hopcast_clock.ticks_per_ns *
                                  (by_processor_time ? PROCESSOR_SPIN_NS : WALL_SPIN_NS));
  hopcast_clock.empty_spin =
      (uint64_t)(hopcast_clock.ticks_per_ns *
                 (by_processor_time ? PROCESSOR_EMPTY_SPIN_NS : WALL_EMPTY_SPIN_NS));
}

uint64_t hopcast_processor_ticks(void) {
  return (uint64_t)((double)nanoseconds(CLOCK_THREAD_CPUTIME_ID) * hopcast_clock.ticks_per_ns);
}
