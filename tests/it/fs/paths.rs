use std::collections::BTreeSet;
use std::io::ErrorKind;

use futures::FutureExt;
use gmp::fs;
use gmp::runtime::Runtime;

use super::in_temp_dir;
use crate::support::{panic_message, watchdog};

#[test]
fn a_file_is_written_copied_renamed_linked_and_removed() {
    in_temp_dir(async |dir| {
        let [first, copy, moved, link] = ["first", "copy", "moved", "link"].map(|n| dir.join(n));
        fs::write(&first, "text").await?;
        assert_eq!(fs::copy(&first, &copy).await?, 4);
        fs::rename(&copy, &moved).await?;
        fs::hard_link(&first, &link).await?;
        fs::write(&first, b"changed").await?;
        fs::remove_file(&first).await?;

        assert!(!fs::try_exists(&first).await? && !fs::try_exists(&copy).await?);
        assert_eq!(fs::read(&moved).await?, b"text");
        assert_eq!(fs::read_to_string(&link).await?, "changed");
        assert_eq!(fs::metadata(&link).await?.len(), 7);
        Ok(())
    });
}

#[test]
fn write_takes_owned_and_borrowed_contents() {
    in_temp_dir(async |dir| {
        let path = dir.join("file");
        let local = String::from("borrowed");
        fs::write(&path, &local).await?;
        assert_eq!(fs::read(&path).await?, b"borrowed");
        fs::write(&path, local).await?;
        assert_eq!(fs::read(&path).await?, b"borrowed");
        fs::write(&path, vec![1, 2]).await?;
        assert_eq!(fs::read(&path).await?, [1, 2]);
        Ok(())
    });
}

#[test]
fn errors_are_those_of_the_os() {
    in_temp_dir(async |dir| {
        let path = dir.join("file");
        let (ours, theirs) = (fs::read(&path).await, std::fs::read(&path));
        assert_eq!(
            ours.unwrap_err().raw_os_error(),
            theirs.unwrap_err().raw_os_error()
        );
        fs::write(&path, [0xff]).await?;
        let not_text = fs::read_to_string(&path).await.unwrap_err();
        assert_eq!(not_text.kind(), ErrorKind::InvalidData);
        let taken = fs::File::create_new(&path).await.unwrap_err();
        assert_eq!(taken.kind(), ErrorKind::AlreadyExists);
        Ok(())
    });
}

#[test]
fn only_the_recursive_forms_make_and_remove_whole_trees() {
    in_temp_dir(async |dir| {
        let (top, leaf) = (dir.join("top"), dir.join("top/middle/leaf"));
        assert!(fs::create_dir(&leaf).await.is_err());
        assert!(fs::DirBuilder::new().create(&leaf).await.is_err());
        fs::create_dir_all(&leaf).await?;
        fs::remove_dir(&leaf).await?;
        assert!(fs::remove_dir(&top).await.is_err());
        fs::remove_dir_all(&top).await?;
        assert!(!top.exists());
        fs::DirBuilder::new().recursive(true).create(&leaf).await?;
        assert!(leaf.is_dir());
        Ok(())
    });
}

#[test]
fn a_listing_has_each_entry_once_whatever_its_length_and_however_often_it_is_cancelled() {
    in_temp_dir(async |dir| {
        let mut made = BTreeSet::new();
        for count in [0, 1, 31, 32, 33, 64, 100] {
            while made.len() < count {
                let path = dir.join(made.len().to_string());
                std::fs::write(&path, "x")?;
                made.insert(path);
            }
            let mut listing = fs::read_dir(dir).await?;
            let mut listed = BTreeSet::new();
            loop {
                let next = match listing.next_entry().now_or_never() {
                    Some(next) => next,
                    None => listing.next_entry().await,
                };
                let Some(entry) = next? else { break };
                assert_eq!(entry.path(), dir.join(entry.file_name()));
                assert!(entry.file_type().await?.is_file());
                assert_eq!(entry.metadata().await?.len(), 1);
                assert!(listed.insert(entry.path()));
            }
            assert_eq!(listed, made);
            assert!(listing.next_entry().await?.is_none());
        }
        Ok(())
    });
}

#[cfg(unix)]
#[test]
fn symbolic_links_are_followed_or_not_as_each_name_says() {
    in_temp_dir(async |dir| {
        let (target, link) = (dir.join("target"), dir.join("link"));
        fs::symlink(&target, &link).await?;
        assert!(!fs::try_exists(&link).await?);
        fs::create_dir(&target).await?;
        assert_eq!(fs::read_link(&link).await?, target);
        assert_eq!(fs::canonicalize(&link).await?, target.canonicalize()?);
        assert!(fs::metadata(&link).await?.is_dir());
        assert!(fs::symlink_metadata(&link).await?.is_symlink());
        Ok(())
    });
}

#[cfg(unix)]
#[test]
fn modes_and_flags_reach_the_os() {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    in_temp_dir(async |dir| {
        let mode = |name| std::fs::metadata(dir.join(name)).unwrap().mode() & 0o777;
        let mut options = fs::File::options();
        options.write(true).create(true).mode(0o600);
        let file = options.open(dir.join("file")).await?;
        assert_eq!(mode("file"), 0o600);
        file.set_permissions(Permissions::from_mode(0o640)).await?;
        assert_eq!(mode("file"), 0o640);
        fs::set_permissions(dir.join("file"), Permissions::from_mode(0o604)).await?;
        assert_eq!(mode("file"), 0o604);
        let entry = fs::read_dir(dir).await?.next_entry().await?.unwrap();
        assert_eq!(entry.ino(), file.metadata().await?.ino());

        let mut builder = fs::DirBuilder::new();
        builder.mode(0o500).create(dir.join("dir")).await?;
        assert_eq!(mode("dir"), 0o500);

        fs::symlink("file", dir.join("link")).await?;
        options.custom_flags(libc::O_NOFOLLOW);
        assert!(options.open(dir.join("link")).await.is_err());
        Ok(())
    });
}

#[test]
fn an_operation_panics_with_no_runtime_and_fails_after_shutdown() {
    watchdog(|| {
        let message = panic_message(|| futures::executor::block_on(fs::metadata(".")));
        assert!(message.contains("no reactor running"), "{message}");

        let handle = Runtime::new().unwrap().handle().clone();
        let error = handle.block_on(fs::metadata(".")).unwrap_err();
        assert_eq!(error.to_string(), "background task failed");
    });
}
