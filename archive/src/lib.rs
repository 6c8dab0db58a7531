//! A build's files as a tar archive, which is stored compressed, or as its difference from another build's.
//!
//! Everything here blocks, and takes the same memory however large the build is.

pub mod delta;

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Hashes the bytes that pass through it.
pub struct Hashing<T> {
    inner: T,
    hasher: blake3::Hasher,
}

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Self {
        Hashing { inner, hasher: blake3::Hasher::new() }
    }

    /// BLAKE3, in hexadecimal.
    pub fn hash(&self) -> String {
        self.hasher.finalize().to_hex().to_string()
    }
}

impl<T: Write> Write for Hashing<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// An uncompressed archive, in a file that goes when this is dropped.
pub struct Tar {
    file: File,
    pub hash: String,
}

impl Tar {
    /// `file` is an empty one to fill.
    fn write(file: File, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Tar> {
        let mut writer = BufWriter::with_capacity(1 << 18, Hashing::new(file));
        write(&mut writer)?;
        let written = writer.into_inner()?;
        Ok(Tar { hash: written.hash(), file: written.inner })
    }

    /// The same files give the same bytes on any machine, so a worker that has a build also has it as a base.
    pub fn of_folder(folder: &Path, file: File) -> io::Result<Tar> {
        Tar::write(file, |writer| {
            let mut archive = tar::Builder::new(writer);
            for entry in walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name() {
                let entry = entry?;
                let (path, metadata, mut header) = (entry.path(), entry.metadata()?, tar::Header::new_gnu());
                let name = path.strip_prefix(folder).unwrap_or(path);
                header.set_metadata_in_mode(&metadata, tar::HeaderMode::Deterministic);
                if metadata.is_symlink() {
                    archive.append_link(&mut header, name, fs::read_link(path)?)?;
                } else if metadata.is_file() {
                    // Python and Julia compare a source file's time with that in its compiled form. Unpacking makes 0 into 1.
                    header.set_mtime(metadata.mtime().max(1) as u64);
                    archive.append_data(&mut header, name, File::open(path)?)?;
                } else {
                    archive.append_data(&mut header, name, io::empty())?;
                }
            }
            archive.finish()
        })
    }

    /// From what [`Tar::compress`] wrote or, with a `base`, from what [`delta::write`] did.
    pub fn restore(stored: impl Read, base: Option<&Tar>, limit_bytes: u64, file: File) -> io::Result<Tar> {
        Tar::write(file, |writer| {
            let size = match base {
                Some(base) => delta::apply(base, BufReader::new(stored), limit_bytes, writer)?,
                None => io::copy(&mut zstd::Decoder::new(stored)?.take(limit_bytes.saturating_add(1)), writer)?,
            };
            if size > limit_bytes {
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than the disk limit"));
            }
            Ok(())
        })
    }

    fn reader(&self) -> io::Result<BufReader<&File>> {
        (&self.file).rewind()?;
        Ok(BufReader::with_capacity(1 << 16, &self.file))
    }

    /// As tar.zst.
    pub fn compress(&self, writer: impl Write) -> io::Result<()> {
        zstd::stream::copy_encode(self.reader()?, writer, 3)
    }

    /// `tar` refuses entries that would land outside the folder, by their name or through a link.
    pub fn unpack(&self, folder: &Path) -> io::Result<()> {
        tar::Archive::new(self.reader()?).unpack(folder)
    }
}

#[test]
fn an_archive_cannot_write_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let outside = folder.path().join("outside");
    fs::create_dir(&outside).unwrap();
    let tar = Tar::write(tempfile::tempfile().unwrap(), |writer| {
        let (mut builder, mut header) = (tar::Builder::new(writer), tar::Header::new_gnu());
        header.set_size(0);
        header.set_entry_type(tar::EntryType::Symlink);
        builder.append_link(&mut header.clone(), "lib", &outside)?;
        header.set_entry_type(tar::EntryType::Regular);
        builder.append_data(&mut header, "lib/planted", io::empty())
    });
    assert!(tar.unwrap().unpack(&folder.path().join("prefix")).is_err());
    assert!(!outside.join("planted").exists());
}
