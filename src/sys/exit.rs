//! Work for when the process exits.

use std::ffi::c_int;

// SAFETY: this is the C standard's signature, and the call has no precondition.
unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

/// Has `callback` called when `main` returns or `process::exit` is called, if the C library has
/// room for one more. The thread's own thread-locals are gone by then.
pub(crate) fn at_exit(callback: extern "C" fn()) {
    // In a browser there is no C library, and a module that imports from one does not load.
    if !cfg!(all(target_family = "wasm", target_os = "unknown")) {
        atexit(callback);
    }
}
