// Wall and processor time, both in ticks.
#ifndef HOPCAST_CLOCK_H
#define HOPCAST_CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct Clock {
  bool reads_counter;      // the time-stamp counter; otherwise a tick is a nanosecond
  bool by_processor_time;  // ranks share cores, so wall time would include time descheduled
  double ticks_per_ns;
  uint64_t gap_cost;    // what the tracer itself adds to each gap
  uint64_t spin;        // a gap this short after a failed poll is waiting, not work
  uint64_t empty_spin;  // a longer gap between failed polls had something in it
};

extern struct Clock hopcast_clock;

static inline uint64_t nanoseconds(clockid_t id) {
  struct timespec now;
  clock_gettime(id, &now);
  return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

static inline uint64_t wall_ticks(void) {
#ifdef __x86_64__
  if (__builtin_expect(hopcast_clock.reads_counter, true)) return __builtin_ia32_rdtsc();
#endif
  return nanoseconds(CLOCK_MONOTONIC);
}

// The processor reads its counter out of order, up to some 100 ns ahead of the work before it.
static inline void finish_earlier_work(void) {
#ifdef __x86_64__
  __builtin_ia32_lfence();
#endif
}

uint64_t hopcast_processor_ticks(void);

// The counter's rate is measured between these two, across MPI_Init.
void hopcast_clock_start(void);
void hopcast_clock_calibrate(bool by_processor_time);

#endif
