/* One call of one module, in a worker: its steps, and everything that can end it. */
#include "driver.h"

/* Fuel counts rounds: calls, and steps backward within a frame. */
enum {
  HASTY_FUEL = 20000,   /* for an input that may well take long */
  LONGER_FUEL = 1 << 20,
  CYCLE_ROUNDS = 4096,  /* the last hasty ones, during which a repeated state is looked for */
  FIRST_CALLS = 16,     /* the least that a loop with effects is watched for */
  STACK_BYTES = 64 << 20
};
enum { HASTY_MS = 400, PATIENT_MS = 10000, WATCHED_STEPS = 256 };

static char *stack_top;
static struct step { volatile char *frame; char *place; } latest[128]; /* of each open frame */
static struct step saved_step;
static struct block *latest_block;
static unsigned depth, rounds, fuel, cut, effects;
static volatile unsigned is_calling;
static ims_u64 call_count;
static int call_value;

void copy_text(char *to, const char *from) {
  unsigned i = 0;
  for (; from[i] && i + 1 < sizeof result->detail; i++) to[i] = from[i];
  to[i] = 0;
}

static void record(enum outcome outcome, const char *detail) {
  os_watch(0);
  is_calling = 0;
  mode = IMS_OBSERVE;
  if (outcome == RETURNED || outcome == STOPPED) os_observe_output();
  if (outcome == RUNS_ON) result->hash = result->hash_at_call;
  if (outcome == UNDEFINED && result->excuses & IMS_CONTRIVED) outcome = DRIVERS_FAULT;
  if (outcome == DRIVERS_FAULT && !*detail) detail = "made-up values that do not suit";
  /* A block that only reports a failed check is none of the program's. */
  if (latest_block && (result->is_in_handler || outcome == DRIVERS_FAULT)) latest_block->visits--;
  copy_text(result->detail, detail);
  result->outcome = outcome;
}

void end_worker(enum outcome outcome, const char *detail) {
  record(outcome, detail);
  os_exit();
}

/* Costs far less than a new worker, but may leave the program's state half changed. */
void end_call(enum outcome outcome, const char *detail) {
  record(outcome, detail);
  os_abandon();
}

void ims_hit(int line) {
  result->line = line;
  end_call(LIVE, "");
}

void ims_stop(int status) {
  if (status) ims_observe(status);
  end_call(STOPPED, "");
}

static enum outcome blame(int excuse) {
  if (excuse == IMS_ASSUMED) return RULED_OUT;
  if (excuse < 0) return excuse == TOO_LARGE ? DRIVERS_FAULT : CHECK_FAILED;
  if (result->excuses & (excuse | IMS_CONTRIVED)) return DRIVERS_FAULT;
  /* Another function may have to set the pointer first. */
  return excuse & IMS_MADE_NULL && plan->has_state && plan->functions > 1 ? CHECK_FAILED : UNDEFINED;
}

static const char *explained(const char *what, int excuse) {
  return excuse >= 0 && blame(excuse) == DRIVERS_FAULT ? "" : what;
}

void ims_fatal(const char *what, int excuse) { end_worker(blame(excuse), explained(what, excuse)); }
void ims_cannot_make(void) { end_call(DRIVERS_FAULT, ""); }

void ims_failed_check(const char *what, int line, int excuse, int is_in_handler) {
  result->line = line;
  result->has_overflowed = excuse == OVERFLOWS;
  result->is_in_handler = is_in_handler;
  end_call(blame(excuse), explained(what, excuse));
}

ims_size stack_above(const volatile void *address) {
  return (ims_size)stack_top - (ims_size)address;
}

int is_on_stack(const volatile void *address) { return stack_above(address) < STACK_BYTES; }

void memory_fault(ims_size address, ims_size stack_pointer) {
  if (is_on_stack((void *)address) || address - stack_pointer + 65536 < 2 * 65536)
    end_worker(STACK_OVERFLOW, "stack overflow");
  if (address < 4096) ims_failed_check("null pointer access", 0, IMS_MADE_NULL | IMS_MADE_HEAP, 0);
  for (unsigned i = 0; i < plan->literals; i++)
    if (plan->constant[i] >= 4096 && address - plan->constant[i] < 4096)
      end_call(DRIVERS_FAULT, "a device register");
  result->has_overrun = is_near_buffers(address);
  ims_failed_check("invalid memory access", 0, IMS_MADE_POINTER | IMS_MADE_HEAP | IMS_MADE_ARRAY, 0);
}

/* The clock guards only code whose steps are not counted, and its verdict blames nobody. */
static void watch(void) { os_watch(shared->input.is_patient ? PATIENT_MS : HASTY_MS); }

