//! The command. `lib.rs` has the map.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn main() {
    gauge::main();
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn main() -> Result<(), &'static str> {
    Err("this check needs Linux on x86-64")
}
