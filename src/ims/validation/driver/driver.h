/* Shared by the parts of the driver. inputs.c makes up values, calls.c follows one call, runs.c
   judges calls and reports, search.c chooses further inputs, and a platform file talks to the
   system. Only that one may use the C library.

   A worker process runs inputs in a row until one ends it, and the supervisor then starts another.
   All progress is therefore kept in shared memory. Budgets count work, never time. */
#include "ims.h"

#define PLAN_FILE "plan"
#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum outcome {
  CRASHED, /* the worker died without saying why */
  /* Clean */
  RETURNED,
  STOPPED, /* by exit, abort, a trap, a panic or an exception */
  RUNS_ON, /* cut off in a loop that has effects, which may go on for ever */
  /* Failed: left out, and held against the code that no clean input reaches */
  CHECK_FAILED,
  STACK_OVERFLOW,
  TOO_LONG,
  ENDLESS, /* it came back to a state that it had been in */
  /* Left out without blame */
  RULED_OUT, /* by the program's own assumption */
  DRIVERS_FAULT,
  /* These reject the program at once */
  UNDEFINED,
  LIVE,
  DIFFERS
};

/* Inputs are numbered, from the plainest to the most random. */
enum {
  UNIFORM_INPUTS = 6,
  SMALL_INPUTS = 32,
  NEGATIVE_INPUTS = 48,
  DISTINCT_INPUTS = 50, /* no two values are alike, so a comparison shows which one it read */
  RANDOM_INPUTS = 250
};

enum {
  CALL_WORK = 200, /* a unit of work is one basic block */
  WORKER_WORK = 100000,
  USUAL_WORK = 40000000 /* for all functions together */
};

/* The values that a number stands for, but for some changes. A plan holds these without the
   unused changes. */
struct input {
  ims_u64 function, number, is_patient, is_first; /* the first of its worker */
  ims_u64 calls; /* it is cut off at this call of a stub, if any */
  ims_u64 is_roomy; /* its arguments get the largest buffers */
  ims_u64 changes;
  struct change { ims_u64 draw, value; } change[40];
};

struct result {
  enum outcome outcome;
  int line, excuses, has_fraction, has_overflowed, has_overrun, is_in_handler;
  unsigned draws, answers, calls, bits, steps; /* `bits` bounds how many inputs there are */
  ims_u64 hash, hash_at_call, magnitude, values[4];
  char detail[48];
};

/* Written by ims as 64-bit words. The program's literals come first among the constants, and the
   listed inputs follow those. */
enum task { EXPLORE, REPLAY, SWEEP };
struct plan {
  ims_u64 task, functions, has_state, may_print, patience, listed_words;
  ims_u64 literals, constants, constant[];
};

typedef int (*module)(int function, ims_u64 count);
#define LINKED_IN(name) __attribute__((weak)) int name(int function, ims_u64 count);
LINKED_IN(ims_module0) LINKED_IN(ims_module1)
enum { SUSPECT, BASELINE, FAST_SUSPECT, FAST_BASELINE, MODULES };

enum {
  ENDED_HERE = 1, RAN_ON_HERE = 2, EXCUSED_HERE = 4, FAILED_HERE = 8, RAN_AWAY_HERE = 16,
  OVERRAN_HERE = 32 /* a loop went round until it had left a made-up buffer */
};
enum { BLOCKS = 1 << 14, KEPT = 512 };

