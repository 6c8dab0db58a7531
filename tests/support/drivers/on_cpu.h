// Compiles a kernel of HIP or OpenCL C for the processor. It may have one parameter, and one block of work-items.

#include <dlfcn.h>
#include <stdio.h>

static void *compile_for_cpu(const char *source, size_t length) {
    FILE *compiler = popen("sed 's/extern \"C\"//' | cc -x c -shared -fPIC -o /tmp/kernel.so -", "w");
    fputs("#define __global__\n#define kernel\n#define global\n#define get_global_id(axis) threadIdx.x\n"
          "struct { unsigned x; } threadIdx;\n", compiler);
    fwrite(source, 1, length, compiler);
    return pclose(compiler) ? NULL : dlopen("/tmp/kernel.so", RTLD_NOW);
}

static void run_on_cpu(void *library, void *kernel, size_t items, void *buffer) {
    unsigned *item = dlsym(library, "threadIdx");
    for (*item = 0; *item < items; ++*item) ((void (*)(void *))kernel)(buffer);
}
