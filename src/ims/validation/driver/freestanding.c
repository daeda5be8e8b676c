/* The platform for other machines, under qemu-user: Linux system calls and no C library, since
   bare-metal compilers may have none. The versions under test are linked in. */
#include "driver.h"

#if defined __arm__ || defined __i386__
enum { READ = 3, WRITE = 4, SETITIMER = 104, CLONE = 120, MPROTECT = 125, SIGACTION = 174,
       SIGALTSTACK = 186, MMAP = 192 };
#ifdef __arm__
enum { EXIT = 248, WAITID = 280, OPENAT = 322 };
#else
enum { EXIT = 252, WAITID = 284, OPENAT = 295 };
#endif
#else
enum { OPENAT = 56, READ = 63, WRITE = 64, EXIT = 94, WAITID = 95, SETITIMER = 103,
       SIGALTSTACK = 132, SIGACTION = 134, CLONE = 220, MMAP = 222, MPROTECT = 226 };
#endif
enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11, SIGCHLD = 17, SIGPROF = 27 };
enum { READ_WRITE = 3, SHARED_MEMORY = 0x21, RESERVED_MEMORY = 0x4022 };
enum { CURRENT_FOLDER = -100, EXITED = 4, PROFILING_TIMER = 2 };
enum { WITH_INFO = 4, ON_OWN_STACK = 0x08000000, NOT_DEFERRED = 0x40000000 };

