//! Reading a line as `[HEADERS TAB] [KEY TAB] VALUE`, under the settings of Kafka's line reader.

use kafka_proto::record::Header;
use memchr::memmem::Finder;
use platform::escaped;

use crate::cli::Failure;
use crate::cli::kafka::settings::Settings;

pub(super) struct LineFormat {
    parse_key: bool,
    parse_headers: bool,
    /// Whether a line that lacks a separator is sent without that part, rather than refused.
    is_lenient: bool,
    after_key: Separator,
    after_headers: Separator,
    between_headers: Separator,
    within_header: Separator,
    null_marker: Option<Vec<u8>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Parsed<'a> {
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: Option<&'a [u8]>,
    pub(super) headers: Vec<Header<'a>>,
}

struct Separator {
    setting: &'static str,
    finder: Finder<'static>,
}

impl Separator {
    fn new(
        settings: &mut Settings,
        setting: &'static str,
        default: &[u8],
    ) -> Result<Self, Failure> {
        match settings.take_bytes(setting).as_deref().unwrap_or(default) {
            [] => Err(Failure::usage(format!("{setting} cannot be empty"))),
            bytes => Ok(Self { setting, finder: Finder::new(bytes).into_owned() }),
        }
    }

    fn split<'a>(&self, text: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let at = self.finder.find(text)?;
        Some((&text[..at], &text[at + self.finder.needle().len()..]))
    }
}

impl LineFormat {
    pub(super) fn new(mut settings: Settings) -> Result<Self, Failure> {
        let format = Self {
            parse_key: settings.take_bool("parse.key", false)?,
            parse_headers: settings.take_bool("parse.headers", false)?,
            is_lenient: settings.take_bool("ignore.error", false)?,
            after_key: Separator::new(&mut settings, "key.separator", b"\t")?,
            after_headers: Separator::new(&mut settings, "headers.delimiter", b"\t")?,
            between_headers: Separator::new(&mut settings, "headers.separator", b",")?,
            within_header: Separator::new(&mut settings, "headers.key.separator", b":")?,
            null_marker: settings.take_bytes("null.marker"),
        };
        settings.finish()?;
        let of_headers = [&format.after_headers, &format.between_headers, &format.within_header];
        for (place, a) in of_headers.iter().enumerate() {
            if let Some(b) =
                of_headers[..place].iter().find(|b| b.finder.needle() == a.finder.needle())
            {
                return Err(Failure::usage(format!("{} and {} must differ", a.setting, b.setting)));
            }
        }
        Ok(format)
    }

    /// An error completes a sentence that begins with the line's number.
    pub(super) fn parse<'a>(&self, mut line: &'a [u8]) -> Result<Parsed<'a>, String> {
        let mut headers = Vec::new();
        if self.parse_headers {
            let mut list =
                self.take(&self.after_headers, &mut line)?.and_then(|l| self.non_null(l));
            while let Some(rest) = list.filter(|rest| !rest.is_empty()) {
                let mut header = rest;
                list = self.between_headers.split(rest).map(|(first, others)| {
                    header = first;
                    others
                });
                headers.push(match self.take(&self.within_header, &mut header)? {
                    Some(key) => Header { key, value: self.non_null(header) },
                    None => Header { key: header, value: None },
                });
            }
        }
        let key = if self.parse_key { self.take(&self.after_key, &mut line)? } else { None };
        Ok(Parsed {
            key: key.and_then(|key| self.non_null(key)),
            value: self.non_null(line),
            headers,
        })
    }

    /// Takes what comes before `separator` from the front of `text`.
    fn take<'a>(
        &self,
        separator: &Separator,
        text: &mut &'a [u8],
    ) -> Result<Option<&'a [u8]>, String> {
        match separator.split(text) {
            Some((before, after)) => {
                *text = after;
                Ok(Some(before))
            }
            None if self.is_lenient => Ok(None),
            None => Err(format!(
                "has no {} '{}'; set that with --property, or add --property ignore.error=true",
                separator.setting,
                escaped(separator.finder.needle())
            )),
        }
    }

    fn non_null<'a>(&self, part: &'a [u8]) -> Option<&'a [u8]> {
        (self.null_marker.as_deref() != Some(part)).then_some(part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format(properties: &[&str]) -> Result<LineFormat, Failure> {
        let flags: Vec<_> = properties.iter().map(|property| property.parse().unwrap()).collect();
        LineFormat::new(Settings::new(None, &flags)?)
    }

    #[test]
    fn a_line_is_cut_at_the_first_of_each_separator() {
        let format = format(&["parse.key=TRUE", "parse.headers=true", "null.marker=NIL"]).unwrap();
        let parsed = format.parse(b"a:1:2,b:NIL\tkey\tvalue\t\xff").unwrap();
        assert_eq!(parsed.headers, [Header::new("a", b"1:2"), Header { key: b"b", value: None }]);
        assert_eq!((parsed.key, parsed.value), (Some(&b"key"[..]), Some(&b"value\t\xff"[..])));
        let nothing = Parsed { key: None, value: None, headers: vec![] };
        assert_eq!(format.parse(b"NIL\tNIL\tNIL").unwrap(), nothing);
    }

    #[test]
    fn a_missing_separator_is_an_error_unless_it_is_to_be_ignored() {
        let strict = format(&["parse.key=true", "key.separator= - "]).unwrap();
        assert_eq!(strict.parse(b"a - b").unwrap().key, Some(&b"a"[..]));
        assert!(strict.parse(b"a-b").unwrap_err().starts_with("has no key.separator ' - '"));
        let lenient = format(&["parse.key=true", "ignore.error=true"]).unwrap();
        let whole = Parsed { key: None, value: Some(b"a-b"), headers: vec![] };
        assert_eq!(lenient.parse(b"a-b").unwrap(), whole);
    }

    #[test]
    fn settings_that_cannot_work_are_refused() {
        for bad in ["key.separator=", "headers.separator=:", "parse.key=yes", "parse.keys=true"] {
            assert!(format(&[bad]).is_err(), "{bad}");
        }
    }
}
