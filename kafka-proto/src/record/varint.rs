//! The zigzag variable-length integers that records are made of.

const MAX_LEN: usize = 10;

/// Takes one number off the front of `input`. Gives `None` if it is cut short or too long.
#[inline(always)]
pub(super) fn take(input: &mut &[u8]) -> Option<i64> {
    // Nearly every number in a record fits in one or two bytes.
    let (zigzag, rest) = match **input {
        [only @ ..0x80, ref rest @ ..] => (u64::from(only), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => split_long(input)?,
    };
    *input = rest;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn split_long(input: &[u8]) -> Option<(u64, &[u8])> {
    let last = input.iter().take(MAX_LEN).position(|&byte| byte < 0x80)?;
    let (groups, rest) = input.split_at(last + 1);
    Some((groups.iter().rev().fold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)), rest))
}

#[inline(always)]
pub(super) fn put(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// How many bytes [`put`] writes.
#[inline]
pub(super) fn len(value: i64) -> usize {
    ((zigzag(value) | 1).ilog2() / 7 + 1) as usize
}

#[inline]
fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_come_back_and_take_the_predicted_room() {
        let powers = (0..63).map(|shift| 1_i64 << shift);
        for value in powers.flat_map(|p| [p - 1, p, -p, -p - 1]).chain([i64::MIN, i64::MAX]) {
            let mut bytes = Vec::new();
            put(&mut bytes, value);
            assert_eq!(bytes.len(), len(value), "{value}");
            let mut input = &bytes[..];
            assert_eq!(take(&mut input), Some(value));
            assert!(input.is_empty());
        }
    }

    #[test]
    fn a_number_that_never_ends_is_refused() {
        for bytes in [&[][..], &[0x80], &[0x80, 0x80], &[[0x80; 10], [0; 10]].concat()] {
            assert_eq!(take(&mut &bytes[..]), None);
        }
    }
}
