//! Holds the shape of the source: each folder imports only from those below it.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use imports::{Crate, ModulePath};

/// Each crate's root file, and its top-level modules from the bottom up.
const CRATES: [(&str, &str); 3] = [
    (
        "colossus/src/lib.rs",
        "domain contracts ports journal gateway context agent work workflow",
    ),
    (
        "colossus-sdk/src/lib.rs",
        "ports sys platform base home config adapters compose call grpc ops serve api cloud workflow \
         worker ui testing operations mcp_server debug",
    ),
    (
        "colossus-bin/src/main.rs",
        "platform interrupts terminal telemetry output prompts args workspace commands tui help cli",
    ),
];

fn read(root_file: &str) -> Crate {
    Crate::read(
        &Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("..")
            .join(root_file),
    )
}

/// Describes each import of a top-level module that is not below the importer.
fn upward_imports(source: &Crate, layers: &str) -> Vec<String> {
    let height = |module: &ModulePath| {
        let Some(top) = module.first() else {
            return usize::MAX;
        };
        let position = layers.split(' ').position(|layer| layer == top);
        position.unwrap_or_else(|| panic!("give the module {top} its place in CRATES"))
    };
    let imports = source.imports().into_iter();
    imports
        .filter(|(from, to)| height(to) > height(from))
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect()
}

/// Describes each import to or from a folder that is part of a circle. Only the files that lie
/// directly in one folder may refer to each other.
fn circles(source: &Crate) -> Vec<String> {
    // An import joins the two entries, of the deepest folder with both files, that hold them.
    let mut links = BTreeMap::<ModulePath, BTreeSet<ModulePath>>::new();
    for (from, to) in source.imports() {
        let shared = from
            .iter()
            .zip(&to)
            .take_while(|(one, other)| one == other)
            .count();
        let entry = |module: &ModulePath| module.iter().take(shared + 1).cloned().collect();
        links.entry(entry(&from)).or_default().insert(entry(&to));
    }

    let reaches = |start: &ModulePath, goal: &ModulePath| {
        let mut seen = BTreeSet::from([start]);
        let mut pending = vec![start];
        while let Some(entry) = pending.pop() {
            let next = links.get(entry).into_iter().flatten();
            let siblings = next.filter(|other| folder_of(other, entry) == folder_of(start, goal));
            pending.extend(siblings.filter(|other| seen.insert(*other)));
        }
        seen.contains(goal)
    };
    let is_subfolder = |entry: &ModulePath, other: &ModulePath| {
        let has_files = source
            .files
            .keys()
            .any(|file| file.len() > entry.len() && file.starts_with(entry));
        has_files && entry.len() >= other.len()
    };
    let mut circles = Vec::new();
    for (from, targets) in &links {
        for to in targets {
            if (is_subfolder(from, to) || is_subfolder(to, from)) && reaches(to, from) {
                circles.push(format!("{} imports {}", from.join("::"), to.join("::")));
            }
        }
    }
    circles
}

/// The folder in which two linked entries lie. One of them may be that folder's own `mod.rs`.
fn folder_of<'a>(one: &'a ModulePath, other: &'a ModulePath) -> &'a [String] {
    let deeper = if one.len() >= other.len() { one } else { other };
    &deeper[..deeper.len() - 1]
}

#[test]
fn each_folder_imports_only_from_below() {
    for (root_file, layers) in CRATES {
        let upward = upward_imports(&read(root_file), layers);
        assert!(upward.is_empty(), "in {root_file}: {upward:#?}");
    }
}

#[test]
fn no_folder_is_part_of_a_circle() {
    let circles: Vec<_> = CRATES
        .iter()
        .flat_map(|(root_file, _)| circles(&read(root_file)))
        .collect();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_core_does_no_io_and_only_its_gateway_mints_permits() {
    for (module, file) in read(CRATES[0].0).files {
        for path in file.paths.iter().map(|path| path.join("::")) {
            let does_io = ["std::fs", "std::net", "std::process", "std::env"]
                .iter()
                .any(|io| path.starts_with(io));
            let is_gateway = module.first().is_some_and(|top| top == "gateway");
            let mints = path.ends_with("Permit::mint") && !is_gateway;
            assert!(!does_io && !mints, "{} uses {path}", file.path.display());
        }
    }
}

#[test]
fn only_the_platform_layer_asks_which_system_this_is() {
    let layers = ["platform", "sys", "adapters::process::system"];
    let question = r"cfg(_attr|!)?\((\w+\(|[^()]*, )*(unix|windows|target_os)\b";
    let question = regex::bytes::Regex::new(&format!("(?-u){question}")).unwrap();
    for (root_file, _) in CRATES {
        for (module, file) in read(root_file).files {
            let name = module.join("::");
            if layers.iter().any(|layer| name.starts_with(layer)) {
                continue;
            }
            let text = std::fs::read_to_string(&file.path).unwrap();
            let text = text.replace("cfg(all(test, unix))", "");
            assert!(
                !question.is_match(text.as_bytes()),
                "{name} has a cfg for a system"
            );
            // On Windows that gives a spelling which no other path has.
            let is_sdk = root_file.starts_with("colossus-sdk");
            assert!(
                !(is_sdk && text.contains(".canonicalize()")),
                "{name} needs real_path"
            );
        }
    }
}

#[test]
fn an_import_is_seen_through_re_exports_bodies_and_macros() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("lib.rs", "mod high; mod low; pub use high::Top;"),
        ("high/mod.rs", "mod a; mod b; pub use a::Top;"),
        (
            "high/a.rs",
            "pub struct Top; fn f() { println!(\"{}\", super::b::g()); }",
        ),
        ("high/b/mod.rs", "mod inner;"),
        (
            "high/b/inner.rs",
            "use super::super::Top; #[cfg(test)] mod tests { use crate::low::f; }",
        ),
        ("low.rs", "fn f() { use crate::{Top as Other}; }"),
    ];
    std::fs::create_dir_all(folder.path().join("high/b")).unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let source = Crate::read(&folder.path().join("lib.rs"));
    assert_eq!(upward_imports(&source, "low high"), ["low imports high::a"]);
    assert_eq!(
        circles(&source),
        ["high::a imports high::b", "high::b imports high::a"]
    );
}
