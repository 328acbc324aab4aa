//! `fs`, on files that are in the page cache.

use std::io::SeekFrom;

use tokio::fs::{self, File};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt, BufReader};

use crate::fixtures::{KIB, MIB, file_of};
use crate::laps::Laps;

crate::rows! {
    "fs/file-read-4k" in Task, Main, One = 20.0 => |laps| read_through(laps, 4 * KIB);
    "fs/file-write-4k" in Task, Main, One = 4.0 => |laps| write(laps, 4 * KIB);
    "fs/metadata" in Task, Main, One = 4.0 => metadata;
    "fs/read-4k" in Task, Main, One => |laps| read_whole(laps, 4 * KIB);
    "fs/read-1m" in Task => |laps| read_whole(laps, MIB);
    "fs/open-read-close" in Task, One => open_and_read;
    "fs/file-read-256k" in Task, One => |laps| read_through(laps, 256 * KIB);
    "fs/file-write-256k" in Task => |laps| write(laps, 256 * KIB);
    "fs/seek-and-read" in Task, One => seek_and_read;
    "fs/lines" in Task, One => lines;
    "fs/write-and-remove" in Task, One => write_and_remove;
    "fs/read-dir-100" in Task, One => read_dir;
    "fs/rename" in Task => rename;
    "fs/try-exists" in Task => try_exists;
    "fs/canonicalize" in Task => canonicalize;
}

async fn read_through(laps: Laps, piece: usize) {
    const LENGTH: usize = MIB;
    let (path, mut room) = (file_of(LENGTH), vec![0; piece]);
    let mut file = File::open(&path).await.unwrap();
    for _ in laps.of((LENGTH / piece) as u64) {
        file.rewind().await.unwrap();
        for _ in 0..LENGTH / piece {
            assert_eq!(file.read(&mut room).await.unwrap(), piece);
        }
    }
    assert!(room.iter().all(|byte| *byte == b'g'));
}

async fn write(laps: Laps, piece: usize) {
    const LENGTH: usize = MIB;
    let (path, bytes) = (file_of(LENGTH), vec![1; piece]);
    let mut file = File::options().write(true).open(&path).await.unwrap();
    for _ in laps.of((LENGTH / piece) as u64) {
        file.rewind().await.unwrap();
        for _ in 0..LENGTH / piece {
            file.write_all(&bytes).await.unwrap();
        }
        file.flush().await.unwrap();
    }
    assert_eq!(std::fs::read(&path).unwrap(), vec![1; LENGTH]);
}

async fn metadata(laps: Laps) {
    let path = file_of(10);
    for _ in laps {
        assert_eq!(fs::metadata(&path).await.unwrap().len(), 10);
    }
}

async fn read_whole(laps: Laps, length: usize) {
    let path = file_of(length);
    for _ in laps {
        assert_eq!(fs::read(&path).await.unwrap().len(), length);
    }
}

async fn open_and_read(laps: Laps) {
    let path = file_of(4 * KIB);
    for _ in laps {
        let (mut file, mut bytes) = (File::open(&path).await.unwrap(), Vec::new());
        assert_eq!(file.read_to_end(&mut bytes).await.unwrap(), 4 * KIB);
    }
}

async fn seek_and_read(laps: Laps) {
    let (path, mut record) = (file_of(MIB), [0; 256]);
    let mut file = File::open(&path).await.unwrap();
    for lap in laps {
        let offset = lap * 7919 % 4000 * 256;
        file.seek(SeekFrom::Start(offset)).await.unwrap();
        file.read_exact(&mut record).await.unwrap();
    }
    assert_eq!(record, [b'g'; 256]);
}

async fn lines(laps: Laps) {
    const LINES: usize = 4000;
    let path = file_of(0);
    std::fs::write(&path, format!("{:63}\n", "entry").repeat(LINES)).unwrap();
    for _ in laps.of(LINES as u64) {
        let mut lines = BufReader::new(File::open(&path).await.unwrap()).lines();
        for _ in 0..LINES {
            assert_eq!(lines.next_line().await.unwrap().unwrap().len(), 63);
        }
    }
}

async fn write_and_remove(laps: Laps) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    for _ in laps {
        fs::write(&path, [1; 100]).await.unwrap();
        fs::remove_file(&path).await.unwrap();
    }
}

async fn read_dir(laps: Laps) {
    let folder = tempfile::tempdir().unwrap();
    for name in 0..100 {
        std::fs::write(folder.path().join(name.to_string()), "").unwrap();
    }
    for _ in laps {
        let (mut entries, mut count) = (fs::read_dir(&folder).await.unwrap(), 0);
        while let Some(entry) = entries.next_entry().await.unwrap() {
            count += u32::from(entry.file_type().await.unwrap().is_file());
        }
        assert_eq!(count, 100);
    }
}

async fn rename(laps: Laps) {
    let folder = tempfile::tempdir().unwrap();
    let mut names = ["a", "b"].map(|name| folder.path().join(name));
    std::fs::write(&names[0], "").unwrap();
    for _ in laps {
        fs::rename(&names[0], &names[1]).await.unwrap();
        names.reverse();
    }
}

async fn try_exists(laps: Laps) {
    let path = file_of(0);
    for _ in laps {
        assert!(fs::try_exists(&path).await.unwrap());
    }
}

async fn canonicalize(laps: Laps) {
    let path = file_of(0);
    for _ in laps {
        assert!(fs::canonicalize(&path).await.unwrap().is_absolute());
    }
}
