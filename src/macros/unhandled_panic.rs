//! What `unhandled_panic = "shutdown_runtime"` expands to, with and without the flag that it needs.

#[cfg(tokio_unstable)]
#[doc(hidden)]
#[macro_export]
macro_rules! __shut_down_on_panic {
    ($builder:expr) => {
        $builder.unhandled_panic($crate::runtime::UnhandledPanic::ShutdownRuntime)
    };
}

#[cfg(not(tokio_unstable))]
#[doc(hidden)]
#[macro_export]
macro_rules! __shut_down_on_panic {
    ($builder:expr) => {
        ::core::compile_error!(
            "`unhandled_panic = \"shutdown_runtime\"` needs `--cfg tokio_unstable`: add it to RUSTFLAGS"
        )
    };
}
