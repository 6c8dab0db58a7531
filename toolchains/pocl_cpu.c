// Preloaded in place of llvm::sys::getHostCPUName, which says "generic" of a processor that is newer than LLVM.
// PoCL before 4.0 hands that name to Clang, which refuses it. Later releases choose a name by the features, as this does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#define SYMBOL "_ZN4llvm3sys14getHostCPUNameEv"

typedef struct {
    const char *text;
    size_t length;
} StringRef;

StringRef host_cpu_name(void) __asm__(SYMBOL);

StringRef host_cpu_name(void) {
    // LLVM is loaded privately, so it is found only through the library that calls this.
    Dl_info caller;
    void *library = dladdr(__builtin_return_address(0), &caller) ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    StringRef (*of_llvm)(void) = library ? (StringRef(*)(void))dlsym(library, SYMBOL) : NULL;
    if (of_llvm && of_llvm != host_cpu_name) {
        StringRef name = of_llvm();
        if (name.length != strlen("generic") || memcmp(name.text, "generic", name.length) != 0) {
            return name;
        }
    }
    const char *name = __builtin_cpu_supports("avx512vl") ? "skylake-avx512"
                       : __builtin_cpu_supports("avx2")   ? "haswell"
                                                          : "x86-64";
    return (StringRef){name, strlen(name)};
}
