//! The pages are all tested, listed in the README, and linked to things that exist.

use std::fs;
use std::path::Path;

use opweave_tests::PAGES;

#[test]
fn every_page_is_tested_listed_and_has_no_broken_link() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let readme = fs::read_to_string(root.join("README.md")).unwrap();
    for entry in fs::read_dir(root.join("docs")).unwrap() {
        let page = format!("docs/{}", entry.unwrap().file_name().display());
        if page.ends_with(".md") {
            assert!(PAGES.contains(&page.as_str()), "add {page} to tests/src/lib.rs");
            assert!(readme.contains(&format!("({page})")), "list {page} in the README");
        }
    }
    for page in PAGES.iter().map(|page| root.join(page)) {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{} links to the missing {link}", page.display());
            let slug = |heading: &str| {
                heading
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            let has_anchor = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(
                anchor.is_empty() || has_anchor(),
                "{} links to the missing {link}",
                page.display()
            );
        }
    }
}
