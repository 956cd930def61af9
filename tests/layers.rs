//! Each module imports only those listed above it in src/lib.rs.

use std::fs;
use std::path::{Path, PathBuf};

/// A module's source files, without its tests, which may use anything.
fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|it| it == "tests") => vec![],
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => vec![path.into()],
        Err(_) => vec![],
    }
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The names that follow `crate::`, alone or in braces, outside comments and test modules.
fn imports(source: &str) -> Vec<String> {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = product.lines().filter(|it| !it.trim_start().starts_with("//")).collect();
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        names.push(first_word(path));
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (..=0, _) => break,
                (1, '{' | ',') => names.push(first_word(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names.into_iter().filter(|it| !it.is_empty()).map(String::from).collect()
}

#[test]
fn imports_are_found() {
    let source = "use crate::{a::{x, y}, b};\n// crate::z\nfn f() { crate::c::g(1, w) }";
    assert_eq!(imports(source), ["a", "b", "c"]);
}

#[test]
fn modules_import_only_those_above_them() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(src.join("lib.rs")).unwrap();
    let declared = root.lines().filter_map(|it| it.trim_start_matches("pub ").strip_prefix("mod "));
    let modules: Vec<_> = declared.map(first_word).collect();
    assert!(modules.contains(&"ir") && modules.contains(&"rewrite"));
    let mut upward = Vec::new();
    for (index, module) in modules.iter().enumerate() {
        let paths = [src.join(module), src.join(format!("{module}.rs"))];
        for file in paths.iter().filter(|it| it.exists()).flat_map(|it| sources(it)) {
            let mut names = imports(&fs::read_to_string(&file).unwrap());
            names.retain(|name| modules[index + 1..].contains(&&**name));
            upward.extend(names.iter().map(|name| format!("{} uses {name}", file.display())));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
