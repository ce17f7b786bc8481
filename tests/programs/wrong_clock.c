// Preloaded, sets the calendar clock an hour ahead.
#include <dlfcn.h>
#include <time.h>

int clock_gettime(clockid_t clock_id, struct timespec* tp) {
  static int (*real)(clockid_t, struct timespec*);
  if (!real) *(void**)&real = dlsym(RTLD_NEXT, "clock_gettime");
  const int result = real(clock_id, tp);
  if (clock_id == CLOCK_REALTIME) tp->tv_sec += 3600;
  return result;
}
