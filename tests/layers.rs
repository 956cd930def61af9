//! Dependencies point one way: each module imports only what is listed for it, and no files import
//! each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The folders that hold several modules. A module is named without its group.
const GROUPS: &[&str] = &["base", "tosa", "front", "passes", "vela", "views"];

/// Any module may import these, as long as it comes after them.
const BASE: &str = "error parallel isa ir diag files spec";

/// Each module, lowest first, with what else it may import.
const LAYERS: &[(&str, &str)] = &[
    ("error", ""),
    ("parallel", ""),
    ("isa", ""),
    ("ir", ""),
    ("diag", ""),
    ("files", ""),
    ("spec", ""),
    ("edit", ""),
    ("format", ""),
    ("text", "format"),
    ("fold", ""),
    ("ranges", "fold"),
    ("tflite", "edit format fold ranges"),
    ("storage", "edit format text tflite"),
    ("target", "fold ranges"),
    ("check", "text ranges target"),
    ("wrapping", "edit ranges target"),
    ("scaling", "target"),
    ("fusion", "target scaling"),
    ("faults", "edit fold ranges target check wrapping scaling fusion"),
    ("backend", "target fusion faults"),
    // The three that judge each other share no arithmetic, with one another or with the rewriter.
    ("interp", "check"),
    ("cpu", ""),
    ("sim", ""),
    ("npu", "fold ranges target sim"),
    ("generate", "edit"),
    ("program", "target cpu"),
    ("integer_io", "edit fold ranges"),
    ("verify", "ranges target interp cpu sim program integer_io"),
    ("binary", "format tflite interp cpu sim program verify"),
    ("optimize", "edit fold ranges target wrapping"),
    ("rewrite", "edit fold ranges target check wrapping integer_io verify optimize"),
    ("variables", "edit"),
    ("process", "edit target sim verify rewrite"),
    (
        "firmware",
        "edit tflite target check interp cpu sim npu program integer_io verify binary rewrite \
         variables process",
    ),
    ("picture", "text"),
    ("summary", "text"),
    ("profile", "text target cpu sim npu program firmware"),
    ("reduce", "edit target faults check interp verify rewrite variables process"),
];

type Name = Vec<String>;

/// The code of each file by the path of its module, without comments and tests.
fn read_modules(path: &Path, name: Name, modules: &mut BTreeMap<Name, String>) {
    for entry in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = entry.file_stem().unwrap().to_str().unwrap().to_owned();
        let is_group = name.is_empty() && GROUPS.contains(&&*stem);
        let is_own = is_group || ["mod", "lib"].contains(&&*stem);
        let inner =
            if is_own { name.clone() } else { [&name[..], std::slice::from_ref(&stem)].concat() };
        if ["tests", "generated", "main"].contains(&&*stem) || name.is_empty() && stem == "mod" {
            continue;
        } else if entry.is_dir() {
            read_modules(&entry, inner, modules);
        } else if entry.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&entry).unwrap().replace("\r\n", "\n");
            let source = source.replace("pub(super) mod tests {", "mod tests {");
            let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code = product.filter(|line| !line.trim_start().starts_with("//"));
            modules.insert(inner, code.collect::<Vec<_>>().join("\n"));
        }
    }
}

/// The paths that a tree such as `a::{b, c::d}` at the start of `text` stands for, and the rest.
fn expand(text: &str) -> (Vec<Name>, &str) {
    let mut rest = text.trim_start();
    if rest.starts_with('{') {
        let mut paths = Vec::new();
        while !rest.starts_with('}') {
            let (more, after) = expand(&rest[1..]);
            paths.extend(more.into_iter().filter(|path| path[..] != [""]));
            rest = &after[after.find([',', '}']).unwrap()..];
        }
        return (paths, &rest[1..]);
    }
    let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    let (word, rest) = (vec![rest[..end].to_owned()], &rest[end..]);
    match rest.strip_prefix("::").map(expand) {
        Some((tails, rest)) => {
            (tails.iter().map(|tail| [&word[..], tail].concat()).collect(), rest)
        }
        None => (vec![word], rest),
    }
}

