//! The numbered JSON messages that a connector carries. `MadeUpSource.java` makes the same.

use anyhow::{Result, ensure};
use kafka_proto::record::Batch;

use super::Topic;

pub(crate) const MESSAGE_BYTES: usize = 200;
const HEAD: &[u8] = br#"{"id":"0000000000","symbol":"IBM","qty":100,"px":187.25,"note":""#;
const DIGITS: std::ops::Range<usize> = 7..17;

pub(crate) fn message(mut number: u64) -> [u8; MESSAGE_BYTES] {
    let mut body = [b'x'; MESSAGE_BYTES];
    body[..HEAD.len()].copy_from_slice(HEAD);
    body[MESSAGE_BYTES - 2..].copy_from_slice(br#""}"#);
    for digit in body[DIGITS].iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    body
}

/// Fails unless the topic has messages 0, 1, 2 and so on. Gives their number.
pub(crate) fn verify_messages(topic: &Topic) -> Result<u64> {
    let mut next = 0;
    topic.read(|batch| check(batch, &mut next))?;
    Ok(next)
}

fn check(batch: &Batch, next: &mut u64) -> Result<()> {
    if batch.header().attributes.is_control() {
        return Ok(());
    }
    for record in batch.records(&mut Vec::new())? {
        let record = record?;
        let offset = record.offset;
        ensure!(record.value == Some(&message(*next)), "offset {offset} is not message {next}");
        *next += 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use kafka_proto::record::BatchBuilder;

    use super::*;

    fn count(numbers: &[u64]) -> Result<u64> {
        let (mut builder, mut next) = (BatchBuilder::new(), 0);
        numbers.iter().for_each(|&n| builder.push(0, None, Some(&message(n)), &[]));
        check(&builder.finish()?, &mut next).map(|()| next)
    }

    #[test]
    fn a_message_is_json_with_its_number() {
        let json: serde_json::Value = serde_json::from_slice(&message(90_817)).unwrap();
        assert_eq!(json["id"], "0000090817");
    }

    #[test]
    fn a_lost_repeated_or_misplaced_message_is_caught() {
        assert_eq!(count(&[0, 1, 2]).unwrap(), 3);
        for numbers in [[0, 2, 3], [0, 1, 1], [0, 2, 1], [1, 2, 3]] {
            assert!(count(&numbers).is_err(), "{numbers:?}");
        }
    }
}
