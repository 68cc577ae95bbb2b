//! The directions of the imports in `src/`, as `docs/architecture.md` gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};

/// A module imports only from those before it.
const LAYERS: [&str; 23] = [
    "text",
    "connect",
    "mover",
    "k8s",
    "placement",
    "usage",
    "diagnose",
    "copy_pods",
    "journal",
    "plan",
    "ops",
    "checks",
    "client",
    "steps",
    "engine",
    "manifest",
    "render",
    "command",
    "sizing",
    "jobs",
    "status",
    "watch",
    "cli",
];
const PURE_LAYERS: [&str; 9] =
    ["k8s", "placement", "usage", "diagnose", "copy_pods", "journal", "plan", "ops", "checks"];

/// A module's path below the crate's root.
type Module = Vec<String>;

/// The paths that one file names, and the modules that it declares. Test code is left out.
#[derive(Default)]
struct Source {
    text: String,
    paths: Vec<Vec<String>>,
    children: Vec<String>,
    prefix: Vec<String>,
}

impl Visit<'_> for Source {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let is_test = |attribute: &syn::Attribute| {
            attribute.path().is_ident("cfg")
                && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
        };
        if !item.attrs.iter().any(is_test) {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        let name = match tree {
            syn::UseTree::Path(syn::UsePath { ident, .. })
            | syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => ident.to_string(),
            syn::UseTree::Glob(_) => "*".into(),
            syn::UseTree::Group(_) => return visit::visit_use_tree(self, tree),
        };
        self.prefix.push(name);
        match tree {
            syn::UseTree::Path(path) => self.visit_use_tree(&path.tree),
            _ => self.paths.push(self.prefix.clone()),
        }
        self.prefix.pop();
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// This keeps `pub(super)` from counting as an import.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn sources() -> BTreeMap<Module, Source> {
    let (mut sources, mut open) = (BTreeMap::new(), vec![Module::new()]);
    while let Some(module) = open.pop() {
        let base = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.join("/"));
        let files = [base.with_extension("rs"), base.join("mod.rs"), base.join("lib.rs")];
        let text = files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut source = Source { text: product.into(), ..Source::default() };
        source.visit_file(&syn::parse_file(&text).unwrap());
        open.extend(source.children.iter().map(|child| [module.clone(), vec![child.clone()]].concat()));
        sources.insert(module, source);
    }
    sources
}

/// For each module but the root, the other modules that it names.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources();
    let resolve = |module: &Module, path: &[String]| {
        let mut target = match path[0].as_str() {
            "crate" => Module::new(),
            first if ["self", "super"].contains(&first) || sources[module].children.contains(&path[0]) => {
                module.clone()
            }
            _ => return None,
        };
        for segment in path {
            match segment.as_str() {
                "crate" | "self" => {}
                "super" => drop(target.pop()),
                _ => target.push(segment.clone()),
            }
        }
        while !sources.contains_key(&target) {
            target.pop();
        }
        Some(target).filter(|target| target != module)
    };
    let modules = sources.iter().filter(|(module, _)| !module.is_empty());
    modules
        .map(|(module, source)| {
            (module.clone(), source.paths.iter().filter_map(|path| resolve(module, path)).collect())
        })
        .collect()
}

fn imports_that(is_wrong: impl Fn(&Module, &Module) -> bool) -> Vec<String> {
    let imports = imports();
    assert!(imports.values().flatten().count() > imports.len(), "the imports were not found");
    let pairs = imports.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)));
    pairs
        .filter(|(from, to)| is_wrong(from, to))
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect()
}

#[test]
fn imports_point_one_way() {
    let layer =
        |module: &Module| LAYERS.iter().position(|layer| module.first().is_some_and(|first| first == layer));
    let wrong = imports_that(|from, to| layer(from).zip(layer(to)).is_none_or(|(from, to)| to > from));
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn no_job_imports_another() {
    let job = |module: &Module| module.get(1).filter(|_| module[0] == "jobs").cloned();
    assert_eq!(imports_that(|from, to| job(from).zip(job(to)).is_some_and(|(from, to)| from != to)), [""; 0]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = imports();
    // A module that imports none of the rest, or that none of the rest imports, is in no circle.
    while let Some(module) = left.keys().find(|module| {
        left[*module].iter().all(|to| !left.contains_key(to))
            || left.values().all(|targets| !targets.contains(*module))
    }) {
        left.remove(&module.clone());
    }
    assert_eq!(Vec::from_iter(left.keys().map(|module| module.join("::"))), [""; 0]);
}

#[test]
fn the_pure_layers_use_neither_tokio_nor_the_client_library() {
    for (module, source) in sources() {
        let is_pure = module.first().is_some_and(|layer| PURE_LAYERS.contains(&layer.as_str()));
        // `kube::core` holds only types and selectors.
        let does_io = |path: &&Vec<String>| {
            ["tokio", "futures", "kube"].contains(&path[0].as_str()) && path[1] != "core"
        };
        let impure = source.paths.iter().find(does_io);
        assert_eq!(impure.filter(|_| is_pure), None, "in {}", module.join("::"));
    }
}

/// Clippy has no lint for either.
#[test]
fn no_filter_and_no_empty_match_stands_for_an_if() {
    for (module, source) in sources() {
        let text = String::from_iter(source.text.split_whitespace());
        assert!(!text.contains(".filter(|_|") && !text.contains("match(){"), "{module:?} needs an `if`");
    }
}

#[test]
fn only_the_views_spell_paths_into_objects() {
    let paths = ["\"/spec", "\"/status/", "\"/metadata", "\"/fieldsV1"];
    let raw_reads = [".raw[", ".raw.at(", ".raw.text(", ".raw.texts(", ".raw.items(", ".raw.count("];
    for (module, source) in sources() {
        if module.first().is_some_and(|layer| layer == "k8s") {
            continue;
        }
        let text = String::from_iter(source.text.split_whitespace());
        let spelled = paths.iter().chain(&raw_reads).find(|path| text.contains(**path));
        assert_eq!(spelled, None, "{module:?} needs a method of the view");
    }
}
