//! One archive as its difference from another.
//!
//! The archive is cut into pieces, and zstd compresses each against the part of the base that has the same files.
//! Each is stored as that part's offset, its length and the length of the zstd frame, in eight bytes each with the lowest
//! first, and then the frame.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::FileExt;

use crate::Tar;

const PIECE_BYTES: u64 = 8 << 20;
/// How far code may have moved within a file, and still be found.
const MARGIN_BYTES: u64 = 8 << 20;
const MOST_BASE_BYTES: u64 = PIECE_BYTES + 2 * MARGIN_BYTES;
/// It holds a piece with its part of the base.
const WINDOW_LOG: u32 = 25;
/// A build up to this size is worth a slow search for matches.
const SMALL_BYTES: u64 = 4 << 20;

struct Member {
    name: Vec<u8>,
    start: u64,
    size: u64,
}

fn members(tar: &Tar) -> io::Result<Vec<Member>> {
    let mut archive = tar::Archive::new(tar.reader()?);
    let member = |entry: tar::Entry<_>| Member {
        name: entry.path_bytes().into_owned(),
        start: entry.raw_file_position(),
        size: entry.size(),
    };
    archive.entries_with_seek()?.map(|entry| entry.map(member)).collect()
}

/// Offsets of the target, rising, each with that of the same place in the base.
fn anchors(base: &Tar, target: &Tar) -> io::Result<Vec<(u64, u64)>> {
    // A library's version is in its name.
    let unversioned = |name: &[u8]| name.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect::<Vec<u8>>();
    let old = members(base)?;
    let mut by_name: HashMap<Vec<u8>, &Member> = old.iter().map(|old| (unversioned(&old.name), old)).collect();
    by_name.extend(old.iter().map(|old| (old.name.clone(), old)));
    let mut anchors = vec![(0, 0)];
    for new in members(target)?.iter().filter(|new| new.size > 0) {
        if let Some(old) = by_name.get(&new.name).or_else(|| by_name.get(&unversioned(&new.name))) {
            let scale = old.size as f64 / new.size as f64;
            let offsets = (0..new.size).step_by(1 << 20);
            anchors.extend(offsets.map(|at| (new.start + at, old.start + (at as f64 * scale) as u64)));
        }
    }
    Ok(anchors)
}

fn read_at(tar: &Tar, offset: u64, length: u64, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.resize(length as usize, 0);
    tar.file.read_exact_at(buffer, offset)
}

/// False, and unfinished, if it would take more than `most_bytes`.
pub fn write(base: &Tar, target: &Tar, most_bytes: u64, mut writer: impl Write) -> io::Result<bool> {
    let (base_size, size) = (base.file.metadata()?.len(), target.file.metadata()?.len());
    let anchors = anchors(base, target)?;
    let (mut piece, mut part, mut written) = (Vec::new(), Vec::new(), 0);
    for start in (0..size).step_by(PIECE_BYTES as usize) {
        read_at(target, start, PIECE_BYTES.min(size - start), &mut piece)?;
        let middle = start + piece.len() as u64 / 2;
        let (new, old) = anchors[anchors.partition_point(|(new, _)| *new <= middle) - 1];
        let length = MOST_BASE_BYTES.min(base_size);
        let offset = (old + middle - new).saturating_sub(length / 2).min(base_size - length);
        read_at(base, offset, length, &mut part)?;

        let is_small = size.max(base_size) <= SMALL_BYTES;
        let mut encoder = zstd::Encoder::with_ref_prefix(Vec::new(), if is_small { 16 } else { 3 }, &part)?;
        encoder.set_pledged_src_size(Some(piece.len() as u64))?;
        encoder.window_log(WINDOW_LOG)?;
        encoder.long_distance_matching(!is_small)?;
        encoder.write_all(&piece)?;
        let frame = encoder.finish()?;
        written += frame.len() as u64;
        if written > most_bytes {
            return Ok(false);
        }
        writer.write_all([offset, length, frame.len() as u64].map(u64::to_le_bytes).as_flattened())?;
        writer.write_all(&frame)?;
    }
    Ok(true)
}

/// Returns the archive's size. It stops once that is past the limit.
pub(crate) fn apply(base: &Tar, mut delta: impl BufRead, limit_bytes: u64, writer: &mut dyn Write) -> io::Result<u64> {
    let (mut part, mut size) = (Vec::new(), 0);
    while size <= limit_bytes && !delta.fill_buf()?.is_empty() {
        let mut header = [[0; 8]; 3];
        delta.read_exact(header.as_flattened_mut())?;
        let [offset, length, frame_length] = header.map(u64::from_le_bytes);
        if length > MOST_BASE_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a piece asks for too much of its base"));
        }
        read_at(base, offset, length, &mut part)?;
        let mut decoder = zstd::Decoder::with_ref_prefix((&mut delta).take(frame_length), &part)?;
        decoder.window_log_max(WINDOW_LOG)?;
        size += io::copy(&mut decoder.take(PIECE_BYTES + 1), writer)?;
    }
    Ok(size)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rand::rngs::SmallRng;
    use rand::{RngCore, SeedableRng};
    use tempfile::{tempdir, tempfile};

    use super::*;

    fn noise(seed: u64, megabytes: usize) -> Vec<u8> {
        let mut bytes = vec![0; megabytes << 20];
        SmallRng::seed_from_u64(seed).fill_bytes(&mut bytes);
        bytes
    }

    fn tar_of(files: &[(&str, &[u8])]) -> Tar {
        let folder = tempdir().unwrap();
        fs::create_dir(folder.path().join("lib")).unwrap();
        std::os::unix::fs::symlink("lib", folder.path().join("lib64")).unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        Tar::of_folder(folder.path(), tempfile().unwrap()).unwrap()
    }

    #[test]
    fn a_library_is_found_in_its_base_though_it_is_renamed_shifted_and_far_from_its_place() {
        let library = noise(1, 10);
        let base = tar_of(&[("dropped", &noise(2, 26)), ("lib/libkernelc.so.20", &library)]);
        let target = tar_of(&[("lib/libkernelc.so.21", &[b"a new function", &library[..]].concat())]);
        let mut delta = Vec::new();
        assert!(write(&base, &target, 20_000, &mut delta).unwrap());
        let restored = Tar::restore(&delta[..], Some(&base), u64::MAX, tempfile().unwrap()).unwrap();
        assert_eq!(restored.hash, target.hash);

        let folder = tempdir().unwrap();
        restored.unpack(folder.path()).unwrap();
        assert_eq!(Tar::of_folder(folder.path(), tempfile().unwrap()).unwrap().hash, target.hash);
        let too_large = Tar::restore(&delta[..], Some(&base), 1 << 20, tempfile().unwrap());
        assert_eq!(too_large.err().map(|error| error.kind()), Some(io::ErrorKind::FileTooLarge));
    }

    #[test]
    fn a_build_that_is_unlike_its_base_is_given_up() {
        let [base, target] = [3, 4].map(|seed| tar_of(&[("tool", &noise(seed, 5))]));
        assert!(!write(&base, &target, 1 << 20, io::sink()).unwrap());
    }
}
