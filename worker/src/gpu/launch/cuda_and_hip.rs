//! CUDA's driver API, and HIP's module API, which mirrors it under other names.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut, without_provenance_mut};

use libloading::Library;

use super::{Failure, Launch, load, log_text};

type Handle = *mut c_void;

/// The options of a module's loading that take a buffer for its errors, and that buffer's size.
const ERROR_LOG_OPTIONS: [u32; 2] = [5, 6];
/// The code is for another GPU, needs a JIT compiler that is missing, or is newer than the driver.
const UNSUPPORTED_CODE: [i32; 3] = [209, 221, 222];

pub struct Driver {
    library: Library,
    is_hip: bool,
}

/// Calls a function by its name in CUDA or in HIP, and returns any status other than success as a failure.
macro_rules! check {
    ($driver:expr, $cuda:literal | $hip:literal, $arguments:tt) => {
        check!($driver, if $driver.is_hip { $hip } else { $cuda }; $arguments)
    };
    ($driver:expr, $name:expr; $arguments:tt) => {
        $driver.check($name, call!($driver.library, $name, $arguments -> i32))
    };
}

impl Driver {
    pub unsafe fn cuda() -> Result<Self, Failure> {
        let (mut device, mut context): (i32, Handle) = (0, null_mut());
        unsafe {
            let driver = Driver { library: load(&["libcuda.so.1".into()])?, is_hip: false };
            check!(driver, "cuInit"; (0_u32)).map_err(not_the_kernel_s)?;
            check!(driver, "cuDeviceGet"; (&raw mut device, 0_i32)).map_err(not_the_kernel_s)?;
            check!(driver, "cuDevicePrimaryCtxRetain"; (&raw mut context, device)).map_err(not_the_kernel_s)?;
            check!(driver, "cuCtxSetCurrent"; (context)).map_err(not_the_kernel_s)?;
            Ok(driver)
        }
    }

    pub unsafe fn hip() -> Result<Self, Failure> {
        unsafe {
            let driver = Driver { library: load(&in_rocm("libamdhip64.so"))?, is_hip: true };
            check!(driver, "hipInit"; (0_u32)).map_err(not_the_kernel_s)?;
            check!(driver, "hipSetDevice"; (0_i32)).map_err(not_the_kernel_s)?;
            Ok(driver)
        }
    }

    unsafe fn check(&self, function: &str, status: i32) -> Result<(), Failure> {
        if status == 0 {
            return Ok(());
        }
        let mut name: *const c_char = null();
        let name = unsafe {
            if self.is_hip {
                name = call!(self.library, "hipGetErrorName", (status) -> *const c_char);
            } else {
                call!(self.library, "cuGetErrorName", (status, &raw mut name) -> i32);
            }
            if name.is_null() { format!("status {status}") } else { CStr::from_ptr(name).to_string_lossy().into() }
        };
        let message = format!("{function} fails with {name}");
        if UNSUPPORTED_CODE.contains(&status) {
            return Err(Failure::Driver(format!("{message}: this GPU or its driver cannot take the code")));
        }
        Err(Failure::Kernel(message))
    }

    pub unsafe fn run(&self, launch: &mut Launch, code: Vec<u8>) -> Result<(), Failure> {
        unsafe {
            let function = self.load_kernel(code, &launch.kernel)?;
            let mut addresses = vec![0_u64; launch.arguments.len()];
            for (argument, address) in launch.arguments.iter().zip(&mut addresses) {
                if argument.is_buffer {
                    check!(self, "cuMemAlloc_v2" | "hipMalloc", (&raw mut *address, argument.bytes.len().max(1)))
                        .map_err(not_the_kernel_s)?;
                }
            }
            // The first launch also loads the kernel, so it is not timed.
            let times = (0..=launch.timed_launches).map(|_| self.launch(function, launch, &addresses));
            let mut times = times.collect::<Result<Vec<f32>, _>>()?.split_off(1);
            for (argument, &address) in launch.arguments.iter_mut().zip(&addresses) {
                if argument.is_buffer {
                    let bytes = &mut argument.bytes;
                    check!(self, "cuMemcpyDtoH_v2" | "hipMemcpyDtoH", (bytes.as_mut_ptr(), address, bytes.len()))?;
                }
            }
            times.sort_by(f32::total_cmp);
            if let Some(milliseconds) = times.get(times.len() / 2) {
                println!("kernel time: {:.3} us", milliseconds * 1000.0);
            }
        }
        Ok(())
    }

