//! `docs/guarantees.md` names only tests that exist.

use std::fs;
use std::path::Path;

fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(dir) => dir.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => fs::read_to_string(path).unwrap(),
        Err(_) => String::new(),
    }
}

#[test]
fn every_test_that_a_guarantee_names_exists() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let code = ["src", "crates", "tests", "loadtest"].map(|dir| sources(&project.join(dir))).concat();
    let tests: Vec<_> =
        code.split("test]").filter_map(|rest| Some(rest.split_once("fn ")?.1.split_once('(')?.0)).collect();
    let page = fs::read_to_string(project.join("docs/guarantees.md")).unwrap();
    // A test's name is a sentence, and a setting's or a reason's is shorter.
    let named: Vec<_> = page.split('`').skip(1).step_by(2).filter(|name| name.matches('_').count() > 2).collect();
    let missing: Vec<_> = named.iter().filter(|name| !tests.contains(name)).collect();
    assert!(named.len() > 50 && missing.is_empty(), "{missing:?}");
}
