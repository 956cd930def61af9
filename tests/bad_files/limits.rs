//! The limits of docs/formats.md, under a 2 GiB cap and a small stack.

use std::fs::File;

use crate::sandbox::Sandbox;

/// Between them, these run every pass over a model.
const COMMANDS: [&str; 3] = [
    "check in.tir",
    "rewrite in.tir -o out --target tosa",
    "rewrite in.tir -o out --emulate --integer-io --optimize --verify",
];

/// Every command refuses the model, with a message that names `cause`.
#[track_caller]
fn assert_refused(model: &str, cause: &str) {
    let sandbox = Sandbox::with(model);
    for command in COMMANDS {
        sandbox.expect(&format!("tosa-u55 {command}"), 1, cause);
    }
    assert_eq!(sandbox.names(), ["in.tir"]);
}

/// Regions `depth` deep, each of which calls the next twice. The last calls `last`.
fn nested(depth: usize, last: &str) -> String {
    let call = |graph: &str| {
        format!(
            "%y: i32[1] = cond_if bool[](1), %x: i32[1] \
             {{then_graph = \"{graph}\", else_graph = \"{graph}\"}}\noutput %y\n"
        )
    };
    let regions: String =
        (0..depth).map(|n| call(&n.to_string()) + &format!("region \"{n}\"\n")).collect();
    regions + &call(last) + "region \"leaf\"\n%y: i32[1] = abs %x: i32[1]\noutput %y\n"
}

#[test]
fn a_file_over_2_gib_is_refused() {
    let sandbox = Sandbox::with("");
    File::create(sandbox.path("sparse")).unwrap().set_len(1 << 31).unwrap();
    sandbox.expect("tosa-u55 check sparse", 2, "larger than the limit of 2 GiB");
}

#[test]
fn huge_shapes_are_refused() {
    let abs = |dims: &str| format!("%y: i32[{dims}] = abs %x: i32[{dims}]\noutput %y");
    assert_refused(&abs(&["2147483647"; 6].join(",")), "impossibly large");
    assert_refused(&abs(&["1"; 10_000].join(",")), "impossibly large");
}

#[test]
fn what_would_expand_too_far_is_refused() {
    let gather = "%y: i8[1,60000,4] = gather %t: i8[1,60000,4], %i: i32[1,60000]\noutput %y";
    Sandbox::with(gather).expect("tosa-u55 rewrite in.tir -o out --emulate", 1, "the budget is");
    let large = "%y: i32[1] = reduce_max %x: i32[500000000] {axis = 0}\noutput %y";
    Sandbox::with(large).expect("tosa-u55 verify in.tir in.tir", 1, "--max-memory");
}

#[test]
fn deep_and_recursive_regions_are_refused() {
    assert_refused(&nested(3000, "leaf"), "deep");
    assert_refused(&nested(3, "0"), "recursive");
}

#[test]
fn a_long_chain_needs_no_stack() {
    // Last operator first, so that sorting them goes as deep as it can.
    let link = |n| format!("%{}: i32[1] = clz %{n}: i32[1]\n", n + 1);
    let model: String = (0..10_000).rev().map(link).collect();
    let sandbox = Sandbox::with(&(model + "output %10000"));
    for command in COMMANDS {
        sandbox.expect(&format!("ulimit -s 512; tosa-u55 {command}"), 0, "");
    }
}
