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
// NOLINTNEXTLINE(bugprone-reserved-identifier)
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
  size_t count = 0;
  for (int letter = 0; (letter = getc(command)) != EOF;) count += letter == '\0';
  rewind(command);
  char* words[count + 1];
  memset(words, 0, sizeof words);
  for (size_t i = 0; i < count; ++i) {
    size_t size = 0;
    if (getdelim(&words[i], &size, '\0', command) < 0) return;
  }
  execv(executable, words);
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

// A name like mpi_init may be Fortran's, or any function of the application's. It is Fortran's if
// the module that defines it also defines mpi_init_.
static void* bare_target(const char* name, const char* underscored, void* wrapper,
                         const void* caller) {
  Dl_info module;
  Dl_info fortran_module;
  void* next = dlsym(RTLD_NEXT, name);
  if (!next && dladdr(caller, &module)) next = seen_from(module.dli_fname, name);
  if (!next || !dladdr(next, &module)) return wrapper;
  const void* fortran = seen_from(module.dli_fname, underscored);
  const bool is_fortran =
      fortran && dladdr(fortran, &fortran_module) && fortran_module.dli_fbase == module.dli_fbase;
  return is_fortran ? wrapper : next;
}

// The signature is unknown, so the call must go on with every register and the stack as they came.
#ifdef __x86_64__
struct BareEntry {
  void* target;
  const char* name;
  const char* underscored;
  void* wrapper;
};

void* hopcast_resolve_bare(struct BareEntry* entry, const void* caller) {
  return entry->target = bare_target(entry->name, entry->underscored, entry->wrapper, caller);
}

__asm__(
    ".pushsection .text\n"
    "first_bare_call:\n"
    ".irp r,rax,rdi,rsi,rdx,rcx,r8,r9; push %\\r; .endr\n"
    "sub $128,%rsp\n"
    ".irp n,0,1,2,3,4,5,6,7; movups %xmm\\n,16*\\n(%rsp); .endr\n"
    "mov %r11,%rdi; mov 184(%rsp),%rsi; call hopcast_resolve_bare; mov %rax,%r11\n"
    ".irp n,0,1,2,3,4,5,6,7; movups 16*\\n(%rsp),%xmm\\n; .endr\n"
    "add $128,%rsp\n"
    ".irp r,r9,r8,rcx,rdx,rsi,rdi,rax; pop %\\r; .endr\n"
    "jmp *%r11\n"
    ".popsection\n"
    ".macro bare_entry name\n"
    ".pushsection .rodata; 1: .asciz \"\\name\"; 2: .asciz \"\\name\\()_\"; .popsection\n"
    ".pushsection .data; .balign 8; 3: .quad first_bare_call, 1b, 2b, \\name\\()_; .popsection\n"
    ".pushsection .text; .globl \\name; .type \\name,@function\n"
    "\\name: lea 3b(%rip),%r11; jmp *(%r11)\n"
    ".popsection\n"
    ".endm");

#define BARE_ENTRY(name) __asm__("bare_entry " #name);
#else
#define BARE_ENTRY(name)
#endif
