//! What a fetch brings.

use kafka_proto::messages::fetch::ResponsePartition;
use kafka_proto::record::{Batch, Batches, Record};

use crate::Result;

/// The result of one [`Client::fetch`](crate::Client::fetch).
#[derive(Debug)]
#[non_exhaustive]
pub struct Fetched {
    /// Whole batches with good checksums. The first may start before the offset asked for.
    pub batches: Vec<Batch>,
    /// Where to fetch next.
    pub next_offset: i64,
    /// The offset after the partition's last committed record.
    pub high_watermark: i64,
    from_offset: i64,
}

impl Fetched {
    pub(crate) fn new(from_offset: i64, answer: ResponsePartition) -> Result<Self> {
        let batches = Batches::new(answer.records.into_bytes()).collect::<Result<Vec<_>, _>>()?;
        let next_offset = batches.last().map_or(from_offset, |last| last.header().next_offset());
        Ok(Self { batches, next_offset, high_watermark: answer.high_watermark, from_offset })
    }

    /// Visits the records from the offset asked for, leaving out transaction markers.
    pub fn for_each_record(&self, mut visit: impl FnMut(Record<'_>)) -> Result<()> {
        let mut scratch = Vec::new();
        for batch in self.batches.iter().filter(|batch| !batch.header().attributes.is_control()) {
            for record in batch.records(&mut scratch)? {
                let record = record?;
                if record.offset >= self.from_offset {
                    visit(record);
                }
            }
        }
        Ok(())
    }
}
