//! The limits of docs/limits.md, under a 2 GiB cap and a small stack.

use std::fs::File;

use crate::sandbox::Sandbox;

/// Each command that reads a model, with its arguments.
const COMMANDS: [&str; 2] = ["check in.tir", "check in.tir --target tosa"];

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
fn deep_and_recursive_regions_are_refused() {
    assert_refused(&nested(3000, "leaf"), "deep");
    assert_refused(&nested(3, "0"), "recursive");
}

#[test]
fn a_long_chain_needs_no_stack() {
    // Last operator first, so that sorting them goes as deep as it can.
    let link = |n| format!("%{}: i32[1] = abs %{n}: i32[1]\n", n + 1);
    let model: String = (0..20_000).rev().map(link).collect();
    let sandbox = Sandbox::with(&(model + "output %20000"));
    for command in COMMANDS {
        sandbox.expect(&format!("ulimit -s 512; tosa-u55 {command}"), 0, "");
    }
}
