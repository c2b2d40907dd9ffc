use std::fs;

use tempfile::TempDir;

use super::*;

#[test]
fn a_file_stands_for_its_content() {
    let (folder, files) = (TempDir::new().unwrap(), Files::default());
    let path = folder.path().join("a");
    let mut followed = files.follow(&path, Folders::Named);
    assert_eq!(files.verify(&mut followed), Verdict::Same);
    // So quickly that the file's times may not move.
    for text in ["one", "two", ""] {
        fs::write(&path, text).unwrap();
        assert_eq!(files.verify(&mut followed), Verdict::Changed);
        fs::write(&path, text).unwrap();
        assert_ne!(files.verify(&mut followed), Verdict::Changed);
    }
    fs::remove_file(&path).unwrap();
    assert_eq!(files.verify(&mut followed), Verdict::Changed);
}

#[test]
fn a_folder_stands_for_its_listing_without_the_journal_or_for_nothing() {
    let (folder, files) = (TempDir::new().unwrap(), Files::default());
    let root = folder.path().canonicalize().unwrap();
    fs::create_dir(root.join("deep")).unwrap();
    let [mut listed, mut named] =
        [Folders::Listed, Folders::Named].map(|folders| files.follow(&root, folders));

    let _spared = Spared::new(&root.join("runs.db"));
    for name in ["runs.db", "runs.db-wal", "runs.db-00ff.lock"] {
        fs::write(root.join(name), "x").unwrap();
    }
    assert_eq!(files.verify(&mut listed), Verdict::Same);
    fs::write(root.join("deep/new"), "x").unwrap();
    assert_eq!(files.verify(&mut listed), Verdict::Changed);
    assert_eq!(files.verify(&mut named), Verdict::Same);
}

#[cfg(unix)]
#[test]
fn a_socket_is_not_read_and_always_counts_as_changed() {
    let (folder, files) = (TempDir::new().unwrap(), Files::default());
    let path = folder.path().join("socket");
    let _listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
    assert_eq!(files.verify(&mut files.follow(&path, Folders::Named)), Verdict::Changed);
}
