; A stack slot in the generic address space, as a front end written for CPUs makes it.
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %x) {
  %slot = alloca i32
  store i32 %x, ptr %slot
  %back = load i32, ptr %slot
  store i32 %back, ptr addrspace(1) %out
  ret void
}
