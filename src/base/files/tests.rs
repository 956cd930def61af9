use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{io, thread};

use super::*;

fn listing(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_clash_is_found_however_it_is_spelt() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("model"), "model").unwrap();
    fs::hard_link(path("model"), path("hard")).unwrap();
    symlink("model", path("soft")).unwrap();
    symlink(".", path("here")).unwrap();
    symlink("new/a", path("dangling")).unwrap();
    symlink("loop", path("loop")).unwrap();
    let mut outputs = Outputs::new();
    outputs.protect(path("model")).create_folders();
    for (second, cause) in [
        ("hard", "an input"),
        ("soft", "an input"),
        ("new/../here/model", "an input"),
        ("new/../new/a", "another output"),
        ("dangling", "another output"),
        ("new", "have to be a folder"),
        ("new/a/b", "have to be a folder"),
        ("deps/", "names a folder"),
        ("here", "names a folder"),
        ("loop", "form a loop"),
    ] {
        let error = outputs.check([path("new/a"), path(second)]).unwrap_err().to_string();
        assert!(error.contains(cause), "{second}: {error}");
    }
    outputs.check([path("new/a"), path("a"), "/dev/null".into(), "/dev/null".into()]).unwrap();
}

#[test]
fn links_are_followed_and_modes_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("old"), "").unwrap();
    fs::set_permissions(path("old"), Permissions::from_mode(0o640)).unwrap();
    for (link, target) in [("to_old", "old"), ("to_new", "new")] {
        symlink(target, path(link)).unwrap();
        write_atomically(path(link), |out| out.write_all(b"text")).unwrap();
        assert!(path(link).is_symlink());
        assert_eq!(fs::read(path(target)).unwrap(), b"text");
    }
    assert_eq!(fs::metadata(path("old")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_failure_leaves_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("old"), "old").unwrap();
    let stage = || {
        let mut outputs = Outputs::new();
        for name in ["old", "deep/er/new", "last"] {
            outputs.create_folders().add(path(name), |out| out.write_all(b"new")).unwrap();
        }
        outputs
    };
    assert!(stage().add(path("full"), |_| Err(io::ErrorKind::StorageFull.into())).is_err());
    assert_eq!(listing(folder.path()), ["old"]);

    let outputs = stage();
    fs::create_dir(path("last")).unwrap();
    assert!(outputs.commit().is_err());
    assert_eq!(listing(folder.path()), ["last", "old"]);
    assert_eq!(fs::read(path("old")).unwrap(), b"old");
}

#[test]
fn a_set_waits_for_another_that_is_being_renamed() {
    let folder = tempfile::tempdir().unwrap();
    let mut outputs = Outputs::new();
    for name in ["a", "b"] {
        outputs.add(folder.path().join(name), |_| Ok(())).unwrap();
    }
    let other = fs::File::open(folder.path()).unwrap();
    other.lock().unwrap();
    let committing = thread::spawn(|| outputs.commit());
    thread::sleep(std::time::Duration::from_millis(100));
    assert!(!folder.path().join("a").exists());
    drop(other);
    committing.join().unwrap().unwrap();
    assert_eq!(listing(folder.path()), ["a", "b"]);
}

#[test]
fn a_depfile_spells_what_it_can_and_refuses_the_rest() {
    let spell =
        |target: &str, model: &str| depfile(&[target.into()], &[model, "/vela"].map(PathBuf::from));
    assert_eq!(
        spell("m.c", "a:b #$").unwrap(),
        "m.c: a\\:b\\ \\#$$ /vela\na\\:b\\ \\#$$:\n/vela:\n"
    );
    assert_eq!(spell("m.c", "lr=0.1").unwrap(), "m.c: /vela lr=0.1\n/vela:\n");
    for (target, model) in [("m.c", "a;b"), ("m.c", "a|b"), ("m.c", "a\nb"), ("a=b/m.c", "m")] {
        assert!(spell(target, model).is_err(), "{target} {model}");
    }
}
