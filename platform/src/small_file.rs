//! Reading a file that a user names.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// All of a file, unless it has over `max_bytes`. The path may lead to a pipe or a device, so its
/// length is not asked for.
pub fn read_small_file(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() <= max_bytes {
        return Ok(bytes);
    }
    let limit = match max_bytes.is_multiple_of(1 << 20) {
        true => format!("{} MiB", max_bytes >> 20),
        false => format!("{max_bytes} bytes"),
    };
    Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is over the limit of {limit}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_may_reach_the_limit_and_not_pass_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "12345").unwrap();
        assert_eq!(read_small_file(file.path(), 5).unwrap(), b"12345");
        let refusal = read_small_file(file.path(), 4).unwrap_err();
        assert_eq!(refusal.to_string(), "it is over the limit of 4 bytes");
    }

    #[test]
    fn an_endless_file_is_refused() {
        let refusal = read_small_file(Path::new("/dev/zero"), 1 << 20).unwrap_err();
        assert_eq!(refusal.to_string(), "it is over the limit of 1 MiB");
    }
}
