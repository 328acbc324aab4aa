//! A function's name from an ELF file's symbol table.
//!
//! `backtrace` reads that table only where the debug information has no name at all. With line
//! tables alone it calls every `async fn` `{async_fn#0}`, although the symbol has the whole path.

use std::fs::File;
use std::path::Path;

use object::elf::{FileHeader64, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian, ReadCache};

/// The function that has `offset` in the file at `path`. It reads the table, and no more of the file.
pub(super) fn function_at(path: &Path, offset: usize) -> Option<String> {
    let file = &ReadCache::new(File::open(path).ok()?);
    let header = FileHeader64::<LittleEndian>::parse(file).ok()?;
    let sections = header.sections(LittleEndian, file).ok()?;
    let table = sections.symbols(LittleEndian, file, SHT_SYMTAB).ok()?;
    let symbol = table.iter().find(|symbol| {
        let within = (offset as u64).wrapping_sub(symbol.st_value(LittleEndian));
        within < symbol.st_size(LittleEndian) && symbol.st_type() == STT_FUNC
    })?;
    let name = table.symbol_name(LittleEndian, symbol).ok()?;
    Some(format!("{:#}", backtrace::SymbolName::new(name)))
}