/// The absolute paths that follow each of `starts` in `code`, the code of `module`.
fn paths(module: &Name, code: &str, starts: &[(&str, usize)]) -> Vec<Name> {
    let root =
        || if module.first().is_some_and(|top| top == "cli") { vec!["?".into()] } else { vec![] };
    let absolute = |path: Name| {
        path.into_iter().fold(module.clone(), |mut whole, word| {
            match &*word {
                "crate" => whole = root(),
                "super" => _ = whole.pop(),
                "self" => {}
                group if whole.is_empty() && GROUPS.contains(&group) => {}
                _ => whole.push(word),
            }
            whole
        })
    };
    let found = starts
        .iter()
        .flat_map(|&(start, skip)| code.match_indices(start).map(move |(at, _)| (at, skip)));
    let found =
        found.filter(|&(at, _)| !code[..at].ends_with("::") && !code[..at].ends_with("(in "));
    found.flat_map(|(at, skip)| expand(&code[at + skip..]).0).map(absolute).collect()
}

/// The file that defines `path`, through any re-exports. `modules` has what each file uses.
fn home(modules: &BTreeMap<Name, Vec<Name>>, path: &[String]) -> Name {
    let depth = (0..=path.len()).rfind(|&depth| modules.contains_key(&path[..depth])).unwrap();
    let module = path[..depth].to_vec();
    let imported = &modules[&module];
    match imported.iter().find(|from| from.last() == path.get(depth) && from[..] != path[..=depth])
    {
        Some(from) => home(modules, from),
        None => module,
    }
}

/// For each file, the others that it imports.
fn imports() -> BTreeMap<Name, BTreeSet<Name>> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new(), &mut modules);
    let uses =
        |(module, code): (&Name, &String)| (module.clone(), paths(module, code, &[("use ", 4)]));
    let uses = modules.iter().map(uses).collect();
    let of_file = |(module, code): (&Name, &String)| {
        // `use super::*` is how a module within a file sees that file.
        let named =
            paths(module, &code.replace("use super::*;", ""), &[("crate::", 0), ("super::", 0)]);
        let homes = named.iter().map(|path| home(&uses, path));
        (module.clone(), homes.filter(|home| home != module && !home.is_empty()).collect())
    };
    modules.iter().filter(|(module, _)| !module.is_empty()).map(of_file).collect()
}

#[test]
fn trees_of_paths_are_expanded() {
    let code = "use crate::{a::{x, y as z}, b,};\nfn f() { super::g(1, w) }";
    let found = paths(&vec!["m".into(), "n".into()], code, &[("crate::", 0), ("super::", 0)]);
    assert_eq!(
        found.iter().map(|path| path.join("::")).collect::<Vec<_>>(),
        ["a::x", "a::y", "b", "m::g"]
    );
}

#[test]
fn each_module_imports_only_what_is_listed_for_it() {
    let rank = |module: &str| LAYERS.iter().position(|(name, _)| *name == module);
    let mut breaches = Vec::new();
    for (file, imported) in imports().into_iter().filter(|(file, _)| file[0] != "cli") {
        let own = rank(&file[0]).unwrap_or_else(|| panic!("{} is not listed", file[0]));
        for other in imported.iter().map(|other| &*other[0]).filter(|&other| other != file[0]) {
            let mut allowed = BASE.split(' ').chain(LAYERS[own].1.split(' '));
            if !allowed.any(|name| name == other) || rank(other) > Some(own) {
                breaches.push(format!("{} imports {other}", file.join("/")));
            }
        }
    }
    breaches.dedup();
    assert!(breaches.is_empty(), "{breaches:#?}");
}

/// A module's own file may call its parts, which use its types: only siblings and strangers count.
#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut edges = imports();
    for (file, imported) in &mut edges {
        imported.retain(|other| !other.starts_with(file));
    }
    let leads_to = |from: &Name, to: &Name| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![from]);
        while let Some(file) = pending.pop() {
            pending.extend(edges[file].iter().filter(|&next| seen.insert(next)));
        }
        seen.contains(to)
    };
    let pairs = edges.iter().flat_map(|(file, all)| all.iter().map(move |other| (file, other)));
    let circular = pairs.filter(|(file, other)| leads_to(other, file));
    let circular: Vec<_> = circular
        .map(|(file, other)| format!("{} imports {}", file.join("/"), other.join("/")))
        .collect();
    assert!(circular.is_empty(), "{circular:#?}");
}
