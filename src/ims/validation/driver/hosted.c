/* The platform for this machine: the C library, with the versions under test loaded as shared
   objects. It is linked once with a sanitizer's runtime, but is not itself instrumented.
   Usage: driver SUSPECT [BASELINE [FAST_SUSPECT [FAST_BASELINE]]], or with those linked in. */
#define _GNU_SOURCE
#include "driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define WEAK __attribute__((weak))
WEAK void __msan_unpoison(const volatile void *, size_t);
WEAK long __msan_test_shadow(const volatile void *, size_t);
WEAK void __sanitizer_set_death_callback(void (*)(void));
WEAK int __sanitizer_get_ownership(const volatile void *);
WEAK void *__asan_get_report_address(void);
WEAK const char *__asan_get_report_description(void);

static int report, captures_output;

static void fail(const char *what) {
  dprintf(report, "failed\t%s\n", what);
  os_exit();
}

static void *map(ims_size bytes, int protection, int flags, int file) {
  void *at = mmap(0, bytes, protection, flags, file, 0);
  if (at == MAP_FAILED) fail(strerror(errno));
  return at;
}

void *os_reserve(ims_size bytes) {
  /* Not through a sanitizer's mmap, which would go over the shadow of all these bytes. */
  long at = syscall(SYS_mmap, 0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (at == -1) fail(strerror(errno));
  return (void *)at;
}

void *os_share(ims_size bytes) {
  return map(bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
}

void os_protect(void *at, ims_size bytes, int accessible) {
  if (bytes) mprotect(at, bytes, accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

ims_size os_page_size(void) { return getpagesize(); }
void os_print(const char *text) { syscall(SYS_write, report, text, strlen(text)); }

void os_exit(void) {
  for (;;) syscall(SYS_exit_group, 0);
}

static jmp_buf before_work;
static int is_working;

void os_try(void (*work)(void)) {
  if (plan->has_state) srand(1); /* the same numbers for both versions */
  is_working = 1;
  if (!_setjmp(before_work)) work();
  is_working = 0;
}

void os_abandon(void) {
  if (!is_working) os_exit();
  _longjmp(before_work, 1);
}

static void forget_output(void) {
  if (ftruncate(1, 0) == 0) lseek(1, 0, SEEK_SET);
}

void os_observe_output(void) {
  if (!captures_output) return;
  fflush(stdout);
  unsigned char text[4096];
  long length = pread(1, text, sizeof text, 0);
  for (long i = 0; i < length; i++) ims_observe(text[i]);
  if (length > 0) forget_output();
}

int os_is_allocated(const volatile void *at) {
  return __asan_get_report_address && !is_on_stack(at) && __sanitizer_get_ownership(at);
}

/* The sanitizers call these from their own versions of the library's functions. */
#define HOOK(name, size, ends_at_0)                                                           \
  void __sanitizer_weak_hook_##name(void *place, const char *a, const char *b, size_t limit) { \
    compared_text(place, a, b, size, ends_at_0);                                               \
  }
HOOK(memcmp, limit, 0)
HOOK(strncmp, limit, 1)
HOOK(strncasecmp, limit, 1)
HOOK(strcmp, -1, 1)
HOOK(strcasecmp, -1, 1)
HOOK(strstr, -1, 1)

void os_initialized(const volatile void *at, ims_size size) {
  if (__msan_unpoison) __msan_unpoison(at, size);
}

void os_initialize_run(const volatile void *at) {
  if (!__msan_unpoison) return;
  /* A stub cannot know how large the object is, so it is taken to reach far. */
  ims_size above = stack_above(at); /* memory may end soon after the stack does */
  __msan_unpoison(at, !is_on_stack(at) ? 1 << 12 : above < 1 << 16 ? above : 1 << 16);
}

void os_require_initialized(const volatile void *at, ims_size size) {
  if (__msan_test_shadow && __msan_test_shadow(at, size) >= 0)
    end_call(UNDEFINED, "result is uninitialized or missing");
}

/* Its other reports are about sizes that cannot be allocated. */
static int is_out_of_memory;
void __sanitizer_report_error_summary(const char *summary) {
  is_out_of_memory = !strstr(summary, "uninitialized");
}

static void on_memory_sanitizer_report(void) {
  if (is_out_of_memory) end_worker(DRIVERS_FAULT, "out of memory");
  end_worker(UNDEFINED, "uninitialized value used");
}

void __asan_on_error(void) {
  const char *what = __asan_get_report_description();
  result->has_overrun = is_near_buffers((ims_size)__asan_get_report_address());
  if (result->has_overrun) end_worker(DRIVERS_FAULT, "");
  if (strstr(what, "too-big") || strstr(what, "out-of-memory") || strstr(what, "calloc-overflow"))
    end_worker(DRIVERS_FAULT, "out of memory");
  int excuse = strstr(what, "heap-") ? IMS_MADE_HEAP : 0; /* a far index can hit a freed block */
  if (strstr(what, "global-buffer")) excuse = IMS_MADE_ARRAY;
  if (strstr(what, "stack-buffer") && result->excuses & IMS_MADE_ARRAY) excuse = IMS_MADE_COPY;
  if (strstr(what, "bad-free") || strstr(what, "-param")) excuse = IMS_MADE_POINTER;
  ims_fatal(what, excuse);
}

static ims_size stack_pointer(const ucontext_t *context) {
#if defined __x86_64__
  return context->uc_mcontext.gregs[REG_RSP];
#elif defined __aarch64__
  return context->uc_mcontext.sp;
#else
  return 0;
#endif
}

/* Counting ticks spares each call two system calls. */
enum { TICK_MS = 50 };
static volatile int ticks_left;

void os_watch(int ms) { ticks_left = ms / TICK_MS; }

static void on_signal(int number, siginfo_t *info, void *context) {
  /* An address that the processor cannot even form is reported as 0. */
  ims_size address = info->si_code == SI_KERNEL ? ~(ims_size)0 >> 1 : (ims_size)info->si_addr;
  if (number != SIGPROF) mode = IMS_OBSERVE;
  switch (number) {
  case SIGPROF:
    if (ticks_left && !--ticks_left) stalled();
    return;
  case SIGSEGV: case SIGBUS: memory_fault(address, stack_pointer(context));
  case SIGFPE: end_call(CHECK_FAILED, "division by zero");
  case SIGXFSZ: end_worker(RUNS_ON, "");
#ifdef __x86_64__
  case SIGILL: /* a trap is ud2 or ud1 */
    if (!memmem(info->si_addr, 3, "\x0f\x0b", 2) && !memmem(info->si_addr, 3, "\x0f\xb9", 2))
      end_worker(DRIVERS_FAULT, "an instruction that this processor lacks");
#endif
  default: end_call(STOPPED, "");
  }
}

static void handle_signals(void) {
  static char stack[1 << 17];
  static const int numbers[] = {SIGPROF, SIGSEGV, SIGBUS,  SIGFPE, SIGXFSZ,
                                SIGILL,  SIGTRAP, SIGABRT, SIGSYS /* `abort` under seccomp */};
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
  struct sigaction action = {.sa_sigaction = on_signal};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER; /* handlers jump away */
  for (unsigned i = 0; i < LENGTH(numbers); i++) sigaction(numbers[i], &action, 0);
}

/* A library has called `exit`, and may not survive that: the call cannot be compared. */
static void on_exit_call(int status, void *unused) {
  ims_excuse(IMS_CONTRIVED);
  end_worker(RETURNED, "");
}

int os_start_worker(void) {
  pid_t worker = fork();
  if (worker < 0) fail(strerror(errno));
  if (worker > 0) {
    while (waitpid(worker, 0, 0) < 0 && errno == EINTR) {}
    return 0;
  }
  close(report);
  if (captures_output) forget_output();
  if (__msan_unpoison) __sanitizer_set_death_callback(on_memory_sanitizer_report);
  handle_signals();
  on_exit(on_exit_call, 0);
  struct timeval period = {0, TICK_MS * 1000};
  setitimer(ITIMER_PROF, &(struct itimerval){period, period}, 0);
  return 1;
}

int main(int count, char **arguments) {
  report = dup(1);
  dup2(syscall(SYS_memfd_create, "output", 0), 1);
  dup2(open("/dev/null", O_WRONLY), 2);
  int file = open(PLAN_FILE, O_RDONLY);
  plan = map(lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file);
  captures_output = plan->may_print;
  setrlimit(RLIMIT_STACK, &(struct rlimit){8 << 20, 8 << 20}); /* the user may have lifted it */

  static struct result while_loading; /* initializers of globals may call stubs */
  result = &while_loading;
  reserve_buffers();
  module loaded[MODULES] = {ims_module0, ims_module1};
  for (int i = 0; i < MODULES && i + 1 < count; i++) {
    void *library = dlopen(arguments[i + 1], RTLD_NOW | RTLD_LOCAL);
    if (!library || !(loaded[i] = (module)dlsym(library, "ims_call"))) fail(dlerror());
  }
  fflush(stdout);
  supervise(loaded);
}