    unsafe fn load_kernel(&self, mut code: Vec<u8>, name: &CStr) -> Result<Handle, Failure> {
        let is_binary = code.starts_with(b"\x7fELF");
        code.push(0);
        let (mut module, mut function): (Handle, Handle) = (null_mut(), null_mut());
        let (mut options, mut log) = (ERROR_LOG_OPTIONS, vec![0_u8; 1 << 16]);
        let mut values: [Handle; 2] = [log.as_mut_ptr().cast(), without_provenance_mut(log.len())];
        unsafe {
            if self.is_hip && !is_binary {
                code = compile_hip(&code)?;
            }
            // The driver may read the code again when it first launches the kernel.
            let code = code.leak().as_ptr();
            let loaded = check!(
                self,
                "cuModuleLoadDataEx" | "hipModuleLoadDataEx",
                (&raw mut module, code, 2_u32, options.as_mut_ptr(), values.as_mut_ptr())
            );
            if loaded.is_err() {
                eprintln!("{}", log_text(&log));
            }
            loaded?;
            check!(self, "cuModuleGetFunction" | "hipModuleGetFunction", (&raw mut function, module, name.as_ptr()))?;
        }
        Ok(function)
    }

    /// Fills the buffers afresh, runs the kernel to its end, and returns its time in milliseconds.
    unsafe fn launch(&self, function: Handle, launch: &Launch, addresses: &[u64]) -> Result<f32, Failure> {
        let (stream, mut start, mut end): (Handle, Handle, Handle) = (null_mut(), null_mut(), null_mut());
        let (mut parameters, mut milliseconds) = (Vec::<*const u8>::new(), 0_f32);
        let ([grid_x, grid_y, grid_z], [x, y, z]) = (launch.grid, launch.block);
        unsafe {
            for (argument, address) in launch.arguments.iter().zip(addresses) {
                let bytes = &argument.bytes;
                if argument.is_buffer {
                    check!(self, "cuMemcpyHtoD_v2" | "hipMemcpyHtoD", (*address, bytes.as_ptr(), bytes.len()))?;
                }
                parameters.push(if argument.is_buffer { (&raw const *address).cast() } else { bytes.as_ptr() });
            }
            for event in [&raw mut start, &raw mut end] {
                check!(self, "cuEventCreate" | "hipEventCreateWithFlags", (event, 0_u32))?;
            }
            check!(self, "cuEventRecord" | "hipEventRecord", (start, stream))?;
            let (shared, parameters, extra) = (launch.shared_bytes, parameters.as_mut_ptr(), null_mut::<Handle>());
            check!(
                self,
                "cuLaunchKernel" | "hipModuleLaunchKernel",
                (function, grid_x, grid_y, grid_z, x, y, z, shared, stream, parameters, extra)
            )?;
            // A kernel's fault is reported by whichever call comes after it. Under one name, it is one symptom.
            let record = if self.is_hip { "hipEventRecord" } else { "cuEventRecord" };
            let wait = if self.is_hip { "hipDeviceSynchronize" } else { "cuCtxSynchronize" };
            self.check("the kernel", call!(self.library, record, (end, stream) -> i32))?;
            self.check("the kernel", call!(self.library, wait, () -> i32))?;
            check!(self, "cuEventElapsedTime" | "hipEventElapsedTime", (&raw mut milliseconds, start, end))?;
        }
        Ok(milliseconds)
    }
}

fn not_the_kernel_s(failure: Failure) -> Failure {
    match failure {
        Failure::Kernel(message) => Failure::Driver(message),
        other => other,
    }
}

/// Where one of ROCm's libraries may be. Without its development files, it has only a name with a major version.
fn in_rocm(library: &str) -> Vec<String> {
    let rocm = std::env::var("ROCM_PATH").unwrap_or_else(|_| "/opt/rocm".into());
    let names = [".7", ".6", ".5", ""].map(|version| format!("{library}{version}"));
    names.iter().map(|name| format!("{rocm}/lib/{name}")).chain(names.clone()).collect()
}

/// Compiles NUL-terminated source for the current GPU, with ROCm's own compiler.
unsafe fn compile_hip(source: &[u8]) -> Result<Vec<u8>, Failure> {
    let (mut program, mut size, none): (Handle, usize, *const *const c_char) = (null_mut(), 0, null());
    unsafe {
        let library = load(&in_rocm("libhiprtc.so"))?;
        let name = c"kernel.hip".as_ptr();
        call!(library, "hiprtcCreateProgram", (&raw mut program, source.as_ptr(), name, 0_i32, none, none) -> i32);
        let is_compiled = call!(library, "hiprtcCompileProgram", (program, 0_i32, none) -> i32) == 0;
        let result = if is_compiled { "hiprtcGetCode" } else { "hiprtcGetProgramLog" };
        call!(library, format!("{result}Size"), (program, &raw mut size) -> i32);
        let mut bytes = vec![0_u8; size + 1];
        call!(library, result, (program, bytes.as_mut_ptr()) -> i32);
        if !is_compiled {
            return Err(Failure::Kernel(format!("hiprtcCompileProgram fails: {}", log_text(&bytes))));
        }
        Ok(bytes)
    }
}
