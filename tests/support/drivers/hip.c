// Stands in for libamdhip64.so and libhiprtc.so. With -DVENDOR_HEADER, each function is held to AMD's own declaration.

#include <stdlib.h>
#include <unistd.h>

#include "binary.h"
#include "on_cpu.h"

#ifdef VENDOR_HEADER
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
_Static_assert(hipErrorNoBinaryForGpu == 209 && sizeof(hipJitOption) == 4, "what is shared with CUDA");
#else
typedef int hipError_t, hipJitOption, hiprtcResult;
typedef void *hipModule_t, *hipFunction_t, *hipStream_t, *hipEvent_t, *hipDeviceptr_t, *hiprtcProgram;
#endif

static void *compiled;

const char *hipGetErrorName(hipError_t status) { return status == 100 ? "hipErrorNoDevice" : "hipErrorUnknown"; }
hipError_t hipInit(unsigned flags) { return flags || access("/dev/kfd", R_OK | W_OK) ? 100 : 0; }
hipError_t hipSetDevice(int device) { return device ? 101 : 0; }

hipError_t hipModuleLoadDataEx(hipModule_t *module, const void *code, unsigned count, hipJitOption *options, void **values) {
    *module = (hipModule_t)code;
    return compiled || (is_elf(code) && is_loadable(code, EM_AMDGPU)) ? 0 : 200;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    return (compiled ? !!(*function = dlsym(compiled, name)) : has_symbol((void *)module, name)) ? 0 : 500;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                                 unsigned y, unsigned z, unsigned shared_bytes, hipStream_t stream, void **parameters,
                                 void **extra) {
    if (compiled) run_on_cpu(compiled, function, x, *(void **)parameters[0]);
    return stream || extra ? 1 : 0;
}

hipError_t hipMalloc(void **pointer, size_t size) { return *pointer = malloc(size), 0; }
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, void *from, size_t size) { return memcpy(to, from, size), 0; }
hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size) { return memcpy(to, from, size), 0; }
hipError_t hipDeviceSynchronize(void) { return 0; }
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) { return *event = malloc(1), 0; }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return event ? 0 : 400; }
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end) { return *milliseconds = 0.25, 0; }

hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *name, int count,
                                 const char **headers, const char **header_names) {
    return *program = (hiprtcProgram)source, count ? 3 : 0;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char **options) {
    return (compiled = compile_for_cpu((char *)program, strlen((char *)program))) ? 0 : 6;
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *size) { return *size = SELFMAG, 0; }
hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code) { return memcpy(code, ELFMAG, SELFMAG), 0; }
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *size) { return *size = 1, 0; }
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log) { return *log = 0; }
