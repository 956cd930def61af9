//! Prints the kernels of a program, as C or Rust.

mod c;
mod rust;
mod text;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};

use itertools::Itertools;

use super::expr::Expr;
use super::helpers::Helper;
use super::kernel::Kernel;
use super::routine::Routine;
use super::table::Table;
use crate::ir::HashMap;

pub(crate) use c::for_header as c_for_header;

/// The distinct kernels of a program, each with a name, and the helpers that they use.
pub(crate) struct Library {
    kernels: Vec<Kernel>,
    names: HashMap<Kernel, String>,
    /// The functions of `math.h` that are called.
    libm: BTreeSet<Helper>,
    tables: BTreeSet<Table>,
}

impl Library {
    pub(crate) fn new<'k>(kernels: impl IntoIterator<Item = &'k Kernel>) -> Self {
        let own = kernels.into_iter().filter(|kernel| kernel.opaque().is_none());
        let kernels: Vec<_> = own.unique().cloned().collect();
        let (mut names, mut libm) = (HashMap::default(), BTreeSet::new());
        for (number, kernel) in kernels.iter().enumerate() {
            names.insert(kernel.clone(), format!("{}_{number}", kernel.routine.name));
            kernel.routine.walk_expressions(&mut |expr| match expr {
                Expr::Call(helper, _) if helper.is_in_libm() => _ = libm.insert(*helper),
                _ => {}
            });
        }
        let tables = kernels.iter().flat_map(|kernel| kernel.routine.tables()).collect();
        Self { kernels, names, libm, tables }
    }

    /// An estimate, with the tables, and what the kernels draw from `math.h`.
    pub(crate) fn code_bytes(&self) -> u64 {
        let own = self.kernels.iter().map(Kernel::code_bytes);
        let tables = self.tables.iter().map(|table| 4 * table.count() as u64);
        own.chain(tables).chain(self.libm.iter().map(|function| function.price().bytes)).sum()
    }

    /// Whether the code calls functions of `math.h`.
    pub(crate) fn needs_libm(&self) -> bool {
        !self.libm.is_empty()
    }

    /// Writes includes, helpers and kernels, all `static`. Nothing if there are no kernels.
    pub(crate) fn write_c(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.kernels.is_empty() {
            return Ok(());
        }
        out.write_all(c::library(self.named(), &self.tables).as_bytes())
    }

    /// Writes a private `mod cpu`. Nothing if there are no kernels.
    pub(crate) fn write_rust(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.kernels.is_empty() {
            return Ok(());
        }
        out.write_all(rust::library(self.named(), &self.libm, &self.tables).as_bytes())
    }

    /// A call, without a semicolon. `pointers` are expressions for the first byte of each operand
    /// and then of each result. If the kernel can fail, the value is true on success.
    pub(crate) fn call_c(&self, kernel: &Kernel, pointers: &[impl Display]) -> String {
        c::call(&self.names[kernel], &kernel.routine, pointers)
    }

    /// As [`call_c`](Self::call_c), on raw pointers to `u8`. It needs an `unsafe` block.
    pub(crate) fn call_rust(&self, kernel: &Kernel, pointers: &[impl Display]) -> String {
        rust::call(&self.names[kernel], pointers)
    }

    fn named(&self) -> impl Iterator<Item = (&str, &Routine)> {
        self.kernels.iter().map(|kernel| (&self.names[kernel][..], &*kernel.routine))
    }
}
