//! Folding makes no legal model larger, and does no work twice.

use super::{emulating, kinds, model};
use crate::ir::{Model, OpKind};
use crate::rewrite::{Options, rewrite};

fn constant_bytes(model: &Model<'_>) -> usize {
    model.main().unwrap().values.iter().map(|value| value.data.len()).sum()
}

/// `count` steps `%s{n}` on the constant `%c`, each added to `%x`.
fn fan(constant: &str, count: usize, step: impl Fn(usize) -> String) -> Model<'static> {
    let mut text =
        format!("%c: {constant} = const (1, 2, 300, ...)\n%a0: i32[4096] = abs %x: i32[4096]\n");
    for n in 0..count {
        text += &format!("{}\n%a{}: i32[4096] = maximum %a{n}, %s{n}\n", step(n), n + 1);
    }
    model(&format!("{text}output %a{count}"))
}

#[test]
fn a_constant_is_not_widened() {
    let before = fan("i16[4096]", 1, |n| format!("%s{n}: i32[4096] = cast %c"));
    assert!(rewrite(&before, &emulating()).unwrap().changes.is_empty());

    let beside_a_repair = model(
        "%c: i32[4096] = cast i8[4096](1, 2, ...)\n%d: i32[4096] = cast %x: i32[4096]
         %y: i32[4096] = add %d, %c",
    );
    let after = rewrite(&beside_a_repair, &Options::default()).unwrap().model;
    assert_eq!(kinds(&after), [OpKind::Cast, OpKind::Add]);
}

#[test]
fn a_shared_constant_is_not_folded_once_for_each_reader() {
    let before = fan("i32[4096]", 20, |n| format!("%s{n}: i32[4096] = add %c, i32({n})"));
    assert!(rewrite(&before, &emulating()).unwrap().changes.is_empty());
    let alone = fan("i32[4096]", 1, |n| format!("%s{n}: i32[4096] = add %c, i32({n})"));
    assert_eq!(rewrite(&alone, &emulating()).unwrap().changes[0].rule, "fold");
}

#[test]
fn equal_casts_of_a_constant_share_one_result() {
    let step = |n| format!("%n{n}: i8[4096] = cast %c\n%s{n}: i32[4096] = cast %n{n}");
    let before = fan("i32[4096]", 50, step);
    let after = rewrite(&before, &Options::default()).unwrap().model;
    assert_eq!(constant_bytes(&after), 4096);
}

#[test]
fn outputs_that_fold_to_one_constant_do_not_each_store_it() {
    let casts: String =
        (0..50).map(|n| format!("%n{n}: i8[8192] = cast %c\noutput %n{n}\n")).collect();
    let before = model(&format!("%c: i32[8192] = const (1, 2, 300, ...)\n{casts}"));
    let after = rewrite(&before, &Options { verify: true, ..Options::default() }).unwrap().model;
    assert!(constant_bytes(&after) < 3 * 8192);
}
