//! Launches one kernel through a vendor's library. This runs inside the sandbox, as `bisectrix launch-kernel`.

/// Calls the function `$name` of a library, which returns `$returns`. Each argument must have its C type.
macro_rules! call {
    ($library:expr, $name:expr, ($($argument:expr),*) -> $returns:ty) => {{
        let function = $library.get::<unsafe extern "C" fn($(call!(@inferred $argument)),*) -> $returns>($name.as_bytes());
        function.map_err(|error| $crate::gpu::launch::Failure::Driver(error.to_string()))?($($argument),*)
    }};
    (@inferred $argument:expr) => { _ };
}

mod cuda_and_hip;
mod opencl;

use std::ffi::CString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libloading::Library;
use serde::Deserialize;

/// The exit status when the sandbox has no library for this vendor's GPUs. It is sysexits.h's "unavailable".
pub const NO_RUNTIME: u8 = 69;

/// Jobs keep the scripts that write this, so its keys only grow.
#[derive(Deserialize)]
struct Launch {
    /// A file of PTX, a cubin, an AMD code object, HIP source, or on Intel OpenCL C.
    code: PathBuf,
    kernel: CString,
    grid: [u32; 3],
    block: [u32; 3],
    #[serde(default)]
    shared_bytes: u32,
    /// Launches after the first, whose median time is printed.
    #[serde(default)]
    timed_launches: usize,
    arguments: Vec<Argument>,
}

/// A file with its bytes. A buffer's file gets what the kernel left in it.
#[derive(Deserialize)]
struct Argument {
    file: PathBuf,
    is_buffer: bool,
    #[serde(skip)]
    bytes: Vec<u8>,
}

enum Failure {
    NoRuntime(String),
    /// The driver does not start, or is too old for the code. It says nothing of the kernel.
    Driver(String),
    Kernel(String),
}

/// Does what the JSON file asks for on the GPU of `$GPU_VENDOR`, and returns the exit status.
pub fn launch_kernel(request: &Path) -> Result<u8> {
    let read = |file: &Path| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    let mut launch: Launch = serde_json::from_slice(&read(request)?)?;
    for argument in &mut launch.arguments {
        argument.bytes = read(&argument.file)?;
    }
    let code = read(&launch.code)?;
    // SAFETY: the calls agree with the vendors' headers, which the tests' stand-in is compiled against. A kernel
    // whose parameters are described wrongly can harm only this process, which is in the sandbox.
    let launched = unsafe {
        match std::env::var("GPU_VENDOR").unwrap_or_default().as_str() {
            "nvidia" => cuda_and_hip::Driver::cuda().and_then(|driver| driver.run(&mut launch, code)),
            "amd" => cuda_and_hip::Driver::hip().and_then(|driver| driver.run(&mut launch, code)),
            "intel" => opencl::run(&mut launch, &code),
            _ => Err(Failure::Driver("this run has no GPU; give the job `gpu`".into())),
        }
    };
    let (status, message) = match launched {
        Ok(()) => {
            for argument in launch.arguments.iter().filter(|argument| argument.is_buffer) {
                std::fs::write(&argument.file, &argument.bytes)?;
            }
            return Ok(0);
        }
        Err(Failure::NoRuntime(message)) => (NO_RUNTIME, message),
        Err(Failure::Driver(message)) => (125, message),
        Err(Failure::Kernel(message)) => (1, message),
    };
    eprintln!("error: {message}");
    Ok(status)
}

/// The first of these libraries that loads. The error is the last one's.
unsafe fn load(names: &[String]) -> Result<Library, Failure> {
    let mut why = String::new();
    for name in names {
        match unsafe { Library::new(name) } {
            // A driver's threads outlive the launch, so its code must never be unloaded.
            Ok(library) => {
                std::mem::forget(unsafe { Library::new(name) });
                return Ok(library);
            }
            Err(error) => why = error.to_string(),
        }
    }
    Err(Failure::NoRuntime(why))
}

/// The text up to the first NUL of a buffer that a library has filled.
fn log_text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).trim().to_owned()
}