void stalled(void) {
  shared->work += USUAL_WORK / 8;
  end_worker(DRIVERS_FAULT, "no return from code without checks");
}

/* A loop with effects may go on for ever, but a recursion may not. */
void ims_effect(void) {
  if (!is_calling) return;
  if (++effects >= FIRST_CALLS && rounds > cut && depth + 1 < LENGTH(latest)) end_call(RUNS_ON, "");
}

void count_call(void) {
  if (!is_calling) return;
  result->hash_at_call = result->hash;
  rounds += 4;
  if (++result->calls == shared->input.calls) end_call(RUNS_ON, "");
  ims_effect();
}

int is_in_call(void) { return is_calling; }
int counts_steps(void) { return result->steps != 0; }

/* Unoptimized code keeps all local variables in memory, so a stack that repeats tells an endless
   loop from a long one, unless the program keeps state elsewhere. */
static void look_for_cycle(struct step now) {
  static volatile char saved[2048];
  static unsigned saved_effects;
  ims_size bytes = stack_top - now.frame;
  if (plan->has_state || result->excuses & (IMS_MADE_POINTER | IMS_MADE_HEAP)) return;
  if (bytes > sizeof saved) return;
  int is_first = !saved_step.frame || saved_effects != effects;
  if (is_first) saved_step = now, saved_effects = effects;
  if (now.frame != saved_step.frame || now.place != saved_step.place) return;
  for (ims_size i = 0; i < bytes; i++) {
    if (is_first) saved[i] = now.frame[i];
    else if (saved[i] != now.frame[i]) return;
  }
  if (!is_first) end_call(ENDLESS, "an endless loop");
}

static void visit_block(char *address, int is_round) {
  if (shared->side != SUSPECT || plan->task != EXPLORE) return;
  int place = address - (char *)modules[SUSPECT];
  unsigned index = (unsigned)place * 0x9e3779b1u >> 18;
  struct block *block = &shared->block[index];
  for (unsigned tries = 0; block->place && block->place != place; tries++) {
    if (tries == 64) return;
    block = &shared->block[index = (index + 1) % BLOCKS];
  }
  latest_block = block;
  if (block->visits++) return;
  block->place = place, block->is_round = is_round;
  shared->visited[shared->visited_count++] = index;
}

static __attribute__((noinline)) void leap(volatile char *frame, char *place) {
  while (depth && latest[depth].frame < frame) depth--;
  struct step before = latest[depth], now = {frame, place};
  int is_call = before.frame != frame;
  if (is_call && depth + 1 < LENGTH(latest)) depth++;
  latest[depth] = now;
  if (!is_call && place > before.place) return;
  if (!is_call) visit_block(place - 1, 1); /* going round counts as a block, which `do` loops lack */
  if (++rounds - (HASTY_FUEL - CYCLE_ROUNDS) < CYCLE_ROUNDS) look_for_cycle(now);
  if (rounds < fuel) return;
  /* Added code may come alive late in a loop, which a moderate input gets to the end of. */
  if (fuel == HASTY_FUEL && modules[BASELINE] && result->magnitude < LONGER_FUEL / 8)
    fuel = LONGER_FUEL;
  else
    end_call(TOO_LONG, "no end within the limit of steps");
}

void ims_step(volatile char *frame, void *place) {
  if (mode != IMS_RUN) return;
  if (++result->steps % WATCHED_STEPS == 0) watch();
  if (latest[depth].frame == frame && latest[depth].place < (char *)place)
    latest[depth].place = place;
  else
    leap(frame, place);
  visit_block(place, 0);
}

static void enter_module(void) {
  stack_top = __builtin_frame_address(0);
  /* So that two copies of one object differ if they depend on where the stack is. */
  *(volatile char *)__builtin_alloca(1 + 256 * shared->side) = 0;
  call_value = modules[shared->side](shared->input.function, call_count);
  record(RETURNED, "");
}

int call(int side, ims_u64 count) {
  const struct input *input = &shared->input;
  int is_watched_long = input->is_patient && !shared->tally[input->function].runs_on;
  shared->side = side;
  begin_input(input);
  latest[0] = (struct step){(volatile char *)-1, 0};
  latest_block = 0, saved_step.frame = 0;
  depth = rounds = effects = call_value = 0;
  fuel = input->is_patient ? plan->patience : HASTY_FUEL;
  cut = (is_watched_long ? LONGER_FUEL : HASTY_FUEL) / 2;
  if (side != SUSPECT || plan->task == REPLAY) cut = -1; /* `input->calls` says where */
  call_count = count;
  is_calling = 1;
  watch();
  os_try(enter_module);
  return call_value;
}
