/* What launcher.c calls. As libstandin.so it is in the stand-in images and nowhere else.
   ORIGIN shows in /proc/PID/exe, by which a test tells which launcher ran. */
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int exec_from_memory(const char *program, size_t size, char **argv) {
    int file = memfd_create(ORIGIN, MFD_CLOEXEC);
    if (write(file, program, size) == (ssize_t)size)
        fexecve(file, argv, environ);
    perror("launcher");
    return 127;
}
