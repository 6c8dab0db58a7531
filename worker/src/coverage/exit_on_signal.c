/* A program writes its coverage when it exits. Preloaded, this makes a crash or a SIGTERM such an exit. */

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void leave(int number) {
    /* The program's own exit handlers may crash too, and each call of exit goes on with the next. */
    static int crashes;
    if (++crashes > 32) {
        _exit(128 + number);
    }
    /* The crash may have left a lock held that exiting needs. */
    signal(SIGALRM, SIG_DFL);
    alarm(120);
    exit(128 + number);
}

__attribute__((constructor)) static void catch_signals(void) {
    static const int signals[] = {SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM, SIGXCPU};
    /* The program's own stack may be what overflowed. */
    static char memory[1 << 20];
    stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
    struct sigaction action = {.sa_handler = leave, .sa_flags = SA_ONSTACK | SA_NODEFER};
    unsigned at;

    sigaltstack(&stack, NULL);
    for (at = 0; at < sizeof signals / sizeof *signals; at++) {
        sigaction(signals[at], &action, NULL);
    }
}
