#include "capture/tracer/stream.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture/tracer/node_file.h"

enum {
  FIRST_BLOCK_BYTES = 256 << 10,
  THREAD_BLOCK_BYTES = 64 << 10,
  MOST_STREAMS = 200,  // with their blocks and tables, under 16 MB
  FIRST_SITE_SLOTS = 256,
  COST_SAMPLES = 255
};

_Thread_local struct Stream* hopcast_stream;
_Atomic enum Recording hopcast_recording;
struct Limits hopcast_limits = {UINT64_MAX, UINT64_MAX};

static pthread_mutex_t streams_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t thread_exit;
static struct Stream* idle_streams;
static struct RawBlock* first_block;
static uint32_t stream_count;
static uint32_t own_rank;
static uint64_t origin;
static _Atomic uint64_t bytes_written;

void hopcast_warn(const char* what) {
  const int cause = errno;
  if (!hopcast_file_first_to_warn()) return;
  (void)fprintf(stderr, "hopcast: %s on %s (%s); the job goes on\n", what, hopcast_host_name(),
                strerror(cause));
}

void hopcast_stop(enum RawStop reason) {
  if (atomic_exchange(&hopcast_recording, STOPPED) == STOPPED) return;
  first_block->stop = reason;
  if (reason >= RAW_WRITE_FAILED) hopcast_warn("recording stopped");
}

static void rewind_block(struct Stream* s) {
  s->next = (uint8_t*)(s->block + 1);
  s->limit = (uint8_t*)s->block + s->block->size - sizeof(uint64_t) - LONGEST_ITEM;
}

// The call in progress still needs somewhere to write; the real block keeps what it has.
static void abandon_block(struct Stream* s, enum RawStop reason) {
  static _Thread_local struct {
    struct RawBlock header;
    uint8_t items[2 * LONGEST_ITEM];
  } waste;
  hopcast_stop(reason);
  waste.header.size = sizeof waste;
  s->block = &waste.header;
  rewind_block(s);
}

void hopcast_flush(struct Stream* s) {
  const int applications_errno = errno;
  commit(s);
  if (s->block->magic != RAW_MAGIC) {
    rewind_block(s);
  } else if (atomic_fetch_add(&bytes_written, s->block->size) + s->block->size >
             hopcast_limits.bytes) {
    abandon_block(s, RAW_SIZE_CAP);
  } else if (!hopcast_file_append(s->block)) {
    abandon_block(s, RAW_WRITE_FAILED);
  } else {
    s->block->used = 0;
    atomic_signal_fence(memory_order_release);
    ++s->block->sequence;
    rewind_block(s);
  }
  errno = applications_errno;
}

bool hopcast_grow(struct Scratch* scratch, size_t size) {
  void* data = realloc(scratch->data, 2 * size);
  if (data) {
    *scratch = (struct Scratch){data, 2 * size};
  } else {
    hopcast_stop(RAW_OUT_OF_MEMORY);
  }
  return data != NULL;
}

void hopcast_put_string(struct Stream* s, const char* text) {
  s->next = put_number(make_room(s), strlen(text));
  for (; *text; ++text) {
    uint8_t* at = make_room(s);
    *at = (uint8_t)*text;
    s->next = at + 1;
  }
}

static struct Stream* new_stream(void) {
  errno = ENOMEM;
  struct Stream* s = stream_count < MOST_STREAMS ? calloc(1, sizeof *s) : NULL;
  if (!s) return NULL;
  const size_t size = stream_count == 0 ? FIRST_BLOCK_BYTES : THREAD_BLOCK_BYTES;
  s->sites = calloc(FIRST_SITE_SLOTS, sizeof *s->sites);
  s->block = s->sites ? hopcast_file_map_block(size, own_rank, stream_count) : NULL;
  if (!s->block) {
    free(s->sites);
    free(s);
    return NULL;
  }
  ++stream_count;
  bytes_written += size;
  s->site_mask = FIRST_SITE_SLOTS - 1;
  s->previous_end = origin;
  rewind_block(s);
  return s;
}

static void retire_stream(void* stream) {
  struct Stream* s = stream;
  hopcast_stream = NULL;
  pthread_mutex_lock(&streams_lock);
  s->next_idle = idle_streams;
  idle_streams = s;
  pthread_mutex_unlock(&streams_lock);
}

static uint64_t work_ticks(void) {
  return hopcast_clock.by_processor_time ? hopcast_processor_ticks() : wall_ticks();
}

struct Stream* hopcast_stream_for_thread(void) {
  pthread_mutex_lock(&streams_lock);
  struct Stream* s = idle_streams;
  if (s) {
    idle_streams = s->next_idle;
  } else {
    s = new_stream();
  }
  pthread_mutex_unlock(&streams_lock);
  if (!s) {
    hopcast_stop(errno == ENOMEM ? RAW_OUT_OF_MEMORY : RAW_WRITE_FAILED);
    return NULL;
  }
  // A thread's processor clock starts from zero.
  s->work_left = hopcast_clock.by_processor_time ? 0 : s->previous_end;
  pthread_setspecific(thread_exit, s);
  return hopcast_stream = s;
}

