/* Calls many programs on sampled inputs, and prints what values each probe has seen.
   Before it stand IMS_PROBES and IMS_PROGRAMS; after it, the programs and `ims_programs`. */

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

enum { IMS_CALLS = 2000, IMS_WORDS = 64, IMS_MICROSECONDS = 8000 };

static struct { long long least, most, at_least, at_most, ones, zeros; } ims_seen[IMS_PROBES];
static unsigned long long ims_state = 88172645463325252ull;
static sigjmp_buf ims_escape;
extern void (*const ims_programs[IMS_PROGRAMS])(void);

static void ims_see(int probe, long long value) {
    __typeof__(&ims_seen[0]) seen = &ims_seen[probe];
    if (!seen->at_least || value < seen->least) seen->least = value, seen->at_least = 0;
    if (!seen->at_most || value > seen->most) seen->most = value, seen->at_most = 0;
    seen->at_least += value == seen->least;
    seen->at_most += value == seen->most;
    seen->ones |= value;
    seen->zeros |= ~value;
}

static long long ims_random(void) {
    ims_state ^= ims_state << 13, ims_state ^= ims_state >> 7, ims_state ^= ims_state << 17;
    return ims_state;
}

/* Small, near a power of two, or of any width. */
static long long ims_value(void) {
    unsigned choice = ims_random();
    if (choice % 4 == 0) return ims_random() % 12;
    if (choice % 4 == 1) return (1ull << choice / 4 % 33) + ims_random() % 2;
    return ims_random() >> choice / 4 % 64;
}

static void *ims_memory(void) {
    static int words[4][IMS_WORDS];
    static unsigned turn;
    int *memory = words[turn++ % 4];
    for (int at = 0; at < 8; at++) memory[at] = ims_value();
    return memory;
}

static void ims_leave(int signal) { siglongjmp(ims_escape, signal); }

/* An input that divides by zero is left out. Any other signal ends the program's turn. */
static int ims_survives(void (*program)(void)) {
    static volatile int call;
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = IMS_MICROSECONDS}, NULL);
    call = 0;
    int signal = sigsetjmp(ims_escape, 1);
    while ((!signal || signal == SIGFPE) && call++ < IMS_CALLS) program();
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    return call > IMS_CALLS;
}

int main(void) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction leave = {.sa_handler = ims_leave, .sa_flags = SA_ONSTACK};
    int signals[] = {SIGFPE, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGVTALRM};
    for (unsigned at = 0; at < sizeof signals / sizeof *signals; at++)
        sigaction(signals[at], &leave, NULL);
    for (int at = 0; at < IMS_PROGRAMS; at++)
        if (ims_survives(ims_programs[at])) printf("\nended %d\n", at);
    for (int at = 0; at < IMS_PROBES; at++)
        printf("saw %d %lld %lld %lld %lld %lld %lld\n", at, ims_seen[at].least, ims_seen[at].most,
               ims_seen[at].at_least, ims_seen[at].at_most, ims_seen[at].ones, ims_seen[at].zeros);
}
