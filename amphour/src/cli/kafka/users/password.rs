//! Getting a password by ways that leave it out of the process list and the shell's history.

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::Context;
use security::Secret;

use crate::cli::Failure;

const MAX_BYTES: usize = 4096;

/// From the file if there is one, or else from standard input, with a prompt if that is a terminal.
pub(super) fn read(file: Option<&Path>, user: &str) -> Result<Secret, Failure> {
    let bytes = match file {
        Some(path) => platform::read_small_file(path, MAX_BYTES)
            .inspect(|_| security::warn_if_public(path))
            .map_err(|why| Failure::usage(format_args!("cannot read {}: {why}", path.display())))?,
        None if io::stdin().is_terminal() => ask(user)?.into_bytes(),
        None => {
            let mut bytes = Vec::new();
            io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            bytes
        }
    };
    parse(&bytes).map_err(|why| Failure::usage(format_args!("the password {why}")))
}

fn ask(user: &str) -> Result<String, Failure> {
    let prompt = |text: String| {
        rpassword::prompt_password(text).context("cannot ask for the password; use --password-file")
    };
    let password = prompt(format!("Password for {}: ", platform::escaped(user)))?;
    match prompt("Once more: ".into())? == password {
        true => Ok(password),
        false => Err(Failure::usage("the two passwords differ")),
    }
}

fn parse(bytes: &[u8]) -> Result<Secret, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("is over the limit of {MAX_BYTES} bytes"));
    }
    let text = str::from_utf8(bytes).map_err(|_| "is not UTF-8")?;
    // Windows editors put a byte order mark in front.
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => Err("is empty".into()),
        line if line.contains(['\n', '\0']) => Err("must be one line of text".into()),
        line => Ok(line.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_one_line_and_keeps_its_spaces() {
        for given in [" a b ", " a b \n", "\u{feff} a b \r\n"] {
            assert_eq!(parse(given.as_bytes()).unwrap().expose(), " a b ");
        }
        for bad in [&b""[..], b"\n", b"a\nb", b"a\0", b"\xff", &[b'a'; MAX_BYTES + 1]] {
            assert!(parse(bad).is_err(), "{bad:?}");
        }
    }
}
