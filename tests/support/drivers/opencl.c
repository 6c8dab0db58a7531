// Stands in for libOpenCL.so.1 with one GPU. With -DVENDOR_HEADER, each function is held to Khronos's own declaration.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "on_cpu.h"

#ifdef VENDOR_HEADER
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
_Static_assert(CL_DEVICE_TYPE_GPU == 4 && (CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR) == 33 && CL_PROGRAM_BUILD_LOG == 0x1183, "");
#else
typedef void *cl_platform_id, *cl_device_id, *cl_context, *cl_command_queue, *cl_program, *cl_kernel, *cl_mem, *cl_event;
#endif

static void *compiled, *argument;

int clGetPlatformIDs(unsigned room, cl_platform_id *platforms, unsigned *count) { return *platforms = malloc(1), *count = 1, 0; }

int clGetDeviceIDs(cl_platform_id platform, uint64_t type, unsigned room, cl_device_id *devices, unsigned *count) {
    return *devices = malloc(1), type == 4 ? 0 : -1;
}

cl_context clCreateContext(const intptr_t *properties, unsigned count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data, int *status) {
    return *status = 0, malloc(1);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, uint64_t properties, int *status) {
    return *status = 0, malloc(1);
}

cl_program clCreateProgramWithSource(cl_context context, unsigned count, const char **texts, const size_t *lengths, int *status) {
    return *status = 0, (cl_program)strndup(*texts, *lengths);
}

int clBuildProgram(cl_program program, unsigned count, const cl_device_id *devices, const char *options,
                   void (*notify)(cl_program, void *), void *data) {
    return (compiled = compile_for_cpu((char *)program, strlen((char *)program))) ? 0 : -11;
}

int clGetProgramBuildInfo(cl_program program, cl_device_id device, unsigned what, size_t room, void *text, size_t *size) {
    return *(char *)text = 0;
}

cl_kernel clCreateKernel(cl_program program, const char *name, int *status) {
    return *status = dlsym(compiled, name) ? 0 : -46, dlsym(compiled, name);
}

cl_mem clCreateBuffer(cl_context context, uint64_t flags, size_t size, void *bytes, int *status) {
    return *status = flags == 33 ? 0 : -30, memcpy(malloc(size), bytes, size);
}

int clSetKernelArg(cl_kernel kernel, unsigned index, size_t size, const void *value) { return memcpy(&argument, value, size), 0; }

int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, unsigned axes, const size_t *offset, const size_t *items,
                           const size_t *local, unsigned count, const cl_event *awaited, cl_event *event) {
    return run_on_cpu(compiled, kernel, items[0], argument), 0;
}

int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, unsigned blocking, size_t offset, size_t size, void *to,
                        unsigned count, const cl_event *awaited, cl_event *event) {
    return memcpy(to, (char *)buffer + offset, size), 0;
}
