//! The int64 that exporters write.

use super::{emulating, kinds, model, rejection};
use crate::diag::Fix;
use crate::ir::DType::{I32, I64};
use crate::ir::OpKind::{ArgMax, Reshape};
use crate::rewrite::{Options, rewrite};

const INDEX: &str = "%i: i32[1] = argmax %x: i8[1,10] {axis = 1}\n%w: i64[1] = cast %i";

#[test]
fn int64_that_fits_is_narrowed_without_a_flag() {
    let text = format!("{INDEX}\n%r: i64[1,1] = reshape %w, shape(1, 1)\n%y: i32[1,1] = cast %r");
    let before = model(&text);
    let after = rewrite(&before, &Options { verify: true, ..Options::default() }).unwrap();
    assert_eq!(kinds(&after.model), [ArgMax, Reshape]);
    assert!(after.retyped_ports.is_empty());
}

#[test]
fn an_int64_port_becomes_int32_only_in_emulation() {
    let text = format!("{INDEX}\noutput %w");
    let report = rejection(&text, &Options::default()).report;
    assert_eq!(report.findings[0].fix, Some(Fix::Emulate));
    let before = model(&text);
    let ports = rewrite(&before, &Options { verify: true, ..emulating() }).unwrap().retyped_ports;
    assert_eq!((&*ports[0].name, ports[0].from, ports[0].to), ("w", I64, I32));
}

#[test]
fn int64_that_may_not_fit_is_rejected() {
    let sum = |term: i64| format!("{INDEX}\n%y: i64[1] = add %w, i64[1]({term})");
    assert!(rewrite(&model(&sum(i64::from(i32::MAX) - 9)), &emulating()).is_ok());
    rejection(&sum(i64::from(i32::MAX) - 8), &emulating());
    rejection(&sum(1 << 40), &emulating());
}