static long system_call(long number, long a, long b, long c, long d, long e) {
#if defined __arm__
  register long r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c,
                r3 __asm__("r3") = d, r4 __asm__("r4") = e, r5 __asm__("r5") = 0,
                r6 __asm__("r6") = number;
  /* r7 may be the frame pointer. */
  __asm__ volatile("push {r7}; mov r7, r6; svc 0; pop {r7}"
                   : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
#elif defined __aarch64__
  register long r0 __asm__("x0") = a, r1 __asm__("x1") = b, r2 __asm__("x2") = c,
                r3 __asm__("x3") = d, r4 __asm__("x4") = e, r5 __asm__("x5") = 0,
                r6 __asm__("x8") = number;
  __asm__ volatile("svc 0"
                   : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
#elif defined __riscv
  register long r0 __asm__("a0") = a, r1 __asm__("a1") = b, r2 __asm__("a2") = c,
                r3 __asm__("a3") = d, r4 __asm__("a4") = e, r5 __asm__("a5") = 0,
                r6 __asm__("a7") = number;
  __asm__ volatile("ecall"
                   : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
#elif defined __i386__
  long r0;
  __asm__ volatile("push %%ebp; xor %%ebp, %%ebp; int $0x80; pop %%ebp"
                   : "=a"(r0) : "0"(number), "b"(a), "c"(b), "d"(c), "S"(d), "D"(e) : "memory");
#endif
  return r0;
}
#define SYSTEM(number, a, b, c, d) system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), 0)

/* As much of the C library as small programs and the compiler itself call. */
void *memmove(void *to, const void *from, ims_size size) {
  for (ims_size i = 0; i < size; i++) {
    ims_size at = to < from ? i : size - 1 - i;
    ((char *)to)[at] = ((const char *)from)[at];
  }
  return to;
}
void *memcpy(void *, const void *, ims_size) __attribute__((alias("memmove")));

void *memset(void *to, int byte, ims_size size) {
  ims_size i = 0;
  if (!byte && (ims_size)to % sizeof(long) == 0)
    for (; i + sizeof(long) <= size; i += sizeof(long)) *(long *)((char *)to + i) = 0;
  for (; i < size; i++) ((char *)to)[i] = byte;
  return to;
}

#ifdef __arm__ /* as clang calls them */
#define EABI(suffix)                                                                              \
  void __aeabi_memcpy##suffix(void *to, void *from, ims_size n) { memmove(to, from, n); }         \
  void __aeabi_memmove##suffix(void *to, void *from, ims_size n) { memmove(to, from, n); }        \
  void __aeabi_memset##suffix(void *to, ims_size n, int byte) { memset(to, byte, n); }            \
  void __aeabi_memclr##suffix(void *to, ims_size n) { memset(to, 0, n); }
EABI() EABI(4) EABI(8)
#endif

#ifdef __i386__ /* this machine's GCC may have no libgcc for it */
ims_u64 __udivmoddi4(ims_u64 a, ims_u64 b, ims_u64 *rest) {
  ims_u64 quotient = 0;
  for (int bit = 63; bit >= 0; bit--)
    if (a >> bit >= b) a -= b << bit, quotient |= 1ull << bit;
  return *rest = a, quotient;
}
long long __divmoddi4(long long a, long long b, ims_u64 *rest) {
  ims_u64 quotient = __udivmoddi4(a < 0 ? -(ims_u64)a : a, b < 0 ? -(ims_u64)b : b, rest);
  if (a < 0) *rest = -*rest;
  return (a < 0) != (b < 0) ? -quotient : quotient;
}
ims_u64 __udivdi3(ims_u64 a, ims_u64 b) { return __udivmoddi4(a, b, &a); }
ims_u64 __umoddi3(ims_u64 a, ims_u64 b) { return __udivmoddi4(a, b, &a), a; }
ims_u64 __divdi3(ims_u64 a, ims_u64 b) { return __divmoddi4(a, b, &a); }
ims_u64 __moddi3(ims_u64 a, ims_u64 b) { return __divmoddi4(a, b, &a), a; }
#endif

static int compare_bytes(const void *left, const void *right, ims_size size) {
  for (const unsigned char *a = left, *b = right; size--; a++, b++)
    if (*a != *b) return *a - *b;
  return 0;
}

ims_size strlen(const char *text) {
  ims_size length = 0;
  while (text[length]) length++;
  return length;
}

int memcmp(const void *a, const void *b, ims_size size) {
  compared_text(__builtin_return_address(0), a, b, size, 0);
  return compare_bytes(a, b, size);
}
int bcmp(const void *, const void *, ims_size) __attribute__((alias("memcmp")));

int strcmp(const char *a, const char *b) {
  compared_text(__builtin_return_address(0), a, b, -1, 1);
  return compare_bytes(a, b, strlen(a) + 1);
}

int abs(int value) { return value < 0 ? -value : value; }
void abort(void) { end_call(STOPPED, ""); }
int raise(int signal) { end_call(CHECK_FAILED, "division by zero"); } /* only libgcc calls it */

/* Optimizers turn one of these into another, so what they print counts only in checked builds. */
int putchar(int character) {
  if (counts_steps()) ims_observe(character);
  return character;
}
int puts(const char *text) {
  while (*text) putchar(*text++);
  return 0;
}
int printf(const char *format, ...) { return puts(format); }

void os_print(const char *text) { SYSTEM(WRITE, 1, text, strlen(text), 0); }

void os_exit(void) {
  for (;;) SYSTEM(EXIT, 0, 0, 0, 0);
}

static long checked(long outcome) {
  if ((unsigned long)outcome < -4096ul) return outcome;
  os_print("failed\tthe emulator refused a system call\n");
  os_exit();
}

void *os_reserve(ims_size bytes) {
  return (void *)checked(system_call(MMAP, 0, bytes, 0, RESERVED_MEMORY, -1));
}

void *os_share(ims_size bytes) {
  return (void *)checked(system_call(MMAP, 0, bytes, READ_WRITE, SHARED_MEMORY, -1));
}

void os_protect(void *at, ims_size bytes, int accessible) {
  if (bytes) SYSTEM(MPROTECT, at, bytes, accessible ? READ_WRITE : 0, 0);
}

ims_size os_page_size(void) { return 4096; }
void os_observe_output(void) {}
int os_is_allocated(const volatile void *at) { return 0; }
void os_initialized(const volatile void *at, ims_size size) {}
void os_initialize_run(const volatile void *at) {}
void os_require_initialized(const volatile void *at, ims_size size) {}

static void *before_work[5];

void os_try(void (*work)(void)) {
  if (!__builtin_setjmp(before_work)) work();
}

void os_abandon(void) { __builtin_longjmp(before_work, 1); }

/* The timer must not tick: qemu-i386 7.2 derails a program whose signal handler returns. */
void os_watch(int ms) {
  long once[] = {0, 0, ms / 1000, ms % 1000 * 1000};
  SYSTEM(SETITIMER, PROFILING_TIMER, once, 0, 0);
}

struct signal_info { int number, error, code; void *address; };

static void on_signal(int number, struct signal_info *info) {
  if (number == SIGPROF) stalled();
  else if (number == SIGSEGV || number == SIGBUS) memory_fault((ims_size)info->address, 1u << 31);
  else end_call(number == SIGFPE ? CHECK_FAILED : STOPPED, "");
}

int os_start_worker(void) {
  if (checked(SYSTEM(CLONE, SIGCHLD, 0, 0, 0))) {
    long info[32];
    SYSTEM(WAITID, 0, 0, info, EXITED);
    return 0;
  }
  static long stack[1 << 14];
  static const int numbers[] = {SIGPROF, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
  long own_stack[] = {(long)stack, 0, sizeof stack};
  long action[5] = {(long)on_signal, WITH_INFO | ON_OWN_STACK | NOT_DEFERRED};
  SYSTEM(SIGALTSTACK, own_stack, 0, 0, 0);
  for (unsigned i = 0; i < LENGTH(numbers); i++) SYSTEM(SIGACTION, numbers[i], action, 0, 8);
  return 1;
}

#ifdef __i386__
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
  static ims_u64 words[LENGTH(shared->listed) + 2048];
  static const module loaded[MODULES] = {ims_module0, ims_module1};
  SYSTEM(READ, checked(SYSTEM(OPENAT, CURRENT_FOLDER, PLAN_FILE, 0, 0)), words, sizeof words, 0);
  plan = (const struct plan *)words;
  reserve_buffers();
  supervise(loaded);
}
