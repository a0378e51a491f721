//! The daemon's log: two files at most, the older one dropped when the newer is full.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const MAX_BYTES: u64 = 1 << 20;

struct CappedLog {
    path: PathBuf,
    file: File,
}

fn open(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

impl Write for CappedLog {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.file.metadata()?.len() >= MAX_BYTES {
            std::fs::rename(&self.path, self.path.with_extension("log.1"))?;
            self.file = open(&self.path)?;
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush()
    }
}

pub fn start(path: PathBuf) -> std::io::Result<()> {
    let log = CappedLog { file: open(&path)?, path };
    tracing_subscriber::fmt().with_target(false).log_internal_errors(false).with_writer(Mutex::new(log)).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(clippy::disallowed_methods, reason = "the test runs no actors")]
    fn the_log_stays_within_two_full_files() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kelpie.log");
        let mut log = CappedLog { file: open(&path).unwrap(), path };
        (0..5 * 1024).for_each(|_| log.write_all(&[b'x'; 1024]).unwrap());
        let sizes = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
        assert_eq!(sizes.collect::<Vec<_>>(), [MAX_BYTES, MAX_BYTES]);
    }
}
