"""Builds an OpenCL kernel with the runtime under a prefix, launches it, and checks its buffers.

usage: opencl_launch.py compile|run PREFIX KERNEL [BUILD OPTION...]

Comments of the form `// key: value` in the kernel's file say how; docs/kernels.md lists them.
"""

import ctypes
import statistics
import sys
from pathlib import Path
from typing import Any

from kernel_parameters import CANNOT_TEST, kernels_in_source, stop
from launch_comments import Launch

ALL_DEVICES = 0xFFFFFFFF
READ_WRITE = 1
PROFILING = 1 << 1
BUILD_LOG = 0x1183
COMMAND_START, COMMAND_END = 0x1282, 0x1283


class Device:
    def __init__(self, prefix: str) -> None:
        self.api = ctypes.CDLL(str(Path(prefix, "lib", "libOpenCL.so.1")))
        platform, self.id = ctypes.c_void_p(), ctypes.c_void_p()
        if self.api.clGetPlatformIDs(1, ctypes.byref(platform), None) or self.api.clGetDeviceIDs(
            platform, ctypes.c_uint64(ALL_DEVICES), 1, ctypes.byref(self.id), None
        ):
            stop("this runtime offers no OpenCL device", CANNOT_TEST)
        self.context = self.create("Context", None, 1, ctypes.byref(self.id), None, None)

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.api[f"cl{name}"](*arguments):
            stop(f"cl{name} failed with status {status}")

    def create(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        function, status = self.api[f"clCreate{name}"], ctypes.c_int()
        function.restype = ctypes.c_void_p
        made = function(*arguments, ctypes.byref(status))
        if status.value:
            stop(f"clCreate{name} failed with status {status.value}")
        return ctypes.c_void_p(made)

    def build(self, source: str, options: str) -> ctypes.c_void_p:
        text = ctypes.c_char_p(source.encode())
        program = self.create("ProgramWithSource", self.context, 1, ctypes.byref(text), None)
        if status := self.api.clBuildProgram(program, 1, ctypes.byref(self.id), options.encode(), None, None):
            log = ctypes.create_string_buffer(1 << 20)
            self.api.clGetProgramBuildInfo(program, self.id, BUILD_LOG, ctypes.c_size_t(len(log)), log, None)
            stop(log.value.decode(errors="replace").strip() or f"clBuildProgram failed with status {status}")
        return program

    def launch(self, program: ctypes.c_void_p, launch: Launch) -> dict[str, bytes]:
        """Returns what the buffers hold afterwards."""
        properties = ctypes.c_uint64(PROFILING if launch.timed_launches else 0)
        queue = self.create("CommandQueue", self.context, self.id, properties)
        kernel = self.create("Kernel", program, launch.kernel.encode())
        buffers = {}
        for at, parameter in enumerate(launch.parameters):
            data = launch.bytes_of(parameter)
            size = ctypes.c_size_t(len(data))
            if not parameter.is_pointer or parameter.is_local:
                self.call("SetKernelArg", kernel, at, size, None if parameter.is_local else data)
                continue
            buffer = self.create("Buffer", self.context, ctypes.c_uint64(READ_WRITE), size, None)
            self.call("SetKernelArg", kernel, at, ctypes.c_size_t(ctypes.sizeof(buffer)), ctypes.byref(buffer))
            buffers[parameter.name] = (buffer, data)
        events = []
        for _ in range(1 + launch.timed_launches):
            for buffer, data in buffers.values():
                self.copy("Write", queue, buffer, data)
            events.append(self.enqueue(queue, kernel, launch))
        results = {name: ctypes.create_string_buffer(len(data)) for name, (_, data) in buffers.items()}
        for name, (buffer, _) in buffers.items():
            self.copy("Read", queue, buffer, results[name])
        self.call("Finish", queue)
        if launch.timed_launches:
            # The first launch also prepares the kernel.
            print(f"kernel time: {statistics.median(map(self.nanoseconds, events[1:])) / 1000:.3f} us")
        return {name: result.raw for name, result in results.items()}

    def copy(self, direction: str, queue: ctypes.c_void_p, buffer: ctypes.c_void_p, data: Any) -> None:
        start, size = ctypes.c_size_t(0), ctypes.c_size_t(len(data))
        self.call(f"Enqueue{direction}Buffer", queue, buffer, 1, start, size, data, 0, None, None)

    def enqueue(self, queue: ctypes.c_void_p, kernel: ctypes.c_void_p, launch: Launch) -> ctypes.c_void_p:
        sizes, event = ctypes.c_size_t * len(launch.items), ctypes.c_void_p()
        items, local = sizes(*launch.items), sizes(*launch.local) if launch.local else None
        self.call("EnqueueNDRangeKernel", queue, kernel, len(items), None, items, local, 0, None, ctypes.byref(event))
        return event

    def nanoseconds(self, event: ctypes.c_void_p) -> int:
        start, end = ctypes.c_uint64(), ctypes.c_uint64()
        for which, time in ((COMMAND_START, start), (COMMAND_END, end)):
            self.call("GetEventProfilingInfo", event, which, ctypes.c_size_t(8), ctypes.byref(time), None)
        return end.value - start.value


def main(phase: str, prefix: str, kernel: str, *flags: str) -> None:
    source = Path(kernel).read_text(encoding="utf-8-sig", errors="replace")
    launch = Launch(source, kernels_in_source(source))
    device = Device(prefix)
    program = device.build(source, " ".join(flags))
    if phase == "run":
        launch.check(device.launch(program, launch))


if __name__ == "__main__":
    main(*sys.argv[1:])
