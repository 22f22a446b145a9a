//! Keeping a data directory in the hands of the user whose broker runs on it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Failure;

/// Fails if this is root, about to write into another user's directory.
pub(super) fn refuse_root(dir: &Path) -> Result<(), Failure> {
    let owner = std::fs::metadata(dir)?.uid();
    if owner == 0 || !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    Err(Failure::usage(format_args!(
        "{} belongs to user {owner}, whose broker could not write to files made by root; \
         run the command as that user",
        dir.display(),
    )))
}
