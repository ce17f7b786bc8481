#include "capture/tracer/arguments.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

// Fortran's special buffers are variables, which each library names in its own way.
#ifdef OPEN_MPI
extern int mpi_fortran_in_place_ __attribute__((weak));

bool hopcast_fortran_in_place(const void* buffer, enum Language language) {
  (void)language;
  return buffer == &mpi_fortran_in_place_;
}

static bool f08_ignores_status(const void* status) {
  (void)status;
  return false;
}

static void prepare_constants(void* library) { (void)library; }
#else
// Under names of our own, since some versions of mpi.h declare these and some do not.
#define IF_LINKED(symbol) __asm__(#symbol) __attribute__((weak))
extern void* linked_in_place_pointer IF_LINKED(MPIR_F_MPI_IN_PLACE);
extern char linked_f08_in_place IF_LINKED(MPIR_F08_MPI_IN_PLACE);
extern char linked_f08_status_ignore IF_LINKED(MPIR_F08_MPI_STATUS_IGNORE_OBJ);
extern char linked_f08_statuses_ignore IF_LINKED(MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
extern void mpirinitf_(void) __attribute__((weak));
#pragma weak MPI_F_STATUS_IGNORE
#pragma weak MPI_F_STATUSES_IGNORE

static void* const* in_place_pointer = &linked_in_place_pointer;
static const void* f08_in_place = &linked_f08_in_place;
static const void* f08_status_ignore = &linked_f08_status_ignore;
static const void* f08_statuses_ignore = &linked_f08_statuses_ignore;

bool hopcast_fortran_in_place(const void* buffer, enum Language language) {
  // A descriptor starts with the address of its data.
  if (language == MPICH_F08) return *(const void* const*)buffer == f08_in_place;
  return in_place_pointer && buffer == *in_place_pointer;
}

static bool f08_ignores_status(const void* status) {
  return status == f08_status_ignore || status == f08_statuses_ignore;
}

// MPICH learns the addresses during its first Fortran call; we need them before it.
static void prepare_constants(void* library) {
  void (*initialize)(void) = mpirinitf_;
  if (library) {
    *(void**)&initialize = dlsym(library, "mpirinitf_");
    in_place_pointer = dlsym(library, "MPIR_F_MPI_IN_PLACE");
    f08_in_place = dlsym(library, "MPIR_F08_MPI_IN_PLACE");
    f08_status_ignore = dlsym(library, "MPIR_F08_MPI_STATUS_IGNORE_OBJ");
    f08_statuses_ignore = dlsym(library, "MPIR_F08_MPI_STATUSES_IGNORE_OBJ");
  }
  if (initialize) initialize();
}
#endif

bool hopcast_fortran_ignores_status(const void* status) {
  return status == MPI_F_STATUS_IGNORE || status == MPI_F_STATUSES_IGNORE ||
         f08_ignores_status(status);
}

// MPI_Init calls this too, since another library's constructor may come before ours.
__attribute__((constructor)) void hopcast_find_next_definitions(void) {
  for (const struct NextDefinition* next = hopcast_next_definitions; next->name; ++next) {
    void* found = dlsym(RTLD_NEXT, next->name);
    if (found) memcpy(next->function_pointer, &found, sizeof found);
  }
  (void)dlerror();
}

FortranFunction hopcast_find_fortran(struct FortranEntry* entry, const void* caller) {
  void* library = NULL;
  Dl_info module;
  FortranFunction next = NULL;
  *(void**)&next = dlsym(RTLD_NEXT, entry->name);
  if (!next) next = entry->twin;
  if (!next && dladdr(caller, &module)) {  // a plug-in loaded the library privately
    library = dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    *(void**)&next = dlsym(library, entry->name);
  }
  if (!next) {
    // There is no function to pass the call on to, so the program cannot continue.
    (void)fprintf(stderr, "hopcast: this MPI library has no function %s\n", entry->name);
    abort();
  }
  prepare_constants(library);
  entry->next = next;
  return next;
}
