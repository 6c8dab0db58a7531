//! Offers a `--build` line for a project whose build system is plain.

use super::checkout::Checkout;

/// A system's name, the file that shows it, and its line. Those that write makefiles come before make.
const BUILD_SYSTEMS: [(&str, &str, &str); 8] = [
    ("CMake", "CMakeLists.txt", "cmake -S . -B build && cmake --build build -j $JOBS"),
    ("Meson", "meson.build", "{ [ -d build ] || meson setup build; } && meson compile -C build"),
    ("Cargo", "Cargo.toml", "cargo build --all-targets"),
    ("configure and make", "configure.ac", "autoreconf -i && ./configure && make -j $JOBS"),
    ("configure and make", "configure", "./configure && make -j $JOBS"),
    ("make", "GNUmakefile", "make -j $JOBS"),
    ("make", "Makefile", "make -j $JOBS"),
    ("make", "makefile", "make -j $JOBS"),
];

pub fn offer(checkout: &Checkout) -> Option<String> {
    let (system, _, line) = BUILD_SYSTEMS.iter().find(|(_, file, _)| checkout.current_folder().join(file).is_file())?;
    Some(format!(
        "This project uses {system}. To build each revision once, cache it, and skip it if it does not build, add --build '{line}'"
    ))
}
