// Stands in for libnvidia-ml.so.1 on a machine with two A100s, of which the second is split into two MIG instances.
// With -DVENDOR_HEADER, each function is held to NVIDIA's own declaration.

#include <stdio.h>
#include <string.h>

#ifdef VENDOR_HEADER
#include <nvml.h>
_Static_assert(NVML_DEVICE_MIG_ENABLE == 1, "the mode that is looked for");
#else
typedef int nvmlReturn_t;
typedef struct nvmlDevice_st *nvmlDevice_t;
typedef struct { char busIdLegacy[16]; unsigned numbers[5]; char busId[32]; } nvmlPciInfo_t;
typedef struct { unsigned long long total, free, used; } nvmlMemory_t;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } nvmlMemory_v2_t;
#endif

static struct nvmlDevice_st { const char *uuid, *name; unsigned minor, gpu_instance; } devices[] = {
    {"GPU-aaaaaaaa-0000-4000-8000-000000000000", "NVIDIA A100-SXM4-40GB", 0},
    {"GPU-bbbbbbbb-0000-4000-8000-000000000000", "NVIDIA A100-SXM4-40GB", 1},
    {"MIG-cccccccc-0000-5000-8000-000000000000", "NVIDIA A100-SXM4-40GB MIG 3g.20gb", 1, 1},
    {"MIG-dddddddd-0000-5000-8000-000000000000", "NVIDIA A100-SXM4-40GB MIG 2g.10gb", 1, 5},
};

nvmlReturn_t nvmlInit_v2(void) { return 0; }
nvmlReturn_t nvmlShutdown(void) { return 0; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned room) { return snprintf(text, room, "550.54.15"), 0; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, 0; }
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) { return *device = &devices[index], 0; }
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned room) { return snprintf(text, room, "%s", device->uuid), 0; }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned room) { return snprintf(text, room, "%s", device->name), 0; }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) { return *minor = device->minor, 0; }
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) { return *major = 8, *minor = 0; }
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *now, unsigned *pending) { return *now = *pending = device->minor, 0; }
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) { return *count = 7, 0; }
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) { return *id = device->gpu_instance, 0; }
nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *id) { return *id = 0; }
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) { return memory->total = 1 << 30, 0; }
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) { return memory->total = 1 << 30, 0; }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance) {
    return index < 2 ? *instance = &devices[2 + index], 0 : 6;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    for (*device = devices; *device < devices + 4; ++*device)
        if (!strcmp((*device)->uuid, uuid)) return 0;
    return 6;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    return snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", 0x17 + device->minor), 0;
}
