//! OpenCL, for the test kernel on Intel's GPUs.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

use libloading::Library;

use super::{Failure, Launch, load, log_text};

type Handle = *mut c_void;

const GPU_DEVICES: u64 = 1 << 2;
/// A buffer to read and write, filled from the host's.
const READ_WRITE_COPY: u64 = 1 | (1 << 5);
const BUILD_LOG: u32 = 0x1183;
const NOTHING: Handle = null_mut();

macro_rules! check {
    ($library:expr, $name:literal, $arguments:tt) => {
        check($name, call!($library, $name, $arguments -> i32))
    };
}

/// Calls a function that returns a handle, and its status through a last argument.
macro_rules! create {
    ($library:expr, $name:literal, ($($argument:expr),*)) => {{
        let mut status = 0_i32;
        let handle = call!($library, $name, ($($argument),*, &raw mut status) -> Handle);
        check($name, status).map(|()| handle)
    }};
}

fn check(function: &str, status: i32) -> Result<(), Failure> {
    if status == 0 { Ok(()) } else { Err(Failure::Kernel(format!("{function} fails with status {status}"))) }
}

/// The sandbox shows one GPU, so the first that any platform offers is that one.
unsafe fn find_gpu(library: &Library) -> Result<Handle, Failure> {
    let (mut platforms, mut count, mut device) = ([NOTHING; 16], 0_u32, NOTHING);
    unsafe {
        call!(library, "clGetPlatformIDs", (16_u32, platforms.as_mut_ptr(), &raw mut count) -> i32);
        for &platform in platforms.iter().take(count as usize) {
            if check!(library, "clGetDeviceIDs", (platform, GPU_DEVICES, 1_u32, &raw mut device, NOTHING)).is_ok() {
                return Ok(device);
            }
        }
    }
    Err(Failure::NoRuntime("no OpenCL platform offers a GPU".into()))
}

pub unsafe fn run(launch: &mut Launch, source: &[u8]) -> Result<(), Failure> {
    let local = launch.block.map(|size| size as usize);
    let global = [0, 1, 2].map(|axis| launch.grid[axis] as usize * local[axis]);
    let (text, length, no_options) = (source.as_ptr(), source.len(), null::<c_char>());
    unsafe {
        let library = load(&["libOpenCL.so.1".into()])?;
        let device = find_gpu(&library)?;
        let context = create!(library, "clCreateContext", (NOTHING, 1_u32, &raw const device, NOTHING, NOTHING))?;
        let queue = create!(library, "clCreateCommandQueue", (context, device, 0_u64))?;
        let program =
            create!(library, "clCreateProgramWithSource", (context, 1_u32, &raw const text, &raw const length))?;
        if check!(library, "clBuildProgram", (program, 1_u32, &raw const device, no_options, NOTHING, NOTHING)).is_err()
        {
            let mut log = vec![0_u8; 1 << 20];
            check!(
                library,
                "clGetProgramBuildInfo",
                (program, device, BUILD_LOG, log.len(), log.as_mut_ptr(), NOTHING)
            )?;
            return Err(Failure::Kernel(format!("clBuildProgram fails: {}", log_text(&log))));
        }
        let kernel = create!(library, "clCreateKernel", (program, launch.kernel.as_ptr()))?;
        let mut buffers = Vec::new();
        for (argument, at) in launch.arguments.iter_mut().zip(0_u32..) {
            let (size, bytes) = (argument.bytes.len(), argument.bytes.as_mut_ptr());
            if argument.is_buffer {
                let buffer = create!(library, "clCreateBuffer", (context, READ_WRITE_COPY, size, bytes))?;
                check!(library, "clSetKernelArg", (kernel, at, size_of::<Handle>(), &raw const buffer))?;
                buffers.push((buffer, size, bytes));
            } else {
                check!(library, "clSetKernelArg", (kernel, at, size, bytes))?;
            }
        }
        check!(
            library,
            "clEnqueueNDRangeKernel",
            (queue, kernel, 3_u32, NOTHING, global.as_ptr(), local.as_ptr(), 0_u32, NOTHING, NOTHING)
        )?;
        for (buffer, size, bytes) in buffers {
            let blocking = 1_u32;
            check!(
                library,
                "clEnqueueReadBuffer",
                (queue, buffer, blocking, 0_usize, size, bytes, 0_u32, NOTHING, NOTHING)
            )?;
        }
    }
    Ok(())
}
