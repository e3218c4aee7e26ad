use std::path::Path;

const LAYERS: [&str; 9] =
    ["domain", "contracts", "ports", "journal", "gateway", "context", "agent", "work", "workflow"];

fn sources(layer: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer);
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.map(|path| (path.display().to_string(), std::fs::read_to_string(&path).unwrap())).collect()
}

#[test]
fn modules_point_inward() {
    for (depth, layer) in LAYERS.iter().enumerate() {
        for (path, text) in sources(layer) {
            assert!(!text.contains("crate::{"), "{path}: name one module in each import, so that this test sees it");
            for outer in &LAYERS[depth + 1..] {
                assert!(!text.contains(&format!("crate::{outer}")), "{path} uses {outer}");
            }
            for io in ["std::fs", "std::net", "std::process", "std::env"] {
                assert!(!text.contains(io), "{path} uses {io}");
            }
            assert!(*layer == "gateway" || !text.contains("Permit::mint"), "{path} mints a permit");
        }
    }
}

#[test]
fn the_domain_uses_only_std() {
    for (path, text) in sources("domain") {
        for import in text.lines().filter_map(|line| line.strip_prefix("use ")) {
            assert!(import.starts_with("std::") || import.starts_with("super::"), "{path} uses {import}");
        }
    }
}