extern struct shared {
  struct input input;
  struct result result;
  int side;
  ims_u64 work;
  unsigned cursor, calls_in_worker, restarts, is_tainted, is_repeat, is_done, is_traced;

  /* What the last call of the suspect drew and compared; comparisons only if `is_traced`. */
  unsigned draws, comparisons;
  struct draw { ims_u64 name, value, choices; } draw[128];
  struct comparison {
    void *place;
    unsigned size, is_text;
    union { ims_u64 number; unsigned char text[32]; } side[2];
  } comparison[64];

  /* The suspect's basic blocks, and the inputs that were the first to do something in one. */
  unsigned visited_count, kept_count;
  unsigned short visited[BLOCKS];
  struct block {
    int place; /* from the module's entry */
    unsigned visits;
    unsigned char history, most_visits, is_round;
    unsigned short witness; /* one more than its place among the kept */
  } block[BLOCKS];
  struct kept { struct input input; struct result result; unsigned is_retried, is_searched; } kept[KEPT];

  unsigned queued, listed_words;
  struct input queue[256];
  ims_u64 listed[1 << 15]; /* the clean inputs, for other builds to replay */
  struct reason { char text[48]; unsigned count; } reasons[16];

  struct tally {
    ims_u64 work;
    unsigned returned, stopped, runs_on, failed, drivers_faults;
    unsigned bits, most_steps, is_open, is_complete;
    char failure[48];
  } tally[];
} *shared;

extern const struct plan *plan;
extern const module *modules;
extern struct result *result; /* of the call in progress */

static inline int has_ended(const struct result *of) {
  return of->outcome == RETURNED || of->outcome == STOPPED;
}
static inline int is_clean(const struct result *of) {
  return has_ended(of) || of->outcome == RUNS_ON;
}
static inline int has_failed(const struct result *of) {
  return of->outcome >= CHECK_FAILED && of->outcome <= ENDLESS;
}

/* inputs.c */
extern int mode;
void reserve_buffers(void);
void begin_input(const struct input *input);
unsigned usual_inputs(void);
int is_near_buffers(ims_size address);

/* calls.c */
enum { NO_EXCUSE = 0, FAILS = -2, OVERFLOWS = -3, TOO_LARGE = -4 }; /* beside enum ims_excuse */
int call(int side, ims_u64 count); /* with `shared->input` */
void count_call(void);
int is_in_call(void); /* and not in the initializer of a global */
int counts_steps(void);
void stalled(void) __attribute__((noreturn));
void end_call(enum outcome outcome, const char *detail) __attribute__((noreturn));
void end_worker(enum outcome outcome, const char *detail) __attribute__((noreturn));
void memory_fault(ims_size address, ims_size stack_pointer) __attribute__((noreturn));
void ims_failed_check(const char *what, int line, int excuse, int is_in_handler)
    __attribute__((noreturn));
void ims_step(volatile char *frame, void *place);
int is_on_stack(const volatile void *address);
ims_size stack_above(const volatile void *address); /* bytes up to the first frame of the call */
void copy_text(char *to, const char *from);

/* runs.c */
void supervise(const module modules[MODULES]) __attribute__((noreturn));
void run_inputs(int (*next)(struct input *input)); /* `next` is given the previous input */

/* search.c */
int credit_blocks(void); /* returns whether the input was kept */
int is_unclean(const struct block *block);
void search(void);
void try_every_input(unsigned function);
void sweep(unsigned function);
void ims_compared(void *place, unsigned size, ims_u64 left, ims_u64 right);
void compared_text(void *place, const void *left, const void *right, ims_size size, int ends_at_0);

/* The platform */
void *os_reserve(ims_size bytes);
void *os_share(ims_size bytes);
void os_protect(void *at, ims_size bytes, int accessible);
ims_size os_page_size(void);
int os_start_worker(void); /* returns 1 in the worker, and 0 in its parent once it has ended */
void os_watch(int ms); /* `stalled` follows that much CPU time after the last of these; 0 is never */
void os_try(void (*work)(void)); /* returns early if `work` calls `os_abandon` */
void os_abandon(void) __attribute__((noreturn));
void os_exit(void) __attribute__((noreturn));
void os_print(const char *text);
void os_observe_output(void);
int os_is_allocated(const volatile void *at);
void os_initialized(const volatile void *at, ims_size size);
void os_initialize_run(const volatile void *at); /* the uninitialized bytes that start here */
void os_require_initialized(const volatile void *at, ims_size size);
