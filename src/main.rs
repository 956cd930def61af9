//! The `tosa-u55` command.

fn main() {}
