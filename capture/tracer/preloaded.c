// What only the shared library holds.
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

// For a script that overwrites the ASAN_OPTIONS in which we say the same.
EXPORT const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }

static void* seen_from(const char* module, const char* name) {
  void* handle = dlopen(module, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return NULL;
  void* symbol = dlsym(handle, name);
  dlclose(handle);
  return symbol;
}

static const char* other_mpi_library(const char* tracer) {
  const void* own = seen_from(tracer, "PMPI_Init");
  struct link_map* module = NULL;
  if (!own || dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &module) != 0) return NULL;
  for (; module; module = module->l_next) {
    const void* found = seen_from(module->l_name, "PMPI_Init");
    Dl_info library;
    if (found && found != own && dladdr(found, &library)) return library.dli_fname;
  }
  return NULL;
}

static bool first_of_job_to_warn(void) {
  const char* folder = getenv("HOPCAST_RAW");
  char marker[PATH_MAX];
  if (!folder) return true;
  (void)snprintf(marker, sizeof marker, "%s/other-mpi", folder);
  return open(marker, O_CREAT | O_EXCL | O_CLOEXEC, 0666) >= 0 || access(marker, F_OK) != 0;
}

static bool remove_from_preload(const char* tracer) {
  const char* preload = getenv("LD_PRELOAD");
  if (!preload) return false;
  char entries[strlen(preload) + 1];
  char kept[sizeof entries + 1];
  char* end = kept;
  char* rest = NULL;
  bool removed = false;
  memcpy(entries, preload, sizeof entries);
  for (char* entry = strtok_r(entries, ": ", &rest); entry; entry = strtok_r(NULL, ": ", &rest)) {
    if (strcmp(basename(entry), basename(tracer)) == 0) {
      removed = true;
    } else {
      end = stpcpy(stpcpy(end, ":"), entry);
    }
  }
  return removed && (end == kept ? unsetenv("LD_PRELOAD") : setenv("LD_PRELOAD", kept + 1, 1)) == 0;
}

// The kernel's copy of the command line, unlike argv, is whole even if it starts with the loader.
static void start_again(void) {
  char executable[PATH_MAX] = "";
  FILE* command = fopen("/proc/self/cmdline", "re");
  if (!command || readlink("/proc/self/exe", executable, sizeof executable - 1) < 0) return;
  char** words = NULL;
  for (size_t count = 0; (words = realloc(words, (count + 1) * sizeof *words)); ++count) {
    size_t size = 0;
    words[count] = NULL;
    if (getdelim(&words[count], &size, '\0', command) < 0) {
      words[count] = NULL;
      execv(executable, words);
      return;
    }
  }
}

// Staying loaded but idle would not do: our own MPI library would take some of the other's calls.
__attribute__((constructor)) static void leave_programs_of_another_mpi(void) {
  Dl_info tracer;
  if (!dladdr((void*)leave_programs_of_another_mpi, &tracer)) return;
  const char* other = other_mpi_library(tracer.dli_fname);
  (void)dlerror();
  if (!other || !remove_from_preload(tracer.dli_fname)) return;
  if (first_of_job_to_warn()) {
    (void)fprintf(stderr,
                  "hopcast: the tracer was not built for %s, so the job goes on untraced; name "
                  "that MPI's compiler with --mpicc\n",
                  other);
  }
  start_again();
}