static int by_value(const void* left, const void* right) {
  const uint64_t a = *(const uint64_t*)left;
  const uint64_t b = *(const uint64_t*)right;
  return (a > b) - (a < b);
}

// Times empty gaps with the very code that times real ones, then discards the records.
static uint64_t measure_gap_cost(struct Stream* s) {
  static const struct Function nothing = {"", "", "", STOPPED};
  uint64_t gaps[COST_SAMPLES];
  for (int sample = 0; sample < COST_SAMPLES; ++sample) {
    enter(&nothing);
    gaps[sample] = s->work_entered - s->work_left;
    leave(s, &nothing, s);
  }
  memset(s->sites, 0, (s->site_mask + 1) * sizeof *s->sites);
  s->site_count = 0;
  rewind_block(s);
  commit(s);
  qsort(gaps, COST_SAMPLES, sizeof *gaps, by_value);
  return gaps[COST_SAMPLES / 2];
}

bool hopcast_streams_start(uint32_t rank) {
  own_rank = rank;
  if (pthread_key_create(&thread_exit, retire_stream) != 0 || !hopcast_stream_for_thread()) {
    return false;
  }
  first_block = hopcast_stream->block;
  hopcast_clock.gap_cost = measure_gap_cost(hopcast_stream);
  return true;
}

void hopcast_streams_set_origin(void) {
  origin = hopcast_stream->previous_end = wall_ticks();
  hopcast_stream->work_left = work_ticks();
}

struct Module {
  uintptr_t address;
  uintptr_t base;
  const char* name;
};

static int find_module(struct dl_phdr_info* module, size_t size, void* wanted) {
  (void)size;
  struct Module* found = wanted;
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &module->dlpi_phdr[i];
    const uintptr_t offset = found->address - module->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) {
      found->base = module->dlpi_addr;
      found->name = module->dlpi_name;
      return 1;
    }
  }
  return 0;
}

static void insert_site(struct Stream* s, struct Site site) {
  size_t slot = site_slot(s, site.address);
  while (s->sites[slot].function) slot = (slot + 1) & s->site_mask;
  s->sites[slot] = site;
}

static bool grow_sites(struct Stream* s) {
  struct Site* old = s->sites;
  const size_t old_slots = s->site_mask + 1;
  struct Site* sites = calloc(2 * old_slots, sizeof *sites);
  if (!sites) return false;
  s->sites = sites;
  s->site_mask = 2 * old_slots - 1;
  for (size_t slot = 0; slot < old_slots; ++slot) {
    if (old[slot].function) insert_site(s, old[slot]);
  }
  free(old);
  return true;
}

uint64_t hopcast_define_site(struct Stream* s, const struct Function* function,
                             const void* address) {
  if (2 * s->site_count > s->site_mask && !grow_sites(s)) {
    abandon_block(s, RAW_OUT_OF_MEMORY);
    return 0;
  }
  insert_site(s, (struct Site){address, function, s->site_count});

  // The executable's own name is empty. A library's may be relative to this working directory.
  const int applications_errno = errno;
  struct Module module = {(uintptr_t)address, (uintptr_t)address, ""};
  dl_iterate_phdr(find_module, &module);
  char* resolved = module.name[0] && module.name[0] != '/' ? realpath(module.name, NULL) : NULL;
  s->next = begin_item(s, RAW_SITE);
  hopcast_put_string(s, function->name);
  hopcast_put_string(s, function->action);
  hopcast_put_string(s, function->style);
  hopcast_put_string(s, resolved ? resolved : module.name);
  s->next = put_number(make_room(s), module.address - module.base);
  free(resolved);
  errno = applications_errno;
  return s->site_count++;
}

static uint64_t work_before_call(const struct Stream* s) {
  const uint64_t gap = s->work_entered - s->work_left;
  const uint64_t idle = hopcast_clock.gap_cost + (s->after_failed_poll ? hopcast_clock.spin : 0);
  return s->work_between_polls + (gap > idle ? gap - hopcast_clock.gap_cost : 0);
}

// Work cannot be told from waiting here, so the converter learns how much rests on the guess.
static void count_gap_between_polls(struct Stream* s) {
  const uint64_t gap = s->work_entered - s->work_left;
  if (gap <= hopcast_clock.gap_cost + hopcast_clock.empty_spin) return;
  const uint64_t work = gap - hopcast_clock.gap_cost;
  *(work > hopcast_clock.spin ? &s->polled_kept : &s->polled_dropped) += work;
}

void hopcast_note_failed_poll(struct Stream* s) {
  if (s->after_failed_poll) count_gap_between_polls(s);
  s->work_between_polls = work_before_call(s);
  s->after_failed_poll = true;
  s->work_left = work_ticks();
  s->busy = false;
}

uint64_t hopcast_put_computed(struct Stream* s) {
  if (s->polled_dropped || s->polled_kept) {
    s->next = put_number(put_number(begin_item(s, RAW_POLLED), s->polled_dropped), s->polled_kept);
    s->polled_dropped = s->polled_kept = 0;
  }
  uint8_t* at = put_number(begin_item(s, RAW_COMPUTED), work_before_call(s));
  const uint64_t now = work_ticks();
  s->next = put_number(at, now - s->work_entered);
  s->work_between_polls = 0;
  s->after_failed_poll = false;
  return now;
}
