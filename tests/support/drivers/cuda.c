// Stands in for libcuda.so.1. With -DVENDOR_HEADER, the compiler holds each function to NVIDIA's own declaration.
//
// The text of the stand-in /dev/nvidiactl says how the GPU is: "failing", "miscounting", or nothing.

#include <unistd.h>

#include "binary.h"
#include "ptx.h"

#ifdef VENDOR_HEADER
#include <cuda.h>
_Static_assert(CU_JIT_ERROR_LOG_BUFFER == 5 && CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES == 6, "the options for a log");
_Static_assert(CUDA_ERROR_NO_BINARY_FOR_GPU == 209 && CUDA_ERROR_JIT_COMPILER_NOT_FOUND == 221 &&
                   CUDA_ERROR_UNSUPPORTED_PTX_VERSION == 222, "the statuses for code that cannot be taken");
_Static_assert(sizeof(CUjit_option) == 4 && sizeof(CUdeviceptr) == 8 && sizeof(CUdevice) == 4, "the sizes");
#else
typedef int CUresult, CUdevice, CUjit_option;
typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUmodule, *CUfunction, *CUstream, *CUevent;
#endif

static bool has_context;
static int fault;

static bool gpu_is(const char *state) {
    char text[32] = "";
    FILE *node = fopen("/dev/nvidiactl", "r");
    return node && fgets(text, sizeof text, node) && !strcmp(text, state);
}

CUresult cuGetErrorName(CUresult status, const char **name) {
    *name = status == 700   ? "CUDA_ERROR_ILLEGAL_ADDRESS"
            : status == 214 ? "CUDA_ERROR_ECC_UNCORRECTABLE"
            : status == 222 ? "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"
            : status == 999 ? "CUDA_ERROR_UNKNOWN"
                            : NULL;
    return !*name;
}

CUresult cuInit(unsigned flags) {
    if (!getenv("CUDA_VISIBLE_DEVICES")) return 100;
    return flags ? 1 : access("/dev/nvidia-uvm", R_OK | W_OK) && access("/dev/dxg", R_OK | W_OK) ? 999 : 0;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = 7, ordinal ? 101 : 0; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { return *context = (CUcontext)&has_context, device == 7 ? 0 : 101; }
CUresult cuCtxSetCurrent(CUcontext context) { return has_context = context == (CUcontext)&has_context, 0; }

CUresult cuModuleLoadDataEx(CUmodule *module, const void *code, unsigned count, CUjit_option *options, void **values) {
    *module = (CUmodule)code;
    if (!has_context) return 201;
    if (is_elf(code)) return is_loadable(code, EM_CUDA) ? 0 : 200;
    const char *version = strstr(code, ".version");
    // It is a driver for CUDA 12.4.
    if (version && atof(version + 8) < 8.45) return 0;
    if (count == 2 && options[0] == 5 && options[1] == 6) snprintf(values[0], (size_t)values[1], "Unsupported .version");
    return version ? 222 : INVALID_PTX;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    if (is_elf(module)) return *function = (CUfunction)module, has_symbol((void *)module, name) ? 0 : 500;
    char entry[256];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    return (*function = (CUfunction)strstr((char *)module, entry)) ? 0 : 500;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t size) {
    buffers[buffer_count].size = size;
    return *pointer = (CUdeviceptr)(buffers[buffer_count++].start = malloc(size)), 0;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) { return address(to, size) ? memcpy((void *)to, from, size), 0 : 1; }

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    if (!address(from, size)) return 1;
    *(char *)memcpy(to, (void *)from, size) += gpu_is("miscounting");
    return 0;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                        unsigned z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
    if (x * y * z > 1024 || shared_bytes > 48 << 10 || stream || extra) return 1;
    if (!is_elf(function)) fault = run_ptx((char *)function, (unsigned[]){grid_x, grid_y, grid_z}, (unsigned[]){x, y, z}, parameters);
    return 0;
}

CUresult cuCtxSynchronize(void) { return gpu_is("failing") ? 214 : fault; }
CUresult cuEventCreate(CUevent *event, unsigned flags) { return *event = malloc(sizeof instructions_run), flags ? 1 : 0; }
CUresult cuEventRecord(CUevent event, CUstream stream) { return *(uint64_t *)event = instructions_run, stream ? 400 : 0; }

// An instruction takes a microsecond.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return *milliseconds = (*(uint64_t *)end - *(uint64_t *)start) / 1000.0, 0;
}
