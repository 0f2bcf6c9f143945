/* A preloaded library that refuses what a container's seccomp profile may refuse. */
#include <errno.h>
#include <linux/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int personality(unsigned long flags) {
    (void)flags;
    errno = EPERM;
    return -1;
}

int prctl(int option, unsigned long second, unsigned long third, unsigned long fourth, unsigned long fifth) {
    if (option != PR_SET_NO_NEW_PRIVS) return syscall(SYS_prctl, option, second, third, fourth, fifth);
    errno = EPERM;
    return -1;
}
