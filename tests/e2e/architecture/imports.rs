//! Reads a crate's source, and resolves each of its imports to the file that defines the item.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Item, UseTree, Visibility};

/// A path from the crate's root, such as `["agent", "run"]`.
pub type ModulePath = Vec<String>;

/// A crate without its tests.
#[derive(Default)]
pub struct Crate {
    pub files: BTreeMap<ModulePath, SourceFile>,
}

#[derive(Default)]
pub struct SourceFile {
    pub path: PathBuf,
    /// Every path that it names, in imports, bodies and macros. Those of this crate start with
    /// `crate`.
    pub paths: BTreeSet<ModulePath>,
    /// Where each name that it re-exports comes from.
    exports: BTreeMap<String, ModulePath>,
}

impl Crate {
    pub fn read(root_file: &Path) -> Self {
        let mut this = Self::default();
        this.read_file(Vec::new(), root_file, root_file.parent().unwrap());
        this
    }

    fn read_file(&mut self, module: ModulePath, path: &Path, folder: &Path) {
        let text = std::fs::read_to_string(path).unwrap();
        let items = syn::parse_file(&text).unwrap().items;
        let mut file = SourceFile {
            path: path.into(),
            ..SourceFile::default()
        };
        for child in file.add_items(&module, &items) {
            let subfolder = folder.join(&child);
            let beside = subfolder.with_extension("rs");
            let child_path = if beside.exists() {
                beside
            } else {
                subfolder.join("mod.rs")
            };
            self.read_file([&module[..], &[child]].concat(), &child_path, &subfolder);
        }
        self.files.insert(module, file);
    }

    /// The file that defines what `path` names, if that is in this crate.
    pub fn resolve(&self, path: &[String]) -> Option<ModulePath> {
        let path = path.strip_prefix(&["crate".to_owned()])?;
        let is_file = |length: &usize| self.files.contains_key(&path[..*length]);
        let (module, rest) = path.split_at((0..=path.len()).rfind(is_file)?);
        let origin = rest
            .first()
            .and_then(|name| self.files[module].exports.get(name));
        match origin {
            Some(origin) => self.resolve(&[origin, &rest[1..]].concat()),
            None => Some(module.to_vec()),
        }
    }

    /// Each pair of a file and another that it imports from.
    pub fn imports(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let mut imports = BTreeSet::new();
        for (module, file) in &self.files {
            let sources = file.paths.iter().filter_map(|path| self.resolve(path));
            let others = sources.filter(|source| source != module);
            imports.extend(others.map(|source| (module.clone(), source)));
        }
        imports
    }
}

impl SourceFile {
    /// Notes the paths in a module's items, and returns its children that have files of their own.
    fn add_items(&mut self, module: &[String], items: &[Item]) -> Vec<String> {
        let items: Vec<_> = items.iter().filter(|item| !is_test(item)).collect();
        let mut scope = Scope::new(module, &items);
        let mut children = Vec::new();
        let mut bodies = TokenStream::new();
        for item in items {
            match item {
                Item::Mod(child) => match &child.content {
                    None => children.push(child.ident.to_string()),
                    Some((_, inner)) => {
                        self.add_items(&[module, &[child.ident.to_string()]].concat(), inner);
                    }
                },
                Item::Use(import) => {
                    for (name, written) in flatten(&import.tree, Vec::new()) {
                        let path = scope.absolute(&written);
                        if matches!(import.vis, Visibility::Inherited) {
                            self.paths.insert(path.clone());
                        } else if written.len() > 1 {
                            self.exports.insert(name.clone(), path.clone());
                        }
                        scope.names.insert(name, path);
                    }
                }
                other => other.to_tokens(&mut bodies),
            }
        }
        self.add_paths_in(bodies, &scope);
        children
    }

    /// Notes each run of `name::name::…`. Tokens, unlike a syntax tree, also cover macros.
    fn add_paths_in(&mut self, tokens: TokenStream, scope: &Scope) {
        let mut path = Vec::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            let continues = colons == 2;
            colons = 0;
            let before = match &token {
                TokenTree::Ident(_) if continues => Vec::new(),
                _ => std::mem::take(&mut path),
            };
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                // An import within a body, such as `use crate::a::{b, c}`.
                TokenTree::Group(group) if continues => {
                    // In a macro, it can have that macro's variables.
                    let tree = syn::parse_str(&group.to_string().replace('$', "")).unwrap();
                    for (_, written) in flatten(&tree, before) {
                        self.paths.insert(scope.absolute(&written));
                    }
                    continue;
                }
                TokenTree::Group(group) => self.add_paths_in(group.stream(), scope),
                _ => {}
            }
            self.add_path(&before, scope);
        }
        self.add_path(&path, scope);
    }

    fn add_path(&mut self, written: &[String], scope: &Scope) {
        // `pub(in crate::a)` only limits who sees an item.
        if written.len() > 1 && !scope.is_enclosing(written) {
            self.paths.insert(scope.absolute(written));
        }
    }
}

/// The names that one module has.
struct Scope {
    /// The module's own path, starting with `crate`.
    own_path: ModulePath,
    names: BTreeMap<String, ModulePath>,
}

impl Scope {
    fn new(module: &[String], items: &[&Item]) -> Self {
        let own_path = [&["crate".to_owned()], module].concat();
        let mut names = BTreeMap::new();
        for item in items {
            if let Item::Mod(child) = item {
                let name = child.ident.to_string();
                names.insert(name.clone(), [&own_path[..], &[name]].concat());
            }
        }
        Self { own_path, names }
    }

    fn is_enclosing(&self, path: &[String]) -> bool {
        self.own_path.starts_with(path)
    }

    fn absolute(&self, written: &[String]) -> ModulePath {
        let levels_up = written.iter().take_while(|name| *name == "super").count();
        if levels_up > 0 {
            let ancestor = &self.own_path[..self.own_path.len().saturating_sub(levels_up)];
            return [ancestor, &written[levels_up..]].concat();
        }
        let start = match written[0].as_str() {
            "self" => Some(&self.own_path),
            name => self.names.get(name),
        };
        match start {
            Some(start) => [start, &written[1..]].concat(),
            None => written.to_vec(),
        }
    }
}

/// Each name that an import brings in, with its path as it is written.
fn flatten(tree: &UseTree, mut path: ModulePath) -> Vec<(String, ModulePath)> {
    match tree {
        UseTree::Path(step) => {
            path.push(step.ident.to_string());
            flatten(&step.tree, path)
        }
        UseTree::Group(group) => {
            let branches = group.items.iter();
            branches
                .flat_map(|tree| flatten(tree, path.clone()))
                .collect()
        }
        UseTree::Name(leaf) => {
            if leaf.ident != "self" {
                path.push(leaf.ident.to_string());
            }
            vec![(path[path.len() - 1].clone(), path)]
        }
        UseTree::Rename(leaf) => {
            path.push(leaf.ident.to_string());
            vec![(leaf.rename.to_string(), path)]
        }
        UseTree::Glob(_) => {
            path.push("*".into());
            vec![("*".into(), path)]
        }
    }
}

fn is_test(item: &Item) -> bool {
    let attributes: &[Attribute] = match item {
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        _ => &[],
    };
    attributes.iter().any(|attribute| {
        let text = attribute
            .meta
            .to_token_stream()
            .to_string()
            .replace(' ', "");
        ["test", "cfg(test)", "cfg(all(test,", "cfg(all(doctest,"]
            .iter()
            .any(|start| text.starts_with(start))
    })
}
