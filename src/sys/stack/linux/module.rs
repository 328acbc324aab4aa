//! The program and its shared libraries, as the loader has mapped them.

use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;
use std::{env, ptr, slice};

const PROGRAM: &str = "/proc/self/exe";

/// It exists only while the loader is kept from unmapping it.
pub(super) struct Module<'a> {
    path: &'a CStr,
    /// What is added to an address in the file to get the one in memory.
    bias: usize,
    segments: &'a [libc::Elf64_Phdr],
}

impl Module<'_> {
    pub(super) fn name(&self) -> String {
        // glibc gives the program itself no name, and static musl this one.
        let path = match self.file() {
            file if file.as_os_str() == PROGRAM => env::current_exe().unwrap_or_default(),
            file => file,
        };
        (path.file_name().unwrap_or_default().to_string_lossy()).into_owned()
    }

    /// Where its file can be read. `/proc` still has a program that was deleted or replaced.
    pub(super) fn file(&self) -> PathBuf {
        match self.path.is_empty() {
            true => PROGRAM.into(),
            false => self.path.to_string_lossy().into_owned().into(),
        }
    }

    pub(super) fn offset(&self, address: usize) -> usize {
        address.wrapping_sub(self.bias)
    }

    /// The loaded segment that has `address`, and how many of its bytes lie from there on.
    fn segment(&self, address: usize) -> Option<(&libc::Elf64_Phdr, usize)> {
        let mut loaded = self.segments.iter().filter(|it| it.p_type == libc::PT_LOAD);
        loaded.find_map(|segment| {
            let within = (self.offset(address) as u64).checked_sub(segment.p_vaddr)?;
            (within < segment.p_memsz).then(|| (segment, (segment.p_memsz - within) as usize))
        })
    }

    /// The bytes from `address` to the end of its segment, if that is read-only.
    pub(super) fn constant_bytes(&self, address: usize) -> Option<&[u8]> {
        let (segment, length) = self.segment(address)?;
        (segment.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R).then(|| {
            // SAFETY: the bytes are mapped and readable while `self` exists, and never written.
            unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), length) }
        })
    }

    /// The address of `.eh_frame_hdr`.
    pub(super) fn unwind_index(&self) -> Option<usize> {
        let index = (self.segments.iter()).find(|it| it.p_type == libc::PT_GNU_EH_FRAME)?;
        Some(self.bias.wrapping_add(index.p_vaddr as usize))
    }
}

/// Returns true to end the search.
type Visit<'a> = &'a mut dyn FnMut(&Module<'_>) -> bool;

/// Calls `read` with the module that has `address`, under the loader's lock.
pub(super) fn containing<T>(
    address: usize,
    mut read: impl FnMut(&Module<'_>) -> Option<T>,
) -> Option<T> {
    let mut result = None;
    let mut visit: Visit<'_> = &mut |module| {
        let found = module.segment(address).is_some();
        if found {
            result = read(module);
        }
        found
    };
    // SAFETY: `each` takes its last argument for a `Visit`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
    result
}

unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
    // SAFETY: the loader passes a description that is valid during this call, and the `Visit` that
    // `containing` gave it.
    unsafe {
        let info = &*info;
        if info.dlpi_phdr.is_null() {
            return 0;
        }
        let module = Module {
            path: (info.dlpi_name.as_ref()).map_or(c"", |_| CStr::from_ptr(info.dlpi_name)),
            bias: info.dlpi_addr as usize,
            segments: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
        };
        (*visit.cast::<Visit<'_>>())(&module).into()
    }
}
