//! Requests and responses, one module for each API.
//!
//! Fields keep Kafka's names and defaults, except that a field which may be null starts as `None`.
//! Each has a setter of the same name. Text fields take any kind of string, lists take arrays and
//! iterators, and optional fields take a bare value.
//!
//! ```
//! use kafka_proto::messages::create_topics::{CreateTopicsRequest, RequestConfig, RequestTopic};
//!
//! let compact = RequestConfig::default().name("cleanup.policy").value("compact");
//! let topic = RequestTopic::default().name("orders").num_partitions(6).configs([compact]);
//! let request = CreateTopicsRequest::default().topics([topic.replication_factor(1)]);
//! assert_eq!(request.topics[0].name, "orders");
//! assert_eq!(request.timeout_ms, 60_000);
//! ```

/// Declares the structs of one module.
macro_rules! messages {
    ($($structs:tt)*) => {
        crate::wire_structs! { $($structs)* }
    };
}

pub mod api_versions;
pub mod common;
pub mod create_partitions;
pub mod create_topics;
pub mod fetch;
pub mod find_coordinator;
pub mod init_producer_id;
pub mod list_offsets;
pub mod metadata;
pub mod produce;

pub use api_versions::{ApiVersionsRequest, ApiVersionsResponse};
pub use create_partitions::{CreatePartitionsRequest, CreatePartitionsResponse};
pub use create_topics::{CreateTopicsRequest, CreateTopicsResponse};
pub use fetch::{FetchRequest, FetchResponse};
pub use find_coordinator::{FindCoordinatorRequest, FindCoordinatorResponse};
pub use init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
pub use list_offsets::{ListOffsetsRequest, ListOffsetsResponse};
pub use metadata::{MetadataRequest, MetadataResponse};
pub use produce::{ProduceRequest, ProduceResponse};
