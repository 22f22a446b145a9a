//! The table of error codes, against the other crate's.

use kafka_protocol::ResponseError;

use crate::ErrorCode;

#[test]
fn names_and_retriability_agree_with_an_independent_table() {
    let mut compared = 0;
    for code in -1..200 {
        let Some(theirs) = ResponseError::try_from_code(code) else { continue };
        if !matches!(theirs, ResponseError::Unknown(_)) {
            let ours = ErrorCode::from_code(code);
            assert_eq!(ours.to_string().replace('_', ""), format!("{theirs:?}").to_uppercase());
            // Kafka 4 retries this one, and the other crate has not caught up.
            let is_retriable = theirs.is_retriable() || ours == ErrorCode::CONCURRENT_TRANSACTIONS;
            assert_eq!(ours.is_retriable(), is_retriable, "{ours}");
            compared += 1;
        }
    }
    assert!(compared > 120, "{compared}");
}
