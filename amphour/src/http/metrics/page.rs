//! Writing families of series, within bounds that no client can move.

use std::borrow::Cow;
use std::fmt;

use broker::Latencies;
use platform::{drives_terminal, escaped};
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeCounterValue, EncodeGaugeValue, MetricEncoder, NoLabelSet,
};
use prometheus_client::metrics::MetricType;

const MAX_SERIES_PER_FAMILY: usize = 10_000;
/// Room for the longest name of a topic.
const MAX_LABEL_BYTES: usize = 256;

pub(super) type Labels<'a, const N: usize> = [(&'static str, Cow<'a, str>); N];

/// The one series of a family that has no labels, if its value is known.
pub(super) fn if_known<T>(value: Option<T>) -> Option<(Labels<'static, 0>, T)> {
    value.map(|value| ([], value))
}

/// A name that a client chose, as a label's value. One that is overlong or could drive a terminal
/// is escaped and cut short, and a checksum keeps it apart from its likes.
pub(super) fn label(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_LABEL_BYTES && !name.contains(drives_terminal) {
        return name.into();
    }
    let shown = escaped(&name[..name.floor_char_boundary(MAX_LABEL_BYTES)]).to_string();
    let shown = &shown[..shown.floor_char_boundary(MAX_LABEL_BYTES - "#01234567".len())];
    format!("{shown}#{:08x}", crc32c::crc32c(name.as_bytes())).into()
}

pub(super) struct Page<'a> {
    encoder: DescriptorEncoder<'a>,
    left_out: usize,
}

impl<'a> Page<'a> {
    pub(super) fn new(encoder: DescriptorEncoder<'a>) -> Self {
        Self { encoder, left_out: 0 }
    }

    pub(super) fn counter<'l, const N: usize, T: EncodeCounterValue>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'l, N>, T)>,
    ) -> fmt::Result {
        // The encoder adds the suffix. Callers give it too, so that a search for the name finds them.
        let name = name.trim_end_matches("_total");
        self.family(name, help, MetricType::Counter, series, |out, value| {
            out.encode_counter::<NoLabelSet, _, u64>(&value, None)
        })
    }

    pub(super) fn gauge<'l, const N: usize, T: EncodeGaugeValue>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'l, N>, T)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Gauge, series, |out, value| out.encode_gauge(&value))
    }

    pub(super) fn histogram<'l, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'l, N>, &'l Latencies)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Histogram, series, |out, all| {
            let buckets = all.buckets.iter().map(|&(bound, count)| (bound.as_secs_f64(), count));
            let buckets: Vec<_> = buckets.collect();
            out.encode_histogram::<NoLabelSet>(all.sum.as_secs_f64(), all.count, &buckets, None)
        })
    }

    pub(super) fn finish(&mut self) -> fmt::Result {
        let help = "Series that this scrape left out, because their metric has too many.";
        self.gauge("amphour_series_left_out", help, [([], self.left_out)])
    }

    fn family<'l, const N: usize, T>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (Labels<'l, N>, T)>,
        write: impl Fn(&mut MetricEncoder<'_>, T) -> fmt::Result,
    ) -> fmt::Result {
        let mut family = self.encoder.encode_descriptor(name, help, None, kind)?;
        let mut series = series.into_iter().fuse();
        for (labels, value) in series.by_ref().take(MAX_SERIES_PER_FAMILY) {
            write(&mut family.encode_family(&labels)?, value)?;
        }
        self.left_out += series.count();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_become_short_safe_labels_that_still_differ() {
        let long = "é".repeat(20_000);
        let names = ["a\n", "a\\n", "a\u{202e}", &long, &format!("{long}x"), &"\0".repeat(256)];
        let labels = names.map(|name| label(name).into_owned());
        assert_eq!(labels[1], "a\\n");
        assert!(labels[0].starts_with("a\\n#"));
        for (index, label) in labels.iter().enumerate() {
            assert!(label.len() <= MAX_LABEL_BYTES && !label.contains(drives_terminal), "{label}");
            assert!(!labels[..index].contains(label), "{label}");
        }
    }
}
