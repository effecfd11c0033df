/* A dynamically linked program that holds a static one, the file PROGRAM, and becomes it. */
#include <stddef.h>

__asm__(".section .rodata\n"
        "program_start: .incbin \"" PROGRAM "\"\n"
        "program_end:\n"
        ".text");
extern const char program_start[], program_end[];

int exec_from_memory(const char *program, size_t size, char **argv);

int main(int argc, char **argv) {
    return exec_from_memory(program_start, program_end - program_start, argv);
}
