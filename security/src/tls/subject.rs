//! A certificate's subject as Java writes it (RFC 2253), so that Kafka's ACLs carry over.

use std::fmt::Write;
use std::io::{self, ErrorKind};

use x509_cert::Certificate;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::{self, Decode, Encode, Tag, Tagged};

/// The attributes that Java has a word for. Any other is a number, with its value in hexadecimal.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(crate) fn subject(certificate: &[u8]) -> io::Result<String> {
    let written = || {
        let certificate = Certificate::from_der(certificate)?;
        let mut names = Vec::new();
        for name in certificate.tbs_certificate().subject().iter_rdn() {
            names.push(name.iter().map(attribute).collect::<der::Result<Vec<_>>>()?.join("+"));
        }
        names.reverse();
        der::Result::Ok(names.join(","))
    };
    written().map_err(|error| {
        io::Error::new(
            ErrorKind::InvalidData,
            format!("the peer's certificate is malformed: {error}"),
        )
    })
}

fn attribute(AttributeTypeAndValue { oid, value }: &AttributeTypeAndValue) -> der::Result<String> {
    let number = oid.to_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number).map(|(_, keyword)| *keyword);
    let is_text = matches!(
        value.tag(),
        Tag::PrintableString | Tag::Utf8String | Tag::Ia5String | Tag::TeletexString
    );
    Ok(match (keyword, str::from_utf8(value.value())) {
        (Some(keyword), Ok(text)) if is_text => format!("{keyword}={}", escaped(text)),
        _ => value.to_der()?.iter().fold(
            format!("{}=#", keyword.unwrap_or(&number)),
            |mut hex, byte| {
                let _ = write!(hex, "{byte:02x}");
                hex
            },
        ),
    })
}

fn escaped(text: &str) -> String {
    let blank = [' ', '\r'];
    let inner =
        text.len() - text.trim_start_matches(blank).len()..text.trim_end_matches(blank).len();
    let mut escaped = String::new();
    for (at, character) in text.char_indices() {
        match character {
            '\0' => escaped += "\\00",
            _ if ",=+<>#;\"\\".contains(character) || !inner.contains(&at) => {
                escaped.extend(['\\', character]);
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
