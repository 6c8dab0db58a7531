// What a kernel needs of HIP's headers to find its place, for a launch without --rocm-path.

struct __hip_place {
    unsigned x, y, z;
};
#define __hip_axes(name) \
    (__hip_place{__builtin_amdgcn_##name##_x(), __builtin_amdgcn_##name##_y(), __builtin_amdgcn_##name##_z()})
#define threadIdx __hip_axes(workitem_id)
#define blockIdx __hip_axes(workgroup_id)
#define blockDim __hip_axes(workgroup_size)
#define gridDim \
    (__hip_place{__hip_axes(grid_size).x / blockDim.x, __hip_axes(grid_size).y / blockDim.y, \
                 __hip_axes(grid_size).z / blockDim.z})

__device__ inline void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
